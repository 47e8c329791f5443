"""Finds the syntax tree of a function, and makes sure that it is the code Python would run."""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
import os
import warnings
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from dslc.dsl import cells
from dslc.dsl.code_objects import nested_code
from dslc.dsl.mangling import mangled
from dslc.ir.errors import CompileError, Location

Definition = ast.FunctionDef | ast.Lambda

_NAMING_OPCODES = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}


def find_definition(function: FunctionType, caller: Location | None) -> Definition:
    if function.__code__.co_filename in cells.TIMED:
        _move_to_its_cell(function)
    code = function.__code__
    at = Location(code.co_filename, code.co_firstlineno, caller=caller)
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if text and (node := _definition_in(text, code, at)):
            return node
        linecache.checkcache(code.co_filename)  # the cached lines may be older than a reloaded module
    if not text:
        raise _no_source(code, at)
    raise CompileError(
        f"the source of `{code.co_name}` has changed since Python imported it",
        at,
        "restart Python, or reload the module with importlib.reload",
    )


def _move_to_its_cell(function: FunctionType) -> None:
    """Gives a function from a `%%time` cell the file and lines that it would have in a plain one."""
    code = function.__code__
    for cell in cells.under_magics():
        if _definition_in(cell.body, code, Location(code.co_filename, code.co_firstlineno)):
            function.__code__ = cell.adopt(code)
            return


def _no_source(code: CodeType, at: Location) -> CompileError:
    if code.co_filename in (*cells.TIMED, cells.REPEATED):
        why, fix = "IPython keeps none for this magic", "define it outside the magic, and time only the call"
    elif os.path.isfile(code.co_filename):
        why, fix = "its file is empty or cannot be read as text", "save it as UTF-8"
    else:
        why = "it was defined by `exec`, `python -c` or an interactive prompt, or its file is gone"
        fix = "define it in a .py file or a notebook cell"
    return CompileError(f"the source of `{code.co_name}` cannot be found: {why}", at, fix)


def locate(file: str, node: ast.AST, caller: Location | None) -> Location:
    """The tree counts columns in UTF-8 bytes, and a `Location` counts characters."""
    assert isinstance(node, ast.stmt | ast.expr | ast.arg)
    line = linecache.getline(file, node.lineno).encode(errors="replace")
    end = node.end_col_offset if node.end_lineno == node.lineno else len(line.rstrip())
    start, stop = (len(line[:offset].decode(errors="ignore")) for offset in (node.col_offset, end))
    return Location(file, node.lineno, start, stop, caller)


@lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _definition_in(text: str, code: CodeType, at: Location) -> Definition | None:
    module = _parse(text)
    if module is None:
        return None
    line = code.co_firstlineno
    statements = [stmt for stmt in module.body if _first_line(stmt) <= line <= (stmt.end_lineno or line)]
    candidates = [node for stmt in statements for node in ast.walk(stmt) if _may_define(node, code)]
    # Python compiles a call on an imported name differently, and a notebook compiles statements singly.
    imports = [stmt for stmt in module.body if isinstance(stmt, ast.Import | ast.ImportFrom)]
    units = ([*imports, *statements], statements, module.body)
    if not candidates or not any(_compiles_to(unit, candidates, code) for unit in units):
        return None
    node = _choose(candidates, code, at)
    chosen: Definition = mangled(node, next(stmt for stmt in statements if node in ast.walk(stmt)))
    return chosen


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _may_define(node: ast.AST, code: CodeType) -> bool:
    if not isinstance(node, Definition | ast.AsyncFunctionDef):
        return False
    return getattr(node, "name", "<lambda>") == code.co_name and _first_line(node) == code.co_firstlineno


def _choose(candidates: list[Any], code: CodeType, at: Location) -> Definition:
    """Of several lambdas on a line, takes the innermost whose body holds all the instructions."""
    if isinstance(candidates[0], ast.AsyncFunctionDef):
        raise CompileError("a kernel cannot use an `async` function", at, "define it with a plain `def`")
    if len(candidates) > 1:
        spans = [span for span in code.co_positions() if span[2] != span[3]]
        candidates = [node for node in candidates if spans and all(_holds(node.body, s) for s in spans)]
    if not candidates:
        raise CompileError("the lambdas on this line cannot be told apart", at, "give each its own line")
    chosen: Definition = candidates[-1]
    return chosen


def _holds(node: ast.AST, span: tuple[Any, ...]) -> bool:
    assert isinstance(node, ast.stmt | ast.expr)
    line, end_line, column, end_column = span
    starts_before = (node.lineno, node.col_offset) <= (line, column)
    return starts_before and (end_line, end_column) <= (node.end_lineno, node.end_col_offset)


def _compiles_to(statements: list[ast.stmt], candidates: list[Any], code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(ast.Module(statements, []), code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    fresh = [inner for inner in nested_code(module) if inner.co_firstlineno == code.co_firstlineno]
    if not any(name.startswith("@py") for inner in nested_code(code) for name in inner.co_names):
        return code in fresh
    asserts = [node for root in candidates for node in ast.walk(root) if isinstance(node, ast.Assert)]
    return any(_same_but_for_asserts(inner, code, asserts) for inner in fresh)


def _same_but_for_asserts(fresh: CodeType, rewritten: CodeType, asserts: list[ast.Assert]) -> bool:
    """pytest rewrites each `assert`, so compare the names, constants and operators on the other lines."""
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}

    def tokens(code: CodeType) -> set[tuple[dis.Positions, str]]:
        return {
            (step.positions, repr(step.argval))
            for inner in nested_code(code)
            for step in dis.get_instructions(inner)
            if step.opcode in _NAMING_OPCODES or step.opname == "BINARY_OP"
            if step.positions and step.positions.lineno not in skipped
            if not isinstance(step.argval, CodeType | None)
        }

    return tokens(fresh) == tokens(rewritten)
