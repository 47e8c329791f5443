"""What the oracle needs to know from a function's text."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from types import FunctionType

Definition = ast.FunctionDef | ast.Lambda

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
FAMILIES = {"add": "add", "sub": "add", "mul": "mul", "and_": "and_", "or_": "or_", "xor": "xor"}
_REMEMBERED = 4096


class OracleError(Exception):
    """The oracle cannot interpret this function."""


@lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    _mangle(module := ast.parse(text), "")
    return [node for node in ast.walk(module) if isinstance(node, Definition)]


def _mangle(node: ast.AST, owner: str) -> None:
    """In the body of a class `C`, Python reads `__name` as `_C__name`. A function keeps its `__name__`."""
    fields = vars(node)
    fields["written"] = fields.get("name", "<lambda>")
    for field in ("id", "attr", "arg", "name") if owner and not isinstance(node, ast.keyword) else ():
        if isinstance(name := fields.get(field), str) and name[:2] == "__" != name[-2:]:
            fields[field] = f"_{owner}{name}"
    for child in ast.iter_child_nodes(node):
        is_member = isinstance(node, ast.ClassDef) and child in node.body
        _mangle(child, fields["written"].lstrip("_") if is_member else owner)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column != end]
    found = [
        node
        for node in _definitions("".join(linecache.getlines(code.co_filename, function.__globals__)))
        if vars(node)["written"] == code.co_name
        if min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
        if isinstance(node, ast.FunctionDef) or all(_covers(node.body, place) for place in places)
    ]
    if not found:
        raise OracleError(f"the source of `{code.co_name}` cannot be found")
    return found[-1]


def _covers(node: ast.expr, place: tuple[int, int | None]) -> bool:
    return (node.lineno, node.col_offset) <= place <= (node.end_lineno, node.end_col_offset)


@lru_cache(maxsize=_REMEMBERED)
def spelling(node: ast.expr) -> str:
    return ast.unparse(node)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All within `node`, but for the insides of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition):
            yield from own_nodes(child)


@lru_cache(maxsize=_REMEMBERED)
def assigned(node: ast.AST) -> frozenset[str]:
    names = (part for part in own_nodes(node) if isinstance(part, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))


@lru_cache(maxsize=_REMEMBERED)
def jumps_out(node: ast.AST) -> frozenset[type[ast.AST]]:
    """Which of `break`, `continue` and `return` can leave `node`."""
    if isinstance(node, ast.Break | ast.Continue | ast.Return):
        return frozenset([type(node)])
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, Definition | ast.expr))
    jumps = frozenset(jump for child in inner for jump in jumps_out(child))
    return jumps & {ast.Return} if isinstance(node, ast.For | ast.While) else jumps


@dataclass(frozen=True, slots=True)
class Update:
    """A statement with the form of a reduction: `target`, combined in turn with each term.

    A step is named by its operator, by "min" or "max", by "all" or "any", or by "" if `function` makes it.
    """

    target: ast.expr
    steps: tuple[tuple[str, ast.expr], ...]
    function: ast.expr | None = None
    is_target_first: bool = True
    guards: tuple[ast.expr, ...] = ()


@lru_cache(maxsize=_REMEMBERED)
def as_update(node: ast.stmt) -> Update | None:
    match node:
        case ast.AugAssign(target, operator, value) if OPERATORS.get(type(operator)) in FAMILIES:
            return Update(target, ((OPERATORS[type(operator)], value),))
        case ast.Assign([target], ast.BinOp() as value):
            steps = _steps(spelling(target), value)
            is_one_family = steps and len({FAMILIES[name] for name, _ in steps}) == 1
            return Update(target, tuple(steps)) if steps and is_one_family else None
        case ast.Assign(
            [target], ast.BoolOp(values=operands) | ast.Call(args=operands, keywords=[]) as value
        ):
            terms = [operand for operand in operands if spelling(operand) != spelling(target)]
            if not terms or len(terms) != len(operands) - 1:
                return None
            if isinstance(value, ast.Call):
                return Update(target, tuple(("", t) for t in terms), value.func, operands[0] not in terms)
            assert isinstance(value, ast.BoolOp)
            return Update(
                target, tuple(("all" if isinstance(value.op, ast.And) else "any", t) for t in terms)
            )
        case ast.Assign([target], ast.IfExp(test, value, kept)) if spelling(kept) == spelling(target):
            if inner := as_update(ast.Assign([target], value)):
                return replace(inner, guards=(test, *inner.guards))
            return _guarded(target, value, test, ())
        case ast.If(ast.BoolOp(ast.And(), [*guards, test]), [ast.Assign([target], value)], []):
            return _guarded(target, value, test, tuple(guards))
        case ast.If(test, [ast.Assign([target], value)], []):
            return _guarded(target, value, test, ())
    return None


@lru_cache(maxsize=_REMEMBERED)
def separate_updates(node: ast.stmt) -> list[ast.stmt]:
    """The two statements in `low, high = min(low, v), max(high, v)`, and none in any other sort."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            parts = [ast.Assign([t], v, lineno=node.lineno) for t, v in zip(targets, values, strict=True)]
            names = assigned(node)
            mentions = ({n.id for n in ast.walk(part) if isinstance(n, ast.Name)} & names for part in parts)
            if len(names) == len(parts) and all(len(m) == 1 for m in mentions) and all(map(as_update, parts)):
                return list(parts)
    return []


def _steps(target: str, node: ast.expr) -> list[tuple[str, ast.expr]] | None:
    if spelling(node) == target:
        return []
    if not isinstance(node, ast.BinOp) or (name := OPERATORS.get(type(node.op), "")) not in FAMILIES:
        return None
    if (earlier := _steps(target, node.left)) is not None:
        return [*earlier, (name, node.right)]
    return [(name, node.left)] if name != "sub" and spelling(node.right) == target else None


def _guarded(
    target: ast.expr, value: ast.expr, test: ast.expr, guards: tuple[ast.expr, ...]
) -> Update | None:
    match test:
        case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as relation], [right]):
            greater, lesser = (left, right) if isinstance(relation, ast.Gt | ast.GtE) else (right, left)
            old, new = spelling(target), spelling(value)
            name = {(new, old): "max", (old, new): "min"}.get((spelling(greater), spelling(lesser)))
            return Update(target, ((name, value),), guards=guards) if name else None
    return None
