"""What a kernel can iterate over or unpack: ranges, tuples, arrays, and `enumerate`, `zip`, `reversed`."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from dslc.dsl import arrays, names
from dslc.dsl.context import Context, Intrinsic
from dslc.dsl.conversions import as_integer, expression, shared
from dslc.dsl.objects import constant_flag, items_of
from dslc.dsl.operators import binary, compare, extreme
from dslc.dsl.values import (
    ArrayValue,
    Grid,
    Literal,
    Number,
    Range,
    Record,
    Scalar,
    Series,
    Static,
    Tuple,
    Value,
    describe,
)
from dslc.ir import build, limits
from dslc.ir.build import op
from dslc.ir.nodes import Const, Expr, Var

_LARGEST_BOUND = 1 << 62


def make_range(cx: Context, first: Value, second: Value | None = None, step: Value | None = None, /) -> Range:
    given = (Literal(0), first) if second is None else (first, second)
    named = zip((*given, step or Literal(1)), ("start", "stop", "stride"), strict=True)
    parts = [shared(cx, as_integer(cx, part, "`range`"), name) for part, name in named]
    is_moving = expression(cx, compare(cx, "ne", parts[2], Literal(0)))
    cx.require(is_moving, "ValueError", "range() arg 3 must not be zero")
    return Range(*parts)


def make_grid(cx: Context, first: Value, /, *others: Value) -> Grid:
    if cx.options.threads:
        raise cx.error("a thread-level kernel cannot use `parallel`", "its threads are parallel: use `range`")
    axes = (first, *others)
    limits.RANK.check(len(axes), cx.at)
    for axis in axes:
        if items_of(cx, axis) is not None:
            raise cx.error(
                "`parallel` takes one count or range per axis, and this is a tuple",
                "spread it with a star: parallel(*x.shape)",
            )
    ranges = tuple(axis if isinstance(axis, Range) else make_range(cx, axis) for axis in axes)
    return Grid(ranges, counts_only=not any(isinstance(axis, Range) for axis in axes))


def safe_bound(cx: Context, bound: Number) -> Expr:
    """A part of a range, small enough that the difference of two cannot overflow."""
    expr = expression(cx, bound)
    if not cx.is_modest(expr):
        is_small = op("and", op("gt", expr, -_LARGEST_BOUND), op("lt", expr, _LARGEST_BOUND))
        cx.require(is_small, "OverflowError", "{} is too large for this range: the limit is 2**62", expr)
    return expr


def range_length(cx: Context, span: Range) -> Number:
    start, stop, step = (safe_bound(cx, part) for part in (span.start, span.stop, span.step))
    if isinstance(step, Const):
        gap = build.sub(stop, start) if step.value > 0 else build.sub(start, stop)
    else:
        gap = op("select", op("gt", step, 0), build.sub(stop, start), build.sub(start, stop))
    size = op("abs", step)
    count = gap if build.is_constant(size, 1) else build.add(op("floor_div", build.sub(gap, 1), size), 1)
    length = cx.share(op("max", count, 0), "count")
    if isinstance(length, Var) and cx.is_modest(gap):
        cx.mark_modest(length)
    return cx.number(length)


def range_item(cx: Context, span: Range, position: Number) -> Number:
    start, step = expression(cx, span.start), expression(cx, span.step)
    return cx.number(build.add(start, build.mul(expression(cx, position), step)))


def series_of(cx: Context, value: Value) -> Series:
    if isinstance(value, Series):
        return value
    if isinstance(value, Range):
        return Series(range_length(cx, value), lambda position: range_item(cx, value, position))
    if isinstance(value, ArrayValue | Record) and value.shape:
        spelling = value.name if isinstance(value, Record) else value.array.name
        length = cx.number(cx.share(value.shape[0], "length"))
        return Series(length, lambda position: arrays.read(cx, arrays.find(cx, value, position, spelling)))
    if isinstance(value, Grid):
        raise cx.error(
            "`parallel` must be the whole of what a `for` loop runs over",
            "write `for i in parallel(len(x)):`, and index with `i`",
        )
    items = items_of(cx, value)
    if items is None:
        raise cx.error(f"a kernel cannot iterate over {describe(value)}", "use a range, a tuple or an array")
    cx.grow(len(items))
    return Series(Literal(len(items)), _item_getter(cx, items), limit=len(items))


def _item_getter(cx: Context, items: tuple[Value, ...]) -> Callable[[Number], Value]:
    """Its items are read before the loop's body can assign to the variables that they came from."""
    kept = [_kept(cx, item) for item in items]

    def item(position: Number) -> Value:
        assert isinstance(position, Literal), "a series with a limit is unrolled"
        return kept[int(position.value)]

    return item


def _kept(cx: Context, item: Value) -> Value:
    if isinstance(item, Tuple) and item.has_scalars:
        return Tuple(tuple(_kept(cx, part) for part in item.items), item.fields)
    return shared(cx, item, "item") if isinstance(item, Scalar) else item


def fixed_items(cx: Context, value: Value) -> tuple[Value, ...]:
    """The items of anything whose length is known at compile time."""
    if (items := items_of(cx, value)) is not None:
        cx.grow(len(items))
        return items
    series = series_of(cx, value)
    if not isinstance(series.length, Literal):
        raise cx.error(
            f"the length of {describe(value)} is not known until the kernel runs",
            "index its items one by one, or fix its length with `assert len(x) == 3`",
        )
    limits.TUPLE_ITEMS.check(int(series.length.value), cx.at)
    cx.grow(max(int(series.length.value), 0))
    return tuple(series.item(Literal(n)) for n in range(int(series.length.value)))


def unpack(cx: Context, value: Value, count: int) -> tuple[Value, ...]:
    if isinstance(value, Number):
        raise cx.error(f"{describe(value)} cannot be unpacked into {count} names", "assign it to one name")
    if (items := items_of(cx, value)) is None:
        series = series_of(cx, value)
        if series.limit is None:
            length = expression(cx, series.length)
            cx.require(
                op("eq", length, count), "ValueError", f"cannot unpack {{}} values into {count}", length
            )
            return tuple(series.item(Literal(n)) for n in range(count))
        items = fixed_items(cx, series)
    if len(items) != count:
        raise cx.error(
            f"{len(items)} values cannot be unpacked into {count} names", "give one name for each value"
        )
    return items


def _enumerate(cx: Context, iterable: Value, start: Value | None = None) -> Series:
    series, first = series_of(cx, iterable), shared(cx, as_integer(cx, start or Literal(0), "`start`"))

    def item(position: Number) -> Value:
        count = position if first == Literal(0) else binary(cx, "add", position, first)
        with cx.deeper():
            return cx.within_limits(Tuple((count, series.item(position))))

    return Series(series.length, item, series.limit)


def _zip(cx: Context, first: Value, /, *others: Value, strict: Value | None = None) -> Series:
    columns = [series_of(cx, iterable) for iterable in (first, *others)]
    lengths = [column.length for column in columns]
    if strict and constant_flag(cx, strict, "`strict`"):
        for length in lengths[1:]:
            pair = expression(cx, lengths[0]), expression(cx, length)
            cx.require(op("eq", *pair), "ValueError", "zip() arguments have the lengths {} and {}", *pair)
    shortest = shared(cx, reduce(lambda a, b: extreme(cx, "min", a, b), lengths), "length")
    limit = min((column.limit for column in columns if column.limit is not None), default=None)

    def item(position: Number) -> Value:
        cx.grow(len(columns))
        with cx.deeper():
            return cx.within_limits(Tuple(tuple(column.item(position) for column in columns)))

    return Series(shortest, item, limit)


def _reversed(cx: Context, sequence: Value, /) -> Series:
    if isinstance(sequence, Series):
        raise cx.error("an iterator cannot be reversed", "reverse the sequences inside it")
    series = series_of(cx, sequence)
    last = binary(cx, "sub", series.length, Literal(1))
    return Series(
        series.length, lambda position: series.item(binary(cx, "sub", last, position)), series.limit
    )


def _length(cx: Context, sized: Value, /) -> Number:
    match sized:
        case Tuple(items) | Static(tuple() | list() | dict() | str() as items):
            return Literal(len(items))
        case ArrayValue(shape=[first, *_]) | Record(shape=[first, *_]):
            return cx.number(first)
        case Range():
            return range_length(cx, sized)
    raise cx.error(
        f"{describe(sized)} has no length", "take the `len` of an array with an axis, or of a tuple"
    )


def _tuple(cx: Context, iterable: Value | None = None, /) -> Tuple:
    return Tuple(fixed_items(cx, iterable) if iterable else ())


INTRINSICS: dict[Any, Intrinsic] = {
    range: make_range,
    names.parallel: make_grid,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    len: _length,
    tuple: _tuple,
}
