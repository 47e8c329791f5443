"""Removes stores whose values only go on to be stored again.

alloc t[n]; ...; t[k] += 1; ...; parallel i: out[1 + i] = t[i]    ->    ...; out[1 + k] += 1; ...
out[i] = a; out[i] = b                                            ->    out[i] = b
"""

from dataclasses import dataclass, replace

from dslc.ir import build, visit
from dslc.ir.nodes import Alloc, Array, Block, Check, Expr, Let, Load, Parallel, Program, Stmt, Store
from dslc.passes.algebra import simplify_node
from dslc.passes.expressions import without_proofs
from dslc.passes.fusion.footprints import Footprint, Hazards, Item
from dslc.passes.fusion.forms import Forms
from dslc.passes.fusion.notes import Notes
from dslc.passes.fusion.stretches import stretches_with_survivors
from dslc.passes.polynomial import Polynomial
from dslc.passes.temporaries import escaping, redirect


def drop_overwritten_stores(program: Program, notes: Notes) -> Program:
    hazards, forms = Hazards(program, set()), Forms(program.body)

    def swept(block: Block) -> Block:
        block = tuple(visit.map_blocks(stmt, swept) for stmt in block)
        stored = [stmt.array for stmt in block if isinstance(stmt, Store)]
        if len(set(stored)) == len(stored):
            return block
        kept: list[Stmt] = []
        doomed: dict[Array, set[tuple[Polynomial, ...]]] = {}  # overwritten before anything reads them
        for stmt in reversed(block):
            if isinstance(stmt, Store) and all(
                map(forms.is_stable, at := tuple(map(forms.of, stmt.indices)))
            ):
                if at in doomed.setdefault(stmt.array, set()):
                    notes.did(stmt, f"only the last store to an element of `{stmt.array.name}` is made")
                    continue
                doomed[stmt.array].add(at)
            kept.append(stmt)
            footprint = Footprint.of(stmt)
            if footprint.jumps:
                doomed.clear()
            read = (
                [array for array, _ in hazards.overlapping(doomed, footprint.reads)]
                if footprint.reads
                else []
            )
            for array in (*read, *(symbol for symbol in footprint.changes if isinstance(symbol, Array))):
                doomed.pop(array, None)
        return tuple(reversed(kept))

    return replace(program, body=swept(program.body))


def write_in_place(program: Program, notes: Notes) -> Program:
    """Builds each temporary that ends by being copied where the copy would have put it."""
    return replace(program, body=_Placer(program, notes).block(program.body))


@dataclass(frozen=True, slots=True)
class _Copy:
    """Of all of `source`, whose axes go along `axes` of `target`, from its element `origin` on."""

    source: Alloc
    target: Array
    origin: tuple[Expr, ...]
    axes: tuple[int, ...]

    def place(self, indices: tuple[Expr, ...]) -> tuple[Array, tuple[Expr, ...]]:
        position = list(self.origin)
        for axis, index in zip(self.axes, indices, strict=True):
            position[axis] = build.add(position[axis], index, plain=True)
        return self.target, tuple(position)


class _Placer:
    def __init__(self, program: Program, notes: Notes) -> None:
        self._notes = notes
        self._hazards = Hazards(program, notes.suspects)
        self._forms = Forms(program.body)
        self._escaping = escaping(program.body)

    def block(self, block: Block) -> Block:
        """Parallel loops are left alone: their iterations may all copy to one place."""
        parts = stretches_with_survivors(block, self._hazards.aliases)
        block = tuple(stmt for part, survivors in parts for stmt in self._stretch(part, survivors))
        return tuple(s if isinstance(s, Parallel) else visit.map_blocks(s, self.block) for s in block)

    def _stretch(self, block: Block, survivors: set[Array]) -> Block:
        for loop in [stmt for stmt in block if isinstance(stmt, Parallel)]:
            copy = self._copy(loop, block) if any(stmt is loop for stmt in block) else None
            if copy and copy.source.array not in survivors:
                block = self._without(copy, loop, block)
        return block

    def _copy(self, loop: Parallel, block: Block) -> _Copy | None:
        match loop.body:
            case [Store(target, indices, Load() as element)]:
                pass
            case [Let(var, Load() as element), Store(target, indices, value)] if value is var:
                pass
            case _:
                return None
        forms = self._forms
        source = next((s for s in block if isinstance(s, Alloc) and s.array is element.array), None)
        if source is None or source.array in self._escaping or element.indices != loop.vars:
            return None
        bounds = list(map(forms.of, visit.expressions(loop)))
        if bounds != [*(Polynomial() for _ in loop.vars), *map(forms.of, source.shape)]:
            return None
        origin = tuple(_at_zero(index, loop) for index in indices)
        steps = [forms.of(index) - forms.of(start) for index, start in zip(indices, origin, strict=True)]
        axes = tuple(axis for axis, step in enumerate(steps) if step.terms)
        if [steps[axis] for axis in axes] != list(map(forms.of, loop.vars)) or axes[
            -1
        ] != target.type.unit_axis:
            return None
        is_steady = all(map(forms.is_stable, (*bounds, *map(forms.of, origin))))
        return _Copy(source, target, origin, axes) if is_steady else None

    def _without(self, copy: _Copy, loop: Parallel, block: Block) -> Block:
        array, hazards = copy.source.array, self._hazards
        items = [Item.of(stmt) for stmt in block]
        first, *_, last = [n for n, item in enumerate(items) if array in item.footprint.arrays] * 2
        if block[last] is not loop or first == last or hazards.aliases.may_overlap_itself(copy.target):
            return block
        # The copy may be in range only thanks to checks that come after the work, so they go first.
        before, work = hazards.parted(items[first], items[first + 1 : last], Let | Check | Alloc)
        work.insert(0, items[first])
        needed = items[last].footprint.mentions
        for item in work:
            footprint = item.footprint
            if hazards.protects(item) or footprint.jumps or needed & (footprint.defines | footprint.changes):
                return block
        if hazards.blame(
            pair for i in work for pair in hazards.overlapping([copy.target], i.footprint.arrays)
        ):
            return block
        self._notes.did(copy.source, f"`{array.name}` is built in `{copy.target.name}`, and not copied there")
        moved = redirect(tuple(item.stmt for item in work), {array: copy.place})
        rest = (*block[:first], *(item.stmt for item in before), *moved, *block[last + 1 :])
        return tuple(stmt for stmt in rest if stmt is not copy.source)


def _at_zero(index: Expr, loop: Parallel) -> Expr:
    first = visit.substitute_in(index, dict.fromkeys(loop.vars, build.const(0)))
    return visit.rewrite(without_proofs(first), simplify_node)
