"""Streams rows of packed records through shared memory, since a record is not aligned for a wide load.

A block takes 8 rows, and 32 units of each at a time. A unit is a few records that make a whole number of
words. 32 lanes copy each row's bytes as they lie (`copier.py`), and load the next tile's before this one is
used. Then each thread takes one unit of one row, a byte at a time. With an odd number of words in a unit,
and of 16-byte runs in a row, the 8 rows and 4 units of 32 lanes lie in different banks.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import count
from math import gcd

from dslc.ir import build, visit
from dslc.ir.nodes import Barrier, Block, Expr, For, If, Let, Load, Op, Stmt, Store, Var
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import I64, U8, Space, integer
from dslc.passes.expressions import snapshot
from dslc.passes.gpu.mapping import Mapping, coordinate
from dslc.passes.gpu.products.bits import unrolled
from dslc.passes.gpu.streams.copier import LANES, Copier
from dslc.passes.gpu.streams.memory import Memory, all_of, at, rise, runs_along
from dslc.passes.gpu.streams.packing import Packing
from dslc.passes.gpu.streams.routes import MOST_LINES, Route
from dslc.passes.gpu.streams.shape import ZERO, follows
from dslc.passes.gpu.streams.terms import (
    Totals,
    digits,
    identity,
    local,
    located,
    named,
    over,
    replaced,
    slot,
    within,
)

ROWS, UNITS = 8, LANES
_THREADS = ROWS * UNITS
_TOTALS_PITCH = _THREADS + ROWS  # so that the threads that add them up use different banks
_LEAST_UNIT_BYTES = 32  # in flight for each thread
_APART = WIDE_BYTES  # rows so far apart are aligned alike, whatever their stride
_RUN = 8  # terms that share their loads of the small operand


def records_in_a_unit(packing: Packing) -> int:
    least = 4 // gcd(packing.size, 4)
    return next(n for n in count(least, 2 * least) if n * packing.size >= _LEAST_UNIT_BYTES)


def tile_bytes(packing: Packing) -> int:
    return ROWS * (UNITS * records_in_a_unit(packing) * packing.size + WIDE_BYTES)


class RecordStream:
    def __init__(self, route: Route, packing: Packing, memory: Memory, most_rows: int) -> None:
        self._route, self._packing, self._totals = route, packing, Totals(route, 1, most_rows)
        self._records = records_in_a_unit(packing)
        self._unit_bytes, self._unit_terms = self._records * packing.size, self._records * packing.terms
        self._row_bytes, self._pitch = UNITS * self._unit_bytes, tile_bytes(packing) // ROWS
        self._count, self._run = route.reductions.stop(route.line), gcd(packing.terms, _RUN)
        self._first_line, self._shared = Var(f"{route.line.name}_first", I64), list[Stmt]()
        self._tile = local("tile", packing.array.dtype, tile_bytes(packing), self._shared, Space.SHARED)
        var = route.reductions.var
        shared = (x for x in route.reductions.loads() if not follows(x, route.line) and runs_along(x, var))
        tests = {load: memory.alignment(load, var, self._run) for load in shared}
        self._wide = [x for x, test in tests.items() if test and memory.sizes.value(test)]
        memory.sizes.holds(all_of([test for x, test in tests.items() if test and x in self._wide]))

    @property
    def bytes_for_totals(self) -> int:
        return self._totals.rows * _TOTALS_PITCH * sum(total.var.dtype.size for total in self._totals.arrays)

    def mapping(self) -> Mapping:
        route, host, group = self._route, list[Stmt](), Var("group", I64)
        bands = build.ceil_div(build.op("max", self._count, 0), ROWS * _APART)
        groups = snapshot(build.mul(bands, _APART), "groups", host, None)
        counts = [*(build.op("max", route.reductions.stop(var), 0) for var in route.outer), groups]
        blocks = snapshot(build.op("min", build.product(counts), MOST_LINES * _APART), "blocks", host, None)
        place = digits(coordinate("block_idx"), [*route.outer, group], counts)
        first = slot(over(group, _APART), ROWS * _APART, within(group, _APART))
        work = (*self._totals.setup, *self._tiles(), *self._results())
        body = (*(Let(*each) for each in place.items()), Let(self._first_line, first), *work)
        loop = route.reductions.loop
        return Mapping(
            located(tuple(host), loop), (blocks,), (_THREADS,), located((*self._shared, *body), loop)
        )

    def _line(self, row: Expr) -> Expr:
        return slot(row, _APART, self._first_line)

    def _tiles(self) -> Iterator[Stmt]:
        packing, length, thread = self._packing, self._route.reductions.length, coordinate("thread_idx")
        steps: list[Stmt] = []
        copied = named("copied_line", self._line(over(thread, LANES)), steps)
        copier = Copier(self._route, packing, copied, self._tile, self._row_bytes, steps)
        row = named("row", within(thread, ROWS), steps)
        unit = named("unit", over(thread, ROWS), steps)
        line = named(self._route.line.name, self._line(row), steps)
        skew = build.op("mod", at(packing.start, {self._route.line: line}), WIDE_BYTES)
        origin = named("origin", slot(row, self._pitch, slot(unit, self._unit_bytes, skew)), steps)
        tile, first = Var("tile_number", I64), Var(f"{self._route.reductions.var.name}_first", I64)
        trip = (
            *copier.stored(tile),
            Barrier(),
            *copier.fetched(build.add(tile, 1)),
            Let(first, build.mul(slot(tile, UNITS, unit), self._unit_terms)),
            If(build.op("lt", line, self._count), self._unit(line, first, origin)),
            Barrier(),
        )
        yield from (*steps, *copier.fetched(ZERO))
        yield For(tile, ZERO, build.ceil_div(length, UNITS * self._unit_terms), 1, trip)

    def _unit(self, line: Expr, first: Expr, origin: Expr) -> Block:
        packing, route, var = self._packing, self._route, self._route.reductions.var

        def one_run(record: Expr, run: Expr) -> Block:
            start = slot(run, self._run, build.mul(record, packing.terms))

            def spelt(expr: Expr, _: Expr, trip: Expr) -> Expr:
                inside = slot(run, self._run, trip)
                byte = slot(record, packing.size, origin)
                places: dict[Expr, Expr] = {
                    load: self._field(load, build.add(byte, self._in_record(offset, inside)))
                    for load, offset in packing.offsets.items()
                }
                # What repeats with each record is then a constant, once the loops are unrolled.
                repeating = (part for part in visit.subexpressions(expr) if follows(part, var))
                places |= {
                    x: self._in_record(x, inside) for x in repeating if rise(x, var, packing.terms) == 0
                }
                position = build.add(first, build.add(start, trip))
                return at(replaced(expr, places), {var: position, route.line: line})

            return self._totals.adding(build.add(first, start), self._run, spelt, self._wide)

        def one_record(record: Expr) -> Iterator[Stmt]:
            exists = build.op("lt", slot(record, packing.terms, first), route.reductions.length)
            yield If(exists, unrolled("run", packing.terms // self._run, lambda run: one_run(record, run)))

        return unrolled("record", self._records, one_record)

    def _in_record(self, expr: Expr, trip: Expr) -> Expr:
        """Its value for a `trip` of the first record."""
        var, terms = self._route.reductions.var, build.const(self._packing.terms)
        known: dict[object, Expr] = {("floor_div", (var, terms)): ZERO, ("mod", (var, terms)): var}
        expr = visit.rewrite(expr, lambda x: known.get((x.name, x.args), x) if isinstance(x, Op) else x)
        return at(expr, {var: trip})

    def _field(self, load: Load, byte: Expr) -> Expr:
        dtype, word = load.dtype, integer(load.dtype.bits, signed=False)
        parts = [Load(self._tile, (build.add(byte, n),)) for n in range(dtype.size)]
        if dtype == self._tile.dtype:
            return parts[0]
        widened = (build.cast(build.cast(part, U8), word) for part in parts)
        shifted = (build.op("shl", part, 8 * n) if n else part for n, part in enumerate(widened))
        bits = reduce(lambda low, high: build.op("or", low, high), shifted)
        return Op("bitcast", (bits,), dtype)

    def _results(self) -> Iterator[Stmt]:
        """One thread for each result adds up the units' totals, in order."""
        route, totals, thread = self._route, self._totals, coordinate("thread_idx")
        pitch, unit = _TOTALS_PITCH, Var("unit", I64)
        arrays = [
            local(f"{each.var.name}_by_unit", each.var.dtype, totals.rows * pitch, self._shared, Space.SHARED)
            for each in totals.arrays
        ]
        yield from totals.for_each_row(
            lambda row: (
                Store(array, (slot(row, pitch, thread),), own)
                for array, own in zip(arrays, totals.of(row, ZERO), strict=True)
            )
        )
        yield Barrier()
        row, line = over(thread, ROWS), self._line(within(thread, ROWS))
        index = slot(row, pitch, slot(unit, ROWS, within(thread, ROWS)))
        sums = totals.of(ZERO, ZERO)
        clearing = (Store(x.array, x.indices, identity(t)) for t, x in zip(totals.arrays, sums, strict=True))
        adding = (
            Store(own.array, own.indices, build.op(total.op, own, Load(array, (index,))))
            for total, own, array in zip(totals.arrays, sums, arrays, strict=True)
        )
        position = {route.line: line, **({route.few: row} if route.few else {})}
        gathering = For(unit, ZERO, build.const(UNITS), 1, tuple(adding))
        rows = route.reductions.stop(route.few) if route.few else 1
        exists = build.op("and", build.op("lt", row, rows), build.op("lt", line, self._count))
        yield If(exists, (*clearing, gathering, *route.reductions.finished(list(sums), position)))
