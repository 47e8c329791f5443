"""Makes one loop of two that run over the same range, along as many leading axes as they can share.

    parallel i: parallel j: m[i] max= x[i, j]          parallel i:
    parallel i, j: out[i, j] = x[i, j] - m[i]    ->        parallel j: m[i] max= x[i, j]
                                                           parallel j: out[i, j] = x[i, j] - m[i]

That is right if each iteration of the second needs only the same iteration of the first. The statements
between the two go before the merged loop or, if they need the first, after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.nodes import (
    Alloc,
    Array,
    Atomic,
    Block,
    Continue,
    Expr,
    For,
    Parallel,
    Program,
    Stmt,
    Update,
)
from dslc.passes.effects import effects_of
from dslc.passes.fusion.costs import has_buffers_for
from dslc.passes.fusion.footprints import Awaited, Hazards, Item
from dslc.passes.fusion.forms import Forms
from dslc.passes.fusion.loops import FreeLoop, Indices, describe
from dslc.passes.fusion.notes import Notes
from dslc.passes.fusion.stretches import stretches_with_survivors
from dslc.passes.ranges import axes

_LONG_ROW = 1 << 17  # a block takes longer over more elements than a few launches do
_MOST_STREAMS = 12  # arrays in a loop of unrelated work: past this, registers and prefetchers run short


def merge_loops(program: Program, hardware: Hardware, notes: Notes, *, unrelated: bool = False) -> Program:
    """Those that have data in common and, if asked, `unrelated` ones too."""
    return replace(program, body=_Merger(program, hardware, notes, unrelated).block(program.body))


class _Merger:
    def __init__(self, program: Program, hardware: Hardware, notes: Notes, unrelated: bool) -> None:
        self._hardware, self._notes, self._unrelated = hardware, notes, unrelated
        self._hazards = Hazards(program, notes.suspects)
        self._forms = Forms(program.body)
        self._is_outermost = True

    def block(self, block: Block) -> Block:
        if sum(isinstance(stmt, Parallel | For) for stmt in block) > 1:
            self._forms.learn(block)  # afresh, since trying a merge renames the loop's variables
            parts = stretches_with_survivors(block, self._hazards.aliases)
            block = tuple(item.stmt for part, survivors in parts for item in self._merged(part, survivors))
        return tuple(map(self._within, block))

    def _merged(self, stretch: Block, survivors: set[Array]) -> list[Item]:
        items = [describe(stmt, self._forms) for stmt in stretch]
        last_use = {symbol: n for n, item in enumerate(items) for symbol in item.footprint.mentions}
        own = [stmt.array for stmt in stretch if isinstance(stmt, Alloc) and stmt.array not in survivors]
        done: list[Item] = []
        for n, item in enumerate(items):
            if isinstance(item, FreeLoop):
                ending = {array for array in own if last_use[array] <= n}
                done = self._merged_into(done, item, ending) or [*done, item]
            else:
                done.append(item)
        return done

    def _within(self, stmt: Stmt) -> Stmt:
        was_outermost = self._is_outermost
        self._is_outermost &= not isinstance(stmt, Parallel)
        stmt = visit.map_blocks(stmt, self.block)
        self._is_outermost = was_outermost
        return stmt

    def _merged_into(self, done: list[Item], loop: FreeLoop, ending: set[Array]) -> list[Item] | None:
        """`done` with `loop` in the nearest loop that can take it. No later statement uses `ending`."""
        awaited = Awaited(self._hazards, loop, done)
        for position, first in reversed(list(enumerate(done))):
            if not isinstance(first, FreeLoop) or not self._is_of_interest(first, loop):
                continue
            shared = self._common_axes(first.stmt, loop.stmt)
            if not first.footprint.writes.isdisjoint(loop.footprint.arrays):
                self._notes.lengths.update(dict.fromkeys(_same_lengths(first.stmt, loop.stmt)[shared:]))
            if not shared or awaited.holds_back(position):
                continue
            depth = self._depth(first, loop, shared)
            both = first.footprint | loop.footprint
            passed = both.arrays - both.defines - (ending & both.writes)
            if depth and has_buffers_for(len(passed), self._hardware):
                self._notes.did(loop.stmt, _summary(first.stmt, loop.stmt))
                before, after = self._hazards.parted(first, done[position + 1 :])
                return [*done[:position], *before, first.followed_by(loop, depth, self._forms), *after]
        return None

    def _is_of_interest(self, first: FreeLoop, second: FreeLoop) -> bool:
        return self._unrelated or not first.footprint.arrays.isdisjoint(second.footprint.arrays)

    def _common_axes(self, first: Stmt, second: Stmt) -> int:
        """How many leading axes have one length in both."""
        of, count = self._forms.of, 0
        for (_, start, stop, _), (_, other_start, other_stop, _) in zip(
            axes(first), axes(second), strict=False
        ):
            is_movable = all(self._forms.is_stable(of(bound)) for bound in (start, other_start))
            if of(stop) - of(start) != of(other_stop) - of(other_start):
                break
            if start != other_start and not is_movable:
                break
            count += 1
        return count

    def _depth(self, first: FreeLoop, second: FreeLoop, shared: int) -> int:
        """Along how many axes to merge the two: none, if that would be wrong or would not pay."""
        aligned = second.aligned(first, shared, self._forms)
        obstacle = self._obstacle(first, second)
        while shared and not obstacle:
            crossing = self._crossing(first, aligned, shared)
            if not crossing:
                return shared if self._pays(first, aligned, shared) else 0
            shared -= 1
            if not shared or not _keeps_width(first, second, shared):
                self._hazards.blame(crossing)
                obstacle = _explain(*min(crossing, key=lambda pair: (pair[0].name, pair[1].name)))
        if not first.footprint.writes.isdisjoint(second.footprint.reads) or first.footprint.changes:
            self._notes.declined(second.stmt, f"not merged with {_name(first.stmt)}: {obstacle}")
        return 0

    def _obstacle(self, first: FreeLoop, second: FreeLoop) -> str | None:
        if first.footprint.shares_variables(second.footprint):
            return "this needs the finished result of a reduction"
        if first.footprint.shows_order(second.footprint):
            return "both can fail or print, and must do so in order"
        if self._hazards.protects(first):
            return "its checks may be what makes this safe"
        if Continue in first.inner and effects_of(first.stmt.body).continues:
            return "its `continue` would skip this too"
        return None

    def _crossing(self, first: FreeLoop, second: FreeLoop, depth: int) -> list[tuple[Array, Array]]:
        """The arrays through which the loops may meet in different iterations of the leading axes."""
        both = first.footprint | second.footprint
        varying = both.defines | both.changes

        def stay_together(mine: Indices, theirs: Indices) -> bool:
            pairs = list(zip(mine, theirs, strict=True))
            if any((a - b).constant and self._forms.is_fixed(a, varying) for a, b in pairs):
                return True  # they never meet
            return self._forms.tell_apart(first.variables[:depth], [a for a, b in pairs if a == b], varying)

        return [
            (a, b)
            for a, b in self._hazards.conflicts(first.footprint, second.footprint)
            if not self._hazards.are_indexed_alike(a, b)
            or not all(
                stay_together(mine, theirs)
                for mine in first.elements.get(a, ())
                for theirs in second.elements.get(b, ())
            )
        ]

    def _pays(self, first: FreeLoop, second: FreeLoop, depth: int) -> bool:
        if not _keeps_width(first, second, depth) or self._would_idle(first, second, depth):
            return False
        if any(self._common_elements(first, second, depth)):
            return True
        # All that is left to save is a launch or a barrier, which is worth no change to how either runs.
        both = first.footprint | second.footprint
        is_plain = not (both.is_seen or (first.inner | second.inner) & {Update, Atomic})
        is_flat = not (first.has_loops or second.has_loops) and len(first.variables) == len(second.variables)
        return self._unrelated and is_plain and is_flat and len(both.arrays) <= _MOST_STREAMS

    def _would_idle(self, first: FreeLoop, second: FreeLoop, depth: int) -> bool:
        """Whether a few very long rows would each be left to one block, where alone each loop can spread."""
        inner = [
            next((s for s in loop.below(depth) if isinstance(s, Parallel)), None) for loop in (first, second)
        ]
        if not (isinstance(self._hardware, Gpu) and self._is_outermost and inner[0] and inner[1]):
            return False
        rows, length = (
            build.product(_lengths(loop)[:n]) for loop, n in ((first.stmt, depth), (inner[0], None))
        )
        is_narrow = build.op(
            "and", build.op("lt", rows, _few(self._hardware)), build.op("gt", length, _LONG_ROW)
        )
        if not self._notes.sizes.holds(is_narrow):
            return False
        self._notes.declined(
            second.stmt, f"not merged with {_name(first.stmt)}: its rows are few and very long"
        )
        return True

    def _common_elements(self, first: FreeLoop, second: FreeLoop, depth: int) -> Iterator[bool]:
        """For each two accesses of an array, whether they move together along each of the leading axes."""
        for array in first.elements.keys() & second.elements.keys():
            for mine in first.elements[array]:
                for theirs in second.elements[array]:
                    equal = (a for a, b in zip(mine, theirs, strict=True) if a == b)
                    yield self._forms.inputs(*equal).issuperset(first.variables[:depth])


def _keeps_width(first: FreeLoop, second: FreeLoop, depth: int) -> bool:
    """Whether merging leaves as much to run side by side: a grid is cut into rows only to join rows."""
    shallow, deep = sorted((first, second), key=lambda loop: len(loop.variables))
    if len(deep.variables) == depth:
        return True
    return len(shallow.variables) == depth and shallow.has_loops and not deep.has_loops


def _lengths(loop: Stmt) -> list[Expr]:
    return [build.sub(stop, start) for _, start, stop, _ in axes(loop)]


def _same_lengths(first: Stmt, second: Stmt) -> list[Expr]:
    """For each axis, the condition that it is as long in both."""
    return [build.op("eq", *pair) for pair in zip(_lengths(second), _lengths(first), strict=False)]


def _few(gpu: Gpu) -> int:
    """A power of two, so that the guard holds for a whole class of sizes."""
    return (1 << gpu.cores.bit_length() - 1) + 1


def _name(loop: Stmt) -> str:
    return f"the loop on line {loop.at.line}" if loop.at else "an earlier loop"


def _summary(first: Stmt, second: Stmt) -> str:
    if first.at and second.at and first.at.line == second.at.line:
        return "this line's operations run in one loop"
    return f"merged with {_name(first)}"


def _explain(first: Array, second: Array) -> str:
    if first is second:
        return f"its other iterations touch the same elements of `{first.name}`"
    return f"`{first.name}` and `{second.name}` may overlap"
