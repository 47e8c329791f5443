"""What test_sanitizers.py runs beside test_examples.py. It is not collected otherwise."""

import os

import numpy as np
import pytest
from scipy import special

import quantized
from attention import attention
from dslc import f16, f32, kernel, u8

pytestmark = pytest.mark.parametrize("device", ["cpu"])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, f32)


def test_attention(device):
    q, k, v = normal(3, 3, 131, 19).astype(f16)
    scores = q.astype(float) @ k.transpose(0, 2, 1) / np.sqrt(19)
    for causal in (False, True):
        seen = np.where(np.tri(131, dtype=bool) | (not causal), scores, -np.inf)
        found = attention.on(device)(q, k, v, causal)
        np.testing.assert_allclose(found, special.softmax(seen, axis=2) @ v, atol=1e-2)


def test_quantized(device):
    blocks = np.zeros((37, 3), quantized.Q4_0)
    blocks["d"], blocks["qs"] = normal(37, 3), np.random.default_rng(0).integers(0, 256, (37, 3, 16))
    raw, x = blocks.view(u8), normal(5, 96)
    expected = x.astype(float) @ quantized.q4_0(raw).reshape(37, 96).T
    np.testing.assert_allclose(quantized.matvec.on(device)(quantized.q4_0, raw, x[4]), expected[4], atol=1e-3)
    np.testing.assert_allclose(quantized.matmul.on(device)(quantized.q4_0, raw, x), expected, atol=1e-3)


@kernel(unchecked=True)
def stray(x, in_argument, in_own):
    own = np.empty(len(x))
    own[in_own] = x[in_argument]
    return own


@pytest.mark.parametrize(
    ("indices", "finding"),
    [
        ((37, 0), "AddressSanitizer: heap-buffer-overflow"),
        ((0, 38), "AddressSanitizer: heap-buffer-overflow"),  # the count of an array's owners lies at 37
        ((-(1 << 59), 0), "runtime error: pointer index expression"),
    ],
)
def test_a_planted_fault_is_found(device, indices, finding, capfd):
    x, call = np.ones(37), stray.on(device)
    assert call(x, 36, 36)[36] == 1
    if (child := os.fork()) == 0:
        try:
            call(x, *indices)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] != 0
    assert finding in capfd.readouterr().err
