"""Recognises, by their form alone, the statements that may be reductions."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from dslc.dsl.liveness import bindings, own_nodes
from dslc.dsl.operators import OPERATORS

_GROUPS = {"add": "add", "sub": "add", "mul": "mul", "and": "and", "or": "or", "xor": "xor"}
_EXTREMES = {ast.Gt: "max", ast.GtE: "max", ast.Lt: "min", ast.LtE: "min"}

Step = tuple[str, ast.expr]


@dataclass(frozen=True, slots=True)
class UpdateForm:
    """`target` combined with some terms, in order.

    A step's name is an operator's, or "all" for `and`, "any" for `or`, "min" or "max" for a comparison
    that guards an assignment, "flag" for a constant `bool`, or "call" where `function` combines them.
    """

    target: ast.expr
    steps: tuple[Step, ...]
    function: ast.expr | None = None
    target_first: bool = True


def update_form(stmt: ast.stmt) -> UpdateForm | None:
    match stmt:
        case ast.AugAssign(target, operator, value) if name := _operator(operator):
            return UpdateForm(target, ((name, value),))
        case ast.Assign([ast.Name() as target], ast.Constant(bool()) as flag):
            return UpdateForm(target, (("flag", flag),))
        case ast.Assign([target], value):
            return _combination(target, value)
        case ast.If(test, [ast.Assign([target], value)], []):
            return _extreme(target, test, value)
        case ast.Expr(ast.Call(function, [first, second], [ast.keyword("out", target)])):
            return _among(target, [first, second], "call", function)
    return None


def only_updated(loop: ast.stmt, name: str) -> bool:
    """Whether each assignment to `name` in `loop` has the form of a reduction."""
    targets = set()
    for node in own_nodes([loop]):
        if (
            isinstance(node, ast.If)
            and isinstance(node.test, ast.BoolOp)
            and isinstance(node.test.op, ast.And)
        ):
            node = ast.If(node.test.values[-1], node.body, node.orelse)
        if isinstance(node, ast.stmt) and (form := update_form(node)):
            targets.add(form.target)
    return all(place in targets for bound, place in bindings([loop]) if bound == name)


def _operator(operator: ast.operator) -> str | None:
    entry = OPERATORS.get(type(operator))
    return entry.name if entry and entry.name in _GROUPS else None


def _same(first: ast.expr, second: ast.expr) -> bool:
    first, second = _whole(first), _whole(second)
    return type(first) is type(second) and ast.unparse(first) == ast.unparse(second)


def _whole(node: ast.expr) -> ast.expr:
    """`a[:]` and `a[...]` have the elements of `a`."""
    return node.value if isinstance(node, ast.Subscript) and ast.unparse(node.slice) in (":", "...") else node


def _combination(target: ast.expr, value: ast.expr) -> UpdateForm | None:
    match value:
        case ast.BinOp():
            steps = _chain(target, value)
            if steps and len({_GROUPS[name] for name, _ in steps}) == 1:
                return UpdateForm(target, tuple(steps))
        case ast.BoolOp(operator, operands):
            return _among(target, operands, "all" if isinstance(operator, ast.And) else "any")
        case ast.Call(function, operands, []) if not any(isinstance(o, ast.Starred) for o in operands):
            return _among(target, operands, "call", function)
        case ast.IfExp(test, chosen, otherwise) if _same(otherwise, target):
            return _extreme(target, test, chosen)
    return None


def _chain(target: ast.expr, value: ast.expr) -> list[Step] | None:
    if _same(value, target):
        return []
    if not isinstance(value, ast.BinOp) or not (name := _operator(value.op)):
        return None
    if (earlier := _chain(target, value.left)) is not None:
        return [*earlier, (name, value.right)]
    return [(name, value.left)] if name != "sub" and _same(value.right, target) else None


def _among(
    target: ast.expr, operands: list[ast.expr], name: str, function: ast.expr | None = None
) -> UpdateForm | None:
    terms = [operand for operand in operands if not _same(operand, target)]
    if not terms or len(terms) != len(operands) - 1:
        return None
    return UpdateForm(target, tuple((name, term) for term in terms), function, _same(operands[0], target))


def _extreme(target: ast.expr, test: ast.expr, value: ast.expr) -> UpdateForm | None:
    match test:
        case ast.Compare(left, [relation], [right]) if name := _EXTREMES.get(type(relation)):
            if _same(left, value) and _same(right, target):
                return UpdateForm(target, ((name, value),))
            if _same(left, target) and _same(right, value):
                return UpdateForm(target, (("min" if name == "max" else "max", value),))
    return None
