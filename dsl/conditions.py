"""Comparisons and the operators that may skip an operand: `and`, `or` and `a if c else b`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial, reduce
from types import FunctionType

from dslc.dsl.captures import PARCEL, Step
from dslc.dsl.context import Context
from dslc.dsl.conversions import as_number, expression, negation, shared
from dslc.dsl.elementwise import each
from dslc.dsl.flow import choose
from dslc.dsl.iterables import fixed_items
from dslc.dsl.objects import NotConstant, capture, items_of, python_object, truth
from dslc.dsl.operators import BY_NAME, OPERATORS, binary, compare
from dslc.dsl.promotion import PYTHON_BOOL
from dslc.dsl.values import (
    NONE,
    ArrayValue,
    Function,
    Literal,
    Number,
    Range,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
)
from dslc.ir.build import FALSE, TRUE, op
from dslc.ir.nodes import Const, Expr, Op


def conjuncts(test: ast.expr) -> list[ast.expr]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [part for operand in test.values for part in conjuncts(operand)]
    return [test]


def condition(cx: Context, node: ast.expr) -> Expr:
    """The truth of `node`. The operands of its `and` and `or` need no common type."""
    with cx.located(node):
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return negation(condition(cx, operand))
            case ast.BoolOp():
                return truth(cx, logical(cx, node, lambda part: cx.number(condition(cx, part), PYTHON_BOOL)))
        return truth(cx, cx.evaluate(node))


def logical(cx: Context, node: ast.BoolOp, evaluate: Callable[[ast.expr], Value]) -> Value:
    value = evaluate(node.values[0])
    for operand in node.values[1:]:
        value = _short_circuit(cx, value, partial(evaluate, operand), isinstance(node.op, ast.And))
    return value


def _short_circuit(cx: Context, first: Value, second: Callable[[], Value], is_and: bool) -> Value:
    if isinstance(first, Scalar) and not first.type.dtype.is_bool:
        first = shared(cx, first)
    holds = truth(cx, first)
    # On the path that keeps a `bool`, its value is known.
    kept = (
        Scalar(FALSE if is_and else TRUE, first.type)
        if _is_bool(first) and isinstance(first, Scalar)
        else first
    )
    return choose(cx, holds, second, lambda: kept) if is_and else choose(cx, holds, lambda: kept, second)


def _is_bool(value: Value) -> bool:
    return isinstance(value, Number) and value.type.dtype.is_bool


def assume(cx: Context, holds: Expr) -> None:
    """An asserted equality between an argument's extent and a constant makes that extent static."""
    match holds:
        case Op("and", parts):
            for part in parts:
                assume(cx, part)
        case Op("eq", (extent, Const() as size) | (Const() as size, extent)):
            extent = cx.original(extent)
            if any(extent in param.shape for param in cx.params.values()):
                cx.facts = cx.facts | {extent: size}


def comparison(cx: Context, left: Value, links: list[tuple[ast.cmpop, Callable[[], Value]]]) -> Value:
    """A chain such as `a < b < c`, of which each link evaluates its right operand."""
    (relation, evaluate), *rest = links
    right = evaluate()
    if rest and isinstance(right, Scalar):
        right = shared(cx, right)
    result = _relate(cx, relation, left, right)
    if not rest:
        return result
    with cx.deeper():
        return _short_circuit(cx, result, lambda: comparison(cx, right, rest), is_and=True)


def _relate(cx: Context, relation: ast.cmpop, left: Value, right: Value) -> Value:
    match relation:
        case ast.Is() | ast.IsNot():
            holds = _is(cx, left, right)
        case ast.In() | ast.NotIn():
            holds = _contains(cx, right, left)
        case _:
            return _order(cx, OPERATORS[type(relation)].name, left, right)
    return cx.number(negation(holds) if isinstance(relation, ast.IsNot | ast.NotIn) else holds, PYTHON_BOOL)


def _order(cx: Context, name: str, left: Value, right: Value) -> Value:
    if isinstance(left, Number | ArrayValue) and isinstance(right, Number | ArrayValue):
        return each(cx, partial(compare, cx, name), [left, right], f"`{BY_NAME[name].symbol}`", "mask")
    _refuse_copies(cx, left, right)
    try:
        return Literal(bool(BY_NAME[name].python(python_object(cx, left), python_object(cx, right))))
    except (NotConstant, TypeError, ValueError):
        pass
    equal = _equal(cx, left, right) if name in ("eq", "ne") else None
    if equal is None:
        raise cx.error(
            f"a kernel cannot compare {describe(left)} with {describe(right)} by `{BY_NAME[name].symbol}`",
            "compare numbers, one pair at a time",
        )
    return cx.number(equal if name == "eq" else negation(equal), PYTHON_BOOL)


def _equal(cx: Context, left: Value, right: Value) -> Expr | None:
    if _is_tuple(left) and _is_tuple(right):
        firsts, seconds = items_of(cx, left) or (), items_of(cx, right) or ()
        cx.grow(len(firsts))
        if len(firsts) != len(seconds):
            return FALSE
        return _combine(cx, "and", [_equality(cx, *pair) for pair in zip(firsts, seconds, strict=True)])
    for one, other in ((left, right), (right, left)):
        is_plain = isinstance(one, Static) and isinstance(one.value, str | None)
        if is_plain and (isinstance(other, Number | Tuple) or _is_function(other)):
            return FALSE
    return _is(cx, left, right) if _is_function(left) and _is_function(right) else None


def _is_tuple(value: Value) -> bool:
    return isinstance(value, Tuple) or (isinstance(value, Static) and isinstance(value.value, tuple))


def _is_function(value: Value) -> bool:
    """Bound methods, which are equal without being the same, are left out."""
    if isinstance(value, Static):
        return callable(value.value) and type(value.value).__name__ != "method"
    return isinstance(value, Function)


def _equality(cx: Context, left: Value, right: Value) -> Expr:
    return truth(cx, _order(cx, "eq", left, right))


def _combine(cx: Context, name: str, conditions: list[Expr]) -> Expr:
    neutral = TRUE if name == "and" else FALSE
    needed = [part for part in conditions if part != neutral]
    if negation(neutral) in needed:
        return negation(neutral)
    return reduce(lambda first, second: cx.shortened(op(name, first, second)), needed) if needed else neutral


def _is(cx: Context, left: Value, right: Value) -> Expr:
    if isinstance(left, Static) and isinstance(right, Static):
        _refuse_copies(cx, left, right)
        return TRUE if left.value is right.value else FALSE
    if NONE in (left, right) or _is_function(left) or _is_function(right):
        return TRUE if left is right else FALSE
    if isinstance(left, Number) and isinstance(right, Number) and PYTHON_BOOL in (left.type, right.type):
        return _equality(cx, left, right) if left.type == right.type else FALSE
    raise cx.error(
        f"a kernel cannot tell whether {describe(left)} and {describe(right)} are one object",
        "use `==` for numbers; `is` is for None and other constants",
    )


def _refuse_copies(cx: Context, *values: Value) -> None:
    """Two functions that were pickled apart may have been one."""
    things = (value.value for value in values if isinstance(value, Static))
    functions = [getattr(thing, "__dict__", {}).get("__wrapped__", thing) for thing in things]
    match functions:
        case [FunctionType() as first, FunctionType() as second] if first.__code__ == second.__code__:
            if first.__globals__.get(PARCEL) is not second.__globals__.get(PARCEL):
                raise cx.error(
                    f"a pickled kernel has a copy of `{first.__name__}`, and cannot know the original",
                    "pass a string or an enum member to choose by, and compare that",
                )


def _contains(cx: Context, container: Value, item: Value) -> Expr:
    if isinstance(container, Range):
        return _in_range(cx, container, shared(cx, as_number(cx, item, "`in`")))
    if isinstance(container, Static) and isinstance(container.value, str | dict):
        try:
            key = python_object(cx, item)
            if isinstance(container.value, str):
                return TRUE if key in container.value else FALSE
            if type(container.value) is dict:
                capture(cx, Step.ITEM, container, key, "item")
                return TRUE
        except KeyError:
            return FALSE
        except (NotConstant, TypeError):
            pass
        raise cx.error(f"a kernel cannot look for {describe(item)} in {describe(container)}", "use a tuple")
    if isinstance(container, ArrayValue) and len(container.shape) > 1:
        as_number(cx, container, "`in`")
    item = shared(cx, item) if isinstance(item, Scalar) else item
    return _combine(cx, "or", [_equality(cx, item, other) for other in fixed_items(cx, container)])


def _in_range(cx: Context, span: Range, item: Number) -> Expr:
    if item.type.dtype.is_float or not isinstance(span.step, Literal):
        raise cx.error("`in range(...)` needs an integer and a constant step", "write `start <= x < stop`")
    after, before = ("ge", "lt") if span.step.value > 0 else ("le", "gt")
    tests = [compare(cx, after, item, span.start), compare(cx, before, item, span.stop)]
    if abs(span.step.value) != 1:
        remainders = (
            binary(cx, "mod", number, Literal(abs(span.step.value))) for number in (item, span.start)
        )
        tests.append(compare(cx, "eq", *remainders))
    return _combine(cx, "and", [expression(cx, test) for test in tests])
