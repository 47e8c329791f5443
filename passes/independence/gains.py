"""Where it pays to make an independent loop parallel."""

from collections.abc import Iterator
from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.nodes import Alloc, Array, Block, Expr, For, Let, Parallel, Program, Stmt, Var, While
from dslc.ir.strides import MOST_CONSTANT_EXTENT
from dslc.ir.types import F64
from dslc.passes.dependence import accesses
from dslc.passes.effects import effects_of
from dslc.passes.gpu.jumps import contains
from dslc.passes.gpu.residence import assigned
from dslc.passes.independence.footprints import Footprints
from dslc.passes.independence.rewriting import Draft, is_invariant, trip_count
from dslc.passes.prover import FIRST_VARYING
from dslc.passes.ranges import axes
from dslc.passes.regroup import accumulators
from dslc.passes.sizes import Sizes

SHORT = MOST_CONSTANT_EXTENT  # trips, up to which a loop is better unrolled
LONG = 256  # iterations of a nest, past which one GPU thread takes longer than a launch
_UPDATES_PER_ELEMENT = 32  # from which clearing and merging a copy of a table for each CPU thread pays


class Gains:
    def __init__(self, program: Program, hardware: Hardware, footprints: Footprints) -> None:
        self._gpu = hardware if isinstance(hardware, Gpu) else None
        self._footprints = footprints
        self.sizes = Sizes(program)

    def is_short(self, loop: For) -> bool:
        return self._footprints.most_trips(loop) <= SHORT

    def is_long(self, loop: Stmt) -> bool:
        return self._footprints.most_iterations((loop,)) > LONG

    def is_perfect_nest(self, body: Block, outer: Var) -> bool:
        """Whether `body` is a loop that can form one grid with the loop over `outer`."""
        if not body or not isinstance(inner := body[-1], For | Parallel):
            return False
        definitions, footprints = body[:-1], self._footprints
        return (
            all(isinstance(stmt, Let) and not stmt.var.mutable for stmt in definitions)
            and not accesses(definitions)
            and all(
                footprints.is_invariant(var, outer) for var, *_ in axes(inner) if var in footprints.bounds
            )
        )

    def has_few_rows(self, loop: For) -> bool:
        """Whether a large call has too few iterations to fill the machine, with long loops inside."""
        inner = [stmt for stmt in visit.walk(loop.body) if isinstance(stmt, For | Parallel)]
        if self.is_perfect_nest(loop.body, loop.var) or not any(map(self.is_long, inner)):
            return False
        if self.sizes.value(trip_count(loop)) is None:
            return False
        is_few = build.op("le", trip_count(loop), SHORT)
        return bool(self.sizes.holds(build.op("and", is_few, self.sizes.largeness())))

    def why_not_launch(self, draft: Draft, *, is_repeated: bool) -> str | None:
        """What speaks against making a GPU's grid of an outermost loop."""
        if self._gpu is None:
            return None
        loop = replace(draft.loop, body=draft.body)
        if not accesses(loop.body):
            return "it touches no array, so the host runs it"
        if is_repeated and self._footprints.count_is_data(loop):
            return "the host would have to read its length back for each launch"
        for stmt in visit.walk(loop.body):
            if isinstance(stmt, Alloc) and not self._has_bound(stmt, loop):
                return f"the size of `{stmt.array.name}` has no bound before the launch"
        return None

    def _has_bound(self, alloc: Alloc, loop: For) -> bool:
        extents = zip(alloc.shape, self._footprints.shapes[alloc.array], strict=True)
        return all(is_invariant(extent, loop) or value.last < FIRST_VARYING for extent, value in extents)

    def has_loop_that_owns(self, loop: For, array: Array) -> bool:
        """Whether the iterations of a long loop inside keep apart in `array`, and so need no atomics."""
        footprints = self._footprints
        for inner in visit.walk(loop.body):
            if isinstance(inner, For) and not self.is_short(inner):
                pairs = [
                    pair for pair in footprints.pairs(inner) if pair[0][0].array is pair[1][0].array is array
                ]
                if pairs and all(footprints.never_meet(inner, *pair, inner.var) for pair in pairs):
                    return True
        return False

    def when_sharing_pays(self, loop: For, tables: list[Array]) -> Expr:
        """When threads should share these arrays. On a CPU, atomics would lose to one thread."""
        if self._gpu or not tables:
            return build.TRUE
        footprints = self._footprints
        shapes = [footprints.shapes.get(table) for table in tables]
        if any(shape is None or any(n.last >= FIRST_VARYING for n in shape) for shape in shapes):
            return build.FALSE
        size: Expr = build.const(0, F64)
        for shape in shapes:
            extents = [build.cast(footprints.facts.spell(extent), F64) for extent in shape or ()]
            size = build.add(size, build.cast(build.product(extents), F64))
        work = build.cast(trip_count(loop), F64)
        for inner in self._nested(loop):
            span = footprints.span(inner.var)
            if span.last < FIRST_VARYING and inner.step == 1:
                work = build.mul(work, build.cast(footprints.facts.spell(span), F64))
        return build.op("le", build.mul(size, _UPDATES_PER_ELEMENT), work)

    def _nested(self, loop: For) -> Iterator[For]:
        while inner := next((stmt for stmt in loop.body if isinstance(stmt, For)), None):
            yield (loop := inner)

    def why_keep(self, body: Block, rewritten: Block, *, is_nest: bool) -> str | None:
        """Why a GPU thread should keep its iteration to itself, though loops in it could be parallel.

        Unless the loops form one grid, a whole block would take the iteration.
        """
        if self._gpu is None or not contains(rewritten, Parallel):
            return None
        given = [stmt for stmt in visit.walk(body) if isinstance(stmt, Parallel)]
        if any(self._footprints.most_trips(loop) >= self._gpu.warp_size for loop in given):
            return None
        if is_nest and isinstance(rewritten[-1], Parallel):
            return None
        if any(self._occupies_one_thread(stmt) for stmt in _serial_parts(rewritten)):
            return "a block's other threads would wait for the serial loop beside it"
        kept = {stmt.var for stmt in visit.walk(rewritten) if isinstance(stmt, For)}
        freed = (stmt for stmt in visit.walk(body) if isinstance(stmt, For) and stmt.var not in kept)
        if not any(map(self._footprints.walks_memory, freed)):
            return "its iterations touch no adjacent elements, so a block would gain nothing by sharing them"
        return None

    def _occupies_one_thread(self, stmt: Stmt) -> bool:
        if not isinstance(stmt, For | While) or self._footprints.most_iterations((stmt,)) <= SHORT:
            return False
        effects = effects_of(stmt.body)
        is_sum = isinstance(stmt, For) and accumulators(stmt.body).issuperset(assigned(stmt.body))
        return not is_sum or bool(effects.writes) or effects.breaks


def _serial_parts(block: Block) -> Iterator[Stmt]:
    """The outermost loops that neither hold a parallel loop nor lie in one."""
    for stmt in block:
        if isinstance(stmt, For | While) and not contains(stmt.body, Parallel):
            yield stmt
        elif not isinstance(stmt, Parallel):
            for inner in visit.blocks(stmt):
                yield from _serial_parts(inner)
