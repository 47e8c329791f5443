"""What a statement touches, and which statements must therefore keep their order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from types import UnionType

from dslc.ir import visit
from dslc.ir.nodes import Alloc, Array, Bind, Block, Carry, Disjoint, Loop, Program, Stmt, Symbol
from dslc.passes.dependence import accesses
from dslc.passes.effects import Aliases, effects_of, read_arrays

Pair = frozenset[Array]


@dataclass(frozen=True, slots=True)
class Footprint:
    mentions: frozenset[Symbol]
    defines: frozenset[Symbol]  # at any depth
    changes: frozenset[Symbol]  # assigns or binds
    reads: frozenset[Array]
    writes: frozenset[Array]  # or gives another name, through which it may be written
    jumps: bool
    faults: bool
    prints: bool
    spins: bool

    @staticmethod
    def of(*block: Stmt) -> Footprint:
        effects, statements = effects_of(block), list(visit.walk(block))
        return Footprint(
            frozenset(symbol for stmt in statements for symbol in visit.mentioned(stmt)),
            frozenset(symbol for stmt in statements for symbol in visit.defined(stmt)),
            frozenset((*effects.assigns, *effects.binds)),
            frozenset(read_arrays(block)),
            frozenset(effects.writes.union(*(s.sources for s in statements if isinstance(s, Bind)))),
            effects.breaks or effects.continues or effects.returns,
            effects.faults,
            effects.prints,
            effects.spins,
        )

    def __or__(self, other: Footprint) -> Footprint:
        return Footprint(*(getattr(self, f.name) | getattr(other, f.name) for f in fields(self)))

    @property
    def arrays(self) -> frozenset[Array]:
        return self.reads | self.writes

    @property
    def is_seen(self) -> bool:
        """Whether the user could tell when it ran, other than by what it computes."""
        return self.faults or self.prints

    def shares_variables(self, later: Footprint) -> bool:
        """Whether either needs a variable that the other sets."""
        needed = self.defines | self.changes
        return not (needed.isdisjoint(later.mentions) and later.changes.isdisjoint(self.mentions))

    def shows_order(self, other: Footprint) -> bool:
        """Whether the error or the output could depend on which runs first."""
        return any(a.is_seen and (b.is_seen or b.spins) for a, b in ((self, other), (other, self)))


@dataclass(frozen=True, slots=True)
class Item:
    stmt: Stmt
    footprint: Footprint

    @staticmethod
    def of(stmt: Stmt) -> Item:
        return Item(stmt, Footprint.of(stmt))


class Hazards:
    """Notes in `suspects` each pair of arguments that got in the way only because they may be one array."""

    def __init__(self, program: Program, suspects: set[Pair]) -> None:
        self.aliases = Aliases(program)
        self._suspects = suspects
        self._carried = {stmt.array for stmt in visit.walk(program.body) if isinstance(stmt, Carry)}
        self._new = set(_finished_before_binding(program.body, self.aliases)) if self._carried else set()
        self._unchecked = program.options.unchecked
        self._twins = {
            frozenset((guard.first, guard.second))
            for guard in program.guards
            if isinstance(guard, Disjoint) and guard.or_same
        }

    def overlapping(self, first: Iterable[Array], second: Iterable[Array]) -> list[tuple[Array, Array]]:
        rivals: dict[Array | None, list[Array]] = {}
        for array in second:
            for group in self.aliases.groups(array):
                rivals.setdefault(group, []).append(array)
        pairs = ((a, b) for a in first for group in self.aliases.groups(a) for b in rivals.get(group, ()))
        return [pair for pair in dict.fromkeys(pairs) if self._may_overlap(*pair)]

    def _may_overlap(self, first: Array, second: Array) -> bool:
        is_new = any(a in self._new and b in self._carried for a, b in ((first, second), (second, first)))
        return not is_new and self.aliases.may_alias(first, second)

    def conflicts(self, first: Footprint, second: Footprint) -> list[tuple[Array, Array]]:
        """The arrays of each through which one may write what the other touches."""
        written = self.overlapping(first.writes, second.arrays)
        return written + self.overlapping(first.reads - first.writes, second.writes)

    def blame(self, pairs: Iterable[tuple[Array, Array]]) -> bool:
        """Whether there are any."""
        found = set(map(frozenset, pairs))
        if found <= self._twins:
            self._suspects |= found
        return bool(found)

    def are_indexed_alike(self, first: Array, second: Array) -> bool:
        """Whether elements with different indices are sure to be different memory."""
        is_one = first is second or frozenset((first, second)) in self._twins
        return is_one and not self.aliases.may_overlap_itself(first)

    def protects(self, item: Item) -> bool:
        """Whether later code may count on its checks. Only unchecked code can count on those in a loop."""
        return item.footprint.faults and (self._unchecked or not isinstance(item.stmt, Loop))

    def must_follow(self, first: Item, second: Item) -> bool:
        return self.protects(first) or self._are_ordered(first.footprint, second.footprint)

    def _are_ordered(self, earlier: Footprint, later: Footprint) -> bool:
        """A check may overtake a write, since an error leaves the arrays unspecified."""
        if earlier.jumps or later.jumps or earlier.shows_order(later):
            return True
        return earlier.shares_variables(later) or self.blame(self.conflicts(earlier, later))

    def parted(
        self, first: Item, following: list[Item], movable: type | UnionType = Stmt
    ) -> tuple[list[Item], list[Item]]:
        """Those that may go before `first` instead, and the rest."""
        before: list[Item] = []
        after: list[Item] = []
        passed, is_barred = first.footprint, self.protects(first)  # of `first` and `after` together
        for item in following:
            if is_barred or not isinstance(item.stmt, movable) or self._are_ordered(passed, item.footprint):
                after.append(item)
                passed, is_barred = passed | item.footprint, is_barred or self.protects(item)
            else:
                before.append(item)
        return before, after


class Awaited:
    """What `last` must follow among the `earlier` items, directly or not, found in one walk backwards."""

    def __init__(self, hazards: Hazards, last: Item, earlier: list[Item]) -> None:
        self._hazards, self._last, self._earlier = hazards, last, earlier
        self._reached = len(earlier)
        self._together: Item | None = None

    def holds_back(self, position: int) -> bool:
        """Whether something must stay between that item and `last`. Positions must come in falling order."""
        for item in reversed(self._earlier[position + 1 : self._reached]):
            if self._precedes(item) or self._hazards.must_follow(item, self._last):
                footprint = self._together.footprint | item.footprint if self._together else item.footprint
                self._together = Item(item.stmt, footprint)
        self._reached = position + 1
        return self._precedes(self._earlier[position])

    def _precedes(self, item: Item) -> bool:
        return self._together is not None and self._hazards.must_follow(item, self._together)


def _finished_before_binding(block: Block, aliases: Aliases) -> Iterator[Array]:
    """The arrays that are used by their own name only while no carried array can name them yet."""
    waiting: set[Array] = set()
    bound: set[Array] = set()
    for stmt in block:
        if isinstance(stmt, Alloc):
            waiting.add(stmt.array)
        binds = (inner for inner in visit.walk((stmt,)) if isinstance(inner, Bind))
        bound.update(
            root for bind in binds for source in bind.sources for root in aliases.roots(source) & waiting
        )
        waiting -= bound & {access.array for access in accesses((stmt,))}
        for inner in visit.blocks(stmt):
            yield from _finished_before_binding(inner, aliases)
    yield from waiting
