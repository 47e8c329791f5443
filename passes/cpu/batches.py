"""Finishes the short sums of several iterations together.

    for b:                                   for b by 16:
        lanes k: s += w[b, k] * x[k]   ->        16 vectors of terms, folded into one vector of sums
        total += scale[b] * s                    lanes b: total += scale[b] * sums[b]

Adding up the lanes of one vector costs more than its few terms did. Folding sixteen takes a quarter of the
steps each, and pairs the lanes in the same order, so every sum keeps its bits.
"""

from collections.abc import Callable
from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.nodes import (
    Accumulate,
    Alloc,
    Array,
    Assign,
    Block,
    Const,
    Expr,
    For,
    Lanes,
    Let,
    Load,
    Op,
    Stmt,
    Store,
    Var,
)
from dslc.ir.types import ArrayType, Space
from dslc.passes.cpu.costs import data_cost
from dslc.passes.cpu.lanes import accumulators
from dslc.passes.cpu.shares import define
from dslc.passes.cpu.variation import Variation
from dslc.passes.effects import Aliases, effects_of, read_arrays

_BATCHES = range(4, 17)  # more vectors would not fit in the registers
_COSTLIEST_TERMS = 40  # beside more work than this, adding up the lanes hardly shows


def in_batches(loop: Stmt, lower: Callable[[Block], Block], aliases: Aliases) -> Block | None:
    """The code for `loop`, if each iteration makes one short sum and then uses it. `lower` vectorizes."""
    if not isinstance(loop, For) or loop.step != 1 or not (parts := _split(loop.body)):
        return None
    before, terms, after = parts
    if not _may_wait(loop, after, aliases):
        return None
    match lower((*before, terms)):
        case [*head, Assign(total, Op(op, (_, Op(_, (lanes,)))))] if _is_short(head, total, lanes):
            width = lanes.dtype.lanes
        case _:
            return None
    if isinstance(trips := build.sub(loop.stop, loop.start), Const) and trips.value < width:
        return None

    first, offset = (replace(loop.var, name=f"{loop.var.name}_{end}") for end in ("first", "offset"))
    sums = Array(f"{total.name}_batch", ArrayType(total.dtype, 1, space=Space.PRIVATE))
    counter = Let(loop.var, build.add(first, offset, plain=True))
    uses = (Assign(total, build.op(op, total, Load(sums, (offset,)))), *map(_cached, after))
    finish = _needed((counter, *before), uses)
    along = Variation(offset, finish)
    if not all(along.stride(stmt.indices[0]) for stmt in after if isinstance(stmt, Store)):
        return None

    batch: list[Stmt] = []
    vectors: list[Expr] = []
    for place in range(width):
        vector = Var(f"{total.name}_{place}", lanes.dtype)
        iteration = {loop.var: build.add(first, place, plain=True), vector: vector}
        batch += visit.clone((*head, Let(vector, lanes)), iteration)
        vectors.append(vector)
    folded = _folded(op, vectors, batch)
    batch += Alloc(sums, (build.const(width),)), Store(sums, (build.const(0),), folded)
    zero, end = (build.const(n, offset.dtype) for n in (0, width))
    batch += lower(visit.clone((Lanes(offset, zero, end, width, finish, at=loop.at),)))
    each = For(first, loop.start, loop.stop, width, tuple(replace(s, at=s.at or terms.at) for s in batch))
    return _then_the_rest(each, replace(loop, body=lower(loop.body)))


def _then_the_rest(batches: For, loop: For) -> Block:
    """Whole batches, and then single iterations."""
    width = batches.step
    code: list[Stmt] = []
    start = define(f"{loop.var.name}_start", loop.start, code)
    stop = define(f"{loop.var.name}_stop", loop.stop, code)
    count = build.op("floor_div", build.op("max", build.sub(stop, start), 0), width, plain=True)
    covered = build.add(start, build.mul(count, width, plain=True), plain=True)
    whole = define(f"{loop.var.name}_whole", covered, code)
    code += replace(batches, start=start, stop=whole), replace(loop, start=whole, stop=stop)
    return tuple(replace(stmt, at=stmt.at or loop.at) for stmt in code)


def _split(body: Block) -> tuple[Block, Lanes, Block] | None:
    """Definitions, a loop that only accumulates into one of them, and the rest."""
    place = next((n for n, stmt in enumerate(body) if not isinstance(stmt, Let)), 0)
    if not body or not isinstance(terms := body[place], Lanes):
        return None
    totals = accumulators(terms.body)
    is_pure = all(isinstance(stmt, Let | Accumulate) for stmt in terms.body)
    is_own = len(totals) == 1 and any(isinstance(s, Let) and s.var in totals for s in body[:place])
    return (body[:place], terms, body[place + 1 :]) if is_pure and is_own else None


def _may_wait(loop: For, after: Block, aliases: Aliases) -> bool:
    """Whether the rest of each iteration may run along the lanes, once later iterations have their sums."""
    if not all(isinstance(stmt, Let | Accumulate | Store) for stmt in after):
        return False
    outside = accumulators(loop.body)
    if any(part in outside for part in visit.walk_expressions(loop.body)):
        return False
    if any(outside.get(s.var, s.op) != s.op for s in after if isinstance(s, Accumulate)):
        return False
    effects = effects_of(after)
    is_read = any(aliases.changes(effects, array) for array in read_arrays(loop.body))
    return not is_read and sum(isinstance(stmt, Store) for stmt in after) <= 1


def _is_short(head: list[Stmt], total: Var, lanes: Expr) -> bool:
    is_straight = not any(map(visit.blocks, head))
    fits = lanes.dtype.lanes in _BATCHES and not total.dtype.is_bool
    return is_straight and fits and sum(map(data_cost, head)) <= _COSTLIEST_TERMS


def _folded(op: str, vectors: list[Expr], code: list[Stmt]) -> Expr:
    """A vector whose lane k combines all the lanes of `vectors[k]`."""
    while (half := len(vectors) // 2) > 0:
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        halves = [(build.op("zip_low", *pair), build.op("zip_high", *pair)) for pair in pairs]
        vectors = [define(f"fold{half}_{k}", build.op(op, *each), code) for k, each in enumerate(halves)]
    return vectors[0]


def _cached(stmt: Stmt) -> Stmt:
    """One vector is too little to stream."""
    return replace(stmt, streaming=None) if isinstance(stmt, Store) else stmt


def _needed(definitions: Block, uses: Block) -> Block:
    """`uses`, after those of the definitions that they depend on."""
    for stmt in reversed(definitions):
        if not set(visit.defined(stmt)).isdisjoint(visit.free_symbols(uses)):
            uses = (stmt, *uses)
    return uses
