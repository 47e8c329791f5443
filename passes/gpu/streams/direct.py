"""Streams the large operand straight into registers, 16 bytes at a time.

Where memory runs along its lines, some lanes of a warp share each line, and shuffles add up their totals.
Where it runs across them, a thread takes adjacent lines. The number of lanes, the number of rows and whether
the strides allow wide loads are all read at run time, so one text serves every size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from dslc.ir import build, visit
from dslc.ir.hardware import Gpu
from dslc.ir.nodes import Block, Expr, For, If, Let, Load, Op, Stmt, Store, Var
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import I32, I64
from dslc.passes.expressions import can_speculate, snapshot, without_proofs
from dslc.passes.gpu.blocks import usual_threads
from dslc.passes.gpu.combine import shuffled
from dslc.passes.gpu.mapping import Mapping, coordinate
from dslc.passes.gpu.products.bits import unrolled
from dslc.passes.gpu.streams.memory import Memory, all_of, at, divides, runs_along
from dslc.passes.gpu.streams.routes import MOST_LINES, Route
from dslc.passes.gpu.streams.shape import ZERO, follows
from dslc.passes.gpu.streams.terms import Totals, copied, digits, local, located, named, replaced, slot

_LINES = 4  # of a thread, where there are several rows: it loads their elements once for all its lines
_MOST_TOTALS = 64
_LINE_LANES = 8  # fill a line of the cache
_LEAST_RUNS = 4  # of a lane, before more lanes than those are worth their shuffles


@dataclass(frozen=True, slots=True)
class Share:
    """A thread takes `lines` lines, each with at most `lanes` threads, and loads `width` elements at once."""

    lines: int
    lanes: int
    width: int


def share_of(route: Route, gpu: Gpu) -> Share:
    width = WIDE_BYTES // max(load.dtype.size for load in route.streamed)
    if not route.is_along:
        width = min(width, _MOST_TOTALS // 8) if route.few else width
        return Share(width, 1, width)
    var = route.reductions.var
    are_adjacent = all(runs_along(load, var) for load in _shared_loads(route))
    lanes = gpu.warp_size if are_adjacent or not route.few else _LINE_LANES
    return Share(_LINES if route.few else 1, lanes, width)


def _shared_loads(route: Route) -> list[Load]:
    return [load for load in route.reductions.loads() if not follows(load, route.line)]


def _with_shared_indices(block: Block, variables: list[Var]) -> Block:
    """Works out first the clipped bounds that follow these variables: a piece's start and length."""
    inside = {symbol for stmt in visit.walk(block) for symbol in visit.defined(stmt)}
    lets: list[Stmt] = []
    names: dict[Expr, Var] = {}

    def shared(expr: Expr) -> Expr:
        symbols = set(visit.symbols(expr))
        is_bound = isinstance(expr, Op) and expr.name == "min" and expr.dtype == I64 and can_speculate(expr)
        if not (is_bound and symbols.isdisjoint(inside) and symbols.intersection(variables)):
            return visit.map_operands(expr, shared)
        if expr not in names:
            value = without_proofs(visit.map_operands(expr, shared))
            names[expr] = named("length" if names else "start", value, lets)
        return names[expr]

    block = visit.transform(block, lambda stmt: (visit.map_expressions(stmt, shared),))
    return (*lets, *block)


class DirectStream:
    def __init__(self, route: Route, memory: Memory, gpu: Gpu, most_rows: int) -> None:
        self._route, self._gpu, self.share = route, gpu, share_of(route, gpu)
        self._totals = Totals(route, self.share.lines, most_rows)
        self._count, self._host = route.reductions.stop(route.line), list[Stmt]()
        self._group, self._lane = Var(f"{route.line.name}_group", I64), Var("lane", I64)
        groups = build.ceil_div(build.op("max", self._count, 0), self.share.lines)
        self._groups = snapshot(groups, "groups", self._host, None)
        self._lane_bits = snapshot(self._wanted_lane_bits(), "lane_bits", self._host, None)
        self._lanes = Var("lanes", I64)

        fastest, width = route.reductions.var if route.is_along else route.line, self.share.width
        shared = [load for load in _shared_loads(route) if route.is_along and runs_along(load, fastest)]
        tests = {load: memory.alignment(load, fastest, width) for load in (*route.streamed, *shared)}
        self.wide = [load for load in route.streamed if tests[load]]
        self._wide_shared = [load for load in shared if tests[load]]
        is_whole = divides(width, route.reductions.length if route.is_along else self._count)
        self._is_aligned = all_of([is_whole, *filter(None, tests.values())]) if self.wide else build.FALSE

    def mapping(self) -> Mapping:
        route, threads, host = self._route, usual_threads(self._gpu), self._host
        counts = [*(build.op("max", route.reductions.stop(var), 0) for var in route.outer), self._groups]
        teams = snapshot(build.product(counts), "teams", host, None)
        blocks = build.ceil_div(build.op("shl", teams, self._lane_bits), threads)
        most = MOST_LINES * self.share.lanes // threads  # never fewer, but it shows that 32 bits will do
        thread, team, is_busy = Var("thread", I64), Var("team", I64), Var("is_busy", build.TRUE.dtype)
        # An idle team repeats the first one's place, since its lanes still take part in the shuffles.
        number = build.op("select", is_busy, team, 0)
        place = digits(number, [*route.outer, self._group], counts) if route.outer else {self._group: team}
        body = (
            Let(thread, slot(coordinate("block_idx"), threads, coordinate("thread_idx"))),
            Let(self._lanes, build.op("shl", 1, self._lane_bits)),
            Let(self._lane, build.op("and", thread, build.sub(self._lanes, 1))),
            Let(team, build.op("shr", thread, self._lane_bits)),
            Let(is_busy, build.op("lt", team, teams)),
            *(Let(var, value) for var, value in place.items()),
            *_with_shared_indices(tuple(self._work(is_busy)), route.outer),
        )
        loop = route.reductions.loop
        grid = snapshot(build.op("min", blocks, most), "blocks", host, None)
        return Mapping(located(tuple(host), loop), (grid,), (threads,), located(body, loop))

    def _wanted_lane_bits(self) -> Expr:
        """A short line has fewer lanes."""
        length, width = self._route.longest, self.share.width
        lanes = [1 << bit for bit in range(self.share.lanes.bit_length() - 1)]
        more = (build.op("gt", length, n * width * (1 if n < _LINE_LANES else _LEAST_RUNS)) for n in lanes)
        return reduce(build.add, [ZERO, *(build.cast(each, I64) for each in more)])

    def _work(self, is_busy: Expr) -> Iterator[Stmt]:
        totals, is_aligned = self._totals, Var("is_aligned", is_busy.dtype)
        yield from totals.setup
        yield Let(is_aligned, self._is_aligned)
        wide = (self._loop(is_wide=True),) if self.wide else ()
        yield If(is_busy, (If(is_aligned, wide, (self._loop(is_wide=False),)),))
        if self.share.lanes > 1:
            yield from totals.for_each_row(self._adding_lanes)
        is_first = build.op("and", is_busy, build.op("eq", self._lane, 0))
        yield If(is_first, totals.for_each_row(lambda row: self._results(row, is_aligned)))

    # The thread's lines

    def _line(self, number: Expr, *, is_wide: bool) -> Expr:
        """Neighbouring threads take neighbouring lines, or runs of them."""
        if is_wide and not self._route.is_along:
            return slot(self._group, self.share.lines, number)
        return build.add(self._group, build.mul(number, self._groups))

    def _existing_line(self, number: Expr, *, is_wide: bool) -> Expr:
        line = self._line(number, is_wide=is_wide)
        is_sure = self.share.lines == 1 or (is_wide and not self._route.is_along)
        return line if is_sure else build.op("min", line, build.sub(self._count, 1))

    # The reduction

    def _loop(self, *, is_wide: bool) -> For:
        route, share, var = self._route, self.share, self._route.reductions.var
        trips = share.width if is_wide and route.is_along else 1
        first, fills = Var(f"{var.name}_first" if trips > 1 else var.name, I64), list[Stmt]()
        loads = self.wide if is_wide else route.streamed
        parts = {
            each: local(f"{each.array.name}_part", each.dtype, share.lines * trips, fills) for each in loads
        }

        def fill(number: Expr) -> Iterator[Stmt]:
            position = {var: first, route.line: self._existing_line(number, is_wide=is_wide)}
            for load, part in parts.items():
                source = Load(load.array, tuple(at(index, position) for index in load.indices))
                yield from copied(part, build.mul(number, trips), source, share.width if is_wide else 1)

        def spelt(expr: Expr, number: Expr, trip: Expr) -> Expr:
            places: dict[Expr, Expr] = {
                x: Load(part, (slot(number, trips, trip),)) for x, part in parts.items()
            }
            position = {var: build.add(first, trip), route.line: self._existing_line(number, is_wide=is_wide)}
            return at(replaced(expr, places), position)

        fills += fill(ZERO) if is_wide and not route.is_along else unrolled("line", share.lines, fill)
        body = (*fills, *self._totals.adding(first, trips, spelt, self._wide_shared if is_wide else []))
        if not route.is_along:
            return For(first, ZERO, route.reductions.length, 1, body)
        start, stride = build.mul(self._lane, trips), build.mul(self._lanes, trips)
        return For(first, start, route.reductions.length, 1, body, stride=stride)

    def _adding_lanes(self, row: Expr) -> Block:
        def one_line(bit: Expr, number: Expr) -> Iterator[Stmt]:
            distance = build.op("shl", build.const(1, I32), build.cast(bit, I32))
            for total, own in zip(self._totals.arrays, self._totals.of(row, number), strict=True):
                other = Var(f"other_{total.var.name}", own.dtype)
                yield Let(other, shuffled(own, distance, self._gpu))
                yield Store(own.array, own.indices, build.op(total.op, own, other))

        bit = Var("bit", I64)
        lines = unrolled("line", self.share.lines, lambda number: one_line(bit, number))
        return (For(bit, ZERO, self._lane_bits, 1, lines),)

    def _results(self, row: Expr, is_aligned: Expr) -> Block:
        route = self._route

        def one_line(number: Expr) -> Iterator[Stmt]:
            line, choices = Var(route.line.name, I64), (self._line(number, is_wide=x) for x in (True, False))
            position: dict[Var, Expr] = {route.line: line, **({route.few: row} if route.few else {})}
            ending = route.reductions.finished(list(self._totals.of(row, number)), position)
            yield Let(line, build.op("select", is_aligned, *choices))
            yield from (If(build.op("lt", line, self._count), ending),) if self.share.lines > 1 else ending

        return unrolled("line", self.share.lines, one_line)
