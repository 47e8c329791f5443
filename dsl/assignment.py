"""Binding names, and assigning to the targets that Python allows."""

from __future__ import annotations

import ast
from dataclasses import replace

from dslc.dsl import arrays, gathers
from dslc.dsl.context import Context
from dslc.dsl.conversions import shared
from dslc.dsl.iterables import unpack
from dslc.dsl.liveness import bindings, own_nodes
from dslc.dsl.refusals import refuse_list_index
from dslc.dsl.stores import store
from dslc.dsl.values import ArrayValue, Record, Scalar, Tuple, Value, describe
from dslc.ir.nodes import Assign, Const, Var


def bind(cx: Context, name: str, value: Value) -> None:
    """No two names share a mutable variable, so assigning one never changes another."""
    home = cx.frame.homes.get(name)
    if isinstance(value, Scalar) and home and home.dtype == value.expr.dtype:
        cx.emit(Assign(home, value.expr))
        cx.frame.names[name] = Scalar(home, value.type)
    else:
        cx.frame.names[name] = named(cx, name, value)


def rebound(cx: Context, stmt: ast.stmt) -> list[str]:
    """The names that `stmt` may bind anew. `a += b` leaves the name of an array as it is."""
    augmented = {node.target for node in own_nodes([stmt]) if isinstance(node, ast.AugAssign)}
    names = (
        name
        for name, place in bindings([stmt])
        if not (place in augmented and isinstance(cx.frame.names.get(name), ArrayValue))
    )
    return list(dict.fromkeys(names))


def named(cx: Context, name: str, value: Value) -> Value:
    """`value` as it is now, in variables called `name`."""
    if isinstance(value, Tuple) and value.has_scalars:
        cx.grow(len(value.items))
        items = (named(cx, f"{name}_{n}", item) for n, item in enumerate(value.items))
        return replace(value, items=tuple(items))
    if isinstance(value, Scalar) and not isinstance(value.expr, Const):
        return replace(value, expr=cx.define(Var(name, value.expr.dtype), value.expr))
    return value


def frozen(cx: Context, value: Value, hint: str = "t") -> Value:
    """`value` as it is now, whatever is assigned later."""
    if isinstance(value, Tuple) and value.has_scalars:
        cx.grow(len(value.items))
        return replace(value, items=tuple(frozen(cx, item, hint) for item in value.items))
    return shared(cx, value, hint) if isinstance(value, Scalar) else value


def assign(cx: Context, target: ast.expr, value: Value) -> None:
    with cx.located(target):
        match target:
            case ast.Name(name):
                bind(cx, name, value)
            case ast.Tuple(targets) | ast.List(targets):
                _assign_each(cx, targets, value)
            case ast.Subscript():
                write(cx, place_of(cx, target), value)
            case ast.Starred():
                raise cx.error(
                    "a kernel cannot gather items into a list", "slice the tuple: `rest = items[1:]`"
                )
            case _:
                raise cx.error("a kernel cannot set an attribute", "write to an array, or return the value")


def _assign_each(cx: Context, targets: list[ast.expr], value: Value) -> None:
    for target in targets:
        if isinstance(target, ast.Starred):
            assign(cx, target, value)
    hints = [f"next_{target.id}" if isinstance(target, ast.Name) else "item" for target in targets]
    items = [
        frozen(cx, item, hint) for item, hint in zip(unpack(cx, value, len(targets)), hints, strict=True)
    ]
    for target, item in zip(targets, items, strict=True):
        assign(cx, target, item)


def write(cx: Context, place: arrays.Place | gathers.Gather, value: Value) -> None:
    if isinstance(place, gathers.Gather):
        gathers.scatter(cx, place, value)
    else:
        store(cx, place, value)


def place_of(cx: Context, target: ast.Subscript) -> arrays.Place | gathers.Gather:
    refuse_list_index(cx, target.slice)
    base = cx.evaluate(target.value)
    if not isinstance(base, ArrayValue | Record):
        raise cx.error(
            f"a kernel can only assign to the items of an array, and this is {describe(base)}",
            "pass an array, or make one with np.zeros(...)",
        )
    return gathers.find(cx, base, cx.evaluate(target.slice), ast.unparse(target.value))
