"""Where paths meet: the one form that holds a value from any of them, and the moves into it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dslc.dsl.context import Context
from dslc.dsl.conversions import U64_JOIN, U64_JOIN_FIX, common_type, convert
from dslc.dsl.promotion import Type
from dslc.dsl.values import (
    ArrayValue,
    Literal,
    Memory,
    Number,
    Reducing,
    Scalar,
    Static,
    Tuple,
    Unset,
    Value,
    describe,
)
from dslc.ir import visit
from dslc.ir.build import const
from dslc.ir.nodes import Array, Assign, Bind, Carry, Const, Expr, Var
from dslc.ir.types import I64, ArrayType, DType, Layout, Space


class MustStoreNarrow(Exception):
    """Local arrays that hold narrow floats as `f32` turn out to need their real element type."""

    def __init__(self, memories: frozenset[Memory]) -> None:
        self.memories = memories


@dataclass(frozen=True, slots=True)
class ArrayForm:
    """An extent is None where the paths disagree on it."""

    type: ArrayType
    dtype: DType
    extents: tuple[Expr | None, ...]
    memories: frozenset[Memory]


@dataclass(frozen=True, slots=True)
class TupleForm:
    items: tuple[Form, ...]
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Kept:
    """A value that needs no variable."""

    value: Value


Form = Type | ArrayForm | TupleForm | Kept


class Outside:
    """What was defined before the paths parted, and so can be used where they meet."""

    def __init__(self, cx: Context, values: Iterable[Value]) -> None:
        self._values = list(values)
        self._cx = cx

    def holds(self, value: Value) -> bool:
        if isinstance(value, Scalar):
            return self.holds_expr(value.expr)
        return isinstance(value, Literal | Static | Reducing) or value in _leaves(self._values)

    def holds_expr(self, expr: Expr) -> bool:
        if isinstance(expr, Const) or any(expr in param.shape for param in self._cx.params.values()):
            return True
        return any(
            expr in (leaf.shape if isinstance(leaf, ArrayValue) else [leaf.expr])
            for leaf in _leaves(self._values)
            if isinstance(leaf, ArrayValue | Scalar)
        )


def _leaves(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        yield from _leaves(value.items) if isinstance(value, Tuple) else [value]


def unassigned(name: str) -> Unset:
    return Unset(
        f"`{name}` is not assigned on every path to here", f"give `{name}` a value before the branch or loop"
    )


def common_form(
    cx: Context, what: str, values: Sequence[Value], outside: Outside, *, varies: bool = False
) -> Form:
    """With `varies`, numbers and arrays get variables even if all of `values` are the same."""
    first = values[0]
    for value in values:
        if isinstance(value, Unset):
            return Kept(value)
    numbers = [value for value in values if isinstance(value, Number)]
    arrays = [value for value in values if isinstance(value, ArrayValue)]
    tuples = [value for value in values if isinstance(value, Tuple)]
    if len(tuples) == len(values) and len({len(value.items) for value in tuples}) == 1:
        columns = zip(*(value.items for value in tuples), strict=True)
        items = tuple(common_form(cx, what, column, outside, varies=varies) for column in columns)
        problems = [item for item in items if isinstance(item, Kept) and isinstance(item.value, Unset)]
        same_fields = len({value.fields for value in tuples}) == 1
        return problems[0] if problems else TupleForm(items, tuples[0].fields if same_fields else ())
    if (
        all(value == first for value in values)
        and outside.holds(first)
        and not (varies and (numbers or arrays))
    ):
        return Kept(first)
    if len(numbers) == len(values):
        type = common_type(cx, [number.type for number in numbers])
        return type or Kept(Unset(f"{what} is {U64_JOIN}", U64_JOIN_FIX))
    if len(arrays) == len(values) and len({describe(array) for array in arrays}) == 1:
        return _array_form(cx, what, arrays, outside)
    return Kept(_mismatch(what, values))


def _mismatch(what: str, values: Sequence[Value]) -> Unset:
    kinds = ["a number" if isinstance(value, Number) else describe(value) for value in values]
    other = next((kind for kind in kinds if kind != kinds[0]), None)
    if other is None:
        return Unset(
            f"{what} is {kinds[0]} that depends on the path taken at run time",
            "use it inside each branch: only numbers, arrays and tuples of them can vary",
        )
    fix = "give it the same kind of value on every path"
    if len({value.dtype for value in values if isinstance(value, ArrayValue)}) > 1:
        fix = "start it with the type that it ends with, or cast what is assigned to it with .astype(...)"
    return Unset(f"{what} is {kinds[0]} on one path and {other} on another", fix)


def _array_form(cx: Context, what: str, arrays: list[ArrayValue], outside: Outside) -> Form:
    memories = frozenset().union(*(array.memories for array in arrays))
    types = [array.array.type for array in arrays]
    if len({type.dtype for type in types}) > 1:
        if any(array.is_recast for array in arrays):
            return Kept(Unset(f"{what} is a view of another type on only some paths", "copy the view"))
        raise MustStoreNarrow(memories)
    if len({type.space is Space.SHARED for type in types}) > 1:
        return Kept(
            Unset(f"{what} is in shared memory on only some paths", "use each array in its own branch")
        )
    space = types[0].space if len({type.space for type in types}) == 1 else Space.GLOBAL
    layouts = {type.layout for type in types}
    if len(layouts) == 1:
        layout = types[0].layout
    elif Layout.BYTES in layouts:
        layout = Layout.BYTES
    else:
        layout = Layout.ROWS if layouts == {Layout.CONTIGUOUS, Layout.ROWS} else Layout.STRIDED
    extents = tuple(
        column[0]
        if all(cx.are_equal(column[0], n) for n in column) and outside.holds_expr(column[0])
        else None
        for column in zip(*(array.shape for array in arrays), strict=True)
    )
    return ArrayForm(replace(types[0], layout=layout, space=space), arrays[0].dtype, extents, memories)


def make_slot(
    cx: Context, name: str, form: Form, home: Var | None = None, *, temporary: bool = False
) -> Value:
    """Defines what holds a value of this form. A number goes into `home` if that can hold it."""
    match form:
        case Type():
            if home is None or home.dtype != cx.held(form):
                home = Var(name, cx.held(form), mutable=True, temporary=temporary)
                cx.define(home, const(0, home.dtype))
            return Scalar(home, form)
        case TupleForm(items, fields):
            slots = (make_slot(cx, f"{name}_{n}", item, temporary=temporary) for n, item in enumerate(items))
            return Tuple(tuple(slots), fields)
        case ArrayForm(type, dtype, extents, memories):
            array = Array(name, type)
            cx.emit(Carry(array))
            shape = tuple(extent or _extent_variable(cx, array, axis) for axis, extent in enumerate(extents))
            return ArrayValue(array, shape, dtype, memories)
    return form.value


def _extent_variable(cx: Context, array: Array, axis: int) -> Var:
    name = f"{array.name}_len" if array.type.rank == 1 else f"{array.name}_shape{axis}"
    extent = cx.define(Var(name, I64, mutable=True), const(0))
    cx.mark_modest(extent)
    return extent


def move(cx: Context, moves: Iterable[tuple[Value, Value]]) -> None:
    """Puts each value into its slot, all at once, so that two may be swapped."""
    scalars: list[tuple[Var, Expr]] = []
    arrays: list[tuple[Array, Array]] = []
    for slot, value in moves:
        _collect(cx, slot, value, scalars, arrays)
    overwritten: set[Var] = set()
    assignments = []
    for var, expr in scalars:
        is_stale = not overwritten.isdisjoint(visit.symbols(expr))
        assignments.append(Assign(var, cx.share(expr, var.name) if is_stale else expr))
        overwritten.add(var)
    if arrays:
        cx.emit(Bind(tuple(target for target, _ in arrays), tuple(source for _, source in arrays)))
    for assignment in assignments:
        cx.emit(assignment)


def _collect(
    cx: Context, slot: Value, value: Value, scalars: list[tuple[Var, Expr]], arrays: list[tuple[Array, Array]]
) -> None:
    if isinstance(slot, Tuple) and isinstance(value, Tuple):
        for inner, item in zip(slot.items, value.items, strict=True):
            _collect(cx, inner, item, scalars, arrays)
    elif isinstance(slot, Scalar) and isinstance(value, Number):
        expr = convert(cx, value, slot.type)
        if isinstance(slot.expr, Var) and expr != slot.expr:
            scalars.append((slot.expr, expr))
    elif isinstance(slot, ArrayValue) and isinstance(value, ArrayValue) and slot.array is not value.array:
        arrays.append((slot.array, value.array))
        extents = zip(slot.shape, value.shape, strict=True)
        scalars += [
            (var, extent) for var, extent in extents if isinstance(var, Var) and var != extent and var.mutable
        ]
