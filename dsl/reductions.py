"""Inside `parallel` loops: reductions into variables, and updates of elements that may collide."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dslc.dsl.arrays import Element, require_own_type, shape_of
from dslc.dsl.broadcasting import element_at, require_stretches
from dslc.dsl.context import Context
from dslc.dsl.conversions import as_number, convert, expression, joined, operand, promoted, rounded
from dslc.dsl.elementwise import operand_of
from dslc.dsl.gathers import Gather, find
from dslc.dsl.nests import nest
from dslc.dsl.operators import extreme_in, operation_in, result_type
from dslc.dsl.promotion import Type
from dslc.dsl.stores import apart_from, require_same_kind
from dslc.dsl.updates import UpdateForm, update_form
from dslc.dsl.values import ArrayValue, Number, Record, Reducing, Scalar, Static, Tuple, is_array
from dslc.ir import visit
from dslc.ir.build import cast, const, op
from dslc.ir.errors import CompileError
from dslc.ir.nodes import Accumulate, Expr, Update

SHARING_FIX = (
    "iterations can share a reduction such as `total += v` or `best = min(best, v)`; for an argmin, "
    "find the least value and then the least position that holds it; else use `atomic_add`, or `range`"
)

_EXTREMES: dict[Any, str] = {
    min: "min",
    max: "max",
    np.minimum: "minimum",
    np.maximum: "maximum",
    np.fmin: "fmin",
    np.fmax: "fmax",
}
_UFUNCS = _EXTREMES | {np.add: "add", np.multiply: "mul", np.bitwise_and: "and", np.bitwise_or: "or"}
_OF_ARRAYS = ("add", "sub", "mul", "and", "or", "xor", "minimum", "maximum", "fmin", "fmax")


@dataclass(frozen=True, slots=True)
class _Term:
    """One step of a reduction, which works in `type`."""

    operation: str
    type: Type
    value: Expr


def misused(cx: Context, name: str) -> CompileError:
    return cx.error(
        f"`{name}` is updated by all iterations of a `parallel` loop, so none of them can read it",
        SHARING_FIX,
    )


def reduce(cx: Context, stmt: ast.stmt) -> bool:
    """Translates `stmt` if it is a reduction, and says whether it was."""
    form = update_form(stmt) if cx.parallel_depth else None
    if form is None:
        return False
    variable = cx.frame.names.get(form.target.id) if isinstance(form.target, ast.Name) else None
    if isinstance(variable, Reducing) and not isinstance(stmt, ast.Expr):
        assert isinstance(form.target, ast.Name)
        if not _accumulate(cx, form, variable):
            raise misused(cx, form.target.id)
        return True
    is_in_place = isinstance(stmt, ast.AugAssign | ast.Expr) and isinstance(variable, ArrayValue)
    if not is_in_place and not isinstance(form.target, ast.Subscript):
        return False
    block, facts = cx.block, cx.facts
    cx.block = attempt = cx.reserve()
    if _update(cx, form, stmt):
        return True
    attempt.clear()
    cx.block, cx.facts = block, facts
    return False


def _accumulate(cx: Context, form: UpdateForm, variable: Reducing) -> bool:
    terms = _terms(cx, form, Scalar(variable.var, variable.type))
    for term in terms or ():
        operation = term.operation
        if operation in ("min", "max") and term.type.dtype.is_float:
            operation = f"f{operation}"  # skips NaN, and so does not depend on the order
        variable.results.append(term.type)
        if cx.held(term.type) != variable.var.dtype:
            continue  # the loop is translated again, with a wider variable
        variable.operations.append(operation)
        if operation != variable.operations[0]:
            raise cx.error(
                f"`{variable.var.name}` is reduced in two different ways, so its value depends on the order",
                "give each reduction a variable of its own, or loop over `range`",
            )
        cx.emit(Accumulate(variable.var, operation, term.value))
    return terms is not None


def _update(cx: Context, form: UpdateForm, stmt: ast.stmt) -> bool:
    writes = len(cx.writes)
    element = _element(cx, form.target)
    is_evaluated_twice = not isinstance(stmt, ast.AugAssign)
    if element is None or (is_evaluated_twice and len(cx.writes) > writes):
        return False
    owner = element.owner if isinstance(element, Element) else element
    owner = owner.base if isinstance(owner, Gather) else owner
    if all(memory.depth == cx.parallel_depth for memory in owner.memories):
        return False  # this iteration's own array
    if isinstance(stmt, ast.Expr) and not isinstance(element, ArrayValue):
        return False
    if isinstance(element, Gather):
        _refuse_shared_scatter(cx, element)
        return False
    if owner.is_recast and isinstance(element, Element) and _is_iterations_own(cx, element.indices):
        return False
    require_own_type(cx, owner, "an update that other iterations may share")
    if isinstance(element, ArrayValue):
        return _update_each(cx, form, stmt, element)
    writes = len(cx.writes)
    own_type = Type(owner.dtype)
    terms = _terms(cx, form, Scalar(const(0, cx.held(own_type)), own_type))
    if terms is None or any(written.memories & owner.memories for written in cx.writes[writes:]):
        return False
    # These would convert the element where Python leaves it alone.
    if (len(terms) > 1 or isinstance(stmt, ast.If)) and any(term.type != own_type for term in terms):
        return False
    # Where nothing collides, `max(v, a[i])` keeps Python's rule for a NaN `v`.
    if form.function and not form.target_first and _is_iterations_own(cx, element.indices):
        return False
    cx.writes.append(owner)
    values = [cx.share(term.value) if len(terms) > 1 else term.value for term in terms]
    for step, (term, value) in enumerate(zip(terms, values, strict=True)):
        continues = step > 0 and owner.dtype.is_narrow_float
        cx.emit(Update(owner.array, element.indices, term.operation, value, continues))
    return True


def _update_each(cx: Context, form: UpdateForm, stmt: ast.stmt, target: ArrayValue) -> bool:
    """An update of many elements, such as `totals += x[i]`, to which other iterations may add too."""
    names = _step_names(cx, form, _UFUNCS)
    if names is None or not all(name in _OF_ARRAYS for name in names):
        return False
    shape, own_type, writes = shape_of(cx, target), Type(target.dtype), len(cx.writes)
    operands = []
    for _, node in form.steps:
        with cx.located(node):
            value = operand_of(cx, cx.evaluate(node), "an update")
        if isinstance(value, ArrayValue):
            require_stretches(cx, shape_of(cx, value), shape)
            value = apart_from(cx, target, value)
        operands.append(value)
    if any(written.memories & target.memories for written in cx.writes[writes:]):
        return False
    current = Scalar(const(0, cx.held(own_type)), own_type)
    with nest(cx, shape) as indices:
        for step, (name, value) in enumerate(zip(names, operands, strict=True)):
            term = _term(cx, name, current, element_at(cx, value, shape, indices))
            if term is None or (len(names) > 1 and term.type != own_type):
                return False
            if not isinstance(stmt, ast.Assign):
                require_same_kind(cx, term.type.dtype, target, "this update")
            continues = step > 0 and target.dtype.is_narrow_float
            cx.emit(Update(target.array, indices, term.operation, term.value, continues))
    cx.writes.append(target)
    return True


def _refuse_shared_scatter(cx: Context, place: Gather) -> None:
    """NumPy counts a repeated index once, which updates that collide cannot do."""
    if not _is_iterations_own(
        cx, [pick.index.expr for pick in place.picks if isinstance(pick.index, Scalar)]
    ):
        raise cx.error(
            f"iterations may collide in this update of `{place.spelling}` by an array of indices",
            "loop over the indices, as in `for j in parallel(len(index)): a[index[j]] += v[j]`",
        )


def _element(cx: Context, target: ast.expr) -> Element | ArrayValue | Gather | None:
    if isinstance(target, ast.Name) and is_array(whole := cx.evaluate(target)):
        return whole
    if isinstance(target, ast.Subscript):
        base, index, spelling = (
            cx.evaluate(target.value),
            cx.evaluate(target.slice),
            ast.unparse(target.value),
        )
    else:
        base, index, spelling = cx.evaluate(target), Tuple(()), ast.unparse(target)
    if not isinstance(base, ArrayValue | Record):
        return None
    with cx.located(target):
        place = find(cx, base, index, spelling)
    return place if not isinstance(place, Record) else None


def _is_iterations_own(cx: Context, given: Iterable[Expr]) -> bool:
    indices = {
        cx.original(visit.operands(index)[0] if getattr(index, "name", "") == "wrap_index" else index)
        for index in given
    }
    return all(counter in indices for loop in cx.loops for counter in loop.counters)


def _step_names(cx: Context, form: UpdateForm, functions: dict[Any, str]) -> list[str] | None:
    if not form.function:
        return [name for name, _ in form.steps]
    function = cx.evaluate(form.function)
    if isinstance(function, Static) and any(function.value is known for known in functions):
        return [functions[function.value]] * len(form.steps)
    return None


def _terms(cx: Context, form: UpdateForm, current: Number) -> list[_Term] | None:
    names = _step_names(cx, form, _EXTREMES)
    if names is None:
        return None
    terms = []
    for name, (_, node) in zip(names, form.steps, strict=True):
        with cx.located(node):
            number = as_number(cx, cx.evaluate(node), "an update")
        term = _term(cx, name, current, number)
        if term is None:
            return None
        terms.append(term)
        current = replace(current, type=term.type) if isinstance(current, Scalar) else current
    return terms


def _term(cx: Context, name: str, current: Number, number: Number) -> _Term | None:
    if name in ("all", "any", "flag"):
        if not (current.type.dtype.is_bool and number.type.dtype.is_bool):
            return None
        value = expression(cx, number)
        is_or = name == "any" or (name == "flag" and value == const(True, value.dtype))
        return _Term("or" if is_or else "and", joined(cx, (current, number)), value)
    if name in ("min", "max"):
        type = joined(cx, (current, number))
        return _Term(extreme_in(name, type), type, convert(cx, rounded(number), type))
    if name in _EXTREMES.values():
        type = promoted(cx, (current, number))
        type = cx.narrowed(Type(type.dtype), [type])
        return _Term(extreme_in(name, type), type, operand(cx, rounded(number), type))
    type = result_type(cx, name, current, number)
    value = cast(operand(cx, number, type), cx.held(type))
    if name == "sub":
        return _Term("add", type, op("neg", value))
    return _Term(operation_in(name, type), type, value)
