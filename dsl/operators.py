"""Python's arithmetic, bit and comparison operators on numbers."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dslc.dsl.context import Context
from dslc.dsl.conversions import convert, expression, joined, operand, promoted, rounded, shared
from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_FLOAT, PYTHON_INT, Type, promote
from dslc.dsl.values import Literal, Number
from dslc.ir import limits, types
from dslc.ir.build import cast, const, op
from dslc.ir.nodes import Const, Expr
from dslc.ir.types import BOOL, F64, I8, I64, U8, U64


@dataclass(frozen=True, slots=True)
class Operator:
    name: str  # in the IR's table
    symbol: str
    python: Callable[..., Any]


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator("add", "+", operator.add),
    ast.Sub: Operator("sub", "-", operator.sub),
    ast.Mult: Operator("mul", "*", operator.mul),
    ast.Div: Operator("div", "/", operator.truediv),
    ast.FloorDiv: Operator("floor_div", "//", operator.floordiv),
    ast.Mod: Operator("mod", "%", operator.mod),
    ast.Pow: Operator("pow", "**", operator.pow),
    ast.LShift: Operator("shl", "<<", operator.lshift),
    ast.RShift: Operator("shr", ">>", operator.rshift),
    ast.BitAnd: Operator("and", "&", operator.and_),
    ast.BitOr: Operator("or", "|", operator.or_),
    ast.BitXor: Operator("xor", "^", operator.xor),
    ast.Eq: Operator("eq", "==", operator.eq),
    ast.NotEq: Operator("ne", "!=", operator.ne),
    ast.Lt: Operator("lt", "<", operator.lt),
    ast.LtE: Operator("le", "<=", operator.le),
    ast.Gt: Operator("gt", ">", operator.gt),
    ast.GtE: Operator("ge", ">=", operator.ge),
    ast.USub: Operator("neg", "-", operator.neg),
    ast.UAdd: Operator("pos", "+", operator.pos),
    ast.Invert: Operator("not", "~", operator.invert),
}
BY_NAME = {entry.name: entry for entry in OPERATORS.values()}
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

_BITWISE = ("and", "or", "xor")
_EXACT_IN_F64 = 1 << 53


def result_type(cx: Context, name: str, left: Number, right: Number) -> Type:
    common = promoted(cx, (left, right))
    if common.dtype.is_float:
        if name in (*_BITWISE, "shl", "shr"):
            symbol = BY_NAME[name].symbol
            raise cx.error(
                f"`{symbol}` needs integers, and {left.type} {symbol} {right.type} is computed in {common}",
                "cast both operands to one integer type, or reach a float's bits with .view(u32)",
            )
        return common
    if name == "div":
        return PYTHON_FLOAT if common.weak else Type(cx.default_float)
    if not common.dtype.is_bool or name in _BITWISE:
        return common
    if common.weak:
        return PYTHON_INT
    if name == "sub":
        raise cx.error("NumPy does not subtract two booleans", "use `^`, or convert one with int(...)")
    return common if name in ("add", "mul") else Type(I8)


def operation_in(name: str, type: Type) -> str:
    """NumPy's `+` and `*` of booleans are `or` and `and`."""
    return {"add": "or", "mul": "and"}.get(name, name) if type.dtype.is_bool else name


def binary(cx: Context, name: str, left: Number, right: Number, *, as_ufunc: bool = False) -> Number:
    type = result_type(cx, name, left, right)
    if isinstance(left, Literal) and isinstance(right, Literal) and (folded := _fold(cx, name, left, right)):
        return folded
    if name == "pow" and as_ufunc and right == Literal(0.5) and type.dtype.is_float:  # NumPy's short cut
        return cx.number(op("sqrt", operand(cx, left, type)), type)
    if name == "pow":
        return power(cx, left, right, type)
    if name in ("floor_div", "mod") and not as_ufunc and (type.weak or not right.type.dtype.is_float):
        right = shared(cx, right, "divisor")
        what = "division" if name == "floor_div" else "modulo"
        cx.require(
            expression(cx, compare(cx, "ne", right, Literal(0))), "ZeroDivisionError", f"{what} by zero"
        )
    if name in ("shl", "shr") and type.weak:
        right = shared(cx, right, "count")
        cx.require(expression(cx, compare(cx, "ge", right, Literal(0))), "ValueError", "negative shift count")
    return cx.number(op(operation_in(name, type), operand(cx, left, type), operand(cx, right, type)), type)


def _fold(cx: Context, name: str, left: Literal, right: Literal) -> Literal | None:
    """Python's own result, unless it is an error or complex: those follow the run-time rules."""
    if isinstance(left.value, int) and isinstance(right.value, int) and left.value:
        bits = left.value.bit_length()
        at_least = {"pow": (bits - 1) * right.value, "shl": bits + right.value}.get(name, 0)
        limits.INTEGER_BITS.check(at_least, cx.at)
    try:
        result = BY_NAME[name].python(left.value, right.value)
    except (ArithmeticError, ValueError):
        return None
    if isinstance(result, int):
        limits.INTEGER_BITS.check(result.bit_length(), cx.at)
    return None if isinstance(result, complex) else Literal(result)


def power(cx: Context, base: Number, exponent: Number, type: Type) -> Number:
    known = exponent.value if isinstance(exponent, Literal) else None
    if not type.dtype.is_float and known is not None and known < 0:
        if not type.weak:
            raise cx.error(
                f"NumPy does not raise an integer ({type}) to a negative power",
                "make the base a float first, as in f32(x) ** -1",
            )
        type = PYTHON_FLOAT
    x = operand(cx, base, type)
    if known in (1, 2, 3, 4):
        return cx.number(_small_power(cx, cx.share(x, "base"), int(known)), type)
    if not type.dtype.is_float:
        exponent = shared(cx, exponent, "exponent")
        n = operand(cx, exponent, type)
        not_negative = expression(cx, compare(cx, "ge", exponent, Literal(0)))
        cx.require(
            not_negative, "ValueError", "an integer to a negative integer power: make the base a float"
        )
        return cx.number(op("ipow", x, n), type)
    if known == -1:
        return cx.number(op("div", 1, x), type)
    if known == 0.5:
        return cx.number(_half_power(cx, x), type)
    return cx.number(op("pow", x, operand(cx, exponent, type)), type)


def _small_power(cx: Context, x: Expr, exponent: int) -> Expr:
    if exponent == 1:
        return x
    square = op("mul", x, x)
    if exponent == 4:
        square = cx.share(square, "square")
        return op("mul", square, square)
    return square if exponent == 2 else op("mul", square, x)


def _half_power(cx: Context, x: Expr) -> Expr:
    """`pow` differs from `sqrt` at -0.0 and at -inf."""
    if cx.options.fast_math:
        return op("sqrt", x)
    x = cx.share(x, "base")
    return op("select", op("eq", x, -math.inf), const(math.inf, x.dtype), op("abs", op("sqrt", x)))


def unary(cx: Context, name: str, number: Number) -> Number:
    """`name` is "neg", "pos", "not" (Python's `~`) or "abs"."""
    type = promoted(cx, [number])
    if name == "not" and type.dtype.is_float:
        raise cx.error(
            f"`~` needs an integer, and this is {type}", "use `not`, or cast it to an integer type"
        )
    if type == Type(BOOL) and name in ("neg", "pos"):
        raise cx.error(
            f"NumPy has no unary `{BY_NAME[name].symbol}` for booleans", "use `~`, or int(...) first"
        )
    if isinstance(number, Literal):
        value = +number.value
        return Literal(abs(value) if name == "abs" else BY_NAME[name].python(value))
    type = PYTHON_INT if type == PYTHON_BOOL else type
    x = convert(cx, number, type)
    unchanged = name == "pos" or (name == "abs" and not (type.dtype.is_signed or type.dtype.is_float))
    return cx.number(x if unchanged else op(name, x), type)


def bit_count(cx: Context, number: Number) -> Number:
    if number.type.dtype.is_float:
        raise cx.error("a float has no bits to count", "reach its bits with .view(u32)")
    size = expression(cx, unary(cx, "abs", number))
    return cx.number(cast(op("popcount", cast(size, types.integer(size.dtype.bits, signed=False))), I64))


def bit_length(cx: Context, number: Number) -> Number:
    """Counts the bits once the highest is smeared over those below it."""
    bits = cast(expression(cx, unary(cx, "abs", number)), types.U64)
    for distance in (1, 2, 4, 8, 16, 32):
        bits = cx.share(bits, "bits")
        bits = op("or", bits, op("shr", bits, distance))
    return cx.number(cast(op("popcount", bits), I64))


def extreme(cx: Context, name: str, first: Number, second: Number) -> Number:
    """Python's `min` or `max`, which keeps the first operand unless the second beats it."""
    if isinstance(first, Literal) and isinstance(second, Literal):
        return Literal({"min": min, "max": max}[name](first.value, second.value))
    type = joined(cx, (first, second))
    x, y = (convert(cx, rounded(number), type) for number in (first, second))
    return cx.number(op(extreme_in(name, type), x, y), type)


def extreme_in(name: str, type: Type) -> str:
    """The operation for a minimum or maximum in `type`. Only floats have several rules for NaN."""
    if type.dtype.is_float:
        return name
    if type.dtype.is_bool:
        return "and" if "min" in name else "or"
    return "min" if "min" in name else "max"


def compare(cx: Context, name: str, left: Number, right: Number) -> Number:
    if isinstance(left, Literal) and isinstance(right, Literal):
        return Literal(BY_NAME[name].python(left.value, right.value))
    type = PYTHON_BOOL if left.type.weak and right.type.weak else Type(BOOL)
    return cx.number(_comparison(cx, name, rounded(left), rounded(right)), type)


def _comparison(cx: Context, name: str, left: Number, right: Number) -> Expr:
    if not left.type.dtype.is_float and not right.type.dtype.is_float:
        return _compare_integers(cx, name, left, right)
    type = promoted(cx, (left, right))
    if type.weak and cx.default_float == F64 and not any(map(_is_small, (left, right))):
        if left.type.dtype.is_integer:
            return _compare_exactly(cx, name, left, right)
        if right.type.dtype.is_integer:
            return _compare_exactly(cx, MIRRORED[name], right, left)
    return op(name, convert(cx, left, type), convert(cx, right, type))


def _is_small(number: Number) -> bool:
    return isinstance(number, Literal) and abs(number.value) < _EXACT_IN_F64


def _compare_exactly(cx: Context, name: str, whole: Number, real: Number) -> Expr:
    """Python compares an `int` with a `float` exactly, so a tie after rounding needs a second look."""
    python = BY_NAME[name].python
    n, x = shared(cx, whole, "whole"), cx.share(expression(cx, real), "real")
    approximate = convert(cx, n, PYTHON_FLOAT)
    if isinstance(n, Literal):
        assert isinstance(approximate, Const)
        on_tie: Expr = const(python(n.value, approximate.value), BOOL)
    else:
        on_tie = op("select", op("lt", x, 2.0**63), op(name, n.expr, cast(x, I64)), const(python(0, 1), BOOL))
    return op("select", op("eq", approximate, x), on_tie, op(name, approximate, x))


def _compare_integers(cx: Context, name: str, left: Number, right: Number) -> Expr:
    """Integers compare by value, whatever their types."""
    if isinstance(left, Literal):
        return _compare_integers(cx, MIRRORED[name], right, left)
    python, x = BY_NAME[name].python, left.expr
    if x.dtype.is_bool:
        x = x if name in ("eq", "ne") and right.type.dtype.is_bool else cast(x, U8)
    if isinstance(right, Literal):
        return op(name, x, right.value) if right.type.fits(x.dtype) else const(python(0, right.value), BOOL)
    y = right.expr
    if y.dtype == U64 and x.dtype.is_signed:
        x = cx.share(x)
        return op("select", op("lt", x, 0), const(python(-1, 0), BOOL), op(name, cast(x, U64), y))
    if x.dtype == U64 and y.dtype.is_signed:
        return _compare_integers(cx, MIRRORED[name], right, left)
    common = promote(Type(x.dtype), Type(y.dtype)).dtype
    return op(name, cast(x, common), cast(y, common))
