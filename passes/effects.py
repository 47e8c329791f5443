"""What statements do besides defining symbols, and which arrays may share memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from dslc.ir.nodes import (
    Accumulate,
    Alloc,
    Array,
    Assign,
    Atomic,
    Barrier,
    Bind,
    Block,
    Break,
    Call,
    Check,
    Continue,
    Contract,
    Disjoint,
    Expr,
    Launch,
    Load,
    Loop,
    Print,
    Program,
    Return,
    Stmt,
    Store,
    Symbol,
    Update,
    Var,
    View,
    While,
)
from dslc.ir.types import Layout, Space
from dslc.ir.visit import blocks, symbols, walk, walk_expressions


@dataclass(slots=True)
class Effects:
    """What some statements may do. A `Launch` may write all its arrays, fault and print."""

    writes: set[Array] = field(default_factory=set)
    assigns: set[Var] = field(default_factory=set)
    binds: set[Array] = field(default_factory=set)
    breaks: bool = False  # out of the loop around the statements, not one inside them
    continues: bool = False  # likewise
    returns: bool = False
    faults: bool = False
    prints: bool = False
    spins: bool = False  # has a `While`, which may never end
    synchronizes: bool = False  # has a `Barrier` or a `Call`, after which any memory may have changed

    @property
    def leaves(self) -> bool:
        """Whether control may go anywhere but to the next statement."""
        return self.breaks or self.continues or self.returns or self.faults


def effects_of(block: Iterable[Stmt]) -> Effects:
    effects = Effects()
    for stmt in block:
        _record(stmt, effects, in_loop=False)
    return effects


def _record(stmt: Stmt, effects: Effects, *, in_loop: bool) -> None:
    match stmt:
        case Assign(var) | Accumulate(var):
            effects.assigns.add(var)
        case Store(array) | Update(array) | Atomic(array=array) | Contract(array):
            effects.writes.add(array)
        case Bind(targets):
            effects.binds.update(targets)
        case Break() if not in_loop:
            effects.breaks = True
        case Continue() if not in_loop:
            effects.continues = True
        case Return():
            effects.returns = True
        case Check():
            effects.faults = True
        case Print():
            effects.prints = True
        case While():
            effects.spins = True
        case Barrier() | Call():
            effects.synchronizes = True
        case Launch(args=args):
            effects.writes.update(arg for arg in args if isinstance(arg, Array))
            effects.faults = effects.prints = True
    for inner in blocks(stmt):
        for nested in inner:
            _record(nested, effects, in_loop=in_loop or isinstance(stmt, Loop))


def read_arrays(block: Block) -> set[Array]:
    """The arrays whose elements `block` may read."""
    arrays = {expr.array for expr in walk_expressions(block) if isinstance(expr, Load)}
    for stmt in walk(block):
        if isinstance(stmt, Update | Atomic):
            arrays.add(stmt.array)
        elif isinstance(stmt, Launch):
            arrays.update(arg for arg in stmt.args if isinstance(arg, Array))
    return arrays


def all_statements(program: Program) -> Iterable[Stmt]:
    """Every statement of the program's body and of its kernels."""
    for body in (program.body, *(kernel.body for kernel in program.kernels)):
        yield from walk(body)


def written_arrays(program: Program) -> set[Array]:
    """The parameters and allocations whose memory the program or its kernels may write."""
    aliases = Aliases(program)
    writers = Store | Update | Atomic | Contract
    targets = {stmt.array for stmt in all_statements(program) if isinstance(stmt, writers)}
    return {root for target in targets for root in aliases.roots(target)}


class Aliases:
    """Which arrays may share memory, given the program's guards.

    A root is an array that has memory of its own: a `Param` or an `Alloc`. Views, carried arrays and
    kernels' parameters name the memory of roots.
    """

    def __init__(self, program: Program) -> None:
        self._sources: dict[Array, set[Array]] = defaultdict(set)
        self._allocated: set[Array] = set()
        self._roots: dict[Array, frozenset[Array]] = {}
        self._groups: dict[Array, list[Array | None]] = {}
        self._apart = {
            frozenset((guard.first, guard.second))
            for guard in program.guards
            if isinstance(guard, Disjoint) and not guard.or_same
        }
        kernel_params = {kernel.name: kernel.params for kernel in program.kernels}
        for stmt in all_statements(program):
            match stmt:
                case Alloc(array):
                    self._allocated.add(array)
                case View(array, base):
                    self._sources[array].add(base)
                case Bind(targets, sources):
                    self._link(targets, sources)
                case Launch(kernel, args=args):
                    self._link(kernel_params[kernel], args)
        self._given = self._allocated | {param.symbol for param in program.params}

    def _link(self, names: Iterable[Symbol], sources: Iterable[Expr | Array]) -> None:
        for name, source in zip(names, sources, strict=True):
            if isinstance(name, Array) and isinstance(source, Array) and name is not source:
                self._sources[name].add(source)

    def roots(self, array: Array) -> frozenset[Array]:
        """The roots whose memory `array` may name."""
        if array not in self._roots:
            reached, pending = {array}, [array]
            while pending:
                new = self._sources.get(pending.pop(), set()) - reached
                reached |= new
                pending += new
            self._roots[array] = frozenset(a for a in reached if a in self._given or a not in self._sources)
        return self._roots[array]

    def groups(self, array: Array) -> list[Array | None]:
        """Arrays that may alias have one in common: an allocation, or None for all other memory."""
        if array not in self._groups:
            roots = self.roots(array)
            is_other = not roots or not roots <= self._allocated
            self._groups[array] = [*(roots & self._allocated), *[None] * is_other]
        return self._groups[array]

    def may_alias(self, first: Array, second: Array) -> bool:
        return first is second or any(
            self._may_overlap(a, b) for a in self.roots(first) for b in self.roots(second)
        )

    def _may_overlap(self, first: Array, second: Array) -> bool:
        if first is second:
            return True
        if first in self._allocated or second in self._allocated:
            return False
        if not first.type.space is second.type.space is Space.GLOBAL:  # a pass has made one since
            return False
        return frozenset((first, second)) not in self._apart

    def may_overlap_itself(self, array: Array) -> bool:
        """Whether two elements of a root of `array` may share memory, as with a stride of zero."""
        return any(
            root.type.layout is not Layout.CONTIGUOUS and frozenset((root,)) not in self._apart
            for root in self.roots(array)
        )

    def changes(self, effects: Effects, array: Array) -> bool:
        """Whether a load from `array` may give another value after `effects`."""
        if effects.synchronizes or any(self.may_alias(array, written) for written in effects.writes):
            return True
        return array in effects.binds


class Versions:
    """Tells, during a walk in program order, whether an expression still has the value that it had.

    The walker calls `advance` with each simple statement's effects after it, and with a whole loop's
    before it. Versions never go back, so an arm of an `If` counts as following the other arm.
    """

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._clock = count()
        self._variables: dict[Var, int] = defaultdict(self._clock.__next__)
        self._arrays: dict[Array, int] = {}
        self._by_group: dict[Array | None, set[Array]] = defaultdict(set)  # the same arrays

    def of(self, expr: Expr) -> tuple[int, ...]:
        """Equal at two places only if nothing that `expr` reads has changed in between."""
        return tuple(
            self._of_array(symbol) if isinstance(symbol, Array) else self._variables[symbol]
            for symbol in symbols(expr)
            if isinstance(symbol, Array) or symbol.mutable
        )

    def _of_array(self, array: Array) -> int:
        if array not in self._arrays:
            self._arrays[array] = next(self._clock)
            for group in self._aliases.groups(array):
                self._by_group[group].add(array)
        return self._arrays[array]

    def advance(self, effects: Effects) -> None:
        for var in effects.assigns:
            self._variables.pop(var, None)
        stale = set(self._arrays) if effects.synchronizes else effects.binds & self._arrays.keys()
        for written in effects.writes:
            rivals = (array for group in self._aliases.groups(written) for array in self._by_group[group])
            stale.update(array for array in rivals if self._aliases.may_alias(array, written))
        for array in stale:
            del self._arrays[array]
            for group in self._aliases.groups(array):
                self._by_group[group].remove(array)
