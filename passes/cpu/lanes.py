"""Chooses which loops run along SIMD lanes: in each nest, whichever the cost model finds cheapest.

Any axis of a parallel loop may, however much lies inside it. So may a `range` loop that only
accumulates. All other loops become `For`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dslc.ir import build, visit
from dslc.ir.artifact import Remark
from dslc.ir.hardware import Cpu
from dslc.ir.nodes import (
    Accumulate,
    Alloc,
    Assign,
    Atomic,
    Bind,
    Block,
    Break,
    Check,
    Const,
    Continue,
    Expr,
    For,
    If,
    Lanes,
    Let,
    Load,
    Loop,
    Parallel,
    Print,
    Return,
    Stmt,
    Update,
    Var,
    While,
)
from dslc.ir.types import I64
from dslc.passes.cpu.costs import Costs, own_cost
from dslc.passes.cpu.exits import simplify_exits
from dslc.passes.cpu.far_ranges import rebased
from dslc.passes.cpu.inside import staying_inside
from dslc.passes.cpu.serial import in_series, nest
from dslc.passes.cpu.staging import staged
from dslc.passes.cpu.variation import Variation
from dslc.passes.dependence import accesses
from dslc.passes.effects import Aliases, effects_of
from dslc.passes.ranges import axes
from dslc.passes.updates import regroups

_LARGEST_PRIVATE_ARRAY = 256  # elements; every lane gets a copy
_LARGEST_BODY = 600  # what all groups together may cost, with each statement counted once
_MOST_JUMPS = 32
_SET_UP, _FINISH_ACCUMULATOR = 4, 8
_MASKED_LANE = 8  # which goes through memory, and stalls the load of the whole vector


@dataclass(frozen=True, slots=True)
class Choice:
    cost: float
    block: Block


class LaneChooser:
    def __init__(self, cpu: Cpu, costs: Costs, aliases: Aliases) -> None:
        self.cpu, self.costs, self.aliases = cpu, costs, aliases

    def block(self, block: Block, *, in_parallel: bool = False) -> Choice:
        choices = [self.statement(stmt, in_parallel=in_parallel) for stmt in block]
        return Choice(sum(c.cost for c in choices), tuple(stmt for c in choices for stmt in c.block))

    def statement(self, stmt: Stmt, *, in_parallel: bool = False) -> Choice:
        """An outermost parallel loop becomes a perfect nest, with a level for each axis."""
        is_inner = isinstance(stmt, For) or (isinstance(stmt, Parallel) and in_parallel)
        if not (is_inner and (found := staying_inside(stmt, self.costs.ranges))):
            return self._cheapest(stmt, in_parallel)
        test, inside = found
        quick, general = (self._cheapest(loop, in_parallel) for loop in (inside, stmt))
        branch = If(test, quick.block, visit.transform(general.block, _one_group), at=stmt.at)
        return Choice(quick.cost + own_cost(branch), (branch,))

    def _cheapest(self, stmt: Stmt, in_parallel: bool) -> Choice:
        in_parallel |= isinstance(stmt, Parallel)
        inner = [self.block(block, in_parallel=in_parallel) for block in visit.blocks(stmt)]
        each = (
            sum(choice.cost for choice in inner) / 2
            if isinstance(stmt, If)
            else sum(c.cost + 1 for c in inner)
        )
        cost = own_cost(stmt) + self.costs.repeats(stmt) * each
        if isinstance(stmt, Parallel):
            scalar = nest(stmt, inner[0].block)
        else:
            chosen = iter(inner)
            scalar = (visit.map_blocks(stmt, lambda _: next(chosen).block),)
        options = [Choice(cost, scalar)]
        if (
            isinstance(stmt, Parallel | For)
            and obstacle(stmt) is None
            and (in_parallel or _fails_in_order(stmt))
        ):
            body = simplify_exits(in_series(stmt.body))
            options += [self._along(stmt, axis, body) for axis in reversed(range(len(axes(stmt))))]
        return min(options, key=lambda choice: choice.cost)

    def _along(self, loop: Stmt, axis: int, body: Block) -> Choice:
        var, start, stop, _ = axes(loop)[axis]
        variation = Variation(var, body)
        if (with_copies := staged(body, variation, self.costs.ranges, self.aliases)) != body:
            body, variation = with_copies, Variation(var, with_copies)
        width = self.cpu.vector_bytes // _widest(body, variation)
        trips, known = self.costs.trips(start, stop), self.costs.constant_trips(start, stop)
        groups = self._groups(body, variation, width)
        if known is not None:
            width = min(width, max(2, 1 << (known - 1).bit_length()))
            groups = min(groups, max(1, known // width))
        vectors = -(-trips // width) + (known is None or known % width != 0)  # a masked one counts twice
        cost = vectors * (self.costs.of_vector(body, variation, width) + 1) + _SET_UP
        if known is not None and known % width:
            cost += _MASKED_LANE * width * self._unmaskable(body, variation, width)
        cost += _FINISH_ACCUMULATOR * len(accumulators(body))
        lanes = Lanes(var, start, stop, width, body, groups, at=loop.at)
        if known is not None and not isinstance(start, Const) and known <= width * groups * 16:
            lanes = _with_constant_count(lanes, known)
        setup: list[Stmt] = []
        lanes = rebased(lanes, self.costs.ranges, setup)
        block = nest(loop, (*setup, lanes), skip=axis)
        return Choice(cost * self.costs.repeats(loop) / max(trips, 1), block)

    def _unmaskable(self, body: Block, variation: Variation, width: int) -> int:
        """The accesses of adjacent elements for which there is no masked instruction."""
        sizes = (a.array.dtype.size for a in accesses(body) if variation.is_adjacent(a.array, a.indices))
        return sum(size * width < 16 or (size < 4 and self.cpu.name != "avx512") for size in sizes)

    def _groups(self, body: Block, variation: Variation, width: int) -> int:
        """Enough vectors in flight to hide the latency of what is carried, if the registers allow."""
        statements = list(visit.walk(body))
        loops = [stmt for stmt in statements if isinstance(stmt, For | While)]
        variables = [stmt.var for stmt in statements if isinstance(stmt, Let) and stmt.var.mutable]
        carried = len(accumulators(body)) + sum(not variation.is_uniform(var) for var in variables)
        if variation.private:
            sizes = (build.product(stmt.shape) for stmt in statements if isinstance(stmt, Alloc))
            held = sum(int(size.value) for size in sizes if isinstance(size, Const)) * self.cpu.vector_bytes
            wanted = min(4, self.cpu.l1_bytes // 4 // max(held, 1)) if loops and carried else 1
        elif any(map(variation.diverges, loops)) or not carried:
            wanted = 2
        else:
            wanted = 8 if loops else 4
        size = sum(own_cost(stmt) + self.costs.lane_by_lane(stmt, variation) * width for stmt in statements)
        affordable = _LARGEST_BODY // max(1, int(size))
        groups = max(1, min(wanted, affordable, self.cpu.vector_registers // 2 // max(carried, 1)))
        return 1 << groups.bit_length() - 1


def _one_group(stmt: Stmt) -> Block:
    """For code that seldom runs, and so should be short."""
    return (replace(stmt, groups=1) if isinstance(stmt, Lanes) else stmt,)


def _with_constant_count(lanes: Lanes, trips: int) -> Lanes:
    """Makes a constant count plain to see, so that the loop needs no tail."""
    offset = Var(f"{lanes.var.name}_offset", I64)
    body = (Let(lanes.var, build.add(lanes.start, offset), at=lanes.at), *lanes.body)
    return replace(lanes, var=offset, start=build.const(0), stop=build.const(trips), body=body)


def accumulators(body: Block) -> dict[Var, str]:
    """The variables from outside that `body` accumulates into, and how."""
    statements = list(visit.walk(body))
    local = {stmt.var for stmt in statements if isinstance(stmt, Let)}
    return {s.var: s.op for s in statements if isinstance(s, Accumulate) and s.var not in local}


def obstacle(loop: Parallel | For) -> str | None:
    """Why the iterations cannot run side by side in a vector."""
    statements = list(visit.walk(loop.body))
    for stmt in statements:
        match stmt:
            case Print() | Return() | Bind() | Atomic():
                return f"it has a statement that lanes cannot share ({type(stmt).__name__.lower()})"
            case Update() if not regroups(stmt):
                return "it has an update that must keep its order"
            case Alloc(_, shape) if not _is_small(build.product(shape)):
                return "it makes an array that is large, or whose size is not a constant"
    if sum(isinstance(stmt, Break | Continue) for stmt in statements) > _MOST_JUMPS:
        return "it has very many exits, each of which would nest the rest under another mask"
    if isinstance(loop, Parallel):
        return None
    local = {symbol for stmt in statements for symbol in visit.defined(stmt)}
    changed = {stmt.var for stmt in statements if isinstance(stmt, Assign)} | effects_of(loop.body).writes
    if loop.step != 1 or changed - local or effects_of(loop.body).breaks:
        return "its iterations may depend on each other"
    reduced = accumulators(loop.body)
    read = {part for part in visit.walk_expressions(loop.body) if isinstance(part, Var)}
    steps = [stmt for stmt in statements if isinstance(stmt, Accumulate) and stmt.var in reduced]
    if not reduced or read & reduced.keys() or any(stmt.op != reduced[stmt.var] for stmt in steps):
        return "it is not a plain accumulation"
    return None


def _fails_in_order(loop: Parallel | For) -> bool:
    """Whether the first lane to fail is Python's first iteration to fail: none has a second chance to."""
    checks = sum(isinstance(stmt, Check) for stmt in visit.walk(loop.body))
    inner = (stmt for stmt in visit.walk(loop.body) if isinstance(stmt, Loop))
    return checks <= 1 and not effects_of(inner).faults


def _is_small(size: Expr) -> bool:
    return isinstance(size, Const) and size.value <= _LARGEST_PRIVATE_ARRAY


def _widest(body: Block, variation: Variation) -> int:
    """The bytes of the widest data in a lane. Integers may yet be narrowed, so only stored ones count."""
    sizes = [a.array.dtype.size for a in accesses(body) if a.writes or not variation.is_uniform(*a.indices)]
    sizes += [var.dtype.size for var in accumulators(body)]
    for expr in visit.walk_expressions(body):
        if (expr.dtype.is_float or isinstance(expr, Load)) and not variation.is_uniform(expr):
            sizes.append(max(expr.dtype.size, 4 if expr.dtype.is_float else 1))
    return max(sizes, default=4)


def remarks(block: Block) -> Iterator[Remark]:
    for loop in block:
        if isinstance(loop, Lanes):
            text = f"`{loop.var.name}` runs along SIMD lanes, {loop.groups} vectors at a time"
            yield Remark("lanes", text, loop.at)
        elif isinstance(loop, For) and not any(
            isinstance(inner, Lanes | For) for inner in visit.walk(loop.body)
        ):
            yield Remark("scalar", f"`{loop.var.name}` is not vectorized: {_why_scalar(loop)}", loop.at)
        else:
            yield from (remark for inner in visit.blocks(loop) for remark in remarks(inner))


def _why_scalar(loop: For) -> str:
    """Its iterations may have been independent, which no longer shows."""
    as_independent = Parallel((loop.var,), (loop.start,), (loop.stop,), loop.body)
    return obstacle(as_independent) or "its iterations depend on each other, or scalar code costs less"
