"""Which elements each `range` loop touches, and whether two of its iterations can meet in one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from dslc.ir import visit
from dslc.ir.nodes import Alloc, Array, Block, For, Program, Stmt, Var, While
from dslc.passes.dependence import Access, extremes_first, own_accesses
from dslc.passes.facts import contains
from dslc.passes.polynomial import Polynomial
from dslc.passes.prover import FIRST_VARYING
from dslc.passes.ranges import Flow, axes

_MOST_APART = 64  # touches of one array that are each weighed against every other
_COUNTLESS = 1 << 64
_FAR = 1 << 61  # no arithmetic on bounds this near to zero can wrap


@dataclass(frozen=True, slots=True)
class Touch:
    access: Access
    indices: tuple[Polynomial, ...]

    @property
    def array(self) -> Array:
        return self.access.array


Group = Sequence[Touch]  # of one array, all reads or all writes


class Footprints(Flow):
    """Loops are known by their counters, so the answers stay good while their bodies are rewritten."""

    trusts_conditions = False

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.everything: list[Touch] = []
        self.touches: dict[Var, list[Touch]] = {}  # leaving out the arrays that an iteration makes
        self.bounds: dict[Var, tuple[Polynomial, Polynomial]] = {}
        self.run()

    def rewrite(self, stmt: Stmt, descend: Callable[[Stmt], Stmt]) -> Iterable[Stmt]:
        value = self.facts.value
        self.everything += (Touch(a, tuple(map(value, a.indices))) for a in own_accesses(stmt))
        self.bounds |= {var: (value(start), value(stop)) for var, start, stop, _ in axes(stmt)}
        before = len(self.everything)
        descend(stmt)
        if isinstance(stmt, For):
            own = {inner.array for inner in visit.walk(stmt.body) if isinstance(inner, Alloc)}
            self.touches[stmt.var] = [touch for touch in self.everything[before:] if touch.array not in own]
        return [stmt]

    def number(self, counter: Var) -> int:
        """Unknowns with higher numbers may differ from one of its iterations to the next."""
        return self.facts.value(counter).last

    # Counts

    def span(self, counter: Var) -> Polynomial:
        start, stop = self.bounds[counter]
        return stop - start

    def count_may_wrap(self, counter: Var) -> bool:
        start, stop = self.bounds[counter]
        return not all(contains((-_FAR, _FAR), self.facts.interval(n)) for n in (start, stop))

    def most_trips(self, loop: Stmt) -> int:
        if isinstance(loop, While):
            return _COUNTLESS
        return prod(self._most_steps(var, step) for var, _, _, step in axes(loop))

    def _most_steps(self, counter: Var, step: int) -> int:
        if counter not in self.bounds:
            return _COUNTLESS
        low, high = self.facts.interval(self.span(counter))
        return max(0, -(-(high if step > 0 else -low) // abs(step)))

    def most_iterations(self, block: Block) -> int:
        """How often the busiest statement can run."""
        inner = ((stmt, body) for stmt in block for body in visit.blocks(stmt))
        return max((self.most_trips(stmt) * self.most_iterations(body) for stmt, body in inner), default=1)

    def count_is_data(self, loop: For) -> bool:
        """Whether the arguments and shapes say nothing about how long the loop is."""
        counters = set(map(self.number, self.bounds))
        varying = {number for number in self.span(loop.var).unknowns if number >= FIRST_VARYING}
        return not all(number in counters or self.facts.unknowns[number].cases for number in varying)

    def is_invariant(self, counter: Var, outer: Var) -> bool:
        """Whether the loop of `counter` has the same bounds in every iteration of `outer`'s."""
        return all(bound.last < self.number(outer) for bound in self.bounds[counter])

    def walks_memory(self, loop: For) -> bool:
        """Whether successive iterations touch adjacent elements of some array."""
        return any(
            touch.indices[axis].split(self.number(loop.var))[0].constant in (1, -1)
            for touch in self.touches[loop.var]
            if (axis := touch.array.type.unit_axis) is not None
        )

    # Meetings

    def is_one_element(self, loop: For, array: Array) -> bool:
        """Whether the loop touches a single element of `array`, which is sure to exist."""
        indices, *others = {touch.indices for touch in self.touches[loop.var] if touch.array is array}
        if others or array not in self.shapes:
            return False
        proves, counter = self.facts.proves, self.number(loop.var)
        return all(
            index.last < counter and proves(index) and proves(extent - index - 1)
            for index, extent in zip(indices, self.shapes[array], strict=True)
        )

    def pairs(self, loop: For) -> Iterator[tuple[Group, Group]]:
        """Each write with every touch, those that read first. Very many of one array go together."""
        distinct = {(t.array, t.indices, t.access.writes): t for t in self.touches[loop.var]}
        touches = sorted(distinct.values(), key=lambda touch: touch.access.writes)
        counts = Counter(touch.array for touch in touches)
        groups: dict[object, list[Touch]] = {}
        for touch in touches:
            key = (touch.array, touch.access.writes) if counts[touch.array] > _MOST_APART else id(touch)
            groups.setdefault(key, []).append(touch)
        writes = [group for group in groups.values() if group[0].access.writes]
        return ((write, other) for other in groups.values() for write in writes)

    def never_meet(self, loop: For, first: Group, second: Group, outermost: Var) -> bool:
        """Whether one of each differ in some index wherever `loop`'s counter differs.

        That must hold across the iterations of all the loops from `outermost` inwards.
        """
        varying = self.number(outermost)
        columns = (zip(*(touch.indices for touch in group), strict=True) for group in (first, second))
        return any(
            self._share_a_window(loop, a + b, varying)
            or self._stay_below(a, b, varying)
            or self._stay_below(b, a, varying)
            for a, b in zip(*columns, strict=True)
        )

    def _share_a_window(self, loop: For, indices: Sequence[Polynomial], varying: int) -> bool:
        """Whether all lie in a window that moves by its whole width at each step."""
        facts, number, indices = self.facts, self.number(loop.var), extremes_first(indices)
        for low in dict.fromkeys(facts.least(index, below=number + 1) for index in indices):
            if low is None:
                continue
            pace, origin = low.split(number)
            if max(pace.last, origin.last) >= varying:
                continue
            width = pace * (-abs(loop.step) if facts.interval(pace)[1] < 0 else abs(loop.step))
            if all(facts.proves(index - low) and facts.proves(low + width - 1 - index) for index in indices):
                return True
        return False

    def _stay_below(self, lower: Sequence[Polynomial], upper: Sequence[Polynomial], varying: int) -> bool:
        """Of those that differ only by a constant, the nearest speaks for all."""
        highest = {index - index.offset: index for index in sorted(lower, key=lambda index: index.offset)}
        lowest = {index - index.offset: index for index in sorted(upper, key=lambda index: -index.offset)}
        return all(self._stays_below(a, b, varying) for a in highest.values() for b in lowest.values())

    def _stays_below(self, lower: Polynomial, upper: Polynomial, varying: int) -> bool:
        least, most_negated = self.facts.least(upper, varying), self.facts.least(-lower, varying)
        return least is not None and most_negated is not None and self.facts.proves(least + most_negated - 1)
