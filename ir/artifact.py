"""What compiling gives the runtime. A leaf: plain data, with no compiler behind it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from dslc.ir.errors import Location


class Version(Enum):
    """The versions of one variant. A call runs the first whose guards hold."""

    FAST = "fast"  # no overlap, 32-bit indices, and bounds tested once at launch
    CHECKED = "checked"  # no overlap; any size, and checks stay where they cannot be proved
    GENERAL = "general"  # assumes nothing


@dataclass(frozen=True, slots=True)
class Message:
    """The text of a `print` or of an error, with a `str.format` field for each run-time value.

    `types` says how each value appears in Python: "int", "float", "bool", or the name of a dtype
    for a NumPy scalar ("np.bool" for NumPy's `bool`). Narrow floats travel as `f32`.
    `exception` is a built-in exception's name, the index of a captured class, or None for `print`,
    whose template includes the line's end.
    """

    template: str
    types: tuple[str, ...] = ()
    exception: str | int | None = None


@dataclass(frozen=True, slots=True)
class Site:
    """A place that can fail or print. Emitted code names it by its index in `Artifact.sites`."""

    message: Message
    at: Location | None


Measure = tuple[int, int | None]  # a slot's number, and an axis for its extent there or None for its value
Sum = tuple[tuple[int, tuple[Measure, ...]], ...]  # of products, each with its factor
Conditions = tuple[tuple[Sum, ...], ...]  # they hold if, in any one of them, no sum is negative


@dataclass(frozen=True, slots=True)
class Slot:
    """One run-time argument. `source` is the index of the captured read that supplies it.

    A call needs an array's old elements unless it leaves the array alone, or writes each element before it
    reads it. `needs_contents` is false where no call does, and `overwritten_if` picks out further calls.
    """

    name: str
    source: int
    dtype: str
    rank: int | None = None  # None for a scalar
    layout: str | None = None
    written: bool = False
    needs_contents: bool = True
    overwritten_if: Conditions = field(default=(), hash=False)


@dataclass(frozen=True, slots=True)
class Result:
    """One returned value: a scalar of a type named as in `Message.types`, or an array of a dtype."""

    type: str
    rank: int | None = None


# None where the kernel returns nothing. The leaves, left to right, are the values of a `Return`.
Results = Result | tuple["Results", ...] | None


def leaves(results: Results) -> Iterator[Result]:
    return (leaf for _, leaf in named_leaves("", results))


def named_leaves(name: str, results: Any) -> Iterator[tuple[str, Any]]:
    """Of `Results`, or of the values that they describe: `name_0`, `name_1_0` and so on."""
    if isinstance(results, tuple):
        for place, item in enumerate(results):
            yield from named_leaves(f"{name}_{place}", item)
    elif results is not None:
        yield name, results


SERIAL = "serialize"  # the origin of the remarks that become warnings


@dataclass(frozen=True, slots=True)
class Remark:
    """What a pass did, or why it declined."""

    origin: str
    text: str
    at: Location | None = None


@dataclass(frozen=True, slots=True)
class Artifact:
    """One version of one variant of a kernel, for one target."""

    name: str
    target: str
    version: Version
    source: str
    lines: tuple[Location | None, ...]  # the Python behind each line of `source`
    plan: str  # guards, scratch, launches and host code, as textual IR; the CPU's is also in `source`
    slots: tuple[Slot, ...]
    results: Results
    sites: tuple[Site, ...]
    flags: tuple[str, ...] = ()  # what the C++ compiler must be told for the numbers to be right
    remarks: tuple[Remark, ...] = ()
    script: str = ""  # a GPU's plan, as Python
    by_thread: bool = False  # whether the user wrote each thread's code
    is_guarded: bool = True  # whether some calls need another version
