"""What a report holds. These fields are the keys of its JSON, so a change to them needs a new `VERSION`."""

from __future__ import annotations

import linecache
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dslc.dsl
from dslc.ir.errors import Location, cell_name

VERSION = 1

# Where a figure comes from. The plan is what dslc itself tells the device, so it is exact.
PLAN, COMPILER, SIMULATED, ESTIMATED = "plan", "compiler", "simulated", "estimated"

_PRELUDE = os.path.dirname(dslc.dsl.__file__)


@dataclass(frozen=True, slots=True)
class Figure:
    value: Any
    origin: str


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int
    code: str


@dataclass(slots=True)
class Access:
    at: Place | None
    array: str
    kind: str  # "load", "store" or "atomic"
    space: str  # "global" or "shared"
    pattern: str  # "sequential", "strided", "broadcast" or "scattered"
    origin: str
    efficiency: float | None = None  # the bytes that are wanted, over those that are moved
    moved_bytes: float | None = None
    count: float | None = None  # of all threads together
    ways: float | None = None  # the mean passes over shared memory, or the longest queue of an atomic
    working_set_bytes: float | None = None
    fits_in_l2: bool | None = None
    warp: dict[str, Any] | None = None  # its costliest request: each lane's `size`, and their `offsets`


@dataclass(frozen=True, slots=True)
class Note:
    """What a pass said of a line."""

    at: Place | None
    topic: str
    text: str


@dataclass(slots=True)
class Launch:
    name: str
    at: Place | None
    figures: dict[str, Figure] = field(default_factory=dict)
    accesses: list[Access] = field(default_factory=list)
    loops: list[Note] = field(default_factory=list)  # on the CPU

    def set(self, origin: str, **values: Any) -> None:
        self.figures |= {name: Figure(value, origin) for name, value in values.items() if value is not None}

    def get(self, name: str, default: Any = 0) -> Any:
        return self.figures[name].value if name in self.figures else default


@dataclass(frozen=True, slots=True)
class Advice:
    """`gain` is the estimated speed-up of the whole call. `counter` names the figure that should improve."""

    kind: str
    at: Place | None
    problem: str
    change: str
    gain: float
    counter: str
    value: float


@dataclass(slots=True)
class Document:
    version: int
    kernel: str
    target: str
    arch: str
    device: str
    arguments: dict[str, str]
    roofs: dict[str, float]
    figures: dict[str, Figure]
    advice: list[Advice]
    launches: list[Launch]
    passes: list[Note]
    checks: list[Note]
    caveats: list[str]


def in_users_code(at: Location) -> Location:
    """A function of dslc's own library is told by its call."""
    while at.caller and os.path.dirname(at.file) == _PRELUDE:
        at = at.caller
    return at


def place_of(at: Location | None) -> Place | None:
    if at is None:
        return None
    at = in_users_code(at)
    return Place(short_name(at.file), at.line, linecache.getline(at.file, at.line).strip())


def short_name(file: str) -> str:
    """A report is passed round, so it does not tell where its author keeps things."""
    if cell := cell_name(file):
        return cell
    path = Path(os.path.abspath(file))
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name
