"""Python's built-in functions of numbers, and casts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from dslc.dsl import prelude
from dslc.dsl.context import Context, Intrinsic
from dslc.dsl.conversions import as_number, cast_to, rounded, shared
from dslc.dsl.elementwise import each, operate
from dslc.dsl.iterables import fixed_items
from dslc.dsl.objects import NotConstant, python_object, truth
from dslc.dsl.operators import extreme, unary
from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_FLOAT, PYTHON_INT, Type
from dslc.dsl.values import NONE, ArrayValue, Literal, Number, Range, Scalar, Static, Tuple, Value, describe
from dslc.ir import limits, ops
from dslc.ir.build import cast, op
from dslc.ir.types import F64, I64, DType

_MOST_DIGITS = 11  # 5**11 has 26 bits, so that its products with half a double are exact


def inlined(function: Callable[..., Any]) -> Intrinsic:
    """A function of the prelude, as an intrinsic."""
    return lambda cx, *arguments, **keywords: cx.call(Static(function), list(arguments), keywords)


def _parsed(cx: Context, value: Value, kind: type) -> Value:
    """Reads a constant string, as in `float("inf")`."""
    if not (isinstance(value, Static) and isinstance(value.value, str)):
        return value
    try:
        return Literal(kind(value.value))
    except ValueError as error:
        raise cx.error(str(error), "write the number itself") from None


@cache
def cast_function(dtype: DType) -> Intrinsic:
    def convert(cx: Context, value: Value | None = None, /) -> Value:
        given = _parsed(cx, value or Literal(0), float if dtype.is_float else int)
        return each(cx, lambda x: cast_to(cx, x, Type(dtype)), [given], f"`{dtype}(...)`", cx.result_name)

    return convert


def to_int(cx: Context, value: Value | None = None, /) -> Number:
    number = as_number(cx, _parsed(cx, value or Literal(0), int), "`int`")
    if isinstance(number, Literal) and np.isfinite(number.value if isinstance(number.value, float) else 0):
        return Literal(int(number.value))
    return cast_to(cx, rounded(number), PYTHON_INT)


def to_float(cx: Context, value: Value | None = None, /) -> Number:
    number = as_number(cx, _parsed(cx, value or Literal(0), float), "`float`")
    return number if number.type == PYTHON_FLOAT else cast_to(cx, number, PYTHON_FLOAT)


def _to_bool(cx: Context, value: Value | None = None, /) -> Number:
    return cx.number(truth(cx, value or Literal(False)), PYTHON_BOOL)


def whole(cx: Context, name: str, value: Value, user: str) -> Number:
    """The Python `int` that the rounding operation `name` makes of a number."""
    number = rounded(as_number(cx, value, user))
    if not number.type.dtype.is_float:
        return to_int(cx, number)
    if isinstance(number, Literal):
        return to_int(cx, Literal(float(ops.fold(name, [(number.value, F64)], F64) or 0)))
    return cx.number(cast(op(name, number.expr), I64))


def _round(cx: Context, number: Value, ndigits: Value = NONE) -> Value:
    if ndigits == NONE:
        return whole(cx, "rint", number, "`round`")
    return round_to(cx, as_number(cx, number, "`round`"), ndigits)


def round_to(cx: Context, number: Number, ndigits: Value) -> Value:
    if not (isinstance(ndigits, Literal) and isinstance(ndigits.value, int)):
        raise cx.error(
            "the number of digits must be a constant integer", "write it out, or annotate it Const[int]"
        )
    digits = ndigits.value
    if not number.type.dtype.is_float:
        limits.INTEGER_BITS.check(-3 * digits, cx.at)  # of the power of ten
    if isinstance(number, Literal):
        return Literal(round(number.value, digits))
    if not number.type.dtype.is_float:
        return (
            number if digits >= 0 else cx.call(Static(prelude.round_integer), [number, Literal(10**-digits)])
        )
    if digits == 0:
        return Scalar(op("rint", number.expr), number.type)
    if not number.type.weak or number.expr.dtype != F64:
        scaled = cx.call(
            Static(prelude.round_scaled), [Scalar(number.expr, Type(cx.held(number.type))), ndigits]
        )
        assert isinstance(scaled, Scalar)
        return Scalar(scaled.expr, number.type)
    if not 0 < digits <= _MOST_DIGITS:
        raise cx.error(
            f"a kernel rounds a Python float to between 0 and {_MOST_DIGITS} digits",
            "use np.round, which scales and may differ from Python in a close tie",
        )
    return cx.call(Static(prelude.round_exactly), [number, Literal(10.0**digits)])


def _extreme(name: str) -> Intrinsic:
    def choose(cx: Context, first: Value, /, *others: Value) -> Value:
        if not others and isinstance(first, ArrayValue | Range):
            return cx.call(Static(prelude.best_of), [Static(min if name == "min" else max), first])
        values = (first, *others) if others else fixed_items(cx, first)
        if not values:
            raise cx.error(f"this takes the `{name}` of nothing", "give it at least one number")
        return reduce(lambda a, b: extreme(cx, name, a, b), [as_number(cx, v, f"`{name}`") for v in values])

    return choose


def _abs(cx: Context, value: Value, /) -> Value:
    return each(cx, lambda number: unary(cx, "abs", number), [value], "`abs`", cx.result_name)


def _divmod(cx: Context, left: Value, right: Value, /) -> Tuple:
    a, b = (shared(cx, value) if isinstance(value, Scalar) else value for value in (left, right))
    return Tuple((operate(cx, "floor_div", a, b), operate(cx, "mod", a, b)))


def _pow(cx: Context, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod == NONE:
        return operate(cx, "pow", base, exp, cx.result_name)
    return cx.call(Static(prelude.modular_power), [integer(cx, value, "`pow`") for value in (base, exp, mod)])


def integer(cx: Context, value: Value, user: str) -> Number:
    number = as_number(cx, value, user)
    if number.type.dtype.is_float:
        raise cx.error(
            f"here {user} needs integers, and this is {describe(number)}", "convert it with int(...)"
        )
    return to_int(cx, number)


def _isinstance(cx: Context, value: Value, kinds: Value, /) -> Literal:
    match value:
        case Literal() | Scalar():
            sample = ops.numpy_type(value.type.dtype)(0)
            sample = sample.item() if value.type.weak else sample
        case ArrayValue():
            sample = np.empty(0)
        case Tuple(_, ()):
            sample = ()
        case Static(thing):
            sample = thing
        case _:
            raise cx.error(f"a kernel cannot ask for the class of {describe(value)}", "pass a constant flag")
    try:
        return Literal(isinstance(sample, python_object(cx, kinds)))
    except (NotConstant, TypeError):
        raise cx.error("`isinstance` needs a class or a tuple of them", "name the class") from None


def _sum(cx: Context, items: Value, /, start: Value | None = None) -> Value:
    if isinstance(items, ArrayValue) and len(items.shape) > 1 and not isinstance(start, ArrayValue):
        raise cx.error(
            f"a kernel cannot take Python's `sum` of {describe(items)}",
            "write `a.sum(axis=0)` to add its rows, or `a.sum()` to add its elements",
        )
    return cx.call(Static(prelude.total), [items, start] if start else [items])


INTRINSICS: dict[Any, Intrinsic] = {
    int: to_int,
    float: to_float,
    bool: _to_bool,
    abs: _abs,
    min: _extreme("min"),
    max: _extreme("max"),
    round: _round,
    divmod: _divmod,
    pow: _pow,
    isinstance: _isinstance,
    sum: _sum,
    any: inlined(prelude.any_of),
    all: inlined(prelude.all_of),
}
