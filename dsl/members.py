"""`owner.name` and `owner[index]`, for each kind of value."""

from __future__ import annotations

import numpy as np

from dslc.dsl import arrays, gathers, threads, warps
from dslc.dsl.captures import Step
from dslc.dsl.context import Context
from dslc.dsl.conversions import as_integer, shared
from dslc.dsl.flow import choose
from dslc.dsl.iterables import range_item, range_length
from dslc.dsl.messages import escape
from dslc.dsl.methods import ARRAY_METHODS, NUMBER_METHODS
from dslc.dsl.objects import NotConstant, capture, items_of, numpy_dtype, python_object
from dslc.dsl.values import (
    ArrayValue,
    Literal,
    Method,
    Number,
    Range,
    Record,
    Slice,
    Static,
    Tuple,
    Value,
    describe,
)
from dslc.ir import build
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.build import const, op
from dslc.ir.errors import CompileError
from dslc.ir.nodes import Expr


def attribute(cx: Context, owner: Value, member: str, name: str | None) -> Value:
    found: Value | None = None
    match owner:
        case Static(str()) if hasattr(str, member):
            return Method(owner, member)
        case Static(threads.Position() as position):
            return warps.position(cx, position, member)
        case Static():
            return _inside(cx, Step.ATTRIBUTE, owner, member, member)
        case ArrayValue() | Record():
            found = _array_attribute(cx, owner, member, name)
        case Tuple(items, fields) if member in fields:
            found = items[fields.index(member)]
        case Range(start, stop, step):
            found = {"start": start, "stop": stop, "step": step}.get(member)
        case _ if isinstance(owner, Number):
            found = _number_attribute(cx, owner, member)
    if found is None:
        raise cx.error(
            f"in a kernel, {describe(owner)} has no attribute `{member}`",
            "see the manual's page on the language for those that it has",
        )
    return found


def _inside(cx: Context, step: Step, owner: Static, key: object, name: str) -> Value:
    try:
        return capture(cx, step, owner, key, name)
    except CompileError:
        raise
    except Exception as error:  # a property or `__getitem__` may raise anything
        if owner.read is not None and isinstance(cx.captures.values[-1], ARRAY_TYPES):
            raise  # an array was found, and is of no use as an argument
        raise cx.error(f"{type(error).__name__}: {error}", "correct the name or the index") from None


def _array_attribute(cx: Context, array: ArrayValue | Record, member: str, name: str | None) -> Value | None:
    shape = arrays.shape_of(cx, array)
    match member:
        case "shape":
            return Tuple(tuple(map(cx.number, shape)))
        case "ndim":
            return Literal(len(shape))
        case "size":
            return cx.number(build.product(shape))
        case "T":
            return arrays.transposed(cx, array, name)
    if isinstance(array, Record):
        return None
    if member == "dtype":
        return numpy_dtype(array.dtype)
    if member == "itemsize":
        return Literal(array.dtype.size)
    if member in ARRAY_METHODS:
        return Method(array, member)
    return None


def _number_attribute(cx: Context, number: Number, member: str) -> Value | None:
    if member == "real" and not number.type.dtype.is_bool:
        return number
    if member == "bit_length" and (number.type.dtype.is_float or not number.type.weak):
        raise cx.error("only a Python int has `bit_length`", "write int(x).bit_length()")
    if member in ("bit_count", "bit_length") or (member in NUMBER_METHODS and not number.type.weak):
        return Method(shared(cx, number), member)
    if member in ("dtype", *NUMBER_METHODS) and number.type.weak:
        raise cx.error(f"a Python {number.type} has no `{member}`", "give it a type first, as in f32(x)")
    return numpy_dtype(number.type.dtype) if member == "dtype" else None


def subscript(cx: Context, base: Value, index: Value, spelling: str, name: str | None) -> Value:
    if isinstance(base, ArrayValue | Record):
        return gathers.read(cx, gathers.find(cx, base, index, spelling, name), name)
    if isinstance(base, Range):
        length = range_length(cx, base)
        return range_item(cx, base, cx.number(_position(cx, index, length, spelling)))
    try:
        key = python_object(cx, index)
    except NotConstant:
        items = None if isinstance(index, Slice) else items_of(cx, base)
        if not items:
            raise cx.error(
                f"{describe(base)} cannot take an index that is not known until the kernel runs",
                "index an array, or a tuple of numbers",
            ) from None
        cx.grow(len(items))
        return _pick(cx, items, cx.share(_position(cx, index, Literal(len(items)), spelling), "position"), 0)
    if isinstance(base, Static) and not isinstance(key, slice):
        plain = key.item() if isinstance(key, np.generic) else key
        if not _is_literal(plain):
            raise cx.error(
                f"a kernel cannot look up {describe(index)}", "use a number or a string as the key"
            )
        return _inside(cx, Step.ITEM, base, plain, name or spelling)
    items = items_of(cx, base)
    if items is None:
        raise cx.error(f"{describe(base)} cannot be indexed", "index an array or a tuple")
    try:
        return Tuple(items[key]) if isinstance(key, slice) else items[key]
    except (IndexError, TypeError, ValueError) as error:
        raise cx.error(f"`{spelling}` has {len(items)} items: {error}", "correct the index") from None


def _is_literal(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_literal, key))
    return key is None or type(key) in (str, bool, int, float)


def _position(cx: Context, index: Value, length: Number, spelling: str) -> Expr:
    if isinstance(index, Number) and index.type.dtype.is_bool and not index.type.weak:
        raise cx.error("a NumPy boolean cannot be an index", "convert it with int(...)")
    extent = const(length.value) if isinstance(length, Literal) else length.expr
    template = f"index {{}} is out of range for {escape(spelling)}, whose length is {{}}"
    return arrays.checked_index(cx, shared(cx, as_integer(cx, index, "an index")), extent, template, extent)


def _pick(cx: Context, items: tuple[Value, ...], position: Expr, first: int) -> Value:
    """By halves, so that a long tuple does not nest deeply."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return choose(
        cx,
        op("lt", position, first + half),
        lambda: _pick(cx, items[:half], position, first),
        lambda: _pick(cx, items[half:], position, first + half),
    )
