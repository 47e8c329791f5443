"""Sets in one loop a temporary that several set a part each of, as `np.concatenate` and `np.stack` do.

    parallel i, k in 0..16: t[i, k] = low(i, k)             parallel i, k in 0..32:
    parallel i, k in 0..16: t[i, 16 + k] = high(i, k)   ->      t[i, k] = select(k < 16,
                                                                    low(i, k % 16), high(i, k % 16))

Every part is computed for each element, at an index within that part, so the parts must have constant
lengths. A caller keeps the result only if the temporary then goes.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

from dslc.ir import build, visit
from dslc.ir.nodes import Alloc, Block, Expr, Parallel, Stmt, Store, Var
from dslc.ir.types import I64
from dslc.ir.visit import mentions
from dslc.passes.fusion.footprints import Footprint, Hazards
from dslc.passes.fusion.forms import Forms
from dslc.passes.fusion.recipes import Recipe, recipe_for
from dslc.passes.polynomial import Polynomial
from dslc.passes.ranges import axes

_MOST_PARTS = 8

_Span = tuple[Polynomial, Polynomial]  # the first index that a loop sets along one axis, and the end


@dataclass(frozen=True, slots=True)
class _Part:
    recipe: Recipe
    first: int
    length: int


def in_one_loop(alloc: Alloc, block: Block, forms: Forms, hazards: Hazards) -> Block | None:
    """`block` with one loop that sets the whole array, where it had several and can do without them."""
    array = alloc.array
    footprints = {n: Footprint.of(stmt) for n, stmt in enumerate(block) if array in mentions(stmt)}
    writers = [n for n, footprint in footprints.items() if array in footprint.writes]
    if not 1 < len(writers) <= _MOST_PARTS:
        return None
    recipes = [each for n in writers if (each := recipe_for(array, block[n], forms))]
    if len(recipes) < len(writers) or not all(isinstance(recipe.loop, Parallel) for recipe in recipes):
        return None
    needed = Footprint.of(*(step for recipe in recipes for step in recipe.steps))
    meanwhile = Footprint.of(*block[writers[0] : writers[-1] + 1])
    if array in meanwhile.reads or meanwhile.jumps or meanwhile.changes & (needed.mentions - needed.defines):
        return None
    if hazards.overlapping(meanwhile.writes, needed.reads) or not (cut := _cut(alloc, recipes, forms)):
        return None
    whole = _whole_loop(alloc, *cut)
    forms.learn((whole,))
    done = list(block)
    for n, recipe in zip(writers, recipes, strict=True):
        done[n] = replace(recipe.loop, body=tuple(s for s in recipe.loop.body if s is not recipe.store))
    return (*done[: writers[-1] + 1], whole, *done[writers[-1] + 1 :])


def _cut(alloc: Alloc, recipes: list[Recipe], forms: Forms) -> tuple[int, list[_Part]] | None:
    """The one axis along which the loops share out the array, and their parts in order."""
    wholes = [(Polynomial(), forms.of(extent)) for extent in alloc.shape]
    spans = [_spans(recipe, forms) for recipe in recipes]
    differing = {axis for own in spans for axis, span in enumerate(own) if span != wholes[axis]}
    if len(differing) != 1 or not all(forms.is_stable(end) for _, end in wholes):
        return None
    axis, parts = differing.pop(), []
    for recipe, own in zip(recipes, spans, strict=True):
        first, end = (bound.constant for bound in own[axis])
        if first is None or end is None or end <= first:
            return None
        parts.append(_Part(recipe, first, end - first))
    parts.sort(key=lambda part: part.first)
    bounds = [*(part.first for part in parts), wholes[axis][1].constant]
    return (axis, parts) if bounds == list(accumulate((part.length for part in parts), initial=0)) else None


def _spans(recipe: Recipe, forms: Forms) -> list[_Span]:
    spans = [(form, form + 1) for form in map(forms.of, recipe.store.indices)]
    for var, start, stop, _ in axes(recipe.loop):
        index = recipe.store.indices[recipe.counters[var]]
        first, end = (forms.of(visit.substitute_in(index, {var: bound})) for bound in (start, stop))
        spans[recipe.counters[var]] = first, end
    return spans


def _whole_loop(alloc: Alloc, axis: int, parts: list[_Part]) -> Parallel:
    names = {along: var.name for var, along in parts[0].recipe.counters.items()}
    variables = tuple(Var(names.get(n, "part"), I64) for n in range(len(alloc.shape)))
    position, steps = variables[axis], list[Stmt]()
    values = [
        part.recipe.apply((*variables[:axis], _within(part, position), *variables[axis + 1 :]), steps)
        for part in parts
    ]
    value = values.pop()
    for part, own in zip(parts[-2::-1], reversed(values), strict=True):
        value = build.op("select", build.op("lt", position, part.first + part.length), own, value)
    body = (*steps, Store(alloc.array, variables, value, at=parts[0].recipe.store.at))
    return Parallel(variables, (build.const(0),) * len(variables), alloc.shape, body, at=alloc.at)


def _within(part: _Part, position: Var) -> Expr:
    """`position` if it is in the part, and else another that is. Equal parts then share their loads."""
    if part.first % part.length == 0:
        return build.add(build.op("mod", position, part.length, plain=True), part.first, plain=True)
    return build.op("min", build.op("max", position, part.first), part.first + part.length - 1)
