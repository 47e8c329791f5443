"""Python's expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from dslc.dsl import calls, messages
from dslc.dsl.captures import Step
from dslc.dsl.conditions import comparison, condition, logical
from dslc.dsl.context import Context, Frame
from dslc.dsl.conversions import shared
from dslc.dsl.elementwise import each, operate
from dslc.dsl.flow import choose
from dslc.dsl.inlining import closure
from dslc.dsl.iterables import fixed_items
from dslc.dsl.members import attribute, subscript
from dslc.dsl.objects import NotConstant, capture, items_of, python_object, value_of
from dslc.dsl.operators import OPERATORS, unary
from dslc.dsl.products import matmul
from dslc.dsl.promotion import PYTHON_BOOL, PYTHON_INT
from dslc.dsl.reductions import misused
from dslc.dsl.refusals import refuse, refuse_list_index
from dslc.dsl.values import NONE, Literal, Reducing, Scalar, Slice, Static, Text, Tuple, Unset, Value
from dslc.ir import limits
from dslc.ir.errors import CompileError


def evaluate(cx: Context, node: ast.expr, name: str | None) -> Value:
    match node:
        case ast.Constant(complex()):
            raise cx.error("a kernel cannot use complex numbers", "keep the real and imaginary parts apart")
        case ast.Constant(constant):
            return value_of(cx, constant)
        case ast.Name(identifier):
            return lookup(cx, identifier)
        case ast.Attribute(owner, member):
            return attribute(cx, cx.evaluate(owner), member, name)
        case ast.Subscript(base, index):
            refuse_list_index(cx, index)
            return subscript(cx, cx.evaluate(base), cx.evaluate(index), ast.unparse(base), name)
        case ast.Slice(start, stop, step):
            return Slice(*(_slice_part(cx, part) for part in (start, stop, step)))
        case ast.Tuple(items):
            return Tuple(tuple(_spread(cx, items, cx.evaluate)))
        case ast.BinOp(left, operator, right):
            return arithmetic(cx, operator, cx.evaluate(left), cx.evaluate(right), name)
        case ast.UnaryOp(ast.Not()):
            return cx.number(condition(cx, node), PYTHON_BOOL)
        case ast.UnaryOp(sign, operand):
            entry = OPERATORS[type(sign)]
            return each(cx, partial(unary, cx, entry.name), [cx.evaluate(operand)], f"`{entry.symbol}`", name)
        case ast.BoolOp():
            return logical(cx, node, cx.evaluate)
        case ast.IfExp(test, then, otherwise):
            return choose(
                cx, condition(cx, test), partial(cx.evaluate, then), partial(cx.evaluate, otherwise)
            )
        case ast.Compare(left, relations, operands):
            links = [_link(cx, *pair) for pair in zip(relations, operands, strict=True)]
            return comparison(cx, cx.evaluate(left), links)
        case ast.Call():
            return _call(cx, node, name)
        case ast.Lambda():
            return closure(cx, node)
        case ast.JoinedStr(parts):
            text = messages.concatenate([_text(cx, part) for part in parts])
            return text if text.values else Static(text.template.format())
    raise refuse(cx, node)


def sequence(cx: Context, node: ast.expr) -> Value:
    """Where nothing can change it or index by it, a list display is as good as a tuple."""
    if isinstance(node, ast.List):
        return cx.within_limits(Tuple(tuple(_spread(cx, node.elts, partial(sequence, cx)))))
    return cx.evaluate(node)


def _spread(cx: Context, nodes: list[ast.expr], evaluate: Callable[[ast.expr], Value]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        with cx.located(node):
            values += (
                fixed_items(cx, sequence(cx, node.value))
                if isinstance(node, ast.Starred)
                else [evaluate(node)]
            )
    return values


def _slice_part(cx: Context, node: ast.expr | None) -> Value:
    value = cx.evaluate(node) if node else NONE
    return shared(cx, value, "bound") if isinstance(value, Scalar) else value


def _link(cx: Context, relation: ast.cmpop, operand: ast.expr) -> tuple[ast.cmpop, Callable[[], Value]]:
    is_search = isinstance(relation, ast.In | ast.NotIn)
    return relation, partial(sequence, cx, operand) if is_search else partial(cx.evaluate, operand)


def lookup(cx: Context, name: str) -> Value:
    frame: Frame | None = cx.frame
    while frame:
        if name in frame.liveness.locals:
            return _local(cx, name, frame.names.get(name))
        frame = frame.function.parent
    owner = cx.frame.function.owner
    cells = owner.value.__code__.co_freevars
    step, key = (Step.CELL, cells.index(name)) if name in cells else (Step.GLOBAL, name)
    try:
        return capture(cx, step, owner, key, name)
    except (KeyError, ValueError):
        raise cx.error(f"the name `{name}` is not defined", "define or import it before the call") from None


def _local(cx: Context, name: str, value: Value | None) -> Value:
    match value:
        case None:
            raise cx.error(f"`{name}` is read before it is assigned", f"give `{name}` a value first")
        case Unset(cause, fix, at):
            raise CompileError(cause, at or cx.at, fix)
        case Reducing():
            raise misused(cx, name)
        case Scalar(expr, type) if type == PYTHON_INT and cx.known(expr) is not expr:
            return cx.number(expr)
    return value


def arithmetic(
    cx: Context, operator: ast.operator, left: Value, right: Value, name: str | None = None
) -> Value:
    if isinstance(operator, ast.MatMult):
        return matmul(cx, left, right, name)
    entry = OPERATORS[type(operator)]
    if (joined := _join_sequences(cx, entry.name, left, right)) is not None:
        return joined
    return operate(cx, entry.name, left, right, name)


def _join_sequences(cx: Context, name: str, left: Value, right: Value) -> Value | None:
    """`+` and `*` of tuples, and `+` of strings."""
    if name == "add" and _is_text(left) and _is_text(right):
        text = messages.concatenate([messages.field(cx, left), messages.field(cx, right)])
        return text if text.values else Static(text.template.format())
    first, second = _tuple_items(cx, left), _tuple_items(cx, right)
    if name == "add" and first is not None and second is not None:
        cx.grow(len(second))
        return Tuple(first + second)
    for items, count in ((first, right), (second, left)):
        if (
            name == "mul"
            and items is not None
            and isinstance(count, Literal)
            and isinstance(count.value, int)
        ):
            limits.TUPLE_ITEMS.check(len(items) * count.value, cx.at)
            cx.grow(len(repeated := items * max(count.value, 0) if items else ()))
            return Tuple(repeated)
    return None


def _is_text(value: Value) -> bool:
    return isinstance(value, Text) or (isinstance(value, Static) and isinstance(value.value, str))


def _tuple_items(cx: Context, value: Value) -> tuple[Value, ...] | None:
    return None if isinstance(value, Static) and isinstance(value.value, list) else items_of(cx, value)


def _call(cx: Context, node: ast.Call, name: str | None) -> Value:
    function = cx.evaluate(node.func)
    evaluate = partial(sequence, cx) if calls.takes_lists(function) else cx.evaluate
    calls.refuse_unknown(cx, function)
    arguments = _spread(cx, node.args, evaluate)
    keywords = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise cx.error("a kernel cannot pass `**` arguments", "name each one")
        keywords[keyword.arg] = evaluate(keyword.value)
    return calls.call(cx, function, arguments, keywords, name)


def _text(cx: Context, node: ast.expr) -> Text:
    if not isinstance(node, ast.FormattedValue):
        return messages.field(cx, cx.evaluate(node))
    value = cx.evaluate(node.value)
    try:
        spec = python_object(cx, cx.evaluate(node.format_spec)) if node.format_spec else ""
    except NotConstant:
        raise cx.error(
            "a format must be known at compile time", "write the width and precision out"
        ) from None
    return messages.field(cx, value, chr(node.conversion) if node.conversion > 0 else "", spec)
