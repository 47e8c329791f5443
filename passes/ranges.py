"""Range analysis: carries `Facts` through a program, for passes to consult at each statement."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import prod

from dslc.ir import build, visit
from dslc.ir.nodes import (
    MAX_EXTENT,
    Accumulate,
    Alloc,
    Array,
    Assign,
    Block,
    Break,
    Check,
    Const,
    Continue,
    Contract,
    Expr,
    For,
    Holds,
    If,
    Lanes,
    Launch,
    Let,
    Load,
    Op,
    Parallel,
    Program,
    Return,
    Small,
    Stmt,
    Var,
    While,
)
from dslc.ir.ops import OPS
from dslc.ir.strides import SMALL_EXTENT
from dslc.ir.types import I32, I64, Layout
from dslc.passes.facts import Facts, contains, is_tracked
from dslc.passes.polynomial import Polynomial
from dslc.passes.prover import FIRST_VARYING, Case, Interval

# A counter that moves this little at a time would need years to travel this far, so it cannot wrap.
_LARGEST_STEP, _FARTHEST = 4, 1 << 59
_MOST_COPIES = 64  # through which a variable is traced to the extents that it may hold
_MOST_IMPLIED = 32  # facts that one boolean variable stands for
_POSITIONS = [
    Op(name, (), dtype)
    for name in OPS
    if name.startswith(("grid_dim_", "block_idx_", "thread_idx_", "share_"))
    for dtype in (I32, I64)
]


class Flow:
    """One walk over a program. Subclasses override `rewrite`, and find in `facts` what holds there."""

    trusts_conditions = True

    def __init__(self, program: Program, hulls: Mapping[Var, Interval] | None = None) -> None:
        """`hulls` holds, for mutable variables, an interval that all their values lie in."""
        self.program = program
        self.facts = Facts()
        self.hulls = hulls or {}
        self.kernels = {kernel.name: kernel for kernel in program.kernels}
        self.shapes: dict[Array, tuple[Polynomial, ...]] = {}
        self._define_parameters()
        self._choices = _choices(program)

    def rewrite(self, stmt: Stmt, descend: Callable[[Stmt], Stmt]) -> Iterable[Stmt]:
        """What replaces `stmt`. `descend` rewrites the blocks of `stmt` and puts them in its argument."""
        return [descend(stmt)]

    def run(self) -> Program:
        body = self._block(self.program.body)
        return replace(self.program, body=body, kernels=tuple(self.kernels.values()))

    def _define_parameters(self) -> None:
        facts = self.facts
        small = {guard.array for guard in self.program.guards if isinstance(guard, Small)}
        for param in self.program.params:
            if isinstance(param.symbol, Array):
                most = (SMALL_EXTENT if param.symbol in small else MAX_EXTENT) - 1
                strides = (-most, most) if param.symbol in small else I64.limits
                facts.values |= {extent: facts.new((0, most), extent) for extent in param.shape}
                facts.values |= {stride: facts.new(strides, stride) for stride in param.strides}
                self.shapes[param.symbol] = tuple(map(facts.value, param.shape))
            elif is_tracked(param.symbol.dtype):
                limits = (
                    (0, I32.limits[1]) if param.symbol in self.program.grid else param.symbol.dtype.limits
                )
                facts.values[param.symbol] = facts.new(limits, param.symbol)
        for guard in self.program.guards:
            if isinstance(guard, Holds):
                facts.assume(facts.implied(guard.condition))
        for array in (array for array in small if array.type.layout is Layout.CONTIGUOUS):
            self._bound_product(self.shapes[array])
        if self.program.grid:
            self._define_positions(self.program.grid, self.program.options.threads or ())

    def _bound_product(self, shape: tuple[Polynomial, ...]) -> None:
        """Of a small array's extents, and of those among them that no guard makes a constant."""
        facts = self.facts
        fixed = {n.last: low for n in shape for low, high in [facts.interval(n)] if low == high > 0}
        facts.products[tuple(n.last for n in shape)] = SMALL_EXTENT
        if others := tuple(n.last for n in shape if n.last not in fixed):
            facts.products[others] = SMALL_EXTENT // prod(fixed.values())

    def _assume(self, facts: Iterable[Polynomial]) -> None:
        if self.trusts_conditions:
            self.facts.assume(facts)

    def _block(self, block: Block) -> Block:
        return tuple(new for stmt in block for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, While):
            self._forget(stmt.body)  # its condition is read again on every trip
        if isinstance(stmt, Contract):
            for var, stop in zip(stmt.vars, stmt.stops, strict=True):
                self._define(var, Polynomial(), self.facts.value(stop) - 1)
        replacement = list(self.rewrite(stmt, lambda header: self._descend(stmt, header)))
        self._learn(stmt)
        return replacement

    def _descend(self, stmt: Stmt, header: Stmt) -> Stmt:
        inner: list[Block] = []
        match stmt:
            case If():
                inner = self._branches(stmt)
            case For() | While() | Parallel() | Lanes():
                inner = [self._loop(stmt)]
            case Launch():
                self._launch(stmt)
        rewritten = iter(inner)
        return visit.map_blocks(header, lambda _: next(rewritten))

    def _learn(self, stmt: Stmt) -> None:
        facts = self.facts
        match stmt:
            case Let(var, value) | Assign(var, value) if is_tracked(var.dtype):
                facts.values[var] = facts.value(value)
            case Let(var, value) if var.dtype.is_bool and not var.mutable:
                if_false, if_true = ([*dict.fromkeys(facts.implied(value, truth))] for truth in (False, True))
                facts.tests[var] = if_false[-_MOST_IMPLIED:], if_true[-_MOST_IMPLIED:]
            case Accumulate():
                self._forget((stmt,))
            case Check(condition):
                self._assume(facts.implied(condition))
            case Alloc(array, shape):
                self.shapes[array] = tuple(map(facts.value, shape))

    def _branches(self, stmt: If) -> list[Block]:
        facts = self.facts
        changed = _assignments((stmt,))
        before = {var: facts.values[var] for var in changed if var in facts.values}
        tests = [tuple(facts.implied(stmt.condition, truth)) for truth in (True, False)]
        rewritten, arrivals = [], []
        for block, given in zip((stmt.then, stmt.otherwise), tests, strict=True):
            with facts.scope():
                self._assume(given)
                rewritten.append(self._block(block))
            if not _leaves(block):
                arrivals.append((given, {var: facts.values[var] for var in before}))
            facts.values.update(before.items())
        if len(arrivals) == 1:
            self._assume(arrivals[0][0])
        for var in before:
            cases = tuple(Case(values[var], given) for given, values in arrivals)
            facts.values[var] = facts.one_of(cases, var.dtype)
        return rewritten

    def _loop(self, loop: For | While | Parallel | Lanes) -> Block:
        facts = self.facts
        ranges = [(var, facts.value(first), facts.value(stop), step) for var, first, stop, step in axes(loop)]
        if not isinstance(loop, While):
            self._forget(loop.body)
        on_any_trip = {var: facts.values[var] for var in _assignments(loop.body) if var in facts.values}
        with facts.scope():
            for var, first, stop, step in ranges:
                low, high = (first, stop - 1) if step > 0 else (stop + 1, first)
                self._assume([high - low])
                self._define(var, low, high)
            if isinstance(loop, While):
                self._assume(facts.implied(loop.condition))
            body = self._block(loop.body)
        facts.values.update(on_any_trip.items())
        return body

    def _define(self, expr: Expr, low: Polynomial, high: Polynomial) -> None:
        value = self.facts.values[expr] = self.facts.new(expr.dtype.limits)
        self.facts.define([value - low, high - value])

    def _forget(self, block: Block) -> None:
        """Keeps of each variable only what holds however often `block` has run."""
        facts = self.facts
        for var, assignments in _assignments(block).items():
            if var not in facts.values:
                continue
            if var in self._choices:
                cases = tuple(Case(facts.value(choice)) for choice in self._choices[var])
                facts.values[var] = facts.one_of(cases, var.dtype)
                continue
            start = facts.values[var]
            facts.values[var] = value = facts.new(self.hulls.get(var, var.dtype.limits))
            signs = set(map(_direction, assignments))
            is_counter = var.dtype == I64 and signs in ({1}, {-1})
            if is_counter and contains((-1 << 62, 1 << 62), facts.interval(start)):
                travelled = (value - start) * signs.pop()
                facts.define([travelled, -travelled + _FARTHEST])

    def _launch(self, launch: Launch) -> None:
        facts, kernel = self.facts, self.kernels[launch.kernel]
        passed = {
            param: facts.value(arg)
            for param, arg in zip(kernel.params, launch.args, strict=True)
            if isinstance(param, Var) and not isinstance(arg, Array) and is_tracked(param.dtype)
        }
        with facts.scope():
            self._define_positions(launch.grid, kernel.block)
            for var, value in passed.items():
                facts.values[var] = value
            self.kernels[kernel.name] = replace(kernel, body=self._block(kernel.body))
        for where in _POSITIONS:
            facts.values.pop(where, None)

    def _define_positions(self, extents: tuple[Expr, ...], block: tuple[int, ...]) -> None:
        zero, grid = Polynomial(), list(map(self.facts.value, extents))
        self._assume(blocks - 1 for blocks in grid)
        for dtype in (I32, I64):
            for axis, blocks in zip("xyz", grid, strict=False):
                self.facts.values[Op(f"grid_dim_{axis}", (), dtype)] = blocks
                self._define(Op(f"block_idx_{axis}", (), dtype), zero, blocks - 1)
            for granules in grid[1:2]:
                self._define(Op("share_begin", (), dtype), zero, granules - 1)
                self._define(Op("share_end", (), dtype), zero + 1, granules)
            for axis, threads in zip("xyz", (*block, 1, 1, 1), strict=False):
                self._define(Op(f"thread_idx_{axis}", (), dtype), zero, zero + threads - 1)


def axes(loop: Stmt) -> list[tuple[Var, Expr, Expr, int]]:
    """The variable, start, stop and step of each axis of a counted loop."""
    match loop:
        case For(var, start, stop, step):
            return [(var, start, stop, step)]
        case Lanes(var, start, stop):
            return [(var, start, stop, 1)]
        case Parallel(variables, starts, stops):
            return [(*axis, 1) for axis in zip(variables, starts, stops, strict=True)]
    return []


def _assignments(block: Block) -> dict[Var, list[Assign | Accumulate]]:
    found: dict[Var, list[Assign | Accumulate]] = {}
    for stmt in visit.walk(block):
        if isinstance(stmt, Assign | Accumulate) and is_tracked(stmt.var.dtype):
            found.setdefault(stmt.var, []).append(stmt)
    return found


def _choices(program: Program) -> dict[Var, list[Var]]:
    """The variables that only ever hold one of the arguments' extents, as those of swapped arrays do."""
    extents = {extent for param in program.params for extent in param.shape}
    sources: dict[Expr, list[Expr]] = {}
    for stmt in visit.walk(program.body):
        if isinstance(stmt, Let | Assign | Accumulate):
            value = build.TRUE if isinstance(stmt, Accumulate) else stmt.value
            sources.setdefault(stmt.var, []).append(value if isinstance(value, Var) else build.TRUE)
    choices = {}
    for var in (var for var in sources if isinstance(var, Var) and var.mutable):
        reached: list[Expr] = [var]
        for copy in reached:
            if len(reached) <= _MOST_COPIES:
                reached += [
                    source for source in dict.fromkeys(sources.get(copy, ())) if source not in reached
                ]
        origins = [origin for origin in reached if origin not in sources]
        if len(reached) <= _MOST_COPIES and extents.issuperset(origins):
            choices[var] = [origin for origin in origins if isinstance(origin, Var)]
    return choices


def _direction(stmt: Assign | Accumulate) -> int:
    """1 or -1 if the statement counts up or down by a small constant, and otherwise 0."""
    match stmt:
        case Assign(var, Op("add" | "sub" as name, (source, Const(step)))) if source is var:
            sign = 1 if (step > 0) == (name == "add") else -1
            return sign if abs(step) <= _LARGEST_STEP else 0
    return 0


def _leaves(block: Block) -> bool:
    match block[-1:]:
        case (Break() | Continue() | Return(),):
            return True
        case (Check(condition),):
            return condition == build.FALSE
    return False


class Ranges(Flow):
    """What holds of immutable variables wherever they are defined, whatever path led there."""

    trusts_conditions = False

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.run()
        mutable = [var for var in self.facts.values if isinstance(var, Var) and var.mutable]
        for var in mutable:
            del self.facts.values[var]

    def interval(self, expr: Expr) -> Interval:
        return self.facts.range_of(expr)

    def upper_bound(self, expr: Expr) -> Expr | None:
        """An `i64` expression in the arguments alone that `expr` never exceeds."""
        bound = self.facts.least(-self.facts.value(expr), FIRST_VARYING)
        if bound is None or not contains(I64.limits, self.facts.interval(-bound)):
            return None
        return self.facts.spell(-bound)

    def load_is_safe(self, load: Load) -> bool:
        """Whether the element exists even where the program would not have touched it."""
        shape = self.shapes.get(load.array)
        if shape is None or len(shape) != len(load.indices) or load.lanes > 1:
            return False
        indices = map(self.facts.value, load.indices)
        return all(
            self.facts.proves(index) and self.facts.proves(extent - index - 1)
            for index, extent in zip(indices, shape, strict=True)
        )
