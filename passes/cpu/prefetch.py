"""Asks for memory some time before a long vector loop reads it.

    for i in 0..n by 16: ... x[i] ...    ->    for i in 0..n by 16: prefetch(x + i, 4096); ... x[i] ...

The processor's own prefetching stops at each page, and falls behind where loads straddle cache lines. A loop
that reads several rows side by side asks for the next several. One that reads a row a second time, as a
normalization does, asks for the next row: memory would otherwise be idle meanwhile.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

from dslc.ir import build, visit
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import (
    Address,
    Array,
    Block,
    Call,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Loop,
    Op,
    Program,
    Stmt,
    Store,
    Var,
)
from dslc.ir.types import I64, Layout
from dslc.passes.cpu.turns import with_next_tile_requested
from dslc.passes.cpu.variation import Variation
from dslc.passes.ranges import Ranges

_AHEAD = 4096  # bytes: about what arrives in the time that memory takes to answer
_FAR_AHEAD = 16384  # for rows side by side, and for what waits in the second cache
# Bytes in a trip. A slower loop would ask for each line many times, and a quicker one skips lines.
_LEAST_ADVANCE, _MOST_ADVANCE = 16, 512
_MOST_STREAMS = 8

_Row = tuple[Array, tuple[Expr, ...]]  # and the terms of an index, without constants or the loop's counter


@dataclass(frozen=True, slots=True)
class _Stream:
    position: int  # of the statement with its first load
    load: Load
    advance: int


def prefetch(program: Program, hardware: Hardware) -> Program:
    assert isinstance(hardware, Cpu)
    ranges = cache(lambda: Ranges(program))
    kernels = (replace(k, body=_Prefetcher(k, hardware, ranges).block(k.body, ())) for k in program.kernels)
    return replace(program, kernels=tuple(kernels))


class _Prefetcher:
    def __init__(self, kernel: Kernel, cpu: Cpu, ranges: Callable[[], Ranges]) -> None:
        self._cpu, self._ranges = cpu, ranges
        self._given = {p for p in kernel.params if isinstance(p, Array) and p.type.layout is not Layout.BYTES}
        self._steps: dict[Expr, Counter[Var]] = {}
        for stmt in visit.walk(kernel.body):
            if isinstance(stmt, Let) and stmt.var.dtype.is_integer:
                self._steps[stmt.var] = self._steps_of(stmt.value)
            elif isinstance(stmt, For):
                self._steps[stmt.var] = self._steps_of(stmt.start) | Counter({stmt.var: abs(stmt.step)})

    def block(self, block: Block, outer: tuple[Var, ...]) -> Block:
        """`outer` has the counters of the loops around it that may repeat many times."""
        streams = [self._by_row(stmt, outer) for stmt in block]
        readers: dict[_Row, list[int]] = defaultdict(list)
        for place, rows in enumerate(streams):
            for row in rows:
                readers[row].append(place)
        done: list[Stmt] = []
        for place, (stmt, rows) in enumerate(zip(block, streams, strict=True)):
            if isinstance(stmt, For) and rows:
                mine = {row: each for row, each in rows.items() if not outer or place == _asker(readers[row])}
                reread = {row for row in mine if len(readers[row]) > 1}
                done.append(self._with_requests(stmt, outer, mine, reread))
            else:
                own = (stmt.var,) if isinstance(stmt, For) and not isinstance(stmt.stop, Const) else ()
                done.append(visit.map_blocks(stmt, partial(self.block, outer=outer + own)))
        return with_next_tile_requested(tuple(done), self._given, self._cpu)

    def _by_row(self, stmt: Stmt, outer: tuple[Var, ...]) -> dict[_Row, _Stream]:
        streams: dict[_Row, _Stream] = {}
        if isinstance(stmt, For) and not any(isinstance(inner, Loop) for inner in visit.walk(stmt.body)):
            values = visit.definitions(stmt.body)
            for stream in self._streams(stmt, outer):
                streams.setdefault(
                    (stream.load.array, _terms(stream.load.indices[0], stmt.var, values)), stream
                )
        return streams if len(streams) <= _MOST_STREAMS else {}

    def _with_requests(
        self, loop: For, outer: tuple[Var, ...], streams: dict[_Row, _Stream], reread: set[_Row]
    ) -> For:
        requests: list[list[Stmt]] = [[] for _ in loop.body]
        # A loop that tests whether its output fits the caches knows the same of its input.
        is_large = next((s.streaming for s in loop.body if isinstance(s, Store) and s.streaming), None)
        for row, stream in streams.items():
            array, lines = (
                stream.load.array,
                build.const(max(1, round(stream.advance / self._cpu.line_bytes))),
            )
            together = [each for (other, _), each in streams.items() if other is array]
            asked = self._requests(loop, outer, stream, together, row in reread)
            calls = tuple(
                Call(name, (array, *stream.load.indices, ahead, lines), at=loop.at) for name, ahead in asked
            )
            requests[stream.position] += (
                (If(is_large, calls, at=loop.at),) if is_large and len(together) == 1 else calls
            )
        body = (new for before, stmt in zip(requests, loop.body, strict=True) for new in (*before, stmt))
        return replace(loop, body=tuple(body))

    def _requests(
        self, loop: For, outer: tuple[Var, ...], stream: _Stream, together: list[_Stream], is_reread: bool
    ) -> Iterator[tuple[str, Expr]]:
        """Each call, and how far ahead it asks. `together` are all the loop's streams of the same array."""
        new_rows = min(len(together), self._steps_of(stream.load.indices[0])[outer[-1]]) if outer else 0
        if new_rows > 1:
            yield "prefetch", build.op("max", self._rows_ahead(new_rows, loop, stream), _FAR_AHEAD)
        elif new_rows and is_reread:
            yield "prefetch", build.op("max", self._rows_ahead(1, loop, stream), _AHEAD)
        elif len(together) > 1:  # a stencil, of which only the leading row comes from memory
            yield "prefetch", build.const(_AHEAD // 2)
            if stream is max(together, key=lambda each: _lead(each.load.indices[0])):
                yield "prefetch_far", build.const(_FAR_AHEAD)
        else:
            yield "prefetch", build.const(_AHEAD)

    def _rows_ahead(self, rows: int, loop: For, stream: _Stream) -> Expr:
        """Their bytes, unless those are too many to wait in the second cache."""
        distance = build.mul(build.sub(loop.stop, loop.start), rows * stream.advance // loop.step)
        return build.op("select", build.op("le", distance, self._cpu.l2_bytes // 8), distance, _AHEAD)

    def _streams(self, loop: For, outer: tuple[Var, ...]) -> Iterator[_Stream]:
        if loop.step < 0 or loop.var.dtype != I64:
            return
        along = Variation(loop.var, loop.body)
        for position, stmt in enumerate(loop.body):
            for load in (part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr)):
                if isinstance(load, Load) and load.lanes > 1 and not load.mask and load.array in self._given:
                    advance = (along.stride(load.indices[0]) or 0) * loop.step * load.array.dtype.size
                    is_new = all(self._steps_of(load.indices[0])[var] for var in outer)  # or else in a cache
                    if _LEAST_ADVANCE <= advance <= _MOST_ADVANCE and is_new and self._is_long(loop, advance):
                        yield _Stream(position, load, advance)

    def _is_long(self, loop: For, advance: int) -> bool:
        return self._ranges().interval(build.sub(loop.stop, loop.start))[1] // loop.step * advance > _AHEAD

    def _steps_of(self, expr: Expr) -> Counter[Var]:
        """For each loop that moves `expr`, roughly how far a trip does, with unknown factors left out."""
        match expr:
            case Var() | Address():  # an address only decides where an aligned loop starts
                return self._steps.get(expr, Counter())
            case Op("mul", (value, Const(int(factor)))):
                return Counter({var: n * abs(factor) for var, n in self._steps_of(value).items()})
        return reduce(operator.or_, map(self._steps_of, visit.operands(expr)), Counter())


def _asker(readers: list[int]) -> int:
    """Of the loops that read one row, the second if there is one: it has no wait of its own."""
    return readers[min(1, len(readers) - 1)]


def _lead(index: Expr) -> int:
    """A guess at the order of an array's indices: the value if every variable were one large number."""
    match index:
        case Const(value):
            return int(value)
        case Op("add" | "sub" | "mul" as name, (a, b)):
            return int(getattr(operator, name)(_lead(a), _lead(b)))
        case Op("cast" | "min" | "max", (first, *_)):
            return _lead(first)
    return 1 << 10


def _terms(index: Expr, counter: Var, values: dict[Expr, Expr]) -> tuple[Expr, ...]:
    match values.get(index, index):
        case Op("add", (a, b)):
            return _terms(a, counter, values) + _terms(b, counter, values)
        case Op("sub", (a, Const())):
            return _terms(a, counter, values)
        case Op("mul", (a, Const())) if not _terms(a, counter, values):
            return ()
    return () if isinstance(index, Const) or index is counter else (index,)
