"""Python's statements."""

from __future__ import annotations

import ast

from dslc.dsl import arrays, gathers, loops, reductions
from dslc.dsl.assignment import assign, bind, frozen, place_of, write
from dslc.dsl.conditions import assume, condition, conjuncts
from dslc.dsl.context import Context, DeadEnd, Edge
from dslc.dsl.conversions import negation
from dslc.dsl.expressions import arithmetic, lookup, sequence
from dslc.dsl.flow import branch, fork, merge, straight
from dslc.dsl.grids import parallel_loop
from dslc.dsl.inlining import closure
from dslc.dsl.liveness import assigned
from dslc.dsl.messages import fail
from dslc.dsl.refusals import refuse
from dslc.dsl.returns import leave
from dslc.dsl.stores import require_in_place
from dslc.dsl.values import NONE, ArrayValue, Grid, Static


def execute(cx: Context, node: ast.stmt) -> None:
    if reductions.reduce(cx, node):
        return
    match node:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            _assign(cx, target, value)
        case ast.Assign(targets, value):
            result = frozen(cx, cx.evaluate(value))
            for target in targets:
                assign(cx, target, result)
        case ast.AugAssign():
            _augment(cx, node)
        case ast.If():
            _if(cx, node)
        case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
            raise cx.error("a kernel's loops cannot have an `else`", "set a flag before `break`, and test it")
        case ast.For():
            iterable = sequence(cx, node.iter)
            if isinstance(iterable, Grid):
                parallel_loop(cx, node, iterable)
            else:
                loops.for_loop(cx, node, iterable)
        case ast.While():
            loops.while_loop(cx, node)
        case ast.Break() | ast.Continue():
            raise loops.leave_iteration(cx, goes_on=isinstance(node, ast.Continue))
        case ast.Return(returned):
            raise leave(cx, cx.evaluate(returned, "result") if returned else NONE)
        case ast.Assert():
            _assert(cx, node)
        case ast.Raise(ast.expr() as exception, None):
            raise _raise(cx, exception)
        case ast.FunctionDef(name, decorator_list=[]):
            bind(cx, name, closure(cx, node))
        case ast.Pass() | ast.AnnAssign() | ast.Expr(ast.Constant()):
            pass
        case ast.Expr(value):
            cx.evaluate(value)
        case _:
            raise refuse(cx, node)


def _assign(cx: Context, target: ast.expr, value: ast.expr) -> None:
    if isinstance(target, ast.Tuple | ast.List):
        assign(cx, target, sequence(cx, value))
    else:
        assign(cx, target, cx.evaluate(value, target.id if isinstance(target, ast.Name) else None))


def _augment(cx: Context, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Subscript):
        with cx.located(target):
            place = place_of(cx, target)
    elif not isinstance(target, ast.Name):
        assign(cx, target, NONE)  # refuses
        return
    else:
        with cx.located(target):
            current = lookup(cx, target.id)
        if not isinstance(current, ArrayValue):
            bind(cx, target.id, arithmetic(cx, node.op, current, cx.evaluate(node.value)))
            return
        place = current  # NumPy changes an array in place
    if isinstance(place, ArrayValue) and not place.shape:
        place = arrays.Element(place, ())
    old = gathers.read(cx, place)
    new = arithmetic(cx, node.op, old, cx.evaluate(node.value))
    if isinstance(old, ArrayValue):
        require_in_place(cx, new, old, "this operator")
    write(cx, place, new)


def _if(cx: Context, node: ast.If) -> None:
    frame = cx.frame
    # With no `else`, `a and b` is two nested tests, so that the body knows what each has shown.
    tests = [node.test] if node.orelse else conjuncts(node.test)
    otherwise = straight(cx, lambda: cx.execute(node.orelse))

    def decide(holds: ast.expr, rest: list[ast.expr]) -> list[Edge]:
        return branch(cx, condition(cx, holds), lambda: then(rest), otherwise)

    def then(rest: list[ast.expr]) -> list[Edge]:
        if not rest:
            return straight(cx, lambda: cx.execute(node.body))()
        if len(rest) == 1 and reductions.reduce(cx, ast.If(rest[0], node.body, [])):
            return otherwise()
        with cx.deeper():
            return decide(rest[0], rest[1:])

    first = condition(cx, tests[0])
    start = fork(cx, assigned([node]))
    outer_homes, frame.homes = frame.homes, start.homes
    try:
        edges = branch(cx, first, lambda: then(tests[1:]), otherwise)
    finally:
        frame.homes = outer_homes
    merge(cx, start, edges, frame.liveness.after[node])


def _assert(cx: Context, node: ast.Assert) -> None:
    def failure() -> list[Edge]:
        fail(cx, Static(AssertionError), cx.evaluate(node.msg) if node.msg else None)
        raise DeadEnd

    for test in conjuncts(node.test):
        holds = condition(cx, test)
        start = fork(cx)
        merge(cx, start, branch(cx, negation(holds), failure, straight(cx, lambda: None)), None)
        assume(cx, holds)


def _raise(cx: Context, exception: ast.expr) -> DeadEnd:
    if not isinstance(exception, ast.Call):
        fail(cx, cx.evaluate(exception), None)
    elif len(exception.args) > 1 or exception.keywords:
        raise cx.error("an exception in a kernel takes one message", "put the values in an f-string")
    else:
        kind = cx.evaluate(exception.func)
        fail(cx, kind, cx.evaluate(exception.args[0]) if exception.args else None)
    return DeadEnd()
