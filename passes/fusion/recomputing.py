"""Computes a temporary's elements where they are read, if that costs less than storing them.

    parallel i: t[i] = x[i] * x[i]
    parallel i: out[i] = t[i] + t[i + 1]    ->    parallel i: out[i] = x[i] * x[i] + x[i + 1] * x[i + 1]

This serves readers that run over another range or in another order: stencils, transposes, broadcasts,
and whatever follows a reduction, a `reshape` (`reshapes.py`) or a `concatenate` (`parts.py`).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from dslc.ir import visit
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import (
    Alloc,
    Array,
    Block,
    Const,
    Expr,
    For,
    Let,
    Op,
    Parallel,
    Program,
    Stmt,
    Var,
    While,
)
from dslc.ir.types import Space
from dslc.passes.dependence import accesses, own_accesses
from dslc.passes.effects import written_arrays
from dslc.passes.expressions import LOAD_COST
from dslc.passes.fusion import costs
from dslc.passes.fusion.footprints import Footprint, Hazards
from dslc.passes.fusion.forms import Forms
from dslc.passes.fusion.notes import Notes
from dslc.passes.fusion.parts import in_one_loop
from dslc.passes.fusion.recipes import Recipe, recipe_for
from dslc.passes.fusion.reshapes import without_reshapes
from dslc.passes.fusion.stretches import stretches_with_survivors
from dslc.passes.polynomial import Polynomial
from dslc.passes.ranges import Ranges, axes
from dslc.passes.rounding import can_repeat
from dslc.passes.temporaries import escaping

_SLIGHT_WORK = 3 * LOAD_COST  # what may move from a parallel loop into a serial one


def recompute_temporaries(program: Program, hardware: Hardware, notes: Notes) -> Program:
    return replace(program, body=_Recomputer(program, hardware, notes).block(program.body))


@dataclass(frozen=True, slots=True)
class _Read:
    indices: tuple[Expr, ...]
    path: tuple[Stmt, ...]  # from the statement of the array's own block down to the one that loads


class _Recomputer:
    def __init__(self, program: Program, hardware: Hardware, notes: Notes) -> None:
        self._program, self._hardware, self._notes = program, hardware, notes
        self._hazards = Hazards(program, notes.suspects)
        self._forms = Forms(program.body)
        self._escaping = escaping(program.body)
        self._footprints: dict[int, tuple[Stmt, Footprint]] = {}

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._program)

    @cached_property
    def _inputs(self) -> set[Array]:
        arguments = {param.symbol for param in self._program.params if isinstance(param.symbol, Array)}
        return arguments - written_arrays(self._program)

    @cached_property
    def _divisions(self) -> dict[Var, Expr]:
        lets = (stmt for stmt in visit.walk(self._program.body) if isinstance(stmt, Let))
        return {
            s.var: s.value for s in lets if isinstance(s.value, Op) and s.value.name in ("floor_div", "mod")
        }

    def block(self, block: Block) -> Block:
        parts = stretches_with_survivors(block, self._hazards.aliases)
        block = tuple(stmt for part, survivors in parts for stmt in self._stretch(part, survivors))
        return tuple(visit.map_blocks(stmt, self.block) for stmt in block)

    def _stretch(self, block: Block, survivors: set[Array]) -> Block:
        for alloc in [s for s in block if isinstance(s, Alloc) and s.array not in survivors]:
            plain = without_reshapes(alloc, block, self._forms) if alloc.array in self._escaping else block
            if plain is None or (alloc.array in self._escaping and alloc.array in escaping(plain)):
                continue
            if sum(alloc.array in self._footprint(stmt).writes for stmt in plain) > 1:
                plain = in_one_loop(alloc, plain, self._forms, self._hazards) or plain
            outcome = self._without(alloc, plain)
            if isinstance(outcome, str):
                self._notes.declined(alloc, f"`{alloc.array.name}` is kept: {outcome}")
            else:
                self._notes.did(alloc, f"`{alloc.array.name}` is computed where it is read")
                block = outcome
        return block

    def _footprint(self, stmt: Stmt) -> Footprint:
        if id(stmt) not in self._footprints:
            self._footprints[id(stmt)] = stmt, Footprint.of(stmt)  # holding it keeps its `id` its own
        return self._footprints[id(stmt)][1]

    def _without(self, alloc: Alloc, block: Block) -> Block | str:
        """`block` with no need of the array, or else the reason to keep it."""
        array = alloc.array
        users = [n for n, stmt in enumerate(block) if array in self._footprint(stmt).arrays]
        recipe = recipe_for(array, block[users[0]], self._forms) if users else None
        if recipe is None or any(array in self._footprint(block[n]).writes for n in users[1:]):
            return "its elements are not each set once, independently, by a loop that cannot fail"
        readers = [block[n] for n in users[1:]]
        reads = [read for stmt in readers for read in _reads(array, (stmt,))]
        if not all(self._is_written(read, recipe, alloc) for read in reads):
            return "it may be read where it was not set"
        if not self._pays(array, recipe, reads, len(readers)):
            return "computing it again would cost more than storing it"
        is_repeated = len(reads) > 1 or not recipe.is_all
        if is_repeated and not can_repeat(recipe.steps, self._program.options):
            return "two copies of it could differ, so it must be rounded only once"
        if is_repeated and not self._program.options.exact:
            recipe = recipe.repeatable(self._inputs)
        needed = Footprint.of(*recipe.steps)
        if self._is_spoilt(recipe, needed, block[users[0] : users[-1] + 1]):
            return "what it is made from may change before it is read"
        launches = (len(needed.reads | self._footprint(stmt).arrays) - 1 for stmt in readers)
        if not costs.has_buffers_for(max(launches, default=0), self._hardware):
            return "its readers would need too many arrays"

        def rewritten(position: int, stmt: Stmt) -> Block:
            if position == users[0]:
                rest = tuple(other for other in recipe.loop.body if other is not recipe.store)
                return () if recipe.is_all else (replace(recipe.loop, body=rest),)
            if position in users:
                self._forms.learn(new := visit.transform((stmt,), recipe.expanded))
                return new
            return () if stmt is alloc else (stmt,)

        return tuple(new for position, stmt in enumerate(block) for new in rewritten(position, stmt))

    def _is_spoilt(self, recipe: Recipe, needed: Footprint, life: Block) -> bool:
        """Whether any statement from the array's loop to its last reader may change what it is made from."""
        array, footprints = recipe.store.array, list(map(self._footprint, life))
        if any(footprint.changes & (needed.mentions - needed.defines) for footprint in footprints):
            return True
        *earlier, last = (self._hazards.overlapping(each.writes, needed.reads) for each in footprints)
        if last and len(life) > 1 and self._reads_before_writing(life[-1], recipe, last):
            last = []
        overwritten = [pair for pairs in (*earlier, last) for pair in pairs]
        return bool(overwritten) if array.type.space is Space.PRIVATE else self._hazards.blame(overwritten)

    def _reads_before_writing(self, reader: Stmt, recipe: Recipe, pairs: list[tuple[Array, Array]]) -> bool:
        """Whether each iteration of `reader` overwrites only its own inputs, and after their last use."""
        if not isinstance(reader, Parallel) or not all(self._hazards.are_indexed_alike(*p) for p in pairs):
            return False
        forms, array, written = self._forms, recipe.store.array, {target for target, _ in pairs}
        footprints = list(map(Footprint.of, reader.body))
        first_write = next(n for n, footprint in enumerate(footprints) if footprint.writes & written)
        if visit.blocks(reader.body[first_write]) or any(
            array in f.reads for f in footprints[first_write + 1 :]
        ):
            return False
        steps: list[Stmt] = []
        for read in _reads(array, (reader,)):
            recipe.apply(read.indices, steps)
        forms.learn(steps)
        found = [access for access in accesses(reader.body) if access.writes and access.array in written]
        found += (access for access in accesses(tuple(steps)) if any(access.array is b for _, b in pairs))
        element, *others = {tuple(map(forms.of, access.indices)) for access in found}
        inside = Footprint.of(reader, *steps)
        return not others and forms.tell_apart([*reader.vars], [*element], inside.defines | inside.changes)

    def _is_written(self, read: _Read, recipe: Recipe, alloc: Alloc) -> bool:
        """Whether the element is one that the loop sets. For any other, the recipe could read anywhere."""
        if isinstance(read.path[-1], While):
            return False
        of = self._forms.of
        ranges = {recipe.counters[var]: (var, start, stop) for var, start, stop, _ in axes(recipe.loop)}
        for axis, (index, stored) in enumerate(zip(read.indices, recipe.store.indices, strict=True)):
            if axis not in ranges:
                continue  # any other element there is unspecified, so this one will do for it
            var, start, stop = ranges[axis]
            first, end = (visit.substitute_in(stored, {var: bound}) for bound in (start, stop))
            if not all(self._forms.is_stable(of(bound)) for bound in (first, end, alloc.shape[axis])):
                return False
            if (of(first), of(end)) != (Polynomial(), of(alloc.shape[axis])):
                facts = self._ranges.facts
                value = facts.value(index)
                if not (
                    facts.proves(value - facts.value(first)) and facts.proves(facts.value(end) - value - 1)
                ):
                    return False
        return True

    def _pays(self, array: Array, recipe: Recipe, reads: list[_Read], passes: int) -> bool:
        """Weighs, for one element, the added work against the saved traffic."""
        work = costs.work(recipe.steps, self._forms)
        loses_threads = any(not any(isinstance(stmt, Parallel) for stmt in read.path) for read in reads)
        if isinstance(recipe.loop, Parallel) and loses_threads and work > _SLIGHT_WORK:
            return False
        reuse = sum(self._reuse(read, recipe) for read in reads)
        added = (reuse - recipe.is_all) * work - (reuse + 1) * LOAD_COST
        size, inputs = array.dtype.size, self._streamed_bytes(recipe)
        if array.type.space is not Space.PRIVATE:
            saved = size * (1 + passes) - inputs * (passes - recipe.is_all)
        elif isinstance(self._hardware, Cpu):
            saved = 0  # all is in the cache
        else:
            saved = min(size - inputs, 0) * (passes - recipe.is_all)  # a row waits on the chip
        return added <= saved * costs.additions_per_byte(self._hardware)

    def _streamed_bytes(self, recipe: Recipe) -> int:
        """Of an element of each array that is as large as the loop."""
        arrays = {
            access.array
            for access in accesses(recipe.steps)
            if self._forms.inputs(*map(self._forms.of, access.indices)).issuperset(recipe.counters)
        }
        return sum(array.dtype.size for array in arrays)

    def _reuse(self, read: _Read, recipe: Recipe) -> int:
        """Roughly how often one load reads each element."""
        forms, loops = self._forms, [axis for stmt in read.path[:-1] for axis in axes(stmt)]
        endless = prod(costs.TYPICAL_TRIPS for stmt in read.path if isinstance(stmt, While))

        def count(ranges: list[tuple[Var, Expr, Expr, int]]) -> Polynomial:
            return prod((forms.of(b) - forms.of(a) for _, a, b, _ in ranges), start=Polynomial.of(1))

        if count(loops) == count(axes(recipe.loop)):
            return endless
        # An inner loop does not wait for memory, so what is added to it is paid for in full.
        is_inner = len(read.path) > 2 and isinstance(read.path[-2], For)
        usual = costs.MANY_TRIPS if is_inner else costs.TYPICAL_TRIPS
        repeats = {var: costs.trips(start, stop, step, forms, usual) for var, start, stop, step in loops}
        for axis in recipe.counters.values():
            index = forms.of(read.indices[axis])
            moving = [var for var in repeats if forms.offset_from(var, index) is not None]
            if moving:
                del repeats[max(moving, key=repeats.__getitem__)]
        for var in repeats:
            repeats[var] = min(repeats[var], self._dwell(var, read.indices) or repeats[var])
        return endless * prod(repeats.values())

    def _dwell(self, var: Var, indices: tuple[Expr, ...]) -> int | None:
        """For how many values of `var` the indices stay the same, if they hold its digits."""
        written_out = (visit.substitute_in(index, self._divisions) for index in indices)
        parts = {part for index in written_out for part in visit.subexpressions(index)}
        divisors: dict[str, list[int]] = {"floor_div": [], "mod": []}
        for part in parts:
            match part:
                case Op("floor_div" | "mod" as name, (dividend, Const(divisor))) if dividend is var:
                    divisors[name].append(max(int(divisor), 1))
        if not divisors["floor_div"]:
            return None
        return max(min(divisors["floor_div"]) // max(divisors["mod"], default=1), 1)


def _reads(array: Array, path: tuple[Stmt, ...]) -> Iterator[_Read]:
    for indices in dict.fromkeys(a.indices for a in own_accesses(path[-1]) if a.array is array):
        yield _Read(indices, path)
    for block in visit.blocks(path[-1]):
        for stmt in block:
            yield from _reads(array, (*path, stmt))
