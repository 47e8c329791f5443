"""Gives one GPU launch to unrelated loops of different lengths.

    parallel i in 0..n: a[i] = 0          parallel i in 0..max(n, m):
    parallel j in 0..m: b[j] = 1    ->        if i < n: a[i] = 0
                                              if i < m: b[i] = 1

The tests cost a loop a little of its speed, so this is for loops that take not much longer than a launch.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

from dslc.ir import build, visit
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.nodes import (
    Alloc,
    Array,
    Atomic,
    Block,
    Contract,
    Expr,
    If,
    Loop,
    Parallel,
    Program,
    Stmt,
    Update,
    Var,
)
from dslc.passes.dependence import accesses, own_accesses
from dslc.passes.effects import effects_of
from dslc.passes.fusion.costs import has_buffers_for
from dslc.passes.fusion.footprints import Hazards, Item
from dslc.passes.fusion.notes import Notes
from dslc.passes.fusion.stretches import stretches
from dslc.passes.ranges import Ranges
from dslc.passes.sizes import Sizes

_LAUNCH_SECONDS = 4e-6
_SLOWDOWN = 0.1  # of a loop under a test, which moves one element at a time


def share_launches(program: Program, hardware: Hardware) -> Program:
    loops = sum(isinstance(stmt, Parallel) for stmt in visit.walk(program.body))
    if not isinstance(hardware, Gpu) or "fuse" in program.options.disable or loops < 2:
        return program
    sharer = _Sharer(program, hardware)
    body = sharer.block(program.body)
    return sharer.notes.sizes.guarded(
        replace(program, body=body, remarks=(*program.remarks, *sharer.notes.remarks))
    )


@dataclass(frozen=True, slots=True)
class _Launch(Item):
    loops: tuple[Parallel, ...]


class _Sharer:
    def __init__(self, program: Program, gpu: Gpu) -> None:
        self.notes = Notes(Sizes(program))
        self._program, self._gpu = program, gpu
        self._hazards = Hazards(program, set())

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._program)

    def block(self, block: Block) -> Block:
        return tuple(stmt for stretch in stretches(block) for stmt in self._stretch(stretch))

    def _stretch(self, block: Block) -> Block:
        done: list[Item] = []
        for stmt in block:
            item = Item.of(stmt if isinstance(stmt, Parallel) else visit.map_blocks(stmt, self.block))
            if isinstance(stmt, Parallel) and _is_plain(stmt, item):
                launch = _Launch(stmt, item.footprint, (stmt,))
                done = self._joined(done, launch) or [*done, launch]
            else:
                done.append(item)
        return tuple(_as_one(item.loops) if isinstance(item, _Launch) else item.stmt for item in done)

    def _joined(self, done: list[Item], second: _Launch) -> list[Item] | None:
        for position, first in reversed(list(enumerate(done))):
            if not (isinstance(first, _Launch) and self._are_unrelated(first, second)):
                continue
            before, after = self._hazards.parted(first, done[position + 1 :])
            both = _Launch(first.stmt, first.footprint | second.footprint, first.loops + second.loops)
            if any(self._hazards.must_follow(item, second) for item in after):
                continue
            if has_buffers_for(len(both.footprint.arrays), self._gpu) and all(
                map(self._is_brief, both.loops)
            ):
                self.notes.did(second.stmt, "shares a launch with an earlier loop of another length")
                return [*done[:position], *before, both, *after]
        return None

    def _are_unrelated(self, first: _Launch, second: _Launch) -> bool:
        # After `join_axes`, an index into an array of several axes says little about where it points.
        if any(array.type.rank > 1 for array in first.footprint.arrays & second.footprint.arrays):
            return False
        return not first.footprint.shares_variables(second.footprint) and all(
            a.type.rank == 1
            and self._hazards.are_indexed_alike(a, b)
            and self._keep_apart(first.loops, a, second.loops, b)
            for a, b in self._hazards.conflicts(first.footprint, second.footprint)
        )

    def _keep_apart(self, first: Block, mine: Array, second: Block, theirs: Array) -> bool:
        """Whether, along some axis, all that one touches lies before all that the other does."""
        facts = self._ranges.facts

        def are_apart(a: Expr, b: Expr) -> bool:
            gap = facts.value(a) - facts.value(b)
            return facts.proves(gap - 1) or facts.proves(-gap - 1)

        return all(
            any(map(are_apart, one.indices, other.indices))
            for one in accesses(first)
            for other in accesses(second)
            if one.array is mine and other.array is theirs
        )

    def _is_brief(self, loop: Parallel) -> bool:
        """With no example, the launch that is saved counts for more than what may be lost."""
        size = sum(array.dtype.size for array in {access.array for access in accesses(loop.body)})
        most = int(_LAUNCH_SECONDS / _SLOWDOWN * self._gpu.bytes_per_second / max(size, 1))
        return self.notes.sizes.holds(build.op("le", _length(loop), 1 << most.bit_length() - 1)) is not False


def _is_plain(loop: Parallel, item: Item) -> bool:
    """Whether it has one axis, and nothing that would give it a launch of another shape."""
    if (
        len(loop.vars) > 1
        or item.footprint.is_seen
        or any(own_accesses(loop))
        or effects_of(loop.body).continues
    ):
        return False
    return not any(
        isinstance(stmt, Loop | Update | Atomic | Alloc | Contract) for stmt in visit.walk(loop.body)
    )


def _length(loop: Parallel) -> Expr:
    return build.sub(loop.stops[0], loop.starts[0])


def _as_one(loops: tuple[Parallel, ...]) -> Stmt:
    if len(loops) == 1:
        return loops[0]
    counter: Var = replace(loops[0].vars[0])
    parts = (
        If(
            build.op("lt", counter, _length(loop)),
            visit.substitute(loop.body, {loop.vars[0]: build.add(counter, loop.starts[0])}),
            at=loop.at,
        )
        for loop in loops
    )
    longest = reduce(lambda a, b: build.op("max", a, b), map(_length, loops))
    return Parallel((counter,), (build.const(0),), (longest,), tuple(parts), at=loops[0].at)
