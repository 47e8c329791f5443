"""Calls of Python functions, whose bodies are translated in place."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import lru_cache

from dslc.dsl.annotations import Annotation
from dslc.dsl.arguments import conform
from dslc.dsl.assignment import frozen, named
from dslc.dsl.captures import Step
from dslc.dsl.context import Context, Frame, Label
from dslc.dsl.flow import region, straight
from dslc.dsl.liveness import Names, liveness_of, own_nodes
from dslc.dsl.nesting import too_deep_in
from dslc.dsl.normal_forms import normalized
from dslc.dsl.objects import capture
from dslc.dsl.refusals import refuse
from dslc.dsl.returns import leave
from dslc.dsl.source import Definition, find_definition, locate
from dslc.dsl.values import NONE, Function, Scalar, Static, Tuple, Value
from dslc.ir import limits
from dslc.ir.errors import CompileError, Location
from dslc.ir.nodes import Var


def function_of(cx: Context, owner: Static, caller: Location | None) -> Function:
    if owner.value not in cx.definitions:
        cx.definitions[owner.value] = _definition_of(owner, caller)
    return Function(cx.definitions[owner.value], owner)


def _definition_of(owner: Static, caller: Location | None) -> Definition:
    node = find_definition(owner.value, caller)
    if deepest := too_deep_in(node):
        raise limits.SYNTAX_DEPTH.refusal(locate(owner.value.__code__.co_filename, deepest, caller))
    normal: Definition = normalized(node)
    return normal


def closure(cx: Context, node: Definition) -> Function:
    """A function defined inside the one being translated. Its defaults are evaluated now."""
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    pairs = [
        *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    defaults = {parameter.arg: frozen(cx, cx.evaluate(value)) for parameter, value in pairs if value}
    return Function(node, cx.frame.function.owner, cx.frame, defaults)


def inline(
    cx: Context,
    function: Function,
    arguments: list[Value],
    keywords: dict[str, Value],
    annotations: dict[str, Annotation] | None = None,
) -> Value:
    """`annotations` are those of a kernel, which converts its arguments as it would if called alone."""
    if function.identity in cx.calls:
        raise cx.error(f"`{function.name}` calls itself, and a kernel cannot recurse", "write it as a loop")
    limits.CALL_DEPTH.check(len(cx.calls), cx.at)
    names = {}
    for name, value in _bind(cx, function, arguments, keywords).items():
        try:
            value = conform(cx, name, value, (annotations or {}).get(name, Annotation()))
        except TypeError as error:
            raise cx.error(str(error), f"convert it, or change the annotation of `{function.name}`") from None
        is_named = isinstance(value, Scalar) and isinstance(value.expr, Var) and not value.expr.mutable
        names[name] = value if is_named else named(cx, name, value)
    label = Label(f"{function.name}_returned", len(cx.loops))
    caller, cx.frame = cx.frame, Frame(function, liveness_of(function.node), cx.at, label, names)
    cx.calls.append(function.identity)
    try:
        path = straight(cx, lambda: run_body(cx))
        return region(cx, label, path, Names(), f"the result of `{function.name}`")
    finally:
        cx.frame = caller
        cx.calls.pop()


def run_body(cx: Context) -> None:
    """Every path through the function of the current frame ends by returning."""
    node = cx.frame.function.node
    if isinstance(node, ast.Lambda):
        with cx.located(node.body):
            raise leave(cx, cx.evaluate(node.body))
    if inner := _first_declaration(node):
        with cx.located(inner):
            raise refuse(cx, inner)
    cx.execute(node.body)
    last = cx.locate(node.body[-1])
    outer, cx.at = cx.at, replace(last, end_column=last.column + 1)
    try:
        raise leave(cx, NONE)
    finally:
        cx.at = outer


@lru_cache(maxsize=256)
def _first_declaration(function: ast.FunctionDef) -> ast.AST | None:
    """These change the whole function, even where they never run."""
    kinds = ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal
    return next((node for node in own_nodes(function.body) if isinstance(node, kinds)), None)


def _bind(
    cx: Context, function: Function, arguments: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    spec = function.node.args
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    by_keyword = [parameter.arg for parameter in (*spec.args, *spec.kwonlyargs)]

    def mismatch(problem: str) -> CompileError:
        return cx.error(f"`{function.name}` {problem}", f"its parameters are ({ast.unparse(spec)})")

    if spec.kwarg:
        raise cx.error(
            f"a kernel cannot call `{function.name}`, which takes `**` parameters", "name each one"
        )
    bound = dict(zip(positional, arguments, strict=False))
    if spec.vararg:
        bound[spec.vararg.arg] = Tuple(tuple(arguments[len(positional) :]))
    elif len(arguments) > len(positional):
        raise mismatch(f"takes {len(positional)} arguments, and is given {len(arguments)}")
    for name, value in keywords.items():
        if name in bound or name not in by_keyword:
            problem = "two values for" if name in by_keyword else "the unknown keyword"
            raise mismatch(f"is given {problem} `{name}`")
        bound[name] = value
    for name in dict.fromkeys((*positional, *by_keyword)):
        value_or_none = bound.get(name) or _default(cx, function, name, positional)
        if value_or_none is None:
            raise mismatch(f"is given no value for `{name}`")
        bound[name] = value_or_none
    return bound


def _default(cx: Context, function: Function, name: str, positional: list[str]) -> Value | None:
    if function.parent:
        return function.defaults.get(name)
    is_positional = name in positional
    table = capture(
        cx, Step.ATTRIBUTE, function.owner, "__defaults__" if is_positional else "__kwdefaults__", ""
    )
    if table == NONE or not isinstance(table, Static):
        return None
    try:
        key = positional.index(name) - len(positional) if is_positional else name
        return capture(cx, Step.ITEM, table, key, name)
    except LookupError:
        return None
