"""Branches and jumps. The IR has no `goto`, so a path that jumps ahead skips what lies between."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain, compress
from operator import is_not

from dslc.dsl.context import Context, DeadEnd, Edge, Label, OpenBlock, Pending, flatten
from dslc.dsl.conversions import negation, select
from dslc.dsl.joins import Outside, common_form, make_slot, move, unassigned
from dslc.dsl.liveness import Names
from dslc.dsl.values import NONE, Literal, Scalar, Unset, Value
from dslc.ir.build import FALSE, TRUE, op
from dslc.ir.nodes import Assign, Break, Const, Expr, If, Let, Var
from dslc.ir.types import BOOL

Path = Callable[[], list[Edge]]


@dataclass(frozen=True, slots=True)
class Fork:
    """The state before a construct whose paths meet again after it."""

    opening: OpenBlock  # for the variables of the join
    block: OpenBlock
    names: dict[str, Value]
    homes: dict[str, Var]
    facts: dict[Expr, Const]
    jump_count: int


def fork(cx: Context, joined: Iterable[str] = ()) -> Fork:
    """Those of the `joined` names that already have a mutable variable keep it as their home."""
    frame = cx.frame
    homes = dict(frame.homes)
    for name in joined:
        match frame.names.get(name):
            case Scalar(Var(mutable=True) as var):
                homes[name] = var
    opening = cx.reserve()
    return Fork(opening, cx.block, dict(frame.names), homes, cx.facts, len(cx.jumps))


def edge_here(cx: Context, value: Value = NONE, block: OpenBlock | None = None) -> Edge:
    return Edge(
        cx.block if block is None else block, dict(cx.frame.names), cx.facts, len(cx.loops), cx.at, value
    )


def straight(cx: Context, action: Callable[[], Value | None]) -> Path:
    """The path that does `action`, which ends with the value that it gives."""

    def path() -> list[Edge]:
        value = action()
        return [edge_here(cx, value or NONE)]

    return path


def follow(cx: Context, block: OpenBlock, path: Path) -> list[Edge]:
    """Translates `path` into `block`, and then forgets what it assigned and assumed."""
    frame, facts = cx.frame, cx.facts
    names, frame.names = frame.names, dict(frame.names)
    try:
        with cx.inside(block):
            return path()
    except DeadEnd:
        return []
    finally:
        frame.names, cx.facts = names, facts


def branch(cx: Context, condition: Expr, then: Path, otherwise: Path) -> list[Edge]:
    """Emits an `If`, and returns the ends of the paths that come out of it."""
    if isinstance(condition, Const):
        return then() if condition.value else otherwise()
    first: OpenBlock = []
    second: OpenBlock = []
    start = len(cx.jumps)
    first_edges = follow(cx, first, then)
    first_leaves = not first_edges and not _falling(cx, start)
    start = len(cx.jumps)
    second_edges = follow(cx, second, otherwise)
    if first_leaves:
        _emit_early_exit(cx, condition, first, second)
    elif not second_edges and not _falling(cx, start):
        _emit_early_exit(cx, negation(condition), second, first)
    else:
        cx.emit(If(condition, (Pending(first),), (Pending(second),)))
    return first_edges + second_edges


def _emit_early_exit(cx: Context, condition: Expr, exit: OpenBlock, rest: OpenBlock) -> None:
    """No path comes back from `exit`, so `rest` needs no `else` around it."""
    cx.emit(If(condition, (Pending(exit),)))
    cx.emit(Pending(rest))


def _falling(cx: Context, start: int) -> list[Label]:
    """The labels of the jumps since `start` whose paths arrive here, having no loop to break out of."""
    labels = dict.fromkeys(label for label, _ in cx.jumps[start:])
    return [label for label in labels if label and label.loop_depth == len(cx.loops)]


def merge(cx: Context, start: Fork, edges: list[Edge], live: Names | None, what: str = "this value") -> Value:
    """Goes on from where `edges` meet, with the `live` names joined, and returns their joined value.

    With `live` None, the paths have assigned nothing that matters.
    """
    if not edges:
        raise DeadEnd
    if len(edges) == 1 and edges[0].loop_depth == len(cx.loops):
        cx.block, cx.frame.names, cx.facts = edges[0].block, edges[0].names, edges[0].facts
        return edges[0].value
    outside = Outside(cx, start.names.values())
    with cx.inside(start.opening):
        form = common_form(cx, what, [edge.value for edge in edges], outside)
        result = make_slot(cx, "result", form, temporary=True)
    if isinstance(result, Unset):
        raise cx.error(result.cause, result.fix)
    changed = [] if live is None else _changed(start, edges)
    slots = join_names(cx, start, edges, [name for name in changed if live and name in live])
    for edge in edges:
        settle(cx, edge, slots, (result, edge.value))
    cx.block, cx.facts = start.block, start.facts
    cx.frame.names = start.names | {name: unassigned(name) for name in changed} | slots
    _skip_if_jumped(cx, _falling(cx, start.jump_count))
    return result


def _changed(start: Fork, edges: list[Edge]) -> list[str]:
    before = start.names.get
    names = (
        compress(edge.names, map(is_not, edge.names.values(), map(before, edge.names))) for edge in edges
    )
    return list(dict.fromkeys(chain.from_iterable(names)))


def join_names(cx: Context, start: Fork, edges: list[Edge], names: Iterable[str]) -> dict[str, Value]:
    """A slot for each of `names`, which can hold its value on any of `edges`."""
    outside = Outside(cx, start.names.values())
    slots = {}
    with cx.inside(start.opening):
        for name in names:
            values = [edge.names.get(name) or unassigned(name) for edge in edges]
            slots[name] = make_slot(
                cx, name, common_form(cx, f"`{name}`", values, outside), start.homes.get(name)
            )
    return slots


def settle(cx: Context, edge: Edge, slots: dict[str, Value], *others: tuple[Value, Value]) -> None:
    """Ends `edge` by moving its values into `slots`."""
    outer, cx.at = cx.at, edge.at
    with cx.inside(edge.block):
        move(cx, [*((slot, edge.names.get(name, slot)) for name, slot in slots.items()), *others])
    cx.at = outer


def choose(cx: Context, condition: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """The value of one of two computations, of which only that one runs."""
    start = fork(cx)
    size = len(cx.block)
    edges = branch(cx, condition, straight(cx, then), straight(cx, otherwise))
    match [edge.value for edge in edges], cx.block[size:]:
        case [Literal() | Scalar() as first, Literal() | Scalar() as second], [If(_, one, other)]:
            if not flatten(one + other):
                cx.block.pop()
                return select(cx, condition, first, second)
    return merge(cx, start, edges, None)


# Jumps to labels


def jump(cx: Context, label: Label, value: Value = NONE) -> DeadEnd:
    leaves_loop = len(cx.loops) > label.loop_depth
    cx.jumps.append((label, edge_here(cx, value, cx.reserve() if leaves_loop else None)))
    if leaves_loop:
        cx.emit(Break())
    return DeadEnd()


def region(cx: Context, label: Label, path: Path, live: Names | None, what: str = "this value") -> Value:
    """Translates `path`, from which jumps to `label` lead to its end."""
    start = fork(cx)
    edges = follow(cx, cx.block, path)
    recent = cx.jumps[start.jump_count :]
    cx.jumps[start.jump_count :] = [(target, edge) for target, edge in recent if target is not label]
    jumped = [edge for target, edge in recent if target is label]
    if label.flag:
        start.opening.append(Let(label.flag, FALSE, at=cx.at))
        for edge in jumped:
            edge.block.append(Assign(label.flag, TRUE, at=edge.at))
    return merge(cx, start, jumped + edges, live, what)


def resume_after_loop(cx: Context, start: Fork, *, can_finish: bool) -> None:
    """A jump out of a loop has only broken out of it, and must go on to its label."""
    labels = [label for label in dict.fromkeys(label for label, _ in cx.jumps[start.jump_count :]) if label]
    if further := [label for label in labels if label.loop_depth < len(cx.loops)]:
        cx.emit(If(_any_flag(further), (Break(at=cx.at),)))
    if not can_finish:
        raise DeadEnd
    _skip_if_jumped(cx, _falling(cx, start.jump_count))


def _skip_if_jumped(cx: Context, labels: list[Label]) -> None:
    if labels:
        rest: OpenBlock = []
        cx.emit(If(negation(_any_flag(labels)), (Pending(rest),)))
        cx.block = rest


def _any_flag(labels: list[Label]) -> Expr:
    flags: list[Expr] = []
    for label in labels:
        label.flag = label.flag or Var(label.name, BOOL, mutable=True)
        flags.append(label.flag)
    return reduce(lambda first, second: op("or", first, second), flags)
