"""Copies rows of bytes to shared memory in aligned runs of 16, wherever the rows start and end."""

from collections.abc import Callable

from dslc.ir import build
from dslc.ir.nodes import Array, Assign, Block, Expr, If, Let, Load, Stmt, Store, Var, View
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import ArrayType
from dslc.passes.gpu.mapping import coordinate
from dslc.passes.gpu.products.bits import unrolled
from dslc.passes.gpu.streams.memory import all_of, at
from dslc.passes.gpu.streams.packing import Packing
from dslc.passes.gpu.streams.routes import Route
from dslc.passes.gpu.streams.terms import local, named, over, slot, within

LANES = 2 * WIDE_BYTES  # for each row
_SECTOR = 64  # the lanes' runs start at a multiple of this, so that two loads share no sector


class Copier:
    """One thread's part in bringing a row to the tile. It touches no byte outside the row."""

    def __init__(
        self, route: Route, packing: Packing, line: Expr, tile: Array, row_bytes: int, setup: list[Stmt]
    ) -> None:
        """The tile holds `row_bytes` of each row at a time, and has room for one run more."""
        thread, self._tile, self._row_bytes = coordinate("thread_idx"), tile, row_bytes
        self._turns = -(-(row_bytes + _SECTOR - 1) // (LANES * WIDE_BYTES))
        self._lane = named("lane", within(thread, LANES), setup)
        exists = build.op("lt", line, route.reductions.stop(route.line))
        records = build.op("floor_div", route.reductions.length, packing.terms)
        whole = slot(build.sub(records, 1), packing.size, packing.span)
        self._size = named("size", build.op("select", exists, whole, 0), setup)
        array, last = packing.array, packing.array.type.rank - 1
        self._bytes = Array(f"{array.name}_row", ArrayType(array.dtype, 1))
        origin = tuple(at(index, {route.line: line}) for index in packing.row)
        setup.append(View(self._bytes, array, (self._size,), origin, (last,), (build.const(1),), True))
        self._lead = named("lead", build.op("mod", at(packing.start, {route.line: line}), _SECTOR), setup)
        skew = named("skew", within(self._lead, WIDE_BYTES), setup)
        self._target = named("target", slot(over(thread, LANES), row_bytes + WIDE_BYTES, skew), setup)
        self._part = local("runs", array.dtype, self._turns * WIDE_BYTES, setup)

        # The bytes before the first whole run go to half of the lanes, and those after the last to the rest.
        head = build.op("mod", build.op("neg", skew), WIDE_BYTES)
        tail = build.sub(self._size, build.op("mod", build.add(self._size, skew), WIDE_BYTES))
        is_early = build.op("lt", self._lane, WIDE_BYTES)
        late = build.add(tail, build.sub(self._lane, WIDE_BYTES))
        self._edge = named("edge", build.op("select", is_early, self._lane, late), setup)
        end = build.op("select", is_early, build.op("min", head, self._size), self._size)
        has_edge = build.op("and", build.op("ge", self._edge, 0), build.op("lt", self._edge, end))
        self._has_edge = named("has_edge", has_edge, setup)
        self._edge_byte = Var("edge_byte", array.dtype, mutable=True)
        setup.append(Let(self._edge_byte, build.const(0, array.dtype)))
        setup.append(If(self._has_edge, (Assign(self._edge_byte, Load(self._bytes, (self._edge,))),)))

    def fetched(self, tile: Expr) -> Block:
        def load(turn: Expr, offset: Expr) -> Stmt:
            source = Load(self._bytes, (slot(tile, self._row_bytes, offset),), WIDE_BYTES)
            return Store(self._part, (build.mul(turn, WIDE_BYTES),), source)

        return self._for_each_run(tile, load)

    def stored(self, tile: Expr) -> Block:
        def store(turn: Expr, offset: Expr) -> Stmt:
            run = Load(self._part, (build.mul(turn, WIDE_BYTES),), WIDE_BYTES)
            return Store(self._tile, (build.add(self._target, offset),), run)

        offset = build.sub(self._edge, build.mul(tile, self._row_bytes))
        is_here = all_of([self._has_edge, build.op("ge", offset, 0), build.op("lt", offset, self._row_bytes)])
        edge = Store(self._tile, (build.add(self._target, offset),), self._edge_byte)
        return (*self._for_each_run(tile, store), If(is_here, (edge,)))

    def _for_each_run(self, tile: Expr, copy: Callable[[Expr, Expr], Stmt]) -> Block:
        """Those of the row's whole runs that have a byte in the tile. `copy` is given the offset there."""

        def one_run(turn: Expr) -> list[Stmt]:
            steps: list[Stmt] = []
            run = build.mul(slot(turn, LANES, self._lane), WIDE_BYTES)
            offset = named("offset", build.sub(run, self._lead), steps)
            start = slot(tile, self._row_bytes, offset)
            in_tile = [build.op("gt", offset, -WIDE_BYTES), build.op("lt", offset, self._row_bytes)]
            in_row = [build.op("ge", start, 0), build.op("le", build.add(start, WIDE_BYTES), self._size)]
            return [*steps, If(all_of([*in_tile, *in_row]), (copy(turn, offset),))]

        return unrolled("turn", self._turns, one_run)
