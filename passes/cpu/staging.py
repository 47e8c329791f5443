"""Gathers once what an inner loop would gather on every trip.

    lanes i:                                  lanes i:
        for c:                        ->          for d in 0..16: mine[d] = points[i, d]
            for d in 0..16:                       for c:
                ... points[i, d] ...                  for d in 0..16: ... mine[d] ...

The lanes' copies of a private array are interleaved, so each read of it is one plain vector.
"""

from dataclasses import replace

from dslc.ir import build, visit
from dslc.ir.nodes import Alloc, Array, Block, Const, Expr, For, Load, Stmt, Store
from dslc.ir.types import ArrayType, Space
from dslc.passes.cpu.variation import Variation
from dslc.passes.effects import Aliases, Effects, effects_of
from dslc.passes.expressions import without_proofs
from dslc.passes.promote import changing_in
from dslc.passes.ranges import Ranges

_MOST_STAGED = 64  # elements of one lane


def staged(body: Block, variation: Variation, ranges: Ranges, aliases: Aliases) -> Block:
    def is_safe_gather(load: Load, effects: Effects) -> bool:
        if variation.is_uniform(load) or variation.is_adjacent(load.array, load.indices):
            return False
        reads = (part for part in visit.subexpressions(load) if isinstance(part, Load))
        return all(ranges.load_is_safe(read) and not aliases.changes(effects, read.array) for read in reads)

    def with_copies(outer: For) -> Block:
        effects, changing = effects_of([outer]), changing_in(outer)
        before: list[Stmt] = []

        def rule(inner: Stmt) -> Block:
            if not isinstance(inner, For) or not _is_short(inner):
                return (inner,)
            copies: dict[Expr, Expr] = {
                load: Load(_copied(load, inner, before), (inner.var,))
                for load in dict.fromkeys(visit.walk_expressions(inner.body))
                if isinstance(load, Load) and changing.intersection(visit.symbols(load)) == {inner.var}
                if is_safe_gather(load, effects)
            }
            return visit.rewrite_block((inner,), lambda node: copies.get(node, node)) if copies else (inner,)

        loop = replace(outer, body=visit.transform(outer.body, rule))
        return (*before, loop)

    return tuple(new for stmt in body for new in (with_copies(stmt) if isinstance(stmt, For) else (stmt,)))


def _is_short(loop: For) -> bool:
    is_plain = build.is_constant(loop.start, 0) and loop.step == 1
    return is_plain and isinstance(loop.stop, Const) and 0 < loop.stop.value <= _MOST_STAGED


def _copied(load: Load, loop: For, before: list[Stmt]) -> Array:
    copy = Array(f"my_{load.array.name}", ArrayType(load.dtype, 1, space=Space.PRIVATE))
    fill = replace(loop, body=(Store(copy, (loop.var,), without_proofs(load), at=loop.at),))
    before += Alloc(copy, (loop.stop,), at=loop.at), *visit.clone((fill,))
    return copy
