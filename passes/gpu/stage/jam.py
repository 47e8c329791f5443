"""Takes one thread through several iterations at once, so that they share what they load.

    s = 0                            for r in 0..4: s[r] = 0
    for u in 0..7: s += w[u] * x     for u in 0..7: for r in 0..4: s[r] += w[u] * x
    out[y] = s                       for r in 0..4: if y < h: out[y] = s[r]

The code between loops forms *runs*. Each is repeated for the thread's iterations, and a variable that
outlives its run has an element for each. Only a run with effects asks whether its iteration exists.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from dslc.ir import build, visit
from dslc.ir.nodes import (
    Accumulate,
    Alloc,
    Array,
    Assign,
    Atomic,
    Block,
    Expr,
    For,
    If,
    Let,
    Load,
    Parallel,
    Stmt,
    Store,
    Var,
)
from dslc.ir.types import I64, ArrayType, Space
from dslc.ir.visit import mentions
from dslc.passes.expressions import is_total, without_proofs
from dslc.passes.gpu.jumps import contains, loose_jumps
from dslc.passes.gpu.stage.copies import provided
from dslc.passes.gpu.stage.nest import ACTS, window_of
from dslc.passes.gpu.stage.windows import unrolling


@dataclass(frozen=True, slots=True)
class Repeat:
    """Along one axis, the thread's iteration `var` has a `place` in the tile and a `position` in the loop."""

    var: Var
    count: int
    place: Let
    position: Let
    exists: Expr | None


Sweep = Callable[[Parallel], Block]


class Jam:
    """`sweep` writes the code of the sweep, and calls back for that of a trip.

    Any place in one of the `tiles` may be read at any time. `totals` are the whole loop's reductions.
    """

    def __init__(self, repeats: Sequence[Repeat], sweep: Sweep, tiles: set[Array], totals: set[Var]) -> None:
        self._tiles, self._totals = tiles, totals
        self._only_if: list[Expr] = []
        self._fence: Block = ()
        self._repeats, self._sweep = repeats, sweep
        self._looping = [repeat for repeat in repeats if repeat.count > 1]
        self._held: dict[Var, Array | Var] = {}

    @property
    def repeats_any(self) -> bool:
        return bool(self._looping)

    def leave_to(self, leaders: Expr, fence: Block) -> Block:
        """From here on, only the `leaders` have effects, once all have passed `fence`."""
        self._only_if, self._fence = [leaders], fence
        return fence

    def iteration(self, body: Block) -> Block:
        """All of the loop's body. A thread with one iteration defines its position once."""
        once = (let for r in self._repeats if r.count == 1 for let in (r.place, r.position))
        if any(loose_jumps(body)):
            return (*once, *self._repeated(provided(self._tests, body, body[0].at), has_jumps=True))
        return (*once, *self.block(body))

    def block(self, block: Block) -> Block:
        parts = [(together, tuple(run)) for together, run in groupby(block, self._is_taken_together)]
        code: list[Stmt] = []
        for number, (together, run) in enumerate(parts):
            if together:
                code += (new for stmt in run for new in self._together(stmt))
            else:
                later = {symbol for _, rest in parts[number + 1 :] for s in rest for symbol in mentions(s)}
                defined = (var for stmt in run for var in visit.defined(stmt) if isinstance(var, Var))
                code += self.run(run, [var for var in defined if var in later])
        return tuple(code)

    def run(self, run: Block, outliving: Sequence[Var] = (), *, by_all: bool = False) -> Block:
        """`by_all` is for code that is harmless however it looks, and that every lane must reach."""
        at = run[0].at
        head = run if by_all else tuple(takewhile(self._is_harmless, run))
        tail = run[len(head) :]
        late = [var for stmt in tail for var in visit.defined(stmt) if var in outliving]
        allocs: list[Stmt] = []
        for var in outliving:
            if self._looping:
                kind = ArrayType(var.dtype, len(self._looping), space=Space.PRIVATE)
                array = self._held[var] = Array(var.name, kind)
                allocs.append(Alloc(array, tuple(build.const(r.count) for r in self._looping), at=at))
            elif var in late:
                self._held[var] = replace(var, mutable=True, temporary=False)
        if not by_all:
            head = visit.transform(head, lambda stmt: [visit.map_expressions(stmt, without_proofs)])
        starts = tuple(self._start(var, at=run[0]) for var in late if isinstance(var, Var))
        body = (*self._holding(head), *starts, *provided(self._tests, self._holding(tail), at))
        return (*allocs, *self._repeated(body))

    @property
    def _tests(self) -> list[Expr]:
        return [*self._only_if, *(repeat.exists for repeat in self._repeats if repeat.exists)]

    def _is_harmless(self, stmt: Stmt) -> bool:
        """Whether an iteration that does not exist may run it."""
        if isinstance(stmt, Let | Assign | Accumulate):
            is_own = stmt.var not in self._totals
        else:
            is_own = isinstance(stmt, If) or bool(window_of(stmt))
        parts = (part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr))
        return (
            is_own
            and all(part.array in self._tiles if isinstance(part, Load) else is_total(part) for part in parts)
            and all(self._is_harmless(inner) for block in visit.blocks(stmt) for inner in block)
        )

    def _is_taken_together(self, stmt: Stmt) -> bool:
        if contains((stmt,), Parallel):
            return True
        if not (self._looping and isinstance(stmt, For) and window_of(stmt)):
            return False
        return not (any(loose_jumps(stmt.body)) or contains(stmt.body, *ACTS))

    def _together(self, stmt: Stmt) -> Block:
        if isinstance(stmt, Parallel):
            return self._sweep(stmt)
        stmt = visit.map_blocks(stmt, self.block)
        if isinstance(stmt, For):
            return (replace(stmt, unroll=unrolling(len(window_of(stmt) or ()), stmt.body, whole=True)),)
        assert isinstance(stmt, If)  # round the sweep
        return (replace(stmt, otherwise=(*self._fence, *stmt.otherwise)),)

    def _repeated(self, body: Block, *, has_jumps: bool = False) -> Block:
        at = body[0].at
        if not self._looping:
            once = For(Var("once", I64), build.const(0), build.const(1), 1, body, at=at)
            return (once,) if has_jumps else body
        for repeat in reversed(self._looping):
            body = repeat.place, repeat.position, *body
            body = (
                For(
                    repeat.var, build.const(0), build.const(repeat.count), 1, body, unroll=repeat.count, at=at
                ),
            )
        return visit.clone(body)

    # Variables that outlive their run

    def _start(self, var: Var, at: Stmt) -> Stmt:
        """An iteration that does not exist has zeros, for the runs that do not ask."""
        held, zero = self._held[var], build.const(0, var.dtype)
        return Let(held, zero, at=at.at) if isinstance(held, Var) else self._set(var, zero, at)

    def _holding(self, run: Block) -> Block:
        def read(node: Expr) -> Expr:
            held = self._held.get(node, node) if isinstance(node, Var) else node
            return Load(held, self._own) if isinstance(held, Array) else held

        def written(stmt: Stmt) -> Iterator[Stmt]:
            match stmt:
                case Let(var, value) | Assign(var, value) if var in self._held:
                    yield self._set(var, value, stmt)
                case Accumulate(var, op, value) if var in self._held:
                    yield self._set(var, build.op(op, read(var), value), stmt)
                case Atomic(Var() as var) if var in self._held:
                    old = replace(var)
                    yield from (replace(stmt, old=old), self._set(var, old, stmt))
                case _:
                    yield stmt

        return visit.transform(visit.rewrite_block(run, read), written)

    def _set(self, var: Var, value: Expr, source: Stmt) -> Stmt:
        held = self._held[var]
        if isinstance(held, Var):
            return Assign(held, value, at=source.at)
        return Store(held, self._own, value, at=source.at)

    @property
    def _own(self) -> tuple[Expr, ...]:
        return tuple(repeat.var for repeat in self._looping)
