"""Walking and rewriting the IR. Statements are read by their fields, so a new one needs no code here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, TypeVar

from dslc.ir.nodes import (
    Address,
    Alloc,
    Array,
    Atomic,
    Block,
    Carry,
    Const,
    Contract,
    Expr,
    For,
    Lanes,
    Let,
    Load,
    Op,
    Parallel,
    Program,
    Stmt,
    Symbol,
    Var,
    View,
)

S = TypeVar("S", bound=Stmt)
_LONGEST_DEFINITION = 1024  # in nodes
_LEAVES = (Var, Const)
_EXPRESSIONS = (*_LEAVES, Op, Load, Address)


# Expressions


def operands(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Op):
        return expr.args
    if isinstance(expr, Load) and expr.mask is not None:
        return (*expr.indices, expr.mask)
    return expr.indices if isinstance(expr, Load | Address) else ()


def map_operands(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    if isinstance(expr, Op):
        return Op(expr.name, tuple(map(change, expr.args)), expr.dtype, expr.plain)
    if isinstance(expr, Load):
        return Load(expr.array, tuple(map(change, expr.indices)), expr.lanes, expr.mask and change(expr.mask))
    if isinstance(expr, Address):
        return Address(expr.array, tuple(map(change, expr.indices)))
    return expr


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """`expr` and all below it, parents first, left to right."""
    pending = [expr]
    while pending:
        expr = pending.pop()
        yield expr
        if not isinstance(expr, _LEAVES):
            pending += operands(expr)[::-1]


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every node, operands first."""
    if isinstance(expr, _LEAVES):
        return rule(expr)
    return rule(map_operands(expr, lambda operand: rewrite(operand, rule)))


def symbols(expr: Expr) -> Iterator[Symbol]:
    for part in subexpressions(expr):
        if isinstance(part, Var):
            yield part
        elif isinstance(part, Load | Address):
            yield part.array


# Statements


def _find_fields(kind: type[Stmt], *mentions: str) -> list[str]:
    """The fields whose annotation mentions one of these types."""
    return [f.name for f in fields(kind) if any(name in str(f.type) for name in mentions)]


_fields_of: Callable[..., list[str]] = cache(_find_fields)  # mypy takes these classes for unhashable


def _items(stmt: Stmt, *mentions: str) -> Iterator[Any]:
    for name in _fields_of(type(stmt), *mentions):
        value = getattr(stmt, name)
        yield from value if isinstance(value, tuple) else (value,)


def _map_items(stmt: S, mentions: tuple[str, ...], kinds: Any, change: Callable[[Any], Any]) -> S:
    def apply(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(apply, value))
        return change(value) if isinstance(value, kinds) else value

    changed = {name: apply(getattr(stmt, name)) for name in _fields_of(type(stmt), *mentions)}
    return replace(stmt, **changed) if changed else stmt


def expressions(stmt: Stmt) -> Iterator[Expr]:
    """What `stmt` itself evaluates: not its blocks, nor the variable that it defines or assigns."""
    return (item for item in _items(stmt, "Expr") if isinstance(item, _EXPRESSIONS))


def map_expressions(stmt: S, change: Callable[[Expr], Expr]) -> S:
    return _map_items(stmt, ("Expr",), _EXPRESSIONS, change)


def blocks(stmt: Stmt) -> list[Block]:
    return [getattr(stmt, name) for name in _fields_of(type(stmt), "Block")]


def map_blocks(stmt: S, change: Callable[[Block], Block]) -> S:
    changed: dict[str, Any] = {name: change(getattr(stmt, name)) for name in _fields_of(type(stmt), "Block")}
    return replace(stmt, **changed) if changed else stmt


def walk(block: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement at any depth, parents first."""
    for stmt in block:
        yield stmt
        for name in _fields_of(type(stmt), "Block"):
            yield from walk(getattr(stmt, name))


def walk_expressions(block: Iterable[Stmt]) -> Iterator[Expr]:
    """Every expression and subexpression at any depth."""
    for stmt in walk(block):
        for expr in expressions(stmt):
            yield from subexpressions(expr)


def transform(block: Block, rule: Callable[[Stmt], Iterable[Stmt]]) -> Block:
    """Replaces each statement by what `rule` gives for it, innermost first."""
    return tuple(new for stmt in block for new in rule(map_blocks(stmt, lambda b: transform(b, rule))))


def rewrite_block(block: Block, rule: Callable[[Expr], Expr]) -> Block:
    return transform(block, lambda stmt: [map_expressions(stmt, lambda expr: rewrite(expr, rule))])


def map_bodies(program: Program, change: Callable[[Block], Block]) -> Program:
    """Changes the program's body and each kernel's."""
    kernels = tuple(replace(kernel, body=change(kernel.body)) for kernel in program.kernels)
    return replace(program, body=change(program.body), kernels=kernels)


# Symbols


def defined(stmt: Stmt) -> tuple[Symbol, ...]:
    match stmt:
        case Let(var) | For(var) | Lanes(var) | Atomic(Var() as var):
            return (var,)
        case Contract(vars=variables, total=Var() as total):
            return (*variables, total)
        case Parallel(variables) | Contract(vars=variables):
            return variables
        case Alloc(array) | View(array) | Carry(array):
            return (array,)
    return ()


def definitions(block: Block) -> dict[Expr, Expr]:
    """The value of each immutable variable that `block` defines, at any depth, for a pass to look through.

    One that is very long when written out in full is left out: `a = a * a + a` triples with each line.
    """
    values: dict[Expr, Expr] = {}
    sizes: dict[Expr, int] = {}
    for stmt in walk(block):
        if isinstance(stmt, Let) and not stmt.var.mutable:
            size = sum(
                1 + (sizes.get(part, 0) if isinstance(part, Var) else 0)
                for part in subexpressions(stmt.value)
            )
            if size <= _LONGEST_DEFINITION:
                values[stmt.var], sizes[stmt.var] = stmt.value, size
    return values


def mentioned(stmt: Stmt) -> Iterator[Symbol]:
    """The symbols that `stmt` itself defines, reads or writes, with repeats."""
    for item in _items(stmt, "Expr", "Var", "Array"):
        if isinstance(item, Array):
            yield item
        elif item is not None:
            yield from symbols(item)


def mentions(stmt: Stmt) -> set[Symbol]:
    """The same at any depth."""
    return {symbol for inner in walk((stmt,)) for symbol in mentioned(inner)}


def free_symbols(block: Block) -> list[Symbol]:
    """The symbols that `block` takes from outside, in order of first mention."""
    inside = {symbol for stmt in walk(block) for symbol in defined(stmt)}
    return list(dict.fromkeys(s for stmt in walk(block) for s in mentioned(stmt) if s not in inside))


def substitute_in(expr: Expr, mapping: Mapping[Any, Any]) -> Expr:
    """Replaces variables by expressions, and arrays by arrays."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Load | Address) and node.array in mapping:
            return replace(node, array=mapping[node.array])
        return mapping.get(node, node) if isinstance(node, Var) else node

    return rewrite(expr, rule)


def substitute(block: Block, mapping: Mapping[Any, Any]) -> Block:
    """`substitute_in` for every mention of a symbol, its definition and assignments included."""

    def change(item: Any) -> Any:
        return mapping.get(item, item) if isinstance(item, Array) else substitute_in(item, mapping)

    kinds = (*_EXPRESSIONS, Array)
    return transform(block, lambda stmt: [_map_items(stmt, ("Expr", "Var", "Array"), kinds, change)])


def clone(block: Block, mapping: Mapping[Any, Any] | None = None) -> Block:
    """A copy with fresh symbols for all that `block` defines, and `mapping` applied to the rest."""
    fresh = {symbol: replace(symbol) for stmt in walk(block) for symbol in defined(stmt)}
    return substitute(block, {**fresh, **(mapping or {})})
