"""The operations of a Llama-style model. Activations are `f32`, with a row for each token.

`unpack` turns stored rows of weights into numbers. It is fused into whatever reads them.
"""

# mypy: no-warn-return-any

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dslc import Array1D, Array2D, Array3D, Array4D, f16, f32, i8, i32, kernel, parallel, u8
from quantized import Q8_0, q8_0

Rows = Array2D[f32]
Stored = Array2D[Any]
Unpack = Callable[[Stored], Rows]

BLOCK = 32  # weights that share a scale in Q8_0


def from_floats(rows: Stored) -> Rows:
    return rows.astype(f32)


def from_q8_0(rows: Array2D[u8]) -> Rows:
    return q8_0(rows).reshape(len(rows), rows.shape[1] // Q8_0.itemsize * BLOCK)


def to_q8_0(weights: Stored) -> Array2D[u8]:
    blocks: NDArray[Any] = np.empty((len(weights), weights.shape[1] // BLOCK), Q8_0)
    quantize(weights.reshape(*blocks.shape, BLOCK), blocks["d"], blocks["qs"])
    return blocks.view(u8)


@kernel
def quantize(blocks: Array3D[Any], scales: Array2D[f16], steps: Array3D[i8]) -> None:
    for i, b in parallel(len(blocks), blocks.shape[1]):
        block = blocks[i, b].astype(f32)
        scale = np.abs(block).max() / 127
        exact = block * (1 / scale if scale else f32(0))
        scales[i, b], steps[i, b] = scale, (exact + np.copysign(f32(0.5), exact)).astype(i8)


@kernel
def embed(unpack: Unpack, table: Stored, tokens: Array1D[i32], width: int) -> Rows:
    x = np.empty((len(tokens), width), f32)
    for i in parallel(len(tokens)):
        x[i] = unpack(table[tokens[i] : tokens[i] + 1])[0]
    return x


@kernel
def rmsnorm(x: Rows, weight: Array1D[f32], epsilon: f32) -> Rows:
    return x * weight * (1 / np.sqrt((x * x).mean(axis=1, keepdims=True) + epsilon))


@kernel
def project(unpack: Unpack, weights: Stored, x: Rows) -> Rows:
    return x @ unpack(weights).T


@kernel
def project_onto(unpack: Unpack, weights: Stored, x: Rows, residual: Rows) -> None:
    residual += x @ unpack(weights).T


@kernel
def rotate(
    qkv: Rows, start: int, frequencies: Array1D[f32], keys: Array3D[f32], values: Array3D[f32]
) -> Array4D[f32]:
    """Turns queries and keys by their positions. Returns the queries, and adds the rest to the cache."""
    shared, _, depth = keys.shape
    heads, half = qkv.shape[1] // depth - 2 * shared, len(frequencies)
    queries = np.empty((len(qkv), shared, heads // shared, depth), f32)
    for i, d in parallel(len(qkv), half):
        angle = f32(start + i) * frequencies[d]
        cos, sin = math.cos(angle), math.sin(angle)
        for head in range(heads):
            a, b = qkv[i, head * depth + d], qkv[i, head * depth + half + d]
            query = queries[i, head // (heads // shared), head % (heads // shared)]
            query[d], query[half + d] = a * cos - b * sin, b * cos + a * sin
        for head in range(shared):
            key, value = (heads + head) * depth + d, (heads + shared + head) * depth + d
            a, b = qkv[i, key], qkv[i, key + half]
            keys[head, start + i, d], keys[head, start + i, half + d] = a * cos - b * sin, b * cos + a * sin
            values[head, start + i, d] = qkv[i, value]
            values[head, start + i, half + d] = qkv[i, value + half]
    return queries


@kernel
def attend(queries: Array4D[f32], start: int, keys: Array3D[f32], values: Array3D[f32]) -> Rows:
    """Each token attends to those before it, and to itself. A group of heads shares one of the cache's."""
    tokens, shared, group, depth = queries.shape
    out = np.empty_like(queries)
    for head, i in parallel(shared, tokens):
        scores = queries[i, head] @ keys[head, : start + i + 1].T * (1 / math.sqrt(depth))
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[i, head] = weights @ values[head, : start + i + 1] / weights.sum(axis=1, keepdims=True)
    return out.reshape(tokens, shared * group * depth)


@kernel
def gate(both: Rows) -> Rows:
    """SiLU of each row's first half, times its second."""
    half = both.shape[1] // 2
    gates, values = both[:, :half], both[:, half : 2 * half]
    return gates / (1 + np.exp(-gates)) * values


@kernel
def likeliest(logits: Rows) -> np.intp:
    return logits.argmax()
