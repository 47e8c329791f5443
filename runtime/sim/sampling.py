"""Rehearses a call on a GPU's simulator, for a report: only some of its blocks run, and no result is kept.

Memory that a skipped block would have written stays as it was, or zero. So a later launch may see other data
than in a real call, and whatever goes wrong ends only that launch's sample.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dslc.ir.artifact import Artifact
from dslc.ir.errors import DeviceError, Location
from dslc.ir.hardware import Gpu
from dslc.runtime import journal
from dslc.runtime.gpu.device import GpuDevice, Launcher
from dslc.runtime.gpu.driver import Signatures
from dslc.runtime.gpu.launch import Extents, Launch, packed
from dslc.runtime.sim import engine
from dslc.runtime.sim.driver import HIDDEN, SimBuffer, SimModule, SimQueue
from dslc.runtime.sim.engine import COUNTERS, Space

PATTERNS = "broadcast", "sequential", "strided", "scattered"
KINDS = "load", "store", "atomic"

# In events: accesses, and basic blocks.
_LAUNCH_BUDGET, _BLOCK_BUDGET, _CALL_BUDGET = 300_000, 1_000_000, 2_000_000
_MOST_STEPS = 20_000  # of the plan, which may be waiting for a result that no sample will give
_MOST_LANES = 64
_HABIT = np.dtype(
    [
        *(("requests", "i8"), ("lanes", "i8"), ("by_pattern", "i8", len(PATTERNS))),
        *((name, "i8") for name in ("useful_bytes", "cost", "longest_queues", "worst", "size")),
        ("offsets", "i8", _MOST_LANES),
    ]
)
_SUMS = "requests", "lanes", "useful_bytes", "cost", "longest_queues"


@dataclass(slots=True)
class Habit:
    """How one line of Python touches one array. The sums are scaled to whole launches."""

    at: Location | None
    array: str
    kind: str
    is_shared: bool
    requests: float = 0  # of warps
    lanes: float = 0
    useful_bytes: float = 0
    cost: float = 0  # the bytes moved or, in shared memory, the extra passes
    longest_queues: float = 0  # of each request, the most lanes at one address
    by_pattern: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PATTERNS, 0))
    worst: tuple[int, int, list[int]] = (0, 0, [])  # a request's rank, each lane's bytes, and their offsets


@dataclass(slots=True)
class Sample:
    """All the launches of one kernel. The largest gives the shape."""

    kernel: str
    grid: Extents
    block: Extents
    shared_bytes: int = 0  # that the launch adds
    launches: int = 0
    simulated: int = 0  # of those
    blocks: float = 0  # in all the launches
    simulated_blocks: int = 0  # in the simulated ones
    is_whole: bool = True  # whether every block of those ran
    is_cut: bool = False  # whether some thread stopped early, so that only ratios hold
    divergent_branches: float = 0
    habits: dict[tuple[object, ...], Habit] = field(default_factory=dict)


@dataclass(slots=True)
class Rehearsal:
    samples: dict[str, Sample] = field(default_factory=dict)
    problem: str | None = None  # the first thing that went wrong
    is_exact: bool = True
    steps: int = 0

    def note(self, error: Exception) -> None:
        first_line = str(error).partition("\n")[0]
        doubt = "" if self.is_exact else ", perhaps because only a sample ran before"
        self.problem = self.problem or f"{type(error).__name__}{doubt}: {first_line}"
        self.is_exact = False

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise DeviceError(f"the call was stopped after {_MOST_STEPS:,} steps of its plan")

    def sample_of(self, kernel: str, grid: Extents, block: Extents) -> Sample:
        self.count_step()
        sample = self.samples.setdefault(kernel, Sample(kernel, grid, block))
        sample.launches += 1
        sample.blocks += math.prod(grid)
        sample.grid = max(sample.grid, grid, key=math.prod)
        return sample

    def settle(self, *, one_trip: bool) -> bool:
        """Gives whether all launches were counted. With `one_trip`, a kernel's counts become its mean."""
        was_stopped = self.steps > _MOST_STEPS
        for sample in self.samples.values():
            if one_trip:
                sample.blocks, sample.launches = sample.blocks / sample.launches, 1
            elif was_stopped:
                sample.is_cut = True
        if one_trip and was_stopped:
            self.problem = None
        return not (one_trip or was_stopped)

    def run(self, device: Any, artifact: Artifact, values: Sequence[Any]) -> None:
        try:
            with journal.muted():
                device.load(artifact, values).run(values)
        except Exception as error:  # a kernel may raise anything
            self.note(error)


def rehearse(gpu: Gpu, artifact: Artifact, values: Sequence[Any]) -> Rehearsal:
    """`values` has arrays of the host."""
    queue = _SamplingQueue(gpu)
    queue.rehearsal.run(GpuDevice(queue), artifact, values)
    return queue.rehearsal


class _Buffer(SimBuffer):
    rehearsal: Rehearsal

    def read(self, offset: int, size: int) -> Any:
        self.rehearsal.count_step()
        return super().read(offset, size)


class _SamplingQueue(SimQueue):
    keeps_results = False

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self.rehearsal, self._spent = Rehearsal(), 0

    def allocate(self, size: int, names: Sequence[str], granule: int, lead: int = 0) -> SimBuffer:
        buffer = _Buffer(size, names, granule, lead, is_poisoned=False)
        buffer.rehearsal = self.rehearsal
        return buffer

    def load(self, artifact: Artifact, signatures: Signatures) -> Mapping[str, Launcher]:
        module = SimModule(self.gpu, artifact)

        def launch(kernel: str, grid: Extents, block: Extents, arguments: Sequence[Any]) -> None:
            sample = self.rehearsal.sample_of(kernel, grid, block)
            if sample.launches > 1 and (self._spent > _CALL_BUDGET or not self.rehearsal.is_exact):
                self.rehearsal.is_exact = False
                return
            whole = packed(self.gpu.target, kernel, signatures[kernel], grid, block, arguments)
            sample.shared_bytes = whole.shared_bytes
            try:
                self._simulate(module, artifact, whole, sample)
            except (DeviceError, OSError) as error:  # such as no C++ compiler
                self.rehearsal.note(error)

        return {kernel: partial(launch, kernel) for kernel in signatures}

    def _simulate(self, module: SimModule, artifact: Artifact, launch: Launch, sample: Sample) -> None:
        ready = module.prepare(launch, watched=True, counted=True)
        native, regions = ready.native, ready.memory.regions
        habits = np.zeros((ready.line_count, len(regions), len(KINDS)), _HABIT)
        native.habits, native.schedule = ctypes.c_void_p(habits.ctypes.data), 1
        native.budget, native.thread_budget = _LAUNCH_BUDGET, _BLOCK_BUDGET // math.prod(launch.block)
        engine.run(native, watched=True)
        if native.fault.kind:
            self.rehearsal.note(module.error_of(launch, ready))
        self._spent += native.spent
        scale = math.prod(launch.grid) / max(native.blocks_run, 1)
        sample.simulated += 1
        sample.simulated_blocks += math.prod(launch.grid)
        sample.is_cut |= bool(native.was_cut or native.fault.kind)
        sample.is_whole &= scale == 1 and not sample.is_cut
        self.rehearsal.is_exact &= sample.is_whole
        assert ready.counters is not None
        sample.divergent_branches += scale * int(
            ready.counters[..., COUNTERS.index("divergent_branches")].sum()
        )
        lines = (None, *artifact.lines)
        for line, number, kind in zip(*np.nonzero(habits["requests"]), strict=True):
            region, at = regions[number], lines[line] if line < len(lines) else None
            if region.names and region.names[0] not in HIDDEN:
                key = at and (at.file, at.line), region.names[0], kind
                new = Habit(at, region.names[0], KINDS[kind], region.space is Space.SHARED)
                _add(
                    sample.habits.setdefault(key, new), habits[line, number, kind], scale, self.gpu.warp_size
                )


def _add(habit: Habit, found: Any, scale: float, lanes: int) -> None:
    for name in _SUMS:
        setattr(habit, name, getattr(habit, name) + scale * int(found[name]))
    for pattern, count in zip(PATTERNS, found["by_pattern"].tolist(), strict=True):
        habit.by_pattern[pattern] += scale * count
    habit.worst = max(
        habit.worst, (int(found["worst"]), int(found["size"]), found["offsets"][:lanes].tolist())
    )
