"""Shares a tile between a loop and the loops inside it, where those run along the rows of an array.

    parallel i:                              a tile is 32 values of i, by 32 of j
        parallel j: top max= x[i, j]    ->   lanes j: top max= x[i, j]

Any other loop gives each lane an iteration, and runs its inner loops in series. A row that an iteration
makes for itself stays in L1, as a queue of tiles that each loop over it takes from and puts back.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from dslc.ir import build, visit
from dslc.ir.hardware import Tensix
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
    Parallel,
    Stmt,
    Store,
    Symbol,
    Var,
)
from dslc.ir.strides import MOST_CONSTANT_EXTENT
from dslc.ir.types import F32
from dslc.ir.visit import mentions
from dslc.passes.dependence import Access, accesses
from dslc.passes.effects import effects_of
from dslc.passes.gpu.jumps import contains
from dslc.passes.gpu.patterns import following
from dslc.passes.gpu.residence import assigned
from dslc.passes.gpu.serialize import in_series
from dslc.passes.ranges import axes
from dslc.passes.sizes import Sizes
from dslc.passes.tt.streams import Streams
from dslc.passes.tt.vector_unit import LANES, NotOnTiles

_FEWEST_COLUMNS = 32  # unless the rows are shorter: a run of 128 bytes is worth a transfer
_USUAL_COUNT = 4096  # of a loop whose count is not known
_TILES_IN_A_LINE = 4  # their sides, in a line of the reader's cache
_TILE_BYTES = 4 * LANES


def arranged(loop: Parallel, sizes: Sizes, chip: Tensix, cores: int, streams: Streams) -> tuple[Block, int]:
    """The iteration, with `Lanes` for the inner loops that share the tile, and how many lanes those get."""
    inner = [stmt for stmt in visit.walk(loop.body) if isinstance(stmt, Parallel | For) and _can_share(stmt)]
    allocs = [stmt for stmt in loop.body if isinstance(stmt, Alloc)]
    along_rows = [stmt for stmt in inner if runs_along_rows(stmt, loop)]
    if not (along_rows or (allocs and inner)):
        return in_series(loop.body), 1
    chosen = [stmt for stmt in inner if isinstance(stmt, Parallel) or stmt in along_rows or allocs]
    longest = max(_rough_count(*axes(stmt)[-1][1:3], sizes) for stmt in chosen)
    rows = prod(_rough_count(start, stop, sizes) for start, stop in zip(loop.starts, loop.stops, strict=True))
    lengths = {alloc.array: _capacity(alloc, sizes) for alloc in allocs}
    width = min(max(longest, 2), LANES)
    while width > _FEWEST_COLUMNS and rows >= cores * LANES // width * 2:
        if sum(lengths.values()) * 2 // width * _TILE_BYTES > chip.l1_bytes // 2:
            break
        width //= 2
    body = _with_lanes(loop.body, chosen, width)
    for alloc in allocs:
        queue = streams.buffer(alloc.array.name, tiles=-(-lengths[alloc.array] // width))
        body = _queued(body, alloc, queue)
    return body, width


def transposing_block(loop: Parallel) -> tuple[int, int] | None:
    """For a map in which some access runs down the last two axes: tiles enough to use up a cached line."""
    is_map = not contains(loop.body, Parallel, For, Alloc) and all(s == build.const(0) for s in loop.starts)
    if not is_map or len(loop.vars) < 2:
        return None
    down, across = (following(var, loop.body) for var in loop.vars[-2:])
    crossing = list(_crossing(loop.body, down - across, across - down))
    if not crossing:
        return None
    return (1, _TILES_IN_A_LINE) if all(access.writes for access in crossing) else (_TILES_IN_A_LINE, 1)


def _crossing(body: Block, along: set[Symbol], across: set[Symbol]) -> Iterator[Access]:
    for access in accesses(body):
        if (unit := access.array.type.unit_axis) is not None:
            symbols = [set(visit.symbols(index)) for index in access.indices]
            if symbols[unit] & along and any(each & across for n, each in enumerate(symbols) if n != unit):
                yield access


def _can_share(loop: Parallel | For) -> bool:
    if isinstance(loop, Parallel):
        return not contains(loop.body, Parallel)
    if loop.step != 1 or effects_of(loop.body).writes or contains(loop.body, Parallel, For):
        return False
    used = {part for part in visit.walk_expressions(loop.body) if isinstance(part, Var)}
    changes = [stmt for stmt in visit.walk(loop.body) if isinstance(stmt, Assign | Accumulate)]
    return all(
        var not in used
        and len({getattr(stmt, "op", None) for stmt in changes if stmt.var is var} - {None}) == 1
        and all(isinstance(stmt, Accumulate) for stmt in changes if stmt.var is var)
        for var in assigned(loop.body)
    )


def runs_along_rows(inner: Parallel | For, outer: Parallel) -> bool:
    """Whether some access is adjacent along `inner`, and would stride if the lanes followed `outer`."""
    var, start, stop, _ = axes(inner)[-1]
    if isinstance(count := build.sub(stop, start), Const) and count.value <= MOST_CONSTANT_EXTENT:
        return False
    return any(_crossing(inner.body, following(var, inner.body), following(outer.vars[-1], outer.body)))


def _rough_count(start: Expr, stop: Expr, sizes: Sizes) -> int:
    """A power of two. Only an extent gets a guard, since that alone holds for a whole class of size."""
    count = build.sub(stop, start)
    if isinstance(sizes.in_extents(count), Var):
        return sizes.power_of_two_over(count) or _USUAL_COUNT
    value = sizes.value(count)
    return _USUAL_COUNT if value is None else 1 << max(value - 1, 0).bit_length()


def _capacity(alloc: Alloc, sizes: Sizes) -> int:
    if alloc.array.dtype != F32 or len(alloc.shape) != 1:
        raise NotOnTiles(f"its array `{alloc.array.name}` is not one row of `f32`")
    (length,) = alloc.shape
    seen = sizes.value(length)
    bound = _USUAL_COUNT if seen is None else 1 << max(seen - 1, 0).bit_length()
    if not sizes.holds(build.op("le", length, bound), unseen=True):
        raise NotOnTiles(f"the length of its array `{alloc.array.name}` has no bound")
    return bound


def _with_lanes(block: Block, chosen: list[Parallel | For], width: int) -> Block:
    def changed(stmt: Stmt) -> Block:
        if not (isinstance(stmt, Parallel | For) and any(stmt is each for each in chosen)):
            stmt = visit.map_blocks(stmt, lambda inner: _with_lanes(inner, chosen, width))
            return in_series((stmt,))
        *outer, (var, start, stop, _) = axes(stmt)
        lanes: Block = (Lanes(var, start, stop, width, stmt.body, at=stmt.at),)
        for var, start, stop, _ in reversed(outer):
            lanes = (For(var, start, stop, 1, lanes, at=stmt.at),)
        return lanes

    return tuple(new for stmt in block for new in changed(stmt))


def _queued(body: Block, alloc: Alloc, queue: Array) -> Block:
    """Makes a variable of the row's element in each loop over it."""
    array = alloc.array
    users = [n for n, stmt in enumerate(body) if array in mentions(stmt) and not isinstance(stmt, Alloc)]
    changed = list(body)
    for number in users:
        loop = body[number]
        is_whole = isinstance(loop, Lanes) and (loop.start, loop.stop) == (build.const(0), *alloc.shape)
        if not (isinstance(loop, Lanes) and is_whole and _only_at(loop, array)):
            raise NotOnTiles(f"its array `{array.name}` is not used from end to end, in step with each loop")
        element, front = Var(array.name, F32, mutable=True), Load(queue, (build.const(0),))
        first = Let(element, build.const(0, F32) if number == users[0] else front, at=loop.at)
        last = [Store(queue, front.indices, element, at=loop.at)] * (number != users[-1])
        changed[number] = replace(loop, body=(first, *_as_variable(loop.body, array, element), *last))
    return tuple(stmt for stmt in changed if not (isinstance(stmt, Alloc) and stmt.array is array))


def _only_at(loop: Lanes, array: Array) -> bool:
    found = [access for access in accesses(loop.body) if access.array is array]
    mentioned = [s for stmt in visit.walk(loop.body) for s in visit.mentioned(stmt) if s is array]
    return len(found) == len(mentioned) and all(
        access.indices == (loop.var,) and (not access.writes or isinstance(access.stmt, Store))
        for access in found
    )


def _as_variable(block: Block, array: Array, element: Var) -> Block:
    def stored(stmt: Stmt) -> Block:
        is_ours = isinstance(stmt, Store) and stmt.array is array
        return (Assign(element, stmt.value, at=stmt.at) if isinstance(stmt, Store) and is_ours else stmt,)

    block = visit.rewrite_block(block, lambda e: element if isinstance(e, Load) and e.array is array else e)
    return visit.transform(block, stored)
