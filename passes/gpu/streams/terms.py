"""One thread's totals, and the code that adds a run of terms to them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from dslc.ir import build, ops, visit
from dslc.ir.nodes import (
    Alloc,
    Array,
    Block,
    Const,
    Expr,
    If,
    Let,
    Load,
    Op,
    Stmt,
    Store,
    Var,
)
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import ArrayType, DType, Space
from dslc.passes.gpu.products.bits import unrolled
from dslc.passes.gpu.streams.memory import at
from dslc.passes.gpu.streams.routes import Route
from dslc.passes.gpu.streams.shape import ZERO, Total, follows
from dslc.passes.products.operands import FEW_ROWS

Spelling = Callable[[Expr, Expr, Expr], Expr]  # of part of a term, for one of the thread's lines and one trip


def local(name: str, dtype: DType, count: int, into: list[Stmt], space: Space = Space.PRIVATE) -> Array:
    array = Array(name, ArrayType(dtype, 1, space=space))
    into.append(Alloc(array, (build.const(count),)))
    return array


def slot(major: Expr, count: int, minor: Expr | int) -> Expr:
    return build.add(build.mul(major, count), minor)


def copied(part: Array, first: Expr, source: Load, count: int) -> Iterator[Store]:
    """`count` adjacent elements from `source` on, as widely as they can be moved."""
    lanes, unit = min(count, WIDE_BYTES // source.dtype.size), source.array.type.unit_axis
    for offset in range(0, count, lanes):
        indices = (build.add(i, offset) if axis == unit else i for axis, i in enumerate(source.indices))
        yield Store(part, (build.add(first, offset),), Load(source.array, tuple(indices), lanes))


def replaced(expr: Expr, places: dict[Expr, Expr]) -> Expr:
    return places.get(expr) or visit.map_operands(expr, lambda part: replaced(part, places))


def located(block: Block, like: Stmt) -> Block:
    """With the position of `like` on each statement that has none."""
    return visit.transform(block, lambda stmt: (stmt if stmt.at else replace(stmt, at=like.at),))


class Totals:
    """One for each of the thread's `lines`, and each of the few rows that there may be."""

    def __init__(self, route: Route, lines: int, most_rows: int) -> None:
        self.route, self.lines = route, lines
        self.rows = max(min(most_rows, FEW_ROWS), 1)
        self.setup: list[Stmt] = []
        self.arrays = {
            total: local(f"{total.var.name}s", total.var.dtype, self.rows * lines, self.setup)
            for total in route.reductions.totals
        }
        self.setup += unrolled("n", self.rows * lines, self._cleared)

    def _cleared(self, index: Expr) -> Iterator[Stmt]:
        for total, array in self.arrays.items():
            yield Store(array, (index,), identity(total))

    def of(self, row: Expr, line: Expr) -> list[Load]:
        return [Load(array, (slot(row, self.lines, line),)) for array in self.arrays.values()]

    def for_each_row(self, body: Callable[[Expr], Iterable[Stmt]]) -> Block:
        """Every thread skips the same rows, so one text serves any number of them."""
        if self.route.few is None:
            return tuple(body(ZERO))
        count = self.route.reductions.stop(self.route.few)
        return unrolled("row", self.rows, lambda row: [If(build.op("lt", row, count), tuple(body(row)))])

    def adding(self, first: Expr, trips: int, spelt: Spelling, wide: list[Load]) -> Block:
        """Adds the terms of the `trips` from `first` on. The `wide` loads are the same for all lines."""
        route, done = self.route, list[Stmt]()
        var, shared = (
            route.reductions.var,
            {each: self._once(each, trips, spelt, done) for each in self._common()},
        )

        def one_row(row: Expr) -> Iterator[Stmt]:
            position: dict[Var, Expr] = {route.few: row} if route.few else {}
            steps: list[Stmt] = []
            parts = {load: local(f"{load.array.name}_part", load.dtype, trips, steps) for load in wide}
            for load, part in parts.items():
                source = Load(load.array, tuple(at(i, {**position, var: first}) for i in load.indices))
                steps += copied(part, ZERO, source, trips)

            def one_term(line: Expr, trip: Expr) -> Iterator[Stmt]:
                places: dict[Expr, Expr] = {load: Load(part, (trip,)) for load, part in parts.items()}
                places |= {each: Load(array, (slot(line, trips, trip),)) for each, array in shared.items()}
                for total, so_far in zip(self.arrays, self.of(row, line), strict=True):
                    term = at(spelt(replaced(total.term, places), line, trip), position)
                    yield Store(so_far.array, so_far.indices, build.op(total.op, so_far, term))

            yield from steps
            yield from self._for_each_term(trips, one_term)

        return (*done, *self.for_each_row(one_row))

    def _for_each_term(self, trips: int, body: Callable[[Expr, Expr], Iterable[Stmt]]) -> Block:
        return unrolled("step", trips, lambda trip: unrolled("line", self.lines, lambda n: body(n, trip)))

    def _common(self) -> list[Expr]:
        """The largest computations on the large operand that all the few rows share."""
        few, line = self.route.few, self.route.line

        def within(expr: Expr) -> Iterator[Expr]:
            if few and isinstance(expr, Op) and follows(expr, line):
                if follows(expr, few):
                    yield from (found for arg in expr.args for found in within(arg))
                else:
                    yield expr

        return list(dict.fromkeys(each for total in self.arrays for each in within(total.term)))

    def _once(self, value: Expr, trips: int, spelt: Spelling, into: list[Stmt]) -> Array:
        array = local("values", value.dtype, self.lines * trips, into)
        into += self._for_each_term(
            trips, lambda line, trip: [Store(array, (slot(line, trips, trip),), spelt(value, line, trip))]
        )
        return array


def identity(total: Total) -> Const:
    return Const(ops.identity(total.op, total.var.dtype), total.var.dtype)


def digits(number: Expr, variables: list[Var], counts: list[Expr]) -> dict[Var, Expr]:
    """The value of each variable in the iteration `number`, where the last moves fastest."""
    values = {}
    for var, count in reversed(list(zip(variables, counts, strict=True))):
        values[var] = number if var is variables[0] else build.op("mod", number, count, plain=True)
        number = build.op("floor_div", number, count, plain=True)
    return dict(reversed(values.items()))


def named(name: str, value: Expr, into: list[Stmt]) -> Var:
    var = Var(name, value.dtype)
    into.append(Let(var, value))
    return var


def over(number: Expr, divisor: int) -> Expr:
    return build.op("floor_div", number, divisor, plain=True)


def within(number: Expr, divisor: int) -> Expr:
    return build.op("mod", number, divisor, plain=True)
