"""The box of an array that a tile of iterations touches.

Accesses share a footprint when their indices move alike with the tile, as `image[y + u, x + v]` does for
every `u` and `v` of a window. Sums of multiples hold modulo 2**64, so an index that wraps changes nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod

from dslc.ir import build, visit
from dslc.ir.nodes import Array, Block, Check, Const, Expr, For, Op, Parallel, Store, Var
from dslc.ir.types import I64
from dslc.passes.dependence import Access, own_accesses
from dslc.passes.effects import Aliases
from dslc.passes.expressions import can_speculate, without_proofs
from dslc.passes.gpu.jumps import contains, loose_jumps
from dslc.passes.gpu.stage.nest import Nest, window_of

Terms = dict[Expr, int]  # a sum of multiples
_ONE = build.const(1)
_LARGEST_FACTOR = 1 << 30
_MOST_FIELDS = 256


def spelt(terms: Mapping[Expr, int], offset: int = 0) -> Expr:
    total: Expr = build.const(0)
    for term, factor in sorted((*terms.items(), (_ONE, offset)), key=lambda item: item[1] < 0):
        total = (build.sub if factor < 0 else build.add)(total, build.mul(term, abs(factor)))
    return total


@dataclass(frozen=True, slots=True)
class Use:
    """One access. Its `offsets` are what each index adds to the footprint's: constants and windows."""

    access: Access
    offsets: tuple[Terms, ...]
    windows: dict[Var, range]  # all those around it
    in_sweep: bool
    is_sure: bool  # to run, if its iteration or trip of the sweep does

    def reach(self, axis: int) -> tuple[int, int]:
        ends = [(factor * values[0], factor * values[-1]) for factor, values in self._ranges(axis)]
        return sum(map(min, ends)), sum(map(max, ends))

    def points(self) -> Iterator[tuple[int, ...]]:
        for values in product(*self.windows.values()):
            known: Terms = dict(zip((_ONE, *self.windows), (1, *values), strict=True))
            yield tuple(sum(k * known[term] for term, k in terms.items()) for terms in self.offsets)

    @property
    def count(self) -> int:
        return prod(map(len, self.windows.values()))

    def _ranges(self, axis: int) -> Iterator[tuple[int, range]]:
        for term, factor in self.offsets[axis].items():
            yield factor, self.windows[term] if isinstance(term, Var) else range(1, 2)


@dataclass(frozen=True, slots=True)
class Side:
    """Along one axis of an array: `base`, plus multiples of the dimensions, plus `low` to `high`."""

    base: Terms
    steps: dict[Var, int]
    low: int
    high: int
    is_affine: bool  # if not, `steps` only names the dimensions that the index may depend on

    def extent(self, tile: Mapping[Var, int]) -> int:
        return sum(abs(step) * (tile[var] - 1) for var, step in self.steps.items()) + self.high - self.low + 1

    def first(self, tile: Mapping[Var, int]) -> int:
        """Where the box starts, from the index that the tile's first iteration has with no offset."""
        return self.low + sum(min(step, 0) * (tile[var] - 1) for var, step in self.steps.items())


@dataclass(eq=False, slots=True)
class Footprint:
    array: Array
    sides: tuple[Side, ...]
    uses: list[Use]
    is_swept: bool  # it moves with the sweep
    can_stage: bool = False
    variables: set[Var] = field(init=False)

    def __post_init__(self) -> None:
        self.variables = {var for side in self.sides for var in side.steps}

    @property
    def is_read(self) -> bool:
        return not all(use.access.writes for use in self.uses)

    @property
    def is_written(self) -> bool:
        return any(use.access.writes for use in self.uses)


def footprints_of(nest: Nest, aliases: Aliases) -> list[Footprint]:
    found = _Reader(nest).footprints()
    for footprint in found:
        related = [other for other in found if aliases.may_alias(footprint.array, other.array)]
        if all(side.is_affine for side in footprint.sides) and footprint.variables:
            is_constant = not any(other.is_written for other in related)
            footprint.can_stage = is_constant or (related == [footprint] and _is_filled(footprint, nest))
    return found


def _is_filled(footprint: Footprint, nest: Nest) -> bool:
    """Whether each element of the box belongs to one iteration, which is sure to store to it."""
    if contains(nest.body, Check) or any(loose_jumps(nest.body)):
        return False
    writes = [use for use in footprint.uses if use.access.writes]
    if not all(isinstance(use.access.stmt, Store) and use.count <= _MOST_FIELDS for use in writes):
        return False
    dimensions = nest.dimensions if footprint.is_swept else nest.axes
    if sum(len(side.steps) for side in footprint.sides) != len(dimensions):
        return False
    widths = [side.high - side.low + 1 for side in footprint.sides]
    if len(footprint.variables) < len(dimensions) or any(
        list(side.steps.values()) not in ([], [width])
        for side, width in zip(footprint.sides, widths, strict=True)
    ):
        return False
    sure = (use for use in writes if use.is_sure and use.in_sweep == footprint.is_swept)
    return len({point for use in sure for point in use.points()}) == prod(widths)


class _Reader:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._dimensions = [axis.var for axis in nest.dimensions]
        statements = list(visit.walk(nest.body))
        self._values = visit.definitions(nest.body)
        self._varying = {*self._dimensions, *(s for stmt in statements for s in visit.defined(stmt))}
        self._windows = {stmt.var for stmt in statements if isinstance(stmt, For) and window_of(stmt)}
        self._sources: dict[Var, set[Var]] = {}
        self._groups: dict[tuple[object, ...], list[tuple[Use, list[Side]]]] = defaultdict(list)

    def footprints(self) -> list[Footprint]:
        self._block(self._nest.body, {}, in_sweep=False, is_sure=True)
        swept = {axis.var for axis in self._nest.swept}
        found = []
        for group in self._groups.values():
            uses = [use for use, _ in group]
            sides = tuple(reduce(_hull, alike) for alike in zip(*(sides for _, sides in group), strict=True))
            is_swept = any(var in swept for side in sides for var in side.steps)
            found.append(Footprint(uses[0].access.array, sides, uses, is_swept))
        return found

    def _block(self, block: Block, windows: dict[Var, range], *, in_sweep: bool, is_sure: bool) -> None:
        is_sure = is_sure and not any(loose_jumps(block))
        for stmt in block:
            for access in own_accesses(stmt):
                self._add(access, windows, in_sweep=in_sweep, is_sure=is_sure)
            if isinstance(stmt, Parallel):
                self._block(stmt.body, windows, in_sweep=True, is_sure=True)
            elif isinstance(stmt, For) and (values := window_of(stmt)):
                self._block(stmt.body, {**windows, stmt.var: values}, in_sweep=in_sweep, is_sure=is_sure)
            else:
                for inner in visit.blocks(stmt):
                    self._block(inner, windows, in_sweep=in_sweep, is_sure=False)

    def _add(self, access: Access, windows: dict[Var, range], *, in_sweep: bool, is_sure: bool) -> None:
        forms = [self._affine(index) for index in access.indices]
        offsets = tuple(
            {term: k for term, k in (form or {}).items() if term == _ONE or term in windows} for form in forms
        )
        use = Use(access, offsets, windows, in_sweep, is_sure)
        sides = []
        for axis, (index, form) in enumerate(zip(access.indices, forms, strict=True)):
            if form is None:
                sources = self._depends_on(index)
                swept = {axis.var for axis in self._nest.swept if not in_sweep}
                steps = {var: 1 for var in self._dimensions if var in sources - swept}
                sides.append(Side({index: 1}, steps, 0, 0, is_affine=False))
                continue
            steps = {var: form[var] for var in self._dimensions if var in form}
            base = {term: k for term, k in form.items() if term not in steps and term not in offsets[axis]}
            sides.append(Side(base, steps, *use.reach(axis), is_affine=True))
        key = (frozenset((*side.base.items(), *side.steps.items())) for side in sides)
        self._groups[access.array, *key].append((use, sides))

    def _affine(self, expr: Expr) -> Terms | None:
        """In the dimensions, the windows, and what is the same for all iterations."""
        terms = self._terms(expr) if expr.dtype == I64 else None
        if terms is None or any(abs(factor) > _LARGEST_FACTOR for factor in terms.values()):
            return None
        return {term: factor for term, factor in terms.items() if factor}

    def _terms(self, expr: Expr) -> Terms | None:
        match expr:
            case Const(value):
                return {_ONE: int(value)}
            case Var() if expr in self._dimensions or expr in self._windows:
                return {expr: 1}
            case Var() if expr in self._values:
                return self._affine(self._values[expr])
            case Op("add" | "sub" as name, (a, b)):
                return self._sum((a, 1), (b, 1 if name == "add" else -1))
            case Op("neg", (a,)):
                return self._sum((a, -1))
            case Op("mul", (a, Const(factor))) | Op("mul", (Const(factor), a)):
                return self._sum((a, int(factor)))
        is_uniform = not any(isinstance(s, Array) or s in self._varying for s in visit.symbols(expr))
        return {without_proofs(expr): 1} if is_uniform and can_speculate(expr) else None

    def _sum(self, *parts: tuple[Expr, int]) -> Terms | None:
        total: Terms = {}
        for part, scale in parts:
            if (terms := self._affine(part)) is None:
                return None
            total |= {term: total.get(term, 0) + scale * factor for term, factor in terms.items()}
        return total

    def _depends_on(self, expr: Expr) -> set[Var]:
        found: set[Var] = set()
        for var in (symbol for symbol in visit.symbols(expr) if isinstance(symbol, Var)):
            if var in self._values:
                if var not in self._sources:
                    self._sources[var] = self._depends_on(self._values[var])
                found |= self._sources[var]
            elif var in self._varying and var not in self._windows:
                found.update([var] if var in self._dimensions else self._dimensions)
        return found


def _hull(a: Side, b: Side) -> Side:
    return Side(a.base, a.steps, min(a.low, b.low), max(a.high, b.high), a.is_affine)
