"""Short sums of neighbouring iterations are finished together, where that cannot be seen."""

import numpy as np
import pytest
from cpu.oracle import agree, floats, ints

from dslc import Const, kernel, parallel
from dslc.runtime.host import instruction_sets
from kernels import q8_matvec

DEVICES = [f"cpu:{name}" for name in instruction_sets()]


def is_batched(compiled, *args):
    return "fold1_0" in compiled.source("cpu", *args, arch="avx512")


@pytest.mark.parametrize("device", DEVICES)
def test_scaled_blocks(device):
    for blocks in (40, 17, 32):
        scales = floats(3, blocks).astype(np.float16)
        args = ints(-9, 9, 3, blocks * 32, dtype=np.int8), scales, floats(blocks * 32), floats(3)
        assert is_batched(q8_matvec, *args)
        agree(q8_matvec.on(device), *args)


@kernel
def row_peaks(x, out, size: Const[int]):
    assert x.shape[1] == size
    for i in parallel(len(x)):
        out[i] = x[i].max() * 2 + i


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 64), (np.int32, 32), (np.float64, 16)])
def test_a_result_for_each_row(dtype, size):
    for rows in (203, 0, 15, 16):
        agree(row_peaks, floats(rows, size).astype(dtype), np.zeros(rows, dtype), size)
    assert is_batched(row_peaks, np.zeros((203, size), dtype), np.zeros(203, dtype), size)


@kernel
def row_sums(x, out):
    assert x.shape[1] == 32
    for i in parallel(len(x)):
        total = 0.0
        for k in range(32):
            total += x[i, k]
        out[i] = total


def test_a_sum_has_the_same_bits_in_a_batch_and_after_it():
    x = np.tile(np.random.default_rng(0).standard_normal(32, np.float32), (37, 1))
    out = np.zeros(37, np.float32)
    assert is_batched(row_sums, x, out)
    row_sums(x, out)
    assert len(set(out)) == 1


@kernel
def feeds_the_next_row(x):
    assert x.shape[1] == 32
    for i in range(len(x) - 1):
        total = 0.0
        for k in range(32):
            total += x[i, k]
        x[i + 1, 0] = total % 7


@kernel
def running_totals(x, out):
    assert x.shape[1] == 32
    so_far = 0.0
    for i in range(len(x)):
        total = 0.0
        for k in range(32):
            total += x[i, k]
        so_far += total
        out[i] = so_far


def test_an_iteration_that_needs_the_last_waits_for_it():
    agree(feeds_the_next_row, floats(50, 32))
    agree(running_totals, floats(50, 32), floats(50))
