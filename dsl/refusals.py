"""The parts of Python that a kernel cannot use, and what to write instead."""

from __future__ import annotations

import ast

import numpy as np

from dslc.dsl.context import Context
from dslc.ir.errors import CompileError

_LOOP = "write a `for` loop, into a variable or an array"
_OUTSIDE = "move it outside the kernel"

_REFUSALS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("`try`", "test the condition with `if`, or catch the error around the call"),
    ast.TryStar: ("`try`", "test the condition with `if`, or catch the error around the call"),
    ast.With: ("`with`", "put it around the call"),
    ast.Match: ("`match`", "write `if` and `elif`"),
    ast.Delete: ("`del`", "leave it out"),
    ast.Global: ("`global`", "return the value, or write it to an array"),
    ast.Nonlocal: ("`nonlocal`", "return the value, or write it to an array"),
    ast.Import: ("`import`", "move it to the top of the file"),
    ast.ImportFrom: ("`import`", "move it to the top of the file"),
    ast.ClassDef: ("`class`", _OUTSIDE),
    ast.FunctionDef: ("a decorator on a nested function", _OUTSIDE),
    ast.Raise: ("this form of `raise`", 'write `raise ValueError("why")`'),
    ast.List: ("a list here", "write a tuple, or make an array with np.zeros(...)"),
    ast.Dict: ("a dict display", "define it outside the kernel, or use a tuple"),
    ast.Set: ("a set", "write a tuple"),
    ast.ListComp: ("a comprehension", _LOOP),
    ast.SetComp: ("a comprehension", _LOOP),
    ast.DictComp: ("a comprehension", _LOOP),
    ast.GeneratorExp: ("a generator expression", _LOOP),
    ast.Yield: ("`yield`", "write the values to an array"),
    ast.YieldFrom: ("`yield`", "write the values to an array"),
    ast.NamedExpr: ("`:=`", "assign in a statement of its own"),
}

_INSTEAD_OF_NUMPY = {
    "broadcast_to": "let the operation broadcast it, or write `a + np.zeros(shape, a.dtype)`",
    "bincount": "write `counts[values[i]] += 1` in a `parallel` loop",
    "count_nonzero": "write `(a != 0).sum()`",
    "diff": "subtract slices: `a[1:] - a[:-1]`",
    "eye": "write `(np.arange(n)[:, None] == np.arange(n)).astype(dtype)`",
    "flip": "slice it backwards: `a[::-1]`",
    "linalg.norm": "write `np.sqrt((a * a).sum(axis))`",
    "linspace": "write `start + np.arange(n) * step`",
    "pad": "make the larger array with np.zeros(...), and store into a slice of it",
    "roll": "join two slices: `np.concatenate((a[-k:], a[:-k]))`",
}


def refuse_numpy(cx: Context, name: str) -> CompileError:
    usual = "see the manual's page on arrays for the functions that it can, or write a loop"
    return cx.error(f"a kernel cannot call `np.{name}`", _INSTEAD_OF_NUMPY.get(name, usual))


def refuse_foreign(cx: Context, function: object, name: str) -> CompileError:
    owner = type(getattr(function, "__self__", None)).__module__
    modules = {owner, getattr(function, "__module__", None) or ""}
    fix = "call it outside the kernel and pass the result, or write it as a plain function"
    if any(module.removeprefix("numpy.").startswith("random") for module in modules):
        fix = "pass an array of random numbers, or hash a counter, as the manual's page on porting shows"
    elif function is complex or "cmath" in modules:
        fix = "keep the real and imaginary parts in two numbers"
    elif function is np.ndindex:
        fix = "write a loop for each axis, or `parallel(*shape)`"
    elif isinstance(function, type):
        fix = "use a plain tuple, or make it outside the kernel"
    return cx.error(f"a kernel cannot call `{name}`, which has no Python source to inline", fix)


def refuse_list_index(cx: Context, index: ast.expr) -> None:
    for part in index.elts if isinstance(index, ast.Tuple) else [index]:
        if isinstance(part, ast.List):
            with cx.located(part):
                raise cx.error("a kernel cannot index by a list", f"write `np.array({ast.unparse(part)})`")


def refuse(cx: Context, node: ast.AST) -> CompileError:
    what, fix = _REFUSALS.get(type(node), ("this syntax", _OUTSIDE))
    return cx.error(f"a kernel cannot use {what}", fix)
