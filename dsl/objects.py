"""Captured Python objects as values. Every look inside one goes through `Captures.read`."""

from __future__ import annotations

import enum
import types
from collections.abc import Sized
from typing import Any

import numpy as np

from dslc.dsl.captures import Step, follow
from dslc.dsl.context import Context
from dslc.dsl.conversions import as_number, is_true
from dslc.dsl.promotion import Type
from dslc.dsl.threads import WarpSize
from dslc.dsl.values import (
    ArrayValue,
    Function,
    Literal,
    Memory,
    Range,
    Record,
    Scalar,
    Slice,
    Static,
    Tuple,
    Value,
    describe,
)
from dslc.ir import limits, ops
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.build import cast, const
from dslc.ir.nodes import Array, Const, Expr, Op, Param, Var
from dslc.ir.strides import layout_of
from dslc.ir.types import BOOL, BY_NUMPY_NAME, I64, ArrayType, DType

# What the runtime compares whole, so that nothing about it can change unnoticed.
_SELF_CONTAINED = (str, bytes, type(None), types.EllipsisType, np.dtype, type, enum.Enum)

ELEMENT_TYPES = "bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, f8e4m3fn or f8e5m2"


class NotConstant(Exception):
    """A value is not known at compile time, or could change without the runtime noticing."""


def capture(cx: Context, step: Step, holder: Static, key: Any, name: str) -> Value:
    """One step into `holder`. Raises whatever Python does where there is nothing to find."""
    if holder.read is None:
        return value_of(cx, follow(step, holder.value, key))
    read = cx.captures.read(step, holder.read, key)
    return value_of(cx, cx.captures.values[read], read, name)


def value_of(cx: Context, thing: Any, read: int | None = None, name: str = "") -> Value:
    if isinstance(thing, ARRAY_TYPES) and read is not None:
        return array_of(cx, read, name)
    if isinstance(thing, np.generic) and thing.dtype.name in BY_NUMPY_NAME:
        dtype = BY_NUMPY_NAME[thing.dtype.name]
        type = cx.narrowed(Type(dtype), ())
        return Scalar(cast(Const(ops.convert(thing, dtype), dtype), cx.held(type)), type)
    if isinstance(thing, WarpSize):
        cx.require_threads("`warp_size`")
        return cx.number(Op("warp_size", (), I64))
    if isinstance(thing, bool):
        return Literal(thing)
    if isinstance(thing, int | float):
        return cx.within_limits(Literal(int(thing) if isinstance(thing, int) else float(thing)))
    if isinstance(thing, range):
        limits.INTEGER_BITS.check(max(map(abs, (thing.start, thing.stop, thing.step))).bit_length(), cx.at)
        return Range(Literal(thing.start), Literal(thing.stop), Literal(thing.step))
    if isinstance(thing, slice):
        return Slice(*(value_of(cx, part) for part in (thing.start, thing.stop, thing.step)))
    return Static(thing, read)


def array_of(cx: Context, read: int, name: str) -> ArrayValue | Record:
    """The array that `read` found, which becomes a parameter."""
    array = cx.captures.values[read]
    if isinstance(array, np.ma.MaskedArray | np.matrix):
        raise TypeError(
            f"`{name}` is a {type(array).__name__}: pass a plain array, such as np.asarray({name})"
        )
    if array.dtype.names:
        # The IR has no records, so the first field lends its extents to the whole.
        first = array.dtype.names[0]
        field = array_of(cx, cx.captures.read(Step.ITEM, read, first), f"{name}_{first}")
        return Record(name, read, field.shape[: array.ndim])
    if read not in cx.params:
        cx.add_param(_array_param(cx, read, name))
    param = cx.params[read]
    assert isinstance(param.symbol, Array)
    return ArrayValue(param.symbol, param.shape, param.symbol.dtype, frozenset([Memory(read)]))


def _array_param(cx: Context, read: int, name: str) -> Param:
    array = cx.captures.values[read]
    if not array.dtype.isnative:
        remedy = f"{name}.astype({name}.dtype.newbyteorder('='))"
        raise TypeError(f"`{name}` has a foreign byte order: pass {remedy}")
    if array.dtype.kind == "c":
        raise TypeError(f"`{name}` has elements of type {array.dtype}: pass {name}.real and {name}.imag")
    if array.dtype.name not in BY_NUMPY_NAME:
        raise TypeError(f"`{name}` has elements of type {array.dtype}: pass an array of {ELEMENT_TYPES}")
    limits.RANK.check(array.ndim, cx.at)
    cx.captures.pass_at_runtime(read)
    axes = range(array.ndim)
    shape = tuple(Var(f"{name}_len" if array.ndim == 1 else f"{name}_shape{axis}", I64) for axis in axes)
    strides = tuple(Var(f"{name}_stride{axis if array.ndim > 1 else ''}", I64) for axis in axes)
    cx.mark_modest(*shape)
    symbol = Array(name, ArrayType(BY_NUMPY_NAME[array.dtype.name], array.ndim, layout_of(array)))
    return Param(symbol, read, shape, strides)


def items_of(cx: Context, value: Value, name: str = "item") -> tuple[Value, ...] | None:
    """The items of a tuple, or of a constant tuple or list; None for anything else."""
    if isinstance(value, Tuple):
        return value.items
    if isinstance(value, Static) and isinstance(value.value, tuple | list):
        check_tuple(cx, value.value, value.read)
        return tuple(capture(cx, Step.ITEM, value, n, f"{name}{n}") for n in range(len(value.value)))
    return None


def check_tuple(cx: Context, items: Sized, read: int | None) -> None:
    """Before the items of a captured tuple or list are read. A list may even hold itself."""
    limits.TUPLE_ITEMS.check(len(items), cx.at)
    cx.grow(len(items))
    depth = 1
    while read is not None and cx.captures.reads[read].step is Step.ITEM:
        read, depth = cx.captures.reads[read].parent, depth + 1
    limits.TUPLE_DEPTH.check(depth, cx.at)


def python_object(cx: Context, value: Value) -> Any:
    """The object that a constant stands for, to hand to Python itself. Raises `NotConstant`."""
    match value:
        case Literal(number):
            return number
        case Scalar(Const(number), Type(dtype)):
            return ops.numpy_type(dtype)(number)
        case Range(Literal(int(start)), Literal(int(stop)), Literal(int(step))):
            return range(start, stop, step)
        case Slice(start, stop, step):
            return slice(*(python_object(cx, part) for part in (start, stop, step)))
        case Static(thing) if isinstance(thing, _SELF_CONTAINED):
            return thing
    items = items_of(cx, value)
    if items is None:
        raise NotConstant
    objects = [python_object(cx, item) for item in items]
    return objects if isinstance(value, Static) and isinstance(value.value, list) else tuple(objects)


def dtype_of(cx: Context, value: Value) -> DType:
    """The element type that `value` names, as NumPy's `dtype=` reads it."""
    if value in (Static(float), Static(None)):
        return cx.default_float
    if value == Static(int):
        return I64
    try:
        dtype = np.dtype(python_object(cx, value))
    except (NotConstant, TypeError, ValueError, OverflowError, SyntaxError):  # NumPy parses strings
        raise cx.error(f"{describe(value)} is not an element type", f"use {ELEMENT_TYPES}") from None
    if dtype.name not in BY_NUMPY_NAME or not dtype.isnative:
        raise cx.error(f"a kernel cannot make values of type {dtype}", f"use {ELEMENT_TYPES}")
    return BY_NUMPY_NAME[dtype.name]


def numpy_dtype(dtype: DType) -> Static:
    return Static(np.dtype(ops.numpy_type(dtype)))


def constant_flag(cx: Context, value: Value, what: str) -> bool:
    holds = truth(cx, value)
    if not isinstance(holds, Const):
        raise cx.error(f"{what} must be known at compile time", "write True or False")
    return bool(holds.value)


def truth(cx: Context, value: Value) -> Expr:
    """Python's `bool(value)`."""
    match value:
        case Tuple(sized) | Static(tuple() | list() | dict() as sized):
            return const(len(sized) > 0, BOOL)
        case Function() | Static(types.FunctionType() | types.BuiltinFunctionType() | np.ufunc()):
            return const(True, BOOL)
        case Static(thing) if isinstance(thing, _SELF_CONTAINED):
            return const(bool(thing), BOOL)
    return is_true(as_number(cx, value, "a condition"))
