"""Checks a program against the rules in the docstrings of `nodes`, in one walk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dslc.ir import nodes, typecheck
from dslc.ir.artifact import Message, Result, Results
from dslc.ir.errors import Error
from dslc.ir.nodes import Array, Block, Expr, Guard, Kernel, Level, Param, Program, Stmt, Symbol, Var
from dslc.ir.ops import REDUCTIONS
from dslc.ir.printer import Printer
from dslc.ir.stack import deep_stack
from dslc.ir.typecheck import (
    Violation,
    check_access,
    check_operand_type,
    require,
    require_integers,
    require_type,
)
from dslc.ir.types import BOOL, F32, I64, Space
from dslc.ir.visit import blocks, defined, expressions, subexpressions

Node = Program | Param | Guard | Kernel | Stmt

_LEVELS: dict[type[Stmt], tuple[Level, ...]] = {
    nodes.Parallel: (Level.LOGICAL,),
    nodes.Contract: (Level.LOGICAL,),
    nodes.View: (Level.LOGICAL, Level.TILE),
    nodes.Lanes: (Level.TILE,),
    nodes.Accumulate: (Level.LOGICAL, Level.TILE),
    nodes.Update: (Level.LOGICAL, Level.TILE),
    nodes.Launch: (Level.TILE, Level.LANE),
}
_KERNEL_OPS = ("thread_idx", "block_idx", "grid_dim", "worker_idx", "share_", "shuffle", "ballot", "warp_sum")


class InvalidIR(Error):
    """A program that breaks a rule. Unless it was written as text, the fault is the compiler's."""

    def __init__(self, cause: str, node: Node) -> None:
        super().__init__(cause, node)
        self.cause, self.node = cause, node

    def __str__(self) -> str:
        if not isinstance(self.node, Stmt):
            return f"invalid IR: {self.cause}"
        source = f"\n{self.node.at.show()}" if self.node.at else ""
        return f"invalid IR: {self.cause}\n  in: {Printer().statement(self.node)}{source}"


@deep_stack()
def verify(program: Program) -> None:
    """Raises `InvalidIR` for the first broken rule."""
    everywhere: set[Symbol] = set()
    _Verifier(program, everywhere, in_kernel=bool(program.grid)).plan()
    for kernel in program.kernels:
        _Verifier(program, everywhere, in_kernel=True).kernel(kernel)


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except Violation as violation:
        raise InvalidIR(str(violation), node) from None


@dataclass
class _IndependentLoop:
    """A `Parallel` or `Lanes` loop, and how it uses each outer variable: a reduction, or None for a read."""

    uses: dict[Var, str | None] = field(default_factory=dict)


class _Verifier:
    """Of one body: the program's own, or a kernel's."""

    def __init__(self, program: Program, everywhere: set[Symbol], in_kernel: bool) -> None:
        self.program, self.level, self.in_kernel = program, program.level, in_kernel
        self.everywhere = everywhere  # what any body has defined so far
        self.scope: dict[Symbol, int] = {}  # how many independent loops enclose each definition
        self.borrowed: set[Symbol] = set()  # a kernel's parameters
        self.carried: set[Array] = set()
        self.independent: list[_IndependentLoop] = []
        self.loops: list[Stmt] = []

    def plan(self) -> None:
        program = self.program
        with _blaming(program):
            require(
                self.level is not Level.LOGICAL or not program.kernels, "a logical program has no kernels"
            )
            names = {kernel.name for kernel in program.kernels}
            require(len(names) == len(program.kernels), "two kernels have the same name")
        for param in program.params:
            with _blaming(param):
                self._param(param)
        with _blaming(program):
            for extent in program.grid:
                self._expression(extent)
            is_whole = len(program.grid) == len(program.options.threads or ()) == 3
            require(not program.grid or is_whole, "a grid and the option `threads` each have three extents")
        for guard in program.guards:
            with _blaming(guard):
                self._guard(guard)
        self._block(program.body)

    def kernel(self, kernel: Kernel) -> None:
        self.borrowed = set(kernel.params)
        with _blaming(kernel):
            require(len(self.borrowed) == len(kernel.params), f"`{kernel.name}` has a parameter twice")
            is_block = len(kernel.block) <= 3 and all(threads > 0 for threads in kernel.block)
            require(is_block, "a block has at most three extents, all positive")
        self.scope = dict.fromkeys(kernel.params, 0)
        self._block(kernel.body)

    def _param(self, param: Param) -> None:
        name, rank = param.symbol.name, param.symbol.type.rank if isinstance(param.symbol, Array) else 0
        require(len(param.shape) == len(param.strides) == rank, f"`{name}` needs {rank} extents and strides")
        require(
            not param.example or len(param.example.shape) == rank, f"`{name}`'s example needs {rank} extents"
        )
        if param.example and param.example.twin:
            self._use(param.example.twin)
        for var in (*param.shape, *param.strides):
            require_type(var, I64, f"`{var.name}`")
        for symbol in (param.symbol, *param.shape, *param.strides):
            require(
                isinstance(symbol, Array) or not symbol.mutable, f"the parameter `{symbol.name}` is mutable"
            )
            self._define(symbol)

    def _guard(self, guard: Guard) -> None:
        match guard:
            case nodes.Holds(condition):
                self._expression(condition)
                require_type(condition, BOOL, "a guard")
                reads_memory = any(isinstance(part, nodes.Load) for part in subexpressions(condition))
                require(not reads_memory, "a guard cannot read an array")
            case nodes.Disjoint(first, second) | nodes.Overlap(first, second):
                self._use(first)
                self._use(second)
            case nodes.Small(array) | nodes.Aligned(array):
                self._use(array)

    # Symbols

    def _define(self, symbol: Symbol) -> None:
        is_new = symbol not in self.everywhere and symbol not in self.borrowed
        require(is_new, f"`{symbol.name}` is defined twice")
        self._require_level_for(symbol)
        self.everywhere.add(symbol)
        self.scope[symbol] = len(self.independent)

    def _use(self, symbol: Symbol, reduction: str | None = None) -> None:
        require(symbol in self.scope, f"`{symbol.name}` is not defined here")
        if isinstance(symbol, Var) and symbol.mutable:
            for loop in self.independent[self.scope[symbol] :]:
                is_consistent = loop.uses.setdefault(symbol, reduction) == reduction
                require(
                    is_consistent, f"independent iterations reduce `{symbol.name}`, and use it otherwise too"
                )

    def _change(self, symbol: Symbol, reduction: str | None = None) -> None:
        self._use(symbol, reduction)
        if isinstance(symbol, Array):
            require(symbol in self.carried, f"`{symbol.name}` is not a carried array")
        else:
            require(symbol.mutable, f"`{symbol.name}` is not mutable")
        require(symbol not in self.borrowed, f"a kernel cannot change its parameter `{symbol.name}`")
        is_own = self.scope[symbol] == len(self.independent)
        require(is_own or reduction, f"independent iterations cannot set the outer `{symbol.name}`")

    # Expressions

    def _expression(self, expr: Expr) -> None:
        for part in subexpressions(expr):
            self._require_level_for(part)
            match part:
                case Var():
                    self._use(part)
                case nodes.Const():
                    typecheck.check_const(part)
                case nodes.Op(name):
                    typecheck.check_op(part)
                    require(
                        self.in_kernel or not name.startswith(_KERNEL_OPS), f"`{name}` is outside a kernel"
                    )
                case nodes.Load(array, indices):
                    self._element(array, indices)
                    typecheck.check_load(part)
                case nodes.Address(array, indices):
                    self._element(array, indices)
                    check_access(indices)

    def _require_level_for(self, value: Expr | Array) -> None:
        if value.dtype.is_vector:
            require(not isinstance(value, Array), "an array cannot hold vectors")
            is_copied = self.level is Level.TILE and isinstance(value, nodes.Load)
            require(self.level is Level.LANE or is_copied, f"the {self.level.value} level has no vectors")

    def _element(self, array: Array, indices: Sequence[Expr], what: str = "indices") -> None:
        self._use(array)
        rank = array.type.rank
        counts = {Level.LOGICAL: (rank,), Level.TILE: (rank, 1), Level.LANE: (1,)}[self.level]
        require(len(indices) in counts, f"`{array.name}` takes {counts[0]} {what} here, not {len(indices)}")

    # Statements

    def _block(self, block: Block, variables: Sequence[Symbol] = ()) -> None:
        outer = len(self.scope)
        for var in variables:
            self._define(var)
        for stmt in block:
            with _blaming(stmt):
                self._statement(stmt)
        while len(self.scope) > outer:
            self.scope.popitem()

    def _statement(self, stmt: Stmt) -> None:
        is_allowed = type(stmt) not in _LEVELS or self.level in _LEVELS[type(stmt)]
        require(is_allowed, "the {0.value} level has no `{1.__name__}`", self.level, type(stmt))
        if isinstance(stmt, nodes.Contract):
            self._contract(stmt)
            return
        for expr in expressions(stmt):
            self._expression(expr)
        if isinstance(stmt, nodes.Loop):
            self._loop(stmt)
            return
        for symbol in defined(stmt):
            self._define(symbol)
        self._apply_rule(stmt)
        for block in blocks(stmt):
            self._block(block)

    def _apply_rule(self, stmt: Stmt) -> None:
        match stmt:
            case nodes.Let(var, value):
                require_type(value, var.dtype, f"the value of `{var.name}`")
            case nodes.Assign(var, value):
                self._change(var)
                require_type(value, var.dtype, f"the value of `{var.name}`")
            case nodes.Accumulate(var, op, value):
                self._change(var, op)
                require_type(value, var.dtype, f"the value of `{var.name}`")
                _check_reduction(op, value)
            case nodes.Store():
                self._store(stmt)
            case nodes.Update(array, indices, op, value):
                self._element(array, indices)
                check_access(indices)
                _check_reduction(op, value)
            case nodes.Atomic():
                self._atomic(stmt)
            case nodes.Alloc(array, shape):
                self._element(array, shape, "extents")
                require_integers(shape, "an extent")
                require(
                    self.in_kernel or self.level is not Level.LOGICAL or array.type.space is not Space.SHARED,
                    "shared memory is outside a kernel",
                )
            case nodes.View():
                self._view(stmt)
            case nodes.Carry(array):
                self.carried.add(array)
            case nodes.Bind():
                self._bind(stmt)
            case nodes.If(condition):
                require_type(condition, BOOL, "a condition")
            case nodes.Break():
                require(self.loops, "`break` is outside a loop")
                require(
                    isinstance(self.loops[-1], nodes.For | nodes.While),
                    "`break` leaves independent iterations",
                )
            case nodes.Continue():
                require(self.loops, "`continue` is outside a loop")
            case nodes.Check(condition, message, values):
                require_type(condition, BOOL, "a condition")
                require(message.exception is not None, "a check needs an exception")
                _check_message(message, values)
            case nodes.Print(message, values):
                require(self.in_kernel or message.exception is None, "only a kernel prints an exception")
                _check_message(message, values)
            case nodes.Return(values):
                self._return(values)
            case nodes.Barrier():
                require(self.in_kernel, "`barrier` is outside a kernel")
            case nodes.Call(_, args):
                require(self.in_kernel, "`call` is outside a kernel")
                for array in (arg for arg in args if isinstance(arg, Array)):
                    self._use(array)
            case nodes.Launch():
                self._launch(stmt)

    def _loop(self, loop: nodes.Loop) -> None:
        _check_loop_header(loop)
        is_independent = isinstance(loop, nodes.Parallel | nodes.Lanes)
        self.loops.append(loop)
        if is_independent:
            self.independent.append(_IndependentLoop())
        self._block(loop.body, defined(loop))
        if is_independent:
            self.independent.pop()
        self.loops.pop()

    def _store(self, store: nodes.Store) -> None:
        lanes = store.value.dtype.lanes
        self._element(store.array, store.indices)
        check_access(store.indices, lanes, store.mask)
        require_type(
            store.value, store.array.dtype.with_lanes(lanes), f"a value stored in `{store.array.name}`"
        )
        if store.streaming is not None:
            require_type(store.streaming, BOOL, "`streaming`")

    def _atomic(self, atomic: nodes.Atomic) -> None:
        self._element(atomic.array, atomic.indices)
        check_access(atomic.indices)
        dtype = F32 if atomic.array.dtype.is_narrow_float else atomic.array.dtype
        for operand in (atomic.old, atomic.value, atomic.expected):
            if operand is not None:
                require_type(operand, dtype, f"an operand of an atomic on `{atomic.array.name}`")
        require(
            (atomic.expected is not None) == (atomic.op == "cas"), "`cas`, and only `cas`, has `expected`"
        )
        if atomic.op not in ("exchange", "cas"):
            _check_reduction(atomic.op, atomic.value)

    def _contract(self, stmt: nodes.Contract) -> None:
        require(len(stmt.vars) == len(stmt.stops) in (2, 3), "a contraction runs over two or three ranges")
        for var, stop in zip(stmt.vars, stmt.stops, strict=True):
            self._expression(stop)
            _check_span(var, nodes.Const(0, I64), stop)
        for var in stmt.vars:
            self._define(var)
        for expr in (*stmt.indices, stmt.left, stmt.right):
            self._expression(expr)
        self._element(stmt.array, stmt.indices)
        check_access(stmt.indices)
        require_type(stmt.right, stmt.left.dtype, "the second factor")
        require(not stmt.left.dtype.is_narrow_float, "a contraction of narrow floats works in f32")
        in_indices = {part for index in stmt.indices for part in subexpressions(index)}
        is_free = [var in in_indices for var in stmt.vars]
        require(all(is_free[:-1]) and not is_free[-1], "a contraction sums over its last range alone")
        del self.scope[stmt.vars[-1]]
        require(
            (stmt.total is None) == (stmt.result is None), "a contraction's result needs a name for the sum"
        )
        if stmt.total is not None and stmt.result is not None:
            require_type(stmt.total, stmt.left.dtype, "the sum")
            self._define(stmt.total)
            self._expression(stmt.result)
            require_type(stmt.result, stmt.array.dtype, "a contraction's result")
            del self.scope[stmt.total]
        for var in stmt.vars[:-1]:
            del self.scope[var]

    def _view(self, view: nodes.View) -> None:
        array, base = view.array, view.base
        self._element(base, view.origin)
        rank = array.type.rank
        is_complete = len(view.shape) == len(view.axes) == len(view.steps) == rank
        require(is_complete, f"`{array.name}` needs {rank} extents, axes and steps")
        require_integers((*view.shape, *view.origin, *view.steps), "a view's extent, origin or step")
        for axis in view.axes:
            require(axis is None or 0 <= axis < base.type.rank, f"`{base.name}` has no axis {axis}")
        require(array.dtype == base.dtype, f"a view of `{base.name}` must hold {base.dtype}")

    def _bind(self, bind: nodes.Bind) -> None:
        require(len(bind.targets) == len(bind.sources), "`bind` needs one source for each target")
        require(len(set(bind.targets)) == len(bind.targets), "`bind` has a target twice")
        for target, source in zip(bind.targets, bind.sources, strict=True):
            self._change(target)
            self._use(source)
            require(
                self._is_alike(target, source), f"`{target.name}` and `{source.name}` differ in dtype or rank"
            )

    def _return(self, values: Sequence[Expr | Array]) -> None:
        require(self.in_kernel or not self.independent, "`return` leaves independent iterations")
        for value in values:
            if isinstance(value, Array):
                self._use(value)
        leaves = [] if self.in_kernel else list(_leaves(self.program.results))
        # Flattening, which spells out each array's offset, extents and strides, may come at the Tile level.
        forms = {Level.LOGICAL: [False], Level.TILE: [False, True], Level.LANE: [True]}[self.level]
        expected = [[kind for leaf in leaves for kind in _returned_for(leaf, is_flat)] for is_flat in forms]
        found = ["array" if isinstance(value, Array) else "scalar" for value in values]
        require(found in expected, f"`return` must give ({', '.join(expected[0])}), not ({', '.join(found)})")

    def _launch(self, launch: nodes.Launch) -> None:
        require(not self.in_kernel, "a kernel cannot launch")
        params = next(
            (kernel.params for kernel in self.program.kernels if kernel.name == launch.kernel), None
        )
        if params is None:
            raise Violation(f"there is no kernel `{launch.kernel}`")
        require(1 <= len(launch.grid) <= 3, "a grid has one to three extents")
        require_integers(launch.grid, "a grid's extent")
        count = len(launch.args)
        require(count == len(params), f"`{launch.kernel}` takes {len(params)} arguments, not {count}")
        for arg, param in zip(launch.args, params, strict=True):
            if isinstance(arg, Array):
                self._use(arg)
            require(self._is_alike(arg, param), f"the argument for `{param.name}` has the wrong type")

    def _is_alike(self, a: Expr | Array, b: Expr | Array) -> bool:
        """Once flattened, an array is a pointer, and its rank says nothing."""
        if isinstance(a, Array) and isinstance(b, Array):
            return a.dtype == b.dtype and (a.type.rank == b.type.rank or self.level is not Level.LOGICAL)
        return a.dtype == b.dtype and isinstance(a, Array) == isinstance(b, Array)


def _check_loop_header(loop: nodes.Loop) -> None:
    match loop:
        case nodes.While(condition):
            require_type(condition, BOOL, "a condition")
        case nodes.For(var, start, stop, step):
            _check_span(var, start, stop)
            require(step != 0, "a step cannot be zero")
            if loop.stride is not None:
                require_type(loop.stride, var.dtype, f"the stride of `{var.name}`")
                require(step == 1, "a loop has a step or a stride, not both")
        case nodes.Lanes(var, start, stop, width, _, groups):
            _check_span(var, start, stop)
            require(width > 0 and groups > 0, "`width` and `groups` must be positive")
        case nodes.Parallel(variables, starts, stops):
            require(len(variables) == len(starts) == len(stops) > 0, "each axis needs a start and a stop")
            for span in zip(variables, starts, stops, strict=True):
                _check_span(*span)


def _check_span(var: Var, start: Expr, stop: Expr) -> None:
    require_integers([var], "a loop variable")
    require(not var.mutable, f"the loop variable `{var.name}` is mutable")
    require_type(start, var.dtype, f"the start of `{var.name}`")
    require_type(stop, var.dtype, f"the stop of `{var.name}`")


def _check_reduction(op: str, value: Expr) -> None:
    require(op in REDUCTIONS, f"`{op}` is not a reduction")
    check_operand_type(op, value.dtype)


def _check_message(message: Message, values: Sequence[Expr]) -> None:
    require(len(message.types) == len(values), "a message needs one type for each value")
    for value in values:
        is_shown = not value.dtype.is_vector and not value.dtype.is_narrow_float
        require(is_shown, f"a message cannot show {value.dtype}")


def _leaves(results: Results) -> Iterator[Result]:
    if isinstance(results, Result):
        yield results
    elif results is not None:
        for part in results:
            yield from _leaves(part)


def _returned_for(leaf: Result, is_flat: bool) -> list[str]:
    if leaf.rank is None:
        return ["scalar"]
    return ["array"] + ["scalar"] * (1 + 2 * leaf.rank if is_flat else 0)
