"""The CPU's step from the Tile level to the Lane level: each `Lanes` loop becomes explicit vectors.

    lanes i in 0..n: out[i] = x[i]    ->    for i in 0..whole by 16:  two vectors, unmasked
                                            for i in whole..n by 8:   one vector, masked

The last iterations run the same instructions as the rest, so no result depends on its position.
"""

from dataclasses import replace
from functools import reduce

from dslc.ir import build, ops, visit
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import (
    Accumulate,
    Address,
    Alloc,
    Array,
    Assign,
    Block,
    Break,
    Const,
    Expr,
    For,
    If,
    Lanes,
    Let,
    Level,
    Load,
    Program,
    Small,
    Stmt,
    Store,
    Update,
    Var,
    While,
)
from dslc.ir.types import BOOL, integer
from dslc.passes.cpu.batches import in_batches
from dslc.passes.cpu.costs import data_cost
from dslc.passes.cpu.lanes import accumulators
from dslc.passes.cpu.shares import define
from dslc.passes.cpu.turns import turned
from dslc.passes.cpu.variation import Variation
from dslc.passes.cpu.vector_code import VectorCode
from dslc.passes.cpu.vector_values import VectorValues, widest_lane
from dslc.passes.effects import Aliases, all_statements, effects_of, read_arrays
from dslc.passes.updates import as_store

_FEWEST_STREAMED_LINES = 4
_MEMORY_BOUND = 24  # an iteration that costs more than this hides the time of its stores


def vectorize(program: Program, hardware: Hardware) -> Program:
    assert isinstance(hardware, Cpu)
    aliases = Aliases(program)
    small = {guard.array for guard in program.guards if isinstance(guard, Small)}
    small |= {s.array for s in all_statements(program) if isinstance(s, Alloc) and _is_small(s.shape[0])}

    def lower(block: Block) -> Block:
        return tuple(new for stmt in block for new in lower_one(stmt))

    def lower_one(stmt: Stmt) -> Block:
        if squares := turned(stmt, hardware, aliases):
            return squares
        if batches := in_batches(stmt, lower, aliases):
            return batches
        match stmt:
            case Lanes():
                return _at_full_width(stmt, hardware, aliases, small)
            case Accumulate(var, op, value):
                return (Assign(var, build.op(op, var, value), at=stmt.at),)
            case Update():
                return (as_store(stmt),)
            case Store():
                return (replace(stmt, streaming=None),)
        return (visit.map_blocks(stmt, lower),)

    return replace(visit.map_bodies(program, lower), level=Level.LANE)


def _is_small(size: Expr) -> bool:
    return isinstance(size, Const) and size.value < 1 << 30


def _at_full_width(loop: Lanes, cpu: Cpu, aliases: Aliases, small: set[Array]) -> Block:
    """Which integers need vectors, and so how many lanes fit, shows only once the code is made."""
    loop = replace(loop, body=_count_per_lane(loop))
    code = _Loop(loop, cpu, aliases, small).code()
    fitting = cpu.vector_bytes // widest_lane(code)
    return code if loop.width <= fitting else _Loop(replace(loop, width=fitting), cpu, aliases, small).code()


def _count_per_lane(loop: Lanes) -> Block:
    """Turns each inner `For` whose bounds differ between lanes into a `While` with a counter."""
    variation = Variation(loop.var, loop.body)

    def rule(stmt: Stmt) -> Block:
        if not isinstance(stmt, For) or variation.is_uniform(stmt.var):
            return (stmt,)
        counter, stop = replace(stmt.var, mutable=True), Var(f"{stmt.var.name}_stop", stmt.stop.dtype)
        done = If(build.op("ge" if stmt.step > 0 else "le", counter, stop), (Break(),))
        body = visit.substitute(stmt.body, {stmt.var: counter})
        advance = Assign(counter, build.add(counter, stmt.step))
        return (
            Let(counter, stmt.start),
            Let(stop, stmt.stop),
            While(build.TRUE, (done, *body, advance), at=stmt.at),
        )

    return visit.transform(loop.body, rule)


class _Loop:
    def __init__(self, loop: Lanes, cpu: Cpu, aliases: Aliases, small: set[Array]) -> None:
        self.loop, self.cpu, self.aliases, self.small = loop, cpu, aliases, small
        self.variation = Variation(loop.var, loop.body)
        self.values = VectorValues(self.variation, loop.width, loop.groups, small)
        self.reductions = accumulators(loop.body)
        self.sums = {
            var: self.values.declare(replace(var, name=f"{var.name}_lanes")) for var in self.reductions
        }
        self.step = loop.width * loop.groups

    def code(self) -> Block:
        loop = self.loop
        code: list[Stmt] = []
        for var, op in self.reductions.items():
            nothing = self.values.splat(build.const(ops.identity(op, var.dtype), var.dtype))
            code += (Let(total, nothing) for total in self.sums[var])
        start = define(f"{loop.var.name}_start", loop.start, code)
        stop = define(f"{loop.var.name}_stop", loop.stop, code)
        start, body = self._align_for_streaming(start, stop, code)
        count = build.op("max", build.sub(stop, start), 0)
        if self._can_repeat():
            whole = self._overlapping(start, stop, count, body, code)
        else:
            in_groups = build.mul(build.op("floor_div", count, self.step, plain=True), self.step, plain=True)
            whole = define(f"{loop.var.name}_whole", build.add(start, in_groups, plain=True), code)
            code += self._unmasked(For(loop.var, start, whole, self.step, ()), body)
        if whole != stop:
            code += self._masked(whole, stop)
        for var, op in self.reductions.items():
            code.append(
                Assign(var, build.op(op, var, build.op(f"reduce_{op}", _pairwise(op, self.sums[var]))))
            )
        return tuple(stmt if stmt.at else replace(stmt, at=loop.at) for stmt in code)

    def _unmasked(self, header: For, body: Block) -> Block:
        vectors = VectorCode(self.values, self.sums).block(body, (None,) * self.loop.groups)
        match header:
            case For(var, Const(start) as first, Const(stop)) if (
                stop - start == self.step and not header.body
            ):
                return visit.clone(vectors, {var: first})
        return visit.clone((replace(header, body=(*header.body, *vectors)),))

    def _masked(self, start: Expr, stop: Expr) -> Block:
        var, width = self.loop.var, self.loop.width
        values = VectorValues(self.variation, width, 1, self.small)
        dtype = integer(min(64, self.cpu.vector_bytes * 8 // width), signed=True)
        left = build.cast(build.op("min", build.sub(stop, var, plain=True), width), dtype)
        inside = Var("inside", BOOL.with_lanes(width))
        mask = Let(inside, build.op("lt", values.lane_index(dtype), values.splat(left)), at=self.loop.at)
        body = VectorCode(values, self.sums).block(self.loop.body, (inside,))
        return visit.clone((For(var, start, stop, width, (mask, *body)),))

    def _can_repeat(self) -> bool:
        """Whether long iterations may run twice, which is quicker than a tail of single vectors."""
        body, private = self.loop.body, self.variation.private
        if self.reductions or self.loop.groups == 1:
            return False
        written, read = effects_of(body).writes - private, read_arrays(body) - private
        is_long = any(isinstance(stmt, For | While) for stmt in visit.walk(body))
        return is_long and not any(self.aliases.may_alias(a, b) for a in written for b in read)

    def _overlapping(self, start: Expr, stop: Expr, count: Expr, body: Block, code: list[Stmt]) -> Expr:
        """Moves the last group back, to end with the loop. Returns where masked code must take over."""
        var = self.loop.var
        whole = define(
            f"{var.name}_whole", build.op("select", build.op("lt", count, self.step), start, stop), code
        )
        ahead = replace(var, name=f"{var.name}_next")
        place = Let(var, build.op("min", ahead, build.sub(stop, self.step, plain=True)), at=self.loop.at)
        code += self._unmasked(For(ahead, start, whole, self.step, (place,)), body)
        return whole

    def _align_for_streaming(self, start: Expr, stop: Expr, code: list[Stmt]) -> tuple[Expr, Block]:
        """Runs iterations until the streamed store reaches a cache line. Returns the new start and body."""
        body, store = self.loop.body, self._streamed_store()
        streams: Expr | None = None
        if store is not None and store.streaming is not None:
            size, line = store.array.dtype.size, self.cpu.line_bytes
            is_long = build.op("ge", build.sub(stop, start), _FEWEST_STREAMED_LINES * line // size)
            streams = define("streams", build.op("and", store.streaming, is_long), code)
            first = visit.substitute_in(store.indices[0], {self.loop.var: start})
            gap = build.op("and", build.op("neg", Address(store.array, (first,))), line - 1)
            head = build.op("select", streams, build.op("floor_div", gap, size, plain=True), 0)
            aligned = define(f"{self.loop.var.name}_aligned", build.add(start, head, plain=True), code)
            code += self._masked(start, aligned)
            start = aligned

        def mark(stmt: Stmt) -> list[Stmt]:
            if not isinstance(stmt, Store):
                return [stmt]
            return [replace(stmt, streaming=streams if stmt == store else None)]

        return start, visit.transform(body, mark)

    def _streamed_store(self) -> Store | None:
        """The first marked store that writes whole vectors, in a loop that waits for memory."""
        statements = list(visit.walk(self.loop.body))
        if (
            any(isinstance(stmt, For | While) for stmt in statements)
            or sum(map(data_cost, statements)) > _MEMORY_BOUND
        ):
            return None
        if self.reductions:
            return None  # where the vectors start would decide how the sum is grouped
        local = {symbol for stmt in statements for symbol in visit.defined(stmt)}
        for stmt in self.loop.body:
            if isinstance(stmt, Store) and stmt.streaming and stmt.array.dtype.size * self.loop.width >= 16:
                parts = list(visit.subexpressions(stmt.indices[0]))
                is_known = not any(isinstance(part, Load) or part in local for part in parts)
                if is_known and self.values.is_adjacent(stmt.array, stmt.indices[0]):
                    return stmt
        return None


def _pairwise(op: str, values: tuple[Expr, ...]) -> Expr:
    if len(values) <= 2:
        return reduce(lambda a, b: build.op(op, a, b), values)
    half = len(values) // 2
    return build.op(op, _pairwise(op, values[:half]), _pairwise(op, values[half:]))
