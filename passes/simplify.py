"""Folds constants, propagates copies and tidies control flow.

Before:   h = image_shape0; t = i < h - 0; if t: t = j < 2 + 2; if not t: pass else: f(h)
After:    t = i < h and j < 4; if t: f(h)             with the extent itself now called `h`

A mutable variable that nothing assigns becomes immutable. Any other replaces a temporary copy of it
only until its next assignment. Expressions change by the exact identities in `algebra`. A branch that
merely picks a value becomes an expression if its arms are cheap, load nothing and cannot trap, since
both are then evaluated.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from dslc.ir import build
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import (
    Accumulate,
    Assign,
    Bind,
    Block,
    Break,
    Check,
    Const,
    Continue,
    Expr,
    For,
    Holds,
    If,
    Lanes,
    Let,
    Level,
    Loop,
    Parallel,
    Program,
    Return,
    Stmt,
    Store,
    Var,
    While,
)
from dslc.ir.visit import (
    map_blocks,
    map_bodies,
    map_expressions,
    mentioned,
    rewrite,
    subexpressions,
    substitute,
    substitute_in,
    symbols,
    walk,
)
from dslc.passes.algebra import make, simplify_node, split_offset
from dslc.passes.effects import all_statements, effects_of
from dslc.passes.expressions import can_speculate, cost, is_pinned, is_stable, without_proofs

_MAX_CHOICE_NODES = 128  # a run of branches must not make one expression of any depth
_MAX_ARM_COST = 8  # beyond this, a branch is cheaper than evaluating an arm in vain


def simplify(program: Program, hardware: Hardware) -> Program:
    assigned = _assigned(program)
    while True:
        program = _adopt_names(program, assigned)
        program = _simplify_bodies(program, assigned)
        # Removing a variable's last assignment frees it to be propagated.
        before, assigned = assigned, _assigned(program)
        if assigned == before:
            return program


def _assigned(program: Program) -> set[Var]:
    bodies = (program.body, *(kernel.body for kernel in program.kernels))
    return effects_of(stmt for body in bodies for stmt in body).assigns


def _simplify_bodies(program: Program, assigned: set[Var]) -> Program:
    return map_bodies(program, lambda body: _Simplifier(program, assigned).block(body))


def _adopt_names(program: Program, assigned: set[Var]) -> Program:
    """Names each extent and temporary after the first copy that the user made, which is about to go."""
    extents = {extent for param in program.params for extent in param.shape}
    given = {symbol for param in program.params for symbol in (param.symbol, *param.strides)}
    renamed: dict[Var, Var] = {}
    copies: dict[Var, Var] = {}
    for stmt in all_statements(program):
        match stmt:
            case Let(var, Var() as value) if var not in assigned and value not in assigned:
                source = copies[var] = copies.get(value, value)
                if not var.temporary and (source.temporary or source in extents) and source not in given:
                    renamed.setdefault(source, replace(source, name=var.name, temporary=False))
    return _rename(program, renamed) if renamed else program


def _rename(program: Program, renamed: dict[Var, Var]) -> Program:
    params = tuple(replace(p, shape=tuple(renamed.get(n, n) for n in p.shape)) for p in program.params)
    guards = tuple(
        Holds(substitute_in(guard.condition, renamed)) if isinstance(guard, Holds) else guard
        for guard in program.guards
    )
    kernels = tuple(
        replace(kernel, params=tuple(renamed.get(p, p) if isinstance(p, Var) else p for p in kernel.params))
        for kernel in program.kernels
    )
    program = replace(program, params=params, guards=guards, kernels=kernels)
    return map_bodies(program, lambda body: substitute(body, renamed))


class _Simplifier:
    """One sweep over one body."""

    def __init__(self, program: Program, assigned: set[Var]) -> None:
        self._fast_math = program.options.fast_math
        self._level = program.level
        self._keeps_users_branches = "select" in program.options.disable
        self._assigned = assigned
        self._values: dict[Var, Expr] = {}
        self._copies: dict[Var, list[Var]] = defaultdict(list)  # of a mutable variable's present value

    def block(self, block: Block) -> Block:
        done: list[Stmt] = []
        for stmt in block:
            if isinstance(stmt, Loop) and self._copies:
                self._forget_copies(effects_of(stmt.body).assigns)
            for new in self._statement(map_expressions(stmt, self._expression)):
                if not (isinstance(new, If) and _absorb_choice(done, new, self._keeps_users_branches)):
                    done.append(new)
            if done and self._never_completes(done[-1]):
                break
        return tuple(done)

    def _forget_copies(self, variables: Iterable[Var]) -> None:
        for var in variables:
            for copy in self._copies.pop(var, ()):
                del self._values[copy]

    def _expression(self, expr: Expr) -> Expr:
        return rewrite(expr, self._node)

    def _node(self, node: Expr) -> Expr:
        if isinstance(node, Var):
            return self._values.get(node, node)
        return simplify_node(node, fast_math=self._fast_math)

    def _statement(self, stmt: Stmt) -> Block:
        """`stmt`'s own expressions are already simple."""
        match stmt:
            case Let(var) if var not in self._assigned:
                return self._let(stmt)
            case Assign(var, value) if value is var:
                return ()
            case Assign(var) | Accumulate(var):
                self._forget_copies([var])
            case Bind(targets, sources) if targets == sources:
                return ()
            case Check(Const(True)) | Store(mask=Const(False)):
                return ()
            case Store():
                return (_without_constant_flags(stmt),)
            case If():
                return self._if(stmt)
            case For() | While() | Parallel() | Lanes():
                return self._loop(stmt)
        return (stmt,)

    def _let(self, let: Let) -> Block:
        # A temporary such as `i + 1` reads better in place, where its constant may join others.
        base = split_offset(let.value)[0] if let.var.temporary and let.var.dtype.is_integer else let.value
        if is_stable(base) and (base is let.value or not base.dtype.is_vector):
            self._values[let.var] = let.value
            return ()
        if let.var.mutable:
            self._values[let.var] = frozen = replace(let.var, mutable=False)
            return (replace(let, var=frozen),)
        if let.var.temporary and isinstance(let.value, Var):
            self._values[let.var] = let.value
            self._copies[let.value].append(let.var)
        return (let,)

    def _if(self, stmt: If) -> Block:
        if isinstance(stmt.condition, Const):
            return self.block(stmt.then if stmt.condition.value else stmt.otherwise)
        return _tidy_if(map_blocks(stmt, self.block))

    def _loop(self, loop: Loop) -> Block:
        if _never_runs(loop):
            return ()
        loop = replace(loop, body=_without_last_continue(self.block(loop.body)))
        if isinstance(loop, While):
            loop = with_leading_break_as_condition(loop)
            return () if _never_runs(loop) else (loop,)
        return (loop,) if loop.body else ()

    def _never_completes(self, stmt: Stmt) -> bool:
        match stmt:
            case If(_, [*_, last_of_then], [*_, last_of_otherwise]):
                return self._never_completes(last_of_then) and self._never_completes(last_of_otherwise)
            case Check(Const(False)):
                return self._level is Level.LOGICAL  # below it, a failed thread may have barriers to reach
        return isinstance(stmt, Break | Continue | Return)


def _without_constant_flags(store: Store) -> Store:
    if isinstance(store.mask, Const):
        store = replace(store, mask=None)
    return replace(store, streaming=None) if store.streaming == build.FALSE else store


# Branches


def _tidy_if(stmt: If) -> Block:
    if stmt.then:
        return (stmt,)
    return (If(make("not", stmt.condition), stmt.otherwise, at=stmt.at),) if stmt.otherwise else ()


def _absorb_choice(done: list[Stmt], branch: If, only_temporaries: bool) -> bool:
    """Turns `t = a; if c: t = b`, with the first at the end of `done`, into `t = b if c else a`."""
    if len(branch.then) != 1 or not isinstance(branch.then[0], Assign):
        return False
    var = branch.then[0].var
    if only_temporaries and not var.temporary:
        return False
    position = fresh_definition(done, var)
    arms = _arm_value(branch.then, var), _arm_value(branch.otherwise, var)
    if position is None or var.dtype.is_vector or arms[0] is None or arms[1] is None:
        return False
    let = done[position]
    assert isinstance(let, Let)
    choice = make("select", branch.condition, without_proofs(arms[0]), without_proofs(arms[1]))
    if not isinstance(let.value, Var | Const) and sum(symbol is var for symbol in symbols(choice)) > 1:
        return False  # it would repeat the first value
    if sum(1 for _ in subexpressions(let.value)) > _MAX_CHOICE_NODES:
        return False
    del done[position]
    done.append(replace(let, value=rewrite(substitute_in(choice, {var: let.value}), simplify_node)))
    return True


def fresh_definition(done: list[Stmt], var: Var) -> int | None:
    """The position of the `Let` of `var`, if it may as well be the last statement."""
    for position in reversed(range(max(len(done) - 8, 0), len(done))):
        stmt = done[position]
        if isinstance(stmt, Let) and stmt.var is var:
            is_last = position == len(done) - 1
            return position if is_stable(stmt.value) or (is_last and not is_pinned(stmt.value)) else None
        if any(var in mentioned(inner) for inner in walk([stmt])):
            break
    return None


def _arm_value(arm: Block, var: Var) -> Expr | None:
    """What `var` holds after `arm`, if that is all the arm does and it may be evaluated regardless."""
    match arm:
        case []:
            return var
        case [Assign(target, value)] if target is var and cost(value) <= _MAX_ARM_COST:
            return value if can_speculate(value) else None
    return None


# Loops


def _never_runs(loop: Loop) -> bool:
    match loop:
        case While(condition):
            return condition == build.FALSE
        case Parallel(_, starts, stops):
            return any(
                make("lt", start, stop) == build.FALSE for start, stop in zip(starts, stops, strict=True)
            )
    return runs_once(loop) == build.FALSE


def runs_once(loop: For | Lanes) -> Expr:
    """The condition that `loop` has at least one iteration."""
    backwards = isinstance(loop, For) and loop.step < 0
    return make("lt" if backwards else "gt", loop.stop, loop.start)


def _without_last_continue(body: Block) -> Block:
    match body:
        case [*rest, Continue()]:
            return _without_last_continue(tuple(rest))
        case [*rest, If() as branch]:
            return (*rest, *_tidy_if(map_blocks(branch, _without_last_continue)))
    return body


def with_leading_break_as_condition(loop: While) -> While:
    """`while True: if not c: break; ...` is `while c: ...`."""
    match loop:
        case While(Const(True), [If(condition, [Break()], otherwise), *rest]):
            return While(make("not", condition), (*otherwise, *rest), at=loop.at)
    return loop
