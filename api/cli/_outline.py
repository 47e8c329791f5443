"""Lists a file's kernels from its text, since completing a word must not run the user's code."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path


def kernels_in(file: str) -> dict[str, list[str]]:
    """The parameters of each. A file that is missing or half written has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(Path(file).read_bytes() if os.path.isfile(file) else b"")
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    aliases = (node for node in ast.walk(module) if isinstance(node, ast.alias) and node.name == "kernel")
    return dict(_kernels(module, {"kernel", *(alias.asname for alias in aliases if alias.asname)}))


def _kernels(holder: ast.AST, decorators: set[str], prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    for node in ast.iter_child_nodes(holder):
        match node:
            case ast.FunctionDef(name, spec):
                if any(_called(each) in decorators for each in node.decorator_list):
                    yield prefix + name, [each.arg for each in spec.posonlyargs + spec.args + spec.kwonlyargs]
            case ast.Assign([ast.Name(name)], ast.Call() as value) if _called(value) in decorators:
                yield prefix + name, []
            case ast.ClassDef(name):
                yield from _kernels(node, decorators, f"{prefix}{name}.")
            case ast.If(ast.Compare(ast.Name("__name__"))):
                continue
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With():
                yield from _kernels(node, decorators, prefix)


def _called(node: ast.expr) -> str | None:
    match node:
        case ast.Call(function):
            return _called(function)
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return None
