"""Whether the iterations of a parallel loop can meet in memory, and an error where they provably do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dslc.ir import visit
from dslc.ir.errors import CompileError, Location
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import (
    Alloc,
    Array,
    Atomic,
    Block,
    Break,
    Carry,
    Continue,
    Contract,
    Expr,
    For,
    If,
    Load,
    Op,
    Parallel,
    Program,
    Stmt,
    Store,
    Update,
    Var,
    While,
)
from dslc.passes.effects import Aliases
from dslc.passes.facts import is_tracked
from dslc.passes.polynomial import Polynomial
from dslc.passes.prover import FIRST_VARYING
from dslc.passes.ranges import Flow, Ranges, axes

_MOST_SIGHTINGS = 64  # of one array: each access is compared with so many before it


@dataclass(frozen=True, slots=True)
class Access:
    array: Array
    indices: tuple[Expr, ...]
    stmt: Stmt
    writes: bool


def own_accesses(stmt: Stmt) -> Iterator[Access]:
    for expr in visit.expressions(stmt):
        for part in visit.subexpressions(expr):
            if isinstance(part, Load):
                yield Access(part.array, part.indices, stmt, writes=False)
    if isinstance(stmt, Store | Update | Atomic | Contract):
        yield Access(stmt.array, stmt.indices, stmt, writes=True)


def accesses(block: Block) -> list[Access]:
    return [access for stmt in visit.walk(block) for access in own_accesses(stmt)]


def sole_update(block: Block, array: Array, aliases: Aliases) -> str | None:
    """The one operation by which `block` updates `array`, if it does nothing else with that memory."""
    uses = {
        access.stmt.op
        if isinstance(access.stmt, Update) and access.writes and access.array is array
        else None
        for access in accesses(block)
        if aliases.may_alias(access.array, array)
    }
    return uses.pop() if len(uses) == 1 else None


class Independence:
    def __init__(self, program: Program) -> None:
        self.ranges = Ranges(program)
        self._aliases = Aliases(program)

    def may_collide(self, loop: Parallel, array: Array) -> bool:
        """Whether two iterations might write one element of `array`."""
        return array in self.contested(loop)

    def contested(self, loop: Parallel) -> list[Array]:
        """The arrays in which two iterations might write one element."""
        inside = {symbol for stmt in visit.walk(loop.body) for symbol in visit.defined(stmt)}
        writes: dict[Array, list[Access]] = {}
        for access in accesses(loop.body):
            if access.writes and not self._aliases.roots(access.array) <= inside:
                writes.setdefault(access.array, []).append(access)
        names = Counter(root for array in writes for root in self._aliases.roots(array))
        # An array that is bound inside the loop may name other memory in each iteration.
        return [
            array
            for array, group in writes.items()
            if array in inside
            or any(names[root] > 1 for root in self._aliases.roots(array))
            or not self.keep_apart(loop.vars, group)
        ]

    def keep_apart(self, variables: Iterable[Var], group: list[Access]) -> bool:
        """Whether iterations that differ in any of `variables` touch different elements through `group`."""
        indices = [[self.ranges.facts.value(index) for index in access.indices] for access in group]
        along_each_axis = list(zip(*indices, strict=True))
        return not group or all(any(self._owns(var, axis) for axis in along_each_axis) for var in variables)

    def _owns(self, var: Var, indices: tuple[Polynomial, ...]) -> bool:
        """Whether the indices all lie in a window of their own that moves a whole width as `var` steps."""
        facts = self.ranges.facts
        number = facts.value(var).last
        lows = [facts.least(index, below=number + 1) for index in indices]
        indices = extremes_first(indices)
        for low in dict.fromkeys(low for low in lows if low is not None):
            width, _ = low.split(number)
            if width.last == number:
                continue
            width = -width if facts.interval(width)[1] < 0 else width
            if all(facts.proves(index - low) and facts.proves(low + width - 1 - index) for index in indices):
                return True
        return False


def extremes_first(indices: Sequence[Polynomial]) -> tuple[Polynomial, ...]:
    """If any lies outside a window, the least or the greatest is likely to."""
    extremes = (pick(indices, key=lambda index: index.offset) for pick in (min, max))
    return tuple(dict.fromkeys((*extremes, *indices)))


def dependence(program: Program, hardware: Hardware) -> Program:
    """Refuses a parallel loop in which one iteration is sure to read what another writes."""
    if any(isinstance(stmt, Parallel) for stmt in visit.walk(program.body)):
        _Dependences(program).run()
    return program


@dataclass(frozen=True, slots=True)
class _Sighting:
    access: Access
    indices: tuple[Polynomial, ...]
    spans: dict[int, int]  # for each enclosing loop's unknown, how far apart two of its values can be


class _Dependences(Flow):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.counters: dict[int, bool] = {}  # the enclosing loops' unknowns: is the loop parallel?
        self.entering: Stmt | None = None
        self.seen: dict[Array, list[_Sighting]] = {}
        self.aliases = Aliases(program)
        self.owners: dict[Array, set[int]] = {}  # the counters whose iterations each make the array anew
        self.unmoved: dict[tuple[Array, tuple[Polynomial | None, ...]], Access] = {}  # by their first element
        self.conditions = 0  # how many branches inside a parallel loop enclose this place
        self.is_certain = True  # whether every iteration of an open range of the counters gets here

    def rewrite(self, stmt: Stmt, descend: Callable[[Stmt], Stmt]) -> Iterable[Stmt]:
        if self.entering is not None:
            self._enter(self.entering)
            self.entering = None
        if isinstance(stmt, Alloc | Carry):
            self.owners[stmt.array] = set(self.counters)
        if self.is_certain and any(self.counters.values()):
            for access in own_accesses(stmt):
                self._sight(access)
        if not visit.blocks(stmt):
            return [stmt]
        outside = self.counters, self.seen, self.is_certain
        # What one branch does is no evidence against the other, nor against what follows.
        self.seen = {array: list(sightings) for array, sightings in self.seen.items()}
        if isinstance(stmt, Parallel) and not any(self.counters.values()):
            self.counters, self.seen, self.unmoved, self.is_certain = {}, {}, {}, True
        elif isinstance(stmt, While) or (isinstance(stmt, If) and not self._cuts_range(stmt)):
            self.is_certain = False
        is_inner_branch = isinstance(stmt, If) and any(self.counters.values())
        self.entering = stmt if axes(stmt) else None
        self.conditions += is_inner_branch
        descend(stmt)
        self.conditions -= is_inner_branch
        self.entering = None
        self.counters, self.seen, self.is_certain = outside
        if isinstance(stmt, If) and any(isinstance(s, Break | Continue) for s in visit.walk((stmt,))):
            self.is_certain &= self._cuts_range(stmt)
        return [stmt]

    def _enter(self, loop: Stmt) -> None:
        if isinstance(loop, For) and abs(loop.step) != 1:
            return
        numbers = [self.facts.value(var).last for var, *_ in axes(loop)]
        self.counters = self.counters | dict.fromkeys(numbers, isinstance(loop, Parallel))

    def _cuts_range(self, stmt: If) -> bool:
        """Whether the condition only moves the ends of loops, as `0 < i < n - 1` does."""

        def is_inequality(expr: Expr) -> bool:
            if isinstance(expr, Op) and expr.name in ("and", "or") and expr.dtype.is_bool:
                return all(map(is_inequality, expr.args))
            if not isinstance(expr, Op) or expr.name not in ("lt", "le", "gt", "ge"):
                return False
            if not is_tracked(expr.args[0].dtype):
                return False
            gap = self.facts.value(expr.args[0]) - self.facts.value(expr.args[1])
            return self._is_affine(gap)

        return not stmt.otherwise and is_inequality(stmt.condition)

    def _is_affine(self, index: Polynomial) -> bool:
        return all(number < FIRST_VARYING or number in self.counters for number in index.unknowns)

    def _sight(self, access: Access) -> None:
        facts = self.facts
        indices = tuple(facts.unwrapped.get(value, value) for value in map(facts.value, access.indices))
        if isinstance(access.stmt, Atomic) or not all(map(self._is_affine, indices)):
            return
        names = access.array, *self.aliases.roots(access.array)
        owners = {number for name in names for number in self.owners.get(name, ())}
        intervals = {number: facts.unknowns[number].interval for number in self.counters}
        spans = {number: 0 if number in owners else high - low for number, (low, high) in intervals.items()}
        here = _Sighting(access, indices, spans)
        self._refuse_shared_scratch(here)
        earlier = self.seen.setdefault(access.array, [])
        for other in earlier:
            if other.access.writes != access.writes and self._meet(here, other):
                read = other if access.writes else here
                raise _error(access.array, read.access.stmt.at)
        if all((other.indices, other.access.writes) != (indices, access.writes) for other in earlier):
            earlier[:] = [*earlier[1 - _MOST_SIGHTINGS :], here]

    def _refuse_shared_scratch(self, here: _Sighting) -> None:
        """Every iteration writes and reads the same elements, even if in separate inner loops."""
        access, parallel = here.access, {number for number, is_one in self.counters.items() if is_one}
        is_moved = any(index.unknowns & parallel for index in here.indices)
        if is_moved or isinstance(access.stmt, Update) or not any(here.spans[number] for number in parallel):
            return
        first = tuple(self.facts.least(index, FIRST_VARYING) for index in here.indices)
        if None in first or self.conditions:
            return
        other = self.unmoved.setdefault((access.array, first), access)
        if other.writes and not access.writes:
            raise CompileError(
                f"every `parallel` iteration writes and reads the same part of `{access.array.name}`",
                access.stmt.at,
                "make the array inside the loop, so that each iteration has its own, or loop over `range`",
            )

    def _meet(self, first: _Sighting, second: _Sighting) -> bool:
        """Whether the two reach one element from different iterations of a parallel loop."""
        spans = {n: min(span, second.spans[n]) for n, span in first.spans.items() if n in second.spans}
        distances: dict[int, int] = {}
        for mine, theirs in zip(first.indices, second.indices, strict=True):
            gap, counters = (mine - theirs).constant, mine.unknowns & spans.keys()
            if gap is None or (gap and len(counters) != 1):
                return False
            for number in counters:
                step = mine.split(number)[0].constant
                if gap and (not step or gap % step):
                    return False
                distance = gap // step if step else 0
                if distances.setdefault(number, distance) != distance or abs(distance) > spans[number]:
                    return False
        # A counter that no index mentions may be anything.
        return any(self.counters[n] and distances.get(n, span) != 0 for n, span in spans.items())


def _error(array: Array, at: Location | None) -> CompileError:
    return CompileError(
        f"this reads an element of `{array.name}` that another iteration of the `parallel` loop writes",
        at,
        "loop over `range` if the order matters, write to a second array, or use `atomic_add`",
    )
