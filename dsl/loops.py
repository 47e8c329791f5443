"""Loops that run in order. The types of what they carry are found by translating until none changes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from dslc.dsl.assignment import assign, rebound
from dslc.dsl.conditions import condition, conjuncts
from dslc.dsl.context import Context, DeadEnd, Edge, Label, Loop, OpenBlock, Pending
from dslc.dsl.conversions import expression, negation
from dslc.dsl.flow import (
    Fork,
    branch,
    edge_here,
    follow,
    fork,
    jump,
    merge,
    region,
    resume_after_loop,
    settle,
    straight,
)
from dslc.dsl.iterables import safe_bound, series_of
from dslc.dsl.joins import Form, Outside, common_form, make_slot, unassigned
from dslc.dsl.liveness import names_read, own_nodes
from dslc.dsl.operators import compare
from dslc.dsl.promotion import PYTHON_INT, Type
from dslc.dsl.values import Literal, Number, Range, Scalar, Series, Value
from dslc.ir import limits
from dslc.ir.build import TRUE, const
from dslc.ir.nodes import Block, Break, Const, Continue, Expr, For, Stmt, Var, While
from dslc.ir.types import I64


def for_loop(cx: Context, node: ast.For, iterable: Value) -> None:
    counter = Var(node.target.id if isinstance(node.target, ast.Name) else "k", I64)
    position = Scalar(counter, PYTHON_INT)
    stride: Expr | None = None
    if isinstance(iterable, Range) and isinstance(iterable.step, Literal) and iterable.step.value:
        step = int(iterable.step.value)
        start = expression(cx, iterable.start)
        stop = expression(cx, iterable.stop)
        if abs(step) > 1:
            safe_bound(cx, iterable.stop)
            safe_bound(cx, iterable.step)
        item: Callable[[Number], Value] | None = None
    elif isinstance(iterable, Range) and cx.is_grid_stride(expression(cx, iterable.step)):
        start, stop = safe_bound(cx, iterable.start), safe_bound(cx, iterable.stop)
        step, stride, item = 1, expression(cx, iterable.step), None
    else:
        series = series_of(cx, iterable)
        if series.limit is not None:
            _unroll(cx, node, series, series.limit)
            return
        counter = Var("k", I64)
        position = Scalar(counter, PYTHON_INT)
        start, stop, step, item = const(0), expression(cx, series.length), 1, series.item
    if cx.is_modest(start) and cx.is_modest(stop):
        cx.mark_modest(counter)

    def iteration() -> None:
        set_target(cx, node.target, item(position) if item else position)
        cx.execute(node.body)

    runs = _runs(start, stop, step)
    if runs is not False:
        loop = partial(For, counter, start, stop, step, stride=stride)
        _repeat(cx, node, iteration, loop, ends=True, runs=bool(runs))


def _runs(start: Expr, stop: Expr, step: int) -> bool | None:
    if isinstance(start, Const) and isinstance(stop, Const):
        return (stop.value - start.value) * step > 0
    return None


def set_target(cx: Context, target: ast.expr, value: Value) -> None:
    """A counter that already has the target's name stands for it, with no copy."""
    match target, value:
        case ast.Name(name), Scalar(Var(mutable=False, temporary=False) as var) if var.name == name:
            cx.frame.names[name] = value
        case _:
            assign(cx, target, value)


def while_loop(cx: Context, node: ast.While) -> None:
    def stop() -> list[Edge]:
        raise leave_iteration(cx, goes_on=False)

    def iteration() -> None:
        for test in conjuncts(node.test):
            fails = negation(condition(cx, test))
            start = fork(cx)
            merge(cx, start, branch(cx, fails, stop, straight(cx, lambda: None)), None)
        cx.execute(node.body)

    _repeat(cx, node, iteration, partial(While, TRUE), ends=False, runs=True)


def leave_iteration(cx: Context, *, goes_on: bool) -> DeadEnd:
    """`continue` if the loop `goes_on`, and else `break`."""
    loop = cx.frame.exits[-1]
    if isinstance(loop, tuple):
        return jump(cx, loop[goes_on])
    if loop.is_parallel and not goes_on:
        raise cx.error(
            "`break` cannot leave a `parallel` loop, whose iterations have no order",
            "set a flag with `found = True`, take a `min` of positions as argmin does, or loop over `range`",
        )
    (loop.continues if goes_on else loop.breaks).append(edge_here(cx, block=cx.reserve()))
    cx.emit(Continue() if goes_on else Break())
    return DeadEnd()


@contextmanager
def _within(cx: Context, exit: Loop | tuple[Label, Label], homes: dict[str, Var]) -> Iterator[None]:
    frame, depth = cx.frame, len(cx.loops)
    limits.LOOP_DEPTH.check(depth + isinstance(exit, Loop), cx.at)
    outer_homes, frame.homes = frame.homes, homes
    frame.exits.append(exit)
    cx.loops += [exit] if isinstance(exit, Loop) else []
    try:
        yield
    finally:
        frame.homes = outer_homes
        frame.exits.pop()
        del cx.loops[depth:]


def loop_body(
    cx: Context, loop: Loop, names: dict[str, Value], homes: dict[str, Var], iteration: Callable[[], None]
) -> tuple[Block, list[Edge]]:
    """One iteration, which starts with these `names`, and the paths that go on to the next."""

    def begin() -> None:
        cx.frame.names |= names
        iteration()

    body: OpenBlock = []
    with _within(cx, loop, homes):
        edges = follow(cx, body, straight(cx, begin))
    return (Pending(body),), edges + loop.continues


def _repeat(
    cx: Context,
    node: ast.For | ast.While,
    iteration: Callable[[], None],
    make_loop: Callable[[Block], Stmt],
    *,
    ends: bool,
    runs: bool,
) -> None:
    """`ends` says that the loop can end between iterations, and `runs` that there is a first one."""
    changed = rebound(cx, node)
    start = fork(cx, changed)
    entry = edge_here(cx, block=cx.reserve())
    unset: dict[str, Value] = {name: unassigned(name) for name in changed}
    carried = [name for name in changed if name in cx.frame.liveness.head[node]]
    arriving = [entry]
    forms = _forms(cx, start, arriving, carried)
    while True:
        start.opening.clear()
        del cx.jumps[start.jump_count :]
        with cx.inside(start.opening):
            slots = {name: make_slot(cx, name, form, start.homes.get(name)) for name, form in forms.items()}
        loop = Loop(is_parallel=False)
        body, again = loop_body(cx, loop, unset | slots, start.homes | _homes(slots), iteration)
        arriving += again
        assumed, forms = forms, _forms(cx, start, arriving, carried)
        if forms == assumed:
            break
    for name, form in forms.items():
        refuse_narrow_sum(cx, node, name, entry.names.get(name), form)

    ending = ([] if runs else [entry]) + again if ends else []
    leaving = ending + loop.breaks
    needed = [name for name in carried if leaving and name in cx.frame.liveness.after[node]]
    with cx.inside(start.opening):
        results = {
            name: slots[name] if form == forms[name] else make_slot(cx, name, form)
            for name, form in _forms(cx, start, leaving, needed).items()
        }
    apart = {name: slot for name, slot in results.items() if slot is not slots[name]}
    for edge in (entry, *again):
        is_ending = any(edge is other for other in ending)
        settle(
            cx,
            edge,
            slots,
            *((slot, edge.names.get(name, slot)) for name, slot in apart.items() if is_ending),
        )
    for edge in loop.breaks:
        settle(cx, edge, results)
    cx.emit(make_loop(body))
    cx.frame.names = start.names | unset | results
    resume_after_loop(cx, start, can_finish=bool(leaving))


def _forms(cx: Context, start: Fork, edges: list[Edge], names: list[str]) -> dict[str, Form]:
    outside = Outside(cx, start.names.values())
    return {
        name: common_form(
            cx,
            f"`{name}`",
            [edge.names.get(name) or unassigned(name) for edge in edges],
            outside,
            varies=True,
        )
        for name in names
    }


def _homes(slots: dict[str, Value]) -> dict[str, Var]:
    variables = {name: slot.expr for name, slot in slots.items() if isinstance(slot, Scalar)}
    return {name: var for name, var in variables.items() if isinstance(var, Var)}


def refuse_narrow_sum(cx: Context, loop: ast.stmt, name: str, first: Value | None, form: Form) -> None:
    """Python would do the same, but nobody who writes `total = 0` means it."""
    if not (isinstance(first, Number) and first.type.weak and first.type.dtype.is_integer):
        return
    if not (isinstance(form, Type) and form.dtype.is_integer and form.dtype.bits <= 16):
        return
    for node in own_nodes([loop]):
        match node:
            case ast.AugAssign(ast.Name(target), ast.Add() | ast.Sub()) if target == name:
                pass
            case ast.Assign([ast.Name(target)], ast.BinOp(op=ast.Add() | ast.Sub()) as value) if (
                target == name and name in names_read(value)
            ):
                pass
            case _:
                continue
        with cx.located(node):
            raise cx.error(
                f"the sum `{name}` starts as a Python int and takes the type {form}, so it would wrap",
                f"start it at i64(0) or add int(...) of each term; start it at {form}(0) to let it wrap",
            )


def _unroll(cx: Context, node: ast.For, series: Series, limit: int) -> None:
    liveness = cx.frame.liveness
    done = Label("done", len(cx.loops))

    def stop() -> list[Edge]:
        raise jump(cx, done)

    def iteration(position: Literal) -> None:
        is_past = expression(cx, compare(cx, "ge", position, series.length))
        start = fork(cx)
        merge(cx, start, branch(cx, is_past, stop, straight(cx, lambda: None)), None)
        assign(cx, node.target, series.item(position))
        cx.execute(node.body)

    def every_iteration() -> None:
        for position in range(limit):
            skipped = Label("skipped", len(cx.loops))
            with _within(cx, (done, skipped), cx.frame.homes):
                region(cx, skipped, straight(cx, partial(iteration, Literal(position))), liveness.head[node])

    region(cx, done, straight(cx, every_iteration), liveness.after[node])
