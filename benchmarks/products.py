"""Matrix products on the CPU: NumPy with its BLAS, and dslc. Arguments select the cases by part of a name.

The two take turns, in bursts, so that both meet the same load on the machine.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ.pop("OPENBLAS_CORETYPE", None)  # it would pin NumPy to older kernels

import numpy as np

from dslc import bf16, f16, f32, f64, i8, i32, kernel, parallel, u8
from measure import aligned, elapsed

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import quantized

BURSTS, SECONDS_PER_BURST = 7, 0.1
PAUSE = 0.15  # for the other's threads to stop spinning

Call = Callable[[], Any]
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    multiply_adds: int
    numpy: Call
    ours: Call


@kernel
def product(a, b):
    return a @ b


@kernel
def wide_product(a, b, dtype):
    return np.matmul(a, b, dtype=dtype)


@kernel
def dense(x, w, bias):
    return np.maximum(x @ w + bias, 0)


@kernel
def by_slices(a, b):
    out = np.empty((len(a), b.shape[1]), a.dtype)
    for block in parallel((len(a) + 127) // 128):
        out[128 * block : 128 * block + 128] = a[128 * block : 128 * block + 128] @ b
    return out


def matrix(*shape: int, dtype: Any = f32) -> np.ndarray:
    values = rng.integers(-8, 8, shape) if dtype is i8 else rng.standard_normal(shape, f32)
    return aligned(values.astype(dtype))


def plain(
    m: int, k: int, n: int, *, dtype: Any = f32, turned: str = "", batch: int = 0, ours: Any = product
) -> Case:
    outer = (batch,) if batch else ()
    a = matrix(k, m, dtype=dtype).T if "a" in turned else matrix(*outer, m, k, dtype=dtype)
    b = matrix(n, k, dtype=dtype).T if "b" in turned else matrix(*outer, k, n, dtype=dtype)
    return Case(max(batch, 1) * m * k * n, lambda: a @ b, lambda: ours(a, b))


def narrow(m: int, k: int, n: int, dtype: Any) -> Case:
    """BLAS has no such types, so NumPy is given `f32` copies, made beforehand."""
    a, b = matrix(m, k, dtype=dtype), matrix(n, k, dtype=dtype).T
    numpy = partial(np.matmul, a.astype(f32), b.astype(f32))
    return Case(m * k * n, numpy, lambda: wide_product(a, b, i32 if dtype is i8 else f32))


def layer(m: int, k: int, n: int) -> Case:
    arguments = matrix(m, k), matrix(k, n), matrix(n)
    return Case(m * k * n, partial(dense.__wrapped__, *arguments), partial(dense, *arguments))


def blocks(name: str, m: int, k: int, n: int) -> Case:
    """NumPy is given the weights in `f32`, dequantized beforehand."""
    dequantize, record = getattr(quantized, name.lower()), getattr(quantized, name)
    raw = rng.integers(0, 256, (n, k // 32 * record.itemsize), u8)
    scales = raw.view(record)[record.names[0]]
    scales[...] = rng.random(scales.shape) if scales.dtype == f16 else rng.integers(120, 130, scales.shape)
    w, x = aligned(dequantize(raw).reshape(n, k)), matrix(m, k)
    if m == 1:
        return Case(k * n, lambda: w @ x[0], partial(quantized.matvec, dequantize, raw, x[0]))
    return Case(m * k * n, lambda: x @ w.T, partial(quantized.matmul, dequantize, raw, x))


CASES: dict[str, Callable[[], Case]] = {
    "f32 1024^3": lambda: plain(1024, 1024, 1024),
    "dense layer 1024^3": lambda: layer(1024, 1024, 1024),
    "dense layer 4096x256x1024": lambda: layer(4096, 256, 1024),
    "f32 1024^3, a.T": lambda: plain(1024, 1024, 1024, turned="a"),
    "f32 1024^3, b.T": lambda: plain(1024, 1024, 1024, turned="b"),
    "f32 1024^3, by slices": lambda: plain(1024, 1024, 1024, ours=by_slices),
    "f32 2048^3": lambda: plain(2048, 2048, 2048),
    "f32 257x1023x129": lambda: plain(257, 1023, 129),
    "f32 64^3, batch of 256": lambda: plain(64, 64, 64, batch=256),
    "f32 32x4096x4096, b.T": lambda: plain(32, 4096, 4096, turned="b"),
    "f32 1x4096x4096": lambda: plain(1, 4096, 4096),
    "f32 1x4096x4096, b.T": lambda: plain(1, 4096, 4096, turned="b"),
    "f64 1024^3": lambda: plain(1024, 1024, 1024, dtype=f64),
    "f16 1024^3, b.T": lambda: narrow(1024, 1024, 1024, f16),
    "bf16 1024^3, b.T": lambda: narrow(1024, 1024, 1024, bf16),
    "i8 1024^3, b.T": lambda: narrow(1024, 1024, 1024, i8),
    "f16 1x4096x4096, b.T": lambda: narrow(1, 4096, 4096, f16),
    **{
        f"{name} {m}x4096x4096": partial(blocks, name, m, 4096, 4096)
        for m in (1, 4, 128)
        for name in ("Q8_0", "Q4_0", "MXFP4")
    },
}


def best_of_burst(call: Call) -> float:
    time.sleep(PAUSE)
    times = [elapsed(call)]
    while len(times) < 3 or sum(times) < SECONDS_PER_BURST:
        times.append(elapsed(call))
    return min(times)


def row(case: Case) -> str:
    first, want = elapsed(case.ours), case.numpy()
    np.testing.assert_allclose(case.ours(), want, atol=1e-5 * np.abs(want).max())
    numpy, ours = zip(
        *((best_of_burst(case.numpy), best_of_burst(case.ours)) for _ in range(BURSTS)), strict=True
    )
    noise = max(statistics.median(times) / min(times) - 1 for times in (numpy, ours))
    return (
        f"{min(numpy) * 1e3:10.2f}{min(ours) * 1e3:9.2f}{2e-9 * case.multiply_adds / min(ours):9.0f}"
        f"{min(numpy) / min(ours):9.2f}x{noise:7.0%}{first:9.2f}"
    )


def main() -> None:
    print("noise: how far the median burst is behind the best; first: the first call of that kind compiles")
    print(
        f"{'rows x depth x columns':28}{'NumPy ms':>10}{'dslc ms':>9}{'GFLOP/s':>9}{'speed-up':>10}", end=""
    )
    print(f"{'noise':>7}{'first s':>9}")
    for name, make in CASES.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            print(f"{name:28}{row(make())}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DSLC_CACHE_DIR"] = cache
        main()
