"""Indexing: elements with their bounds checks, views, fields of structured arrays, and stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dslc.dsl.captures import Step
from dslc.dsl.context import Context
from dslc.dsl.conversions import as_integer, as_number, bits_as, expression, load, rounded, to_dtype
from dslc.dsl.messages import escape
from dslc.dsl.objects import array_of, items_of
from dslc.dsl.promotion import Type
from dslc.dsl.slices import clipped
from dslc.dsl.values import (
    NONE,
    ArrayValue,
    Number,
    Record,
    Selection,
    Slice,
    Static,
    Tuple,
    Value,
    describe,
)
from dslc.ir import limits
from dslc.ir.build import cast, const, op
from dslc.ir.loops import loop_nest
from dslc.ir.nodes import Array, Const, Expr, Store, Var, View
from dslc.ir.types import I64, ArrayType, Layout, Space

ZERO, ONE = const(0), const(1)
_EVERYTHING = Slice(NONE, NONE, NONE)


@dataclass(frozen=True, slots=True)
class Element:
    """One element of an array, whose indices have been checked."""

    owner: ArrayValue
    indices: tuple[Expr, ...]


Place = Element | ArrayValue | Record


def shape_of(cx: Context, array: ArrayValue | Record) -> tuple[Expr, ...]:
    return tuple(map(cx.known, array.shape))


def find(
    cx: Context, base: ArrayValue | Record, index: Value, spelling: str, name: str | None = None
) -> Place:
    """What `base[index]` names. `spelling` is how the user wrote `base`, and `name` names a view."""
    if isinstance(base, Record) and isinstance(index, Static) and isinstance(index.value, str):
        return _field(cx, base, index.value, name)
    parts = parts_of(cx, index)
    selection = _select(cx, shape_of(cx, base), parts, spelling)
    if isinstance(base, Record):
        return _select_record(cx, base, selection)
    if not selection.shape and Static(...) not in parts:
        return Element(base, selection.origin)
    return view(cx, base, selection, name)


def parts_of(cx: Context, index: Value) -> list[Value]:
    is_tuple = isinstance(index, Tuple) or (isinstance(index, Static) and isinstance(index.value, tuple))
    return list(items_of(cx, index) or ()) if is_tuple else [index]


def read(cx: Context, place: Place) -> Value:
    return load(cx, place.owner, place.indices) if isinstance(place, Element) else place


def write(cx: Context, place: Place, value: Value) -> None:
    if isinstance(place, Record):
        raise cx.error("a structured element cannot be assigned whole", 'assign each field: w[i]["a"] = ...')
    if isinstance(place, ArrayValue):
        if isinstance(value, Tuple):
            _write_items(cx, place, value.items)
        else:
            fill(cx, place, as_number(cx, value, "filling an array"))
        return
    cx.writes.append(place.owner)
    number = as_number(cx, value, "storing to an element")
    cx.emit(Store(place.owner.array, place.indices, stored(cx, place.owner, number)))


def is_row_of_numbers(row: ArrayValue, value: Tuple) -> bool:
    return len(row.shape) == 1 and len(value.items) > 1 and all(isinstance(x, Number) for x in value.items)


def _write_items(cx: Context, row: ArrayValue, items: tuple[Value, ...]) -> None:
    numbers = [as_number(cx, item, "storing to a row") for item in items]
    (length,), count = shape_of(cx, row), len(items)
    cx.require(op("eq", length, count), "ValueError", f"cannot store {count} values in a row of {{}}", length)
    for place, number in enumerate(numbers):
        write(cx, Element(row, (const(place),)), number)


def stored(cx: Context, array: ArrayValue, number: Number) -> Expr:
    """`number` as an element of `array`."""
    if array.is_recast:
        return bits_as(to_dtype(cx, number, array.dtype), array.array.dtype)
    if array.array.dtype != array.dtype and number.type == Type(array.dtype):
        return expression(cx, number)
    if array.may_be_argument and number.type.dtype != array.dtype:
        number = rounded(number)
    return cast(to_dtype(cx, number, array.dtype), array.array.dtype)


def require_own_type(cx: Context, array: ArrayValue, what: str) -> None:
    if array.is_recast:
        raise cx.error(
            f"{what} cannot work through a view of {array.array.dtype} as {array.dtype}",
            "take the view outside the kernel, and pass that",
        )


def fill(cx: Context, array: ArrayValue, number: Number) -> None:
    cx.writes.append(array)
    value = cx.share(stored(cx, array, number), "fill")
    shape = shape_of(cx, array)
    indices = tuple(Var("ijk"[axis % 3], I64) for axis in range(len(shape)))
    in_order = array.array.type.space is Space.PRIVATE or bool(cx.options.threads)
    cx.block += loop_nest(
        indices, shape, (Store(array.array, indices, value, at=cx.at),), cx.at, in_order=in_order
    )


def _select(cx: Context, shape: tuple[Expr, ...], parts: list[Value], spelling: str) -> Selection:
    extents: list[Expr] = []
    origin: list[Expr] = []
    axes: list[int | None] = []
    steps: list[Expr] = []
    for part in expanded(cx, parts, len(shape), spelling):
        axis = len(origin)
        if part == NONE:
            extents.append(ONE)
            axes.append(None)
            steps.append(ONE)
        elif isinstance(part, Slice):
            start, length, step = clipped(cx, part, shape[axis])
            origin.append(start)
            extents.append(length)
            axes.append(axis)
            steps.append(step)
        else:
            origin.append(position(cx, part, shape, axis, spelling))
    return Selection(tuple(extents), tuple(origin), tuple(axes), tuple(steps))


def expanded(cx: Context, parts: list[Value], rank: int, spelling: str) -> list[Value]:
    """Spells out the `...`, or the axes left off at the end."""
    ellipsis = Static(...)
    used = sum(part not in (NONE, ellipsis) for part in parts)
    if used > rank:
        axes = "1 axis" if rank == 1 else f"{rank} axes"
        raise cx.error(
            f"too many indices: `{spelling}` has {axes}, and is given {used}",
            "give at most one index per axis, or pass an array with more axes",
        )
    if parts.count(ellipsis) > 1:
        raise cx.error("an index can hold only one `...`", "write `:` for each of the other axes")
    gap = parts.index(ellipsis) if ellipsis in parts else len(parts)
    return [*parts[:gap], *[_EVERYTHING] * (rank - used), *parts[gap + 1 :]]


def position(cx: Context, index: Value, shape: tuple[Expr, ...], axis: int, spelling: str) -> Expr:
    dtype = (
        index.dtype
        if isinstance(index, ArrayValue)
        else index.type.dtype
        if isinstance(index, Number)
        else None
    )
    if dtype and dtype.is_bool:
        raise cx.error(
            "a kernel cannot index by a mask or a boolean",
            "choose with np.where(condition, a, b) or an `if` in a loop, or index with int(...)",
        )
    if items_of(cx, index) is not None:
        raise cx.error(f"a kernel cannot index by {describe(index)}", "make it an array with np.array(...)")
    extents = ", ".join(["{}"] * len(shape)) + "," * (len(shape) == 1)
    template = (
        f"index {{}} is out of bounds for axis {axis} of {escape(spelling)}, whose shape is ({extents})"
    )
    return checked_index(cx, as_integer(cx, index, "an index"), shape[axis], template, *shape)


def checked_index(cx: Context, index: Number, extent: Expr, template: str, *shown: Expr) -> Expr:
    """The position that Python's `index` means. `template` shows the index, then `shown`."""
    given = expression(cx, index)
    cx.require(op("in_range", given, extent), "IndexError", template, given, *shown)
    return given if isinstance(given, Const) and given.value >= 0 else op("wrap_index", given, extent)


def view(
    cx: Context,
    base: ArrayValue,
    selection: Selection,
    name: str | None = None,
    *,
    keeps_order: bool = False,
    joins_axes: bool = False,
) -> ArrayValue:
    """With `keeps_order`, the view has all the elements of `base`, in the same order."""
    layout = _view_layout(base.array.type, shape_of(cx, base), selection)
    if keeps_order and base.array.type.layout is Layout.CONTIGUOUS:
        layout = Layout.CONTIGUOUS
    type = replace(base.array.type, rank=len(selection.shape), layout=layout)
    limits.RANK.check(type.rank, cx.at)
    array = Array(name or f"{base.array.name}_view", type)
    walks = selection.origin, selection.axes, selection.steps
    cx.emit(View(array, base.array, selection.shape, *walks, joins_axes))
    return replace(base, array=array, shape=selection.shape)


def _view_layout(base: ArrayType, shape: tuple[Expr, ...], selection: Selection) -> Layout:
    if base.layout is Layout.BYTES:
        return Layout.BYTES
    rank = len(selection.shape)
    walks = list(zip(selection.axes, selection.steps, strict=True))
    if rank == 0 or (rank == 1 and base.unit_axis is not None and walks == [(base.unit_axis, ONE)]):
        return Layout.CONTIGUOUS
    trailing = [(axis, ONE) for axis in range(base.rank - rank, base.rank)]
    if (
        base.layout is Layout.CONTIGUOUS
        and walks == trailing
        and selection.shape[1:] == shape[len(shape) - rank + 1 :]
    ):
        return Layout.CONTIGUOUS
    if base.unit_axis is not None and walks[-1] == (base.unit_axis, ONE):
        return Layout.ROWS
    if base.unit_axis is not None and walks[0] == (base.unit_axis, ONE):
        return Layout.COLUMNS
    return Layout.STRIDED


def transposed(cx: Context, base: ArrayValue | Record, name: str | None) -> ArrayValue | Record:
    if len(base.shape) < 2:
        return base
    selection = _rearrangement(shape_of(cx, base), range(len(base.shape))[::-1])
    return (
        _select_record(cx, base, selection) if isinstance(base, Record) else view(cx, base, selection, name)
    )


def rearranged(
    cx: Context, base: ArrayValue, axes: Sequence[int | None], name: str | None = None
) -> ArrayValue:
    """The view whose axes are these of `base`, with a new one for each None."""
    keeps_order = [axis for axis in axes if axis is not None] == list(range(len(base.shape)))
    return view(cx, base, _rearrangement(shape_of(cx, base), axes), name, keeps_order=keeps_order)


def _rearrangement(shape: tuple[Expr, ...], axes: Sequence[int | None]) -> Selection:
    extents = tuple(ONE if axis is None else shape[axis] for axis in axes)
    return Selection(extents, (ZERO,) * len(shape), tuple(axes), (ONE,) * len(axes))


def _select_record(cx: Context, record: Record, selection: Selection) -> Record:
    origin, steps = (tuple(map(cx.share, parts)) for parts in (selection.origin, selection.steps))
    selections = (*record.selections, replace(selection, origin=origin, steps=steps))
    return replace(record, shape=selection.shape, selections=selections)


def _field(cx: Context, record: Record, field: str, name: str | None) -> Place:
    """Applies the record's selections to the field, whose subarray adds axes of constant extent."""
    assert isinstance(record.source, int)
    whole = cx.captures.values[record.source]
    require_field(cx, record, whole.dtype, field)
    found = array_of(cx, cx.captures.read(Step.ITEM, record.source, field), f"{record.name}_{field}")
    extra = tuple(map(const, whole.dtype[field].shape))
    selections = [with_axes(selection, extra) for selection in record.selections]
    if isinstance(found, Record):
        return Record(found.name, found.source, record.shape + extra, tuple(selections))
    outer = array_of(cx, record.source, record.name).shape
    array = replace(found, shape=outer + extra)
    for count, selection in enumerate(selections, 1):
        if count == len(selections) and not selection.shape:
            return Element(array, selection.origin)
        array = view(cx, array, selection, name)
    return array


def require_field(cx: Context, record: Record, dtype: Any, field: str) -> None:
    if field not in dtype.names:
        fields = ", ".join(map(repr, dtype.names))
        raise cx.error(f"`{record.name}` has no field {field!r}", f"use one of {fields}")


def with_axes(selection: Selection, extra: tuple[Expr, ...]) -> Selection:
    rank, count = len(selection.origin), len(extra)
    return Selection(
        selection.shape + extra,
        selection.origin + (ZERO,) * count,
        selection.axes + tuple(range(rank, rank + count)),
        selection.steps + (ONE,) * count,
    )
