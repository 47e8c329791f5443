"""Products with GGUF's quantized weights, which are read where they lie and never written out in full.

A format is a structured dtype, and a plain function from a row's blocks to its numbers.
"""

# mypy: no-warn-return-any

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dslc import Array1D, Array2D, f16, f32, i8, kernel, u8, u32

Dequantize = Callable[[NDArray[u8]], NDArray[f32]]

Q8_0 = np.dtype([("d", f16), ("qs", i8, 32)])
Q4_0 = np.dtype([("d", f16), ("qs", u8, 16)])
MXFP4 = np.dtype([("e", u8), ("qs", u8, 16)])


def nibbles(qs: NDArray[u8]) -> NDArray[u8]:
    return np.concatenate((qs & 15, qs >> 4), axis=-1)


def q8_0(raw: NDArray[u8]) -> NDArray[f32]:
    blocks = raw.view(Q8_0)
    return blocks["d"].astype(f32)[..., None] * blocks["qs"]


def q4_0(raw: NDArray[u8]) -> NDArray[f32]:
    blocks = raw.view(Q4_0)
    return blocks["d"].astype(f32)[..., None] * (nibbles(blocks["qs"]).astype(f32) - 8)


DOUBLED_E2M1 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], f32)


def mxfp4(raw: NDArray[u8]) -> NDArray[f32]:
    blocks = raw.view(MXFP4)
    e = blocks["e"].astype(u32)
    half_scale = np.where(e < 2, u32(1 << 21) << e, (e - 1) << 23).view(f32)  # 2 ** (e - 128)
    return half_scale[..., None] * DOUBLED_E2M1[nibbles(blocks["qs"])]


@kernel
def matvec(dequantize: Dequantize, weights: Array2D[u8], x: Array1D[f32]) -> Array1D[f32]:
    return dequantize(weights).reshape(len(weights), len(x)) @ x


@kernel
def matmul(dequantize: Dequantize, weights: Array2D[u8], x: Array2D[Any]) -> Array2D[f32]:
    """With `x` in `f16`, the weights are rounded to that, and a GPU uses its matrix units."""
    w = dequantize(weights).reshape(len(weights), x.shape[1])
    return np.matmul(x, w.astype(x.dtype).T, dtype=f32)


if __name__ == "__main__":
    weights = np.zeros((2, 2), Q8_0)
    weights["d"], weights["qs"] = [[0.5], [2]], np.arange(32)
    print(matvec(q8_0, weights.view(u8), np.ones(64, f32)))
