"""Every look that compiling takes at a Python object, as a list that can be replayed.

The front end reaches arguments, globals, closure values, attributes and items only through
`Captures.read`. Replaying those reads on a later call, and comparing what they find, tells whether
the compiled code still stands, with no parsing. This module loads no compiler code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any


class Step(IntEnum):
    KERNEL = 0  # the function being compiled
    ARGUMENT = 1  # `key` is the parameter's position, once keywords and defaults are bound
    GLOBAL = 2  # `key` in the globals of the function `parent`, or else in its builtins
    CELL = 3  # the closure cell number `key` of the function `parent`
    ATTRIBUTE = 4
    ITEM = 5


@dataclass(frozen=True, slots=True)
class Read:
    """A `runtime` read supplies a parameter, so only its type shapes the code."""

    step: Step
    parent: int | None = None
    key: Any = None  # a literal: a string, a number, None, or a tuple of them
    runtime: bool = False


MISSING = object()  # the value of a read that found nothing
PARCEL = "__dslc_parcel__"  # a global of unpickled functions: the same object for those of one pickle


class Captures:
    """The reads of one call, and what each found. Read 0 is the kernel; its arguments follow."""

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self.reads = [Read(Step.KERNEL), *(Read(Step.ARGUMENT, key=n) for n in range(len(arguments)))]
        self.values = [function, *arguments]
        self._known: dict[tuple[Step, int, str], int] = {}

    def read(self, step: Step, parent: int, key: Any) -> int:
        """Takes one step from the value of read `parent`, and returns the new read's index.

        A step that raises is recorded too, since compiling may go on another way because of it.
        """
        route = step, parent, repr(key)
        if route not in self._known:
            self.reads.append(Read(step, parent, key))
            self.values.append(MISSING)
            self.values[-1] = follow(step, self.values[parent], key)
            self._known[route] = len(self.reads) - 1
        return self._known[route]

    def pass_at_runtime(self, index: int) -> None:
        self.reads[index] = replace(self.reads[index], runtime=True)


def replay(reads: Sequence[Read], function: Any, arguments: tuple[Any, ...]) -> list[Any]:
    """What the reads of an earlier call find in this one."""
    values = [function, *arguments]
    for read in reads[len(values) :]:
        try:
            values.append(follow(read.step, values[read.parent or 0], read.key))
        except Exception:  # a property or `__getitem__` may raise anything
            values.append(MISSING)
    return values


def follow(step: Step, holder: Any, key: Any) -> Any:
    """Raises whatever Python does where there is nothing to find."""
    if step is Step.GLOBAL:
        return holder.__globals__[key] if key in holder.__globals__ else holder.__builtins__[key]
    if step is Step.CELL:
        return holder.__closure__[key].cell_contents
    return getattr(holder, key) if step is Step.ATTRIBUTE else holder[key]
