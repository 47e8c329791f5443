"""Finds what a call means: a function to inline, a cast, or an intrinsic."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dslc.dsl import (
    allocation,
    atomics,
    iterables,
    mathematics,
    messages,
    numbers,
    products,
    scans,
    shapes,
    summaries,
    ufuncs,
    warps,
)
from dslc.dsl.annotations import read_annotations
from dslc.dsl.captures import Step
from dslc.dsl.context import Context, Intrinsic
from dslc.dsl.formats import string_method
from dslc.dsl.inlining import function_of, inline
from dslc.dsl.methods import ARRAY_METHODS, NUMBER_METHODS
from dslc.dsl.objects import NotConstant, capture, items_of, python_object, value_of
from dslc.dsl.refusals import refuse_foreign, refuse_numpy
from dslc.dsl.values import ArrayValue, Function, Method, Static, Value, describe
from dslc.ir.errors import CompileError
from dslc.ir.types import BY_NUMPY_NAME

_INTRINSICS: dict[Any, Intrinsic] = {
    **iterables.INTRINSICS,
    **numbers.INTRINSICS,
    **mathematics.INTRINSICS,
    **ufuncs.INTRINSICS,
    **allocation.INTRINSICS,
    **products.INTRINSICS,
    **scans.INTRINSICS,
    **shapes.INTRINSICS,
    **summaries.INTRINSICS,
    **atomics.INTRINSICS,
    **warps.INTRINSICS,
    print: messages.print_values,
}
_RUN_WHILE_COMPILING = (np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype, str)


def _intrinsic(function: Value) -> Intrinsic | None:
    thing = function.value if isinstance(function, Static) else None
    if isinstance(thing, type) and issubclass(thing, np.generic) and thing.__name__ != "generic":
        try:
            dtype = BY_NUMPY_NAME.get(np.dtype(thing).name)
        except TypeError:  # an abstract type, such as np.floating
            return None
        return numbers.cast_function(dtype) if dtype else None
    if any(thing is known for known in _RUN_WHILE_COMPILING):
        return lambda cx, *arguments, **keywords: _run_now(cx, thing, arguments, keywords)
    return _INTRINSICS.get(thing) if type(thing).__hash__ is not None else None


def takes_lists(function: Value) -> bool:
    return _intrinsic(function) not in (None, messages.print_values)


def refuse_unknown(cx: Context, function: Value) -> None:
    """Before its arguments are looked at, since what is wrong with them matters less."""
    if isinstance(function, Function | Method) or _intrinsic(function):
        return
    if not isinstance(function, Static) or not callable(function.value):
        raise cx.error(f"{describe(function)} cannot be called", "call a function")
    thing = function.value
    name = getattr(thing, "__name__", type(thing).__name__)
    for prefix, module in (("", np), ("linalg.", np.linalg)):
        if getattr(module, name, None) is thing and not isinstance(thing, np.ufunc | type):
            raise refuse_numpy(cx, prefix + name)
    is_python = isinstance(inspect.getattr_static(type(thing), "__call__", None), FunctionType)
    if isinstance(thing, FunctionType | MethodType | functools.partial) or _is_kernel(thing) or is_python:
        return
    raise refuse_foreign(cx, thing, name)


def _is_kernel(thing: object) -> bool:
    return (type(thing).__module__, type(thing).__name__) == ("dslc._kernel", "Kernel")


def call(
    cx: Context, function: Value, arguments: list[Value], keywords: dict[str, Value], name: str | None = None
) -> Value:
    """`name` is what the result will be called."""
    refuse_unknown(cx, function)
    if isinstance(function, Function):
        return inline(cx, function, arguments, keywords)
    if isinstance(function, Method):
        cx.result_name = name
        return _call_method(cx, function, arguments, keywords)
    assert isinstance(function, Static)
    thing = function.value
    if intrinsic := _intrinsic(function):
        cx.result_name = name
        return _apply(cx, intrinsic, thing.__name__, arguments, keywords)
    if isinstance(thing, FunctionType):
        return inline(cx, function_of(cx, function, cx.at), arguments, keywords)

    def part(attribute: str) -> Value:
        return capture(cx, Step.ATTRIBUTE, function, attribute, attribute)

    if _is_kernel(thing):
        wrapped = part("__wrapped__")
        assert isinstance(wrapped, Static) and wrapped.read is not None
        return inline(
            cx,
            function_of(cx, wrapped, cx.at),
            arguments,
            keywords,
            read_annotations(cx.captures, wrapped.read),
        )
    if isinstance(thing, MethodType):
        return call(cx, part("__func__"), [part("__self__"), *arguments], keywords)
    if isinstance(thing, functools.partial):
        table = part("keywords")
        assert isinstance(table, Static)
        fixed = {key: capture(cx, Step.ITEM, table, key, key) for key in table.value}
        return call(cx, part("func"), [*(items_of(cx, part("args")) or ()), *arguments], fixed | keywords)
    return call(cx, part("__call__"), arguments, keywords)


def _call_method(cx: Context, method: Method, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if isinstance(method.owner, Static):
        return _run_now(cx, string_method(cx, method.owner.value, method.name), tuple(arguments), keywords)
    table = ARRAY_METHODS if isinstance(method.owner, ArrayValue) else NUMBER_METHODS
    return _apply(cx, table[method.name], method.name, [method.owner, *arguments], keywords)


def _apply(
    cx: Context,
    intrinsic: Intrinsic,
    name: str,
    arguments: list[Value],
    keywords: dict[str, Value],
) -> Value:
    try:
        inspect.signature(intrinsic).bind(cx, *arguments, **keywords)
    except TypeError as error:
        raise cx.error(
            f"a kernel cannot call `{name}` like this: {error}",
            "see the manual's page on the language for the arguments that it takes",
        ) from None
    return intrinsic(cx, *arguments, **keywords)


def _run_now(cx: Context, function: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    """For functions whose result depends on nothing but their arguments."""
    try:
        objects = [python_object(cx, value) for value in arguments]
        named = {name: python_object(cx, value) for name, value in keywords.items()}
    except NotConstant:
        raise cx.error(
            f"the arguments of `{function.__name__}` must be known at compile time",
            "pass constants; to show a number, use an f-string",
        ) from None
    try:
        result = function(*objects, **named)
    except CompileError:
        raise
    except Exception as error:  # the user's own call, which would raise the same in Python
        raise cx.error(f"{type(error).__name__}: {error}", "correct the arguments") from None
    return value_of(cx, result)
