"""Arrays that a kernel makes. One made in a `parallel` iteration or by a thread is private to it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from dslc.dsl import arrays
from dslc.dsl.context import Context, Intrinsic
from dslc.dsl.conversions import as_integer, as_number, expression, promoted
from dslc.dsl.objects import dtype_of, items_of
from dslc.dsl.promotion import Type
from dslc.dsl.values import NONE, ArrayValue, Literal, Memory, Number, Value, describe
from dslc.ir import build, limits
from dslc.ir.build import const, op
from dslc.ir.nodes import MAX_EXTENT, Alloc, Array, Expr, Var
from dslc.ir.types import F32, ArrayType, DType, Layout, Space


def allocate(
    cx: Context, shape: tuple[Expr, ...], dtype: DType, name: str | None = None, depth: int | None = None
) -> ArrayValue:
    """`depth` counts the parallel loops round the allocation, if it goes outside the present ones."""
    limits.RANK.check(len(shape), cx.at)
    memory = Memory(cx.at, cx.parallel_depth if depth is None else depth)
    held = F32 if dtype.is_narrow_float and memory not in cx.stored_narrow else dtype
    space = Space.PRIVATE if memory.depth or cx.options.threads else Space.GLOBAL
    array = Array(name or cx.result_name or "array", ArrayType(held, len(shape), Layout.CONTIGUOUS, space))
    cx.emit(Alloc(array, shape))
    return ArrayValue(array, shape, dtype, frozenset([memory]))


def shape_from(cx: Context, value: Value) -> tuple[Expr, ...]:
    items = items_of(cx, value)
    limits.RANK.check(len(items or ()), cx.at)
    numbers = [as_integer(cx, item, "a shape") for item in ((value,) if items is None else items)]
    shape = tuple(cx.share(expression(cx, number), "extent") for number in numbers)
    for extent in shape:
        cx.require(
            op("ge", extent, 0), "ValueError", "negative dimensions are not allowed, and one is {}", extent
        )
    require_room(cx, shape)
    cx.mark_modest(*(extent for extent in shape if isinstance(extent, Var)))
    return shape


def require_room(cx: Context, shape: tuple[Expr, ...]) -> None:
    size: Expr = const(1)
    for extent in shape:
        room = op("floor_div", const(MAX_EXTENT - 1), size)
        cx.require(
            op("le", extent, room), "MemoryError", "an array with an extent of {} is too large", extent
        )
        size = build.mul(size, op("max", extent, 1))


def own_dtype(cx: Context, numbers: list[Number]) -> DType:
    """As NumPy makes an array of them: a Python number counts with its full width."""
    types = [Type(cx.held(number.type) if number.type.weak else number.type.dtype) for number in numbers]
    samples = [cx.number(const(0, cx.held(type)), type) for type in types]
    return promoted(cx, samples).dtype if samples else cx.default_float


def _empty(cx: Context, shape: Value, dtype: Value = NONE) -> ArrayValue:
    return allocate(cx, shape_from(cx, shape), dtype_of(cx, dtype))


def empty_like(cx: Context, prototype: Value, /, dtype: Value = NONE, *, shape: Value = NONE) -> ArrayValue:
    if not isinstance(prototype, ArrayValue):
        raise cx.error(
            f"this needs an array of numbers, and is given {describe(prototype)}", "give a shape instead"
        )
    extents = arrays.shape_of(cx, prototype) if shape == NONE else shape_from(cx, shape)
    return allocate(cx, extents, prototype.dtype if dtype == NONE else dtype_of(cx, dtype))


def _filled(cx: Context, array: ArrayValue, number: Number) -> ArrayValue:
    arrays.fill(cx, array, number)
    return array


def _all(value: int) -> Intrinsic:
    def make(cx: Context, shape: Value, dtype: Value = NONE) -> Value:
        return _filled(cx, _empty(cx, shape, dtype), Literal(value))

    return make


def _all_like(value: int) -> Intrinsic:
    def make(cx: Context, prototype: Value, /, dtype: Value = NONE, *, shape: Value = NONE) -> Value:
        return _filled(cx, empty_like(cx, prototype, dtype, shape=shape), Literal(value))

    return make


def as_array(cx: Context, value: Value) -> ArrayValue:
    return value if isinstance(value, ArrayValue) else array_from(cx, value, None, "items")


def array_from(cx: Context, items: Value, dtype: DType | None, name: str | None = None) -> ArrayValue:
    """The array of a number, or of nested tuples of them."""
    shape, inner = [], items
    while (row := items_of(cx, inner)) is not None:
        shape.append(len(row))
        inner = row[0] if row else NONE
    numbers = list(_numbers(cx, items, shape))
    cx.grow(len(numbers))
    array = allocate(cx, tuple(map(const, shape)), dtype or own_dtype(cx, numbers), name)
    for indices, number in zip(itertools.product(*map(range, shape)), numbers, strict=True):
        arrays.write(cx, arrays.Element(array, tuple(map(const, indices))), number)
    return array


def _numbers(cx: Context, value: Value, shape: list[int]) -> Iterator[Number]:
    items = items_of(cx, value)
    if (None if items is None else len(items)) != (shape[0] if shape else None):
        raise cx.error("the rows of this array differ in length", "give each the same number of items")
    if items is None:
        yield as_number(cx, value, "`np.array`")
    for item in items or ():
        yield from _numbers(cx, item, shape[1:])


INTRINSICS: dict[Any, Intrinsic] = {
    np.empty: _empty,
    np.zeros: _all(0),
    np.ones: _all(1),
    np.empty_like: empty_like,
    np.zeros_like: _all_like(0),
    np.ones_like: _all_like(1),
}
