"""Puts what the engine found into words, with the user's lines and the threads concerned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dslc.ir.artifact import Artifact
from dslc.ir.errors import DeviceError, RaceError
from dslc.runtime.gpu.launch import Launch
from dslc.runtime.sim.engine import ACCESSES, Fault, FaultKind, Space, Witness

_NEARBY = 1 << 16  # bytes; a stray access farther than this from any array is not blamed on one
_INDEPENDENCE = (
    "\n  fix: `parallel` iterations must be independent: write to a second array, or use `atomic_cas`"
)


@dataclass(frozen=True, slots=True)
class NamedRegion:
    names: Sequence[str]
    begin: int
    end: int
    space: Space
    granule: int

    @property
    def label(self) -> str:
        names = " or ".join(f"`{name}`" for name in self.names)
        return f"shared {names}" if self.space is Space.SHARED else names


class Explainer:
    def __init__(self, artifact: Artifact, launch: Launch, regions: Sequence[NamedRegion]) -> None:
        self._artifact, self._launch, self._regions = artifact, launch, regions

    def error(self, fault: Fault) -> Exception:
        thread, verb, line = self._thread(fault.here), ACCESSES[fault.here.access], self._line(fault.here)
        match FaultKind(fault.kind):
            case FaultKind.OUT_OF_BOUNDS:
                return IndexError(f"{thread} {verb} {self._stray_place(fault)}\n{line}")
            case FaultKind.LOCAL_OUT_OF_BOUNDS:
                index = (fault.size + (1 << 31)) % (1 << 32) - (1 << 31)
                return IndexError(f"{thread} uses the index {index}, outside a shared or local array\n{line}")
            case FaultKind.RACE:
                other = f"{self._thread(fault.other)} {ACCESSES[fault.other.access]}"
                apart = "barrier between" if fault.here.block == fault.other.block else "order between blocks"
                return RaceError(
                    f"{thread} {verb} {self._place(fault)}\n{line}\n"
                    f"and {other} it, with no {apart}\n{self._line(fault.other)}"
                    + ("" if self._artifact.by_thread else _INDEPENDENCE)
                )
            case FaultKind.UNWRITTEN:
                return RaceError(f"{thread} {verb} {self._place(fault)}, which no thread has written\n{line}")
            case FaultKind.MISSED_BARRIER:
                return RaceError(f"{thread} waits at a barrier\n{line}\n{self._absence(fault.other)}")
            case FaultKind.MISSED_WARP:
                return RaceError(f"{thread} waits for its warp\n{line}\n{self._absence(fault.other)}")
            case FaultKind.COPY_UNDER_WAY:
                copier = f"{self._thread(fault.other)} has not waited for its copy to there"
                return RaceError(
                    f"{thread} {verb} {self._place(fault)}\n{line}\nbut {copier}\n{self._line(fault.other)}"
                )
            case FaultKind.SHORT_WARP:
                return DeviceError(f"{thread} needs a whole warp, and its block ends inside one\n{line}")
            case FaultKind.UNEQUAL_HALVES:
                other = self._thread(fault.other)
                return DeviceError(f"{thread} must give WMMA the same operands as {other}\n{line}")
            case FaultKind.MISALIGNED:
                access = f"{fault.size} bytes at {self._place(fault)}"
                return DeviceError(f"{thread} {verb} {access}, which is not aligned to {fault.size}\n{line}")
            case FaultKind.READ_ONLY_WRITTEN:
                return DeviceError(f"{thread} {verb} {self._place(fault)}, which it may only read\n{line}")
            case FaultKind.UNDEFINED_BEHAVIOUR:
                return DeviceError(f"{thread} overflows, shifts too far or divides by zero in C++\n{line}")
        return MemoryError("watching this launch needs too much memory: set DSLC_WATCH=0 to run it unwatched")

    def _thread(self, witness: Witness) -> str:
        thread, block = (
            _position(witness.thread, self._launch.block),
            _position(witness.block, self._launch.grid),
        )
        return f"thread {thread} of block {block}"

    def _line(self, witness: Witness) -> str:
        lines, number = self._artifact.lines, int(witness.line)
        if 0 < number <= len(lines) and (at := lines[number - 1]):
            return at.show()
        text = self._artifact.source.split("\n")[number - 1].strip() if number else ""
        return f"  line {number} of the {self._artifact.target} source\n    {text}"

    def _absence(self, witness: Witness) -> str:
        if witness.line < 0:
            return f"that {self._thread(witness)} never reaches: it has returned"
        return f"but {self._thread(witness)} waits elsewhere\n{self._line(witness)}"

    def _place(self, fault: Fault) -> str:
        region = self._regions[fault.region]
        offset = fault.address - region.begin
        if region.granule == fault.size and len(region.names) == 1 and offset % fault.size == 0:
            return f"element {offset // fault.size} of {region.label}"  # counted as they lie in memory
        return f"byte {offset} of {region.label}"

    def _stray_place(self, fault: Fault) -> str:
        def distance(region: NamedRegion) -> int:
            return int(max(region.begin - fault.address, fault.address - region.end))

        nearest = min(self._regions, key=distance, default=None)
        if nearest is None or distance(nearest) > _NEARBY:
            return "memory that belongs to no array"
        size = nearest.end - nearest.begin
        return f"byte {fault.address - nearest.begin} of {nearest.label}, which has {size} bytes"


def _position(number: int, extents: Sequence[int]) -> str:
    """Without the trailing axes that have one place."""
    width, height, depth = extents
    position = number % width, number // width % height, number // width // height
    return str(position if depth > 1 else position[:2] if height > 1 else position[0])
