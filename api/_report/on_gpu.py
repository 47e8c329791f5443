"""A GPU's launches: the plan's shapes, the vendor's resources, and a sample on the simulator."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from math import prod

from dslc._report.findings import Finding, Findings, by_kernel
from dslc._report.model import COMPILER, ESTIMATED, PLAN, SIMULATED, Access, Launch, place_of
from dslc._report.subject import Compiled
from dslc._report.work.walker import estimate
from dslc.ir import visit
from dslc.ir.errors import DeviceError
from dslc.ir.hardware import Gpu
from dslc.ir.matrix_units import units_of
from dslc.ir.nodes import Alloc, Call, Const, Kernel
from dslc.ir.occupancy import occupancy
from dslc.ir.types import Space
from dslc.passes.gpu.products.model import HERTZ, multiply_adds_in_a_cycle
from dslc.runtime.sim.sampling import Habit, Rehearsal, Sample, rehearse
from dslc.runtime.vendors import Resources, cached_binary


def examine(compiled: Compiled, gpu: Gpu) -> Findings:
    found, artifact, has_sizes = Findings(), compiled.artifact, compiled.subject.has_sizes
    with ThreadPoolExecutor() as others:
        vendors = others.submit(_resources, compiled, gpu, found)
        rehearsal = _rehearsed(compiled, gpu)  # on this thread, where Ctrl-C can stop it
        nests = estimate(compiled.logical(), compiled.values) if has_sizes else []
    resources = vendors.result()
    is_sampled = any(
        s.simulated and not (s.is_whole and s.simulated == s.launches) for s in rehearsal.samples.values()
    )
    found.knows_launches = rehearsal.settle(one_trip=any(nest.is_one_trip for nest in nests))
    kernels = [k for k in compiled.lowered.kernels if not has_sizes or k.name in rehearsal.samples]
    works = by_kernel(nests, kernels)
    for kernel in kernels:
        finding, sample = (
            Finding.of(kernel.name, works[kernel.name], kernel),
            rehearsal.samples.get(kernel.name),
        )
        finding.product_rate = _product_rate(kernel, gpu)
        _add_shape(finding.launch, kernel, sample)
        _add_resources(finding.launch, kernel, resources.get(kernel.name), sample, gpu)
        if sample and sample.simulated:
            _add_sample(finding.launch, sample)
        found.launches.append(finding)
    if rehearsal.problem:
        found.caveats.append(f"{artifact.target}-sim met a problem. {rehearsal.problem}")
    if is_sampled:
        found.caveats.append("The simulator ran a sample of the work, and its counts are scaled up.")
    return found


def accesses_of(compiled: Compiled, gpu: Gpu) -> list[Access]:
    samples = _rehearsed(compiled, gpu).samples.values()
    return [access for sample in samples if sample.simulated for access in _accesses(sample)]


def _rehearsed(compiled: Compiled, gpu: Gpu) -> Rehearsal:
    return rehearse(gpu, compiled.artifact, compiled.values) if compiled.subject.has_sizes else Rehearsal()


def _resources(compiled: Compiled, gpu: Gpu, found: Findings) -> dict[str, Resources]:
    artifact = compiled.artifact
    if gpu.target == "metal":
        found.caveats.append("Apple's compiler tells no registers or spills, so occupancy leaves them out.")
        return {}
    try:
        return dict(cached_binary(gpu.target, artifact.source, gpu.name, artifact.flags).kernels)
    except DeviceError as error:
        first_line = str(error).partition("\n")[0]
        found.caveats.append(f"There are no registers or spills, and occupancy leaves them out: {first_line}")
        return {}


def _add_shape(launch: Launch, kernel: Kernel, sample: Sample | None) -> None:
    launch.set(PLAN, grid=sample and list(sample.grid), block=[*kernel.block, 1, 1][:3])
    if sample:
        launch.set(PLAN, threads=prod(sample.grid) * prod(sample.block), launches=sample.launches)


def _add_resources(
    launch: Launch, kernel: Kernel, used: Resources | None, sample: Sample | None, gpu: Gpu
) -> None:
    allocs = (
        s for s in visit.walk(kernel.body) if isinstance(s, Alloc) and s.array.type.space is Space.SHARED
    )
    own = sum(int(n.value) * s.array.dtype.size for s in allocs for n in s.shape if isinstance(n, Const))
    shared_bytes = (used.shared_bytes if used else own) + (sample.shared_bytes if sample else 0)
    if used:
        launch.set(
            COMPILER, registers=used.registers, spill_bytes=used.spill_bytes, local_bytes=used.stack_bytes
        )
    launch.set(COMPILER if used else PLAN, shared_bytes=shared_bytes)
    held = occupancy(gpu, prod(kernel.block), used.registers if used else 0, shared_bytes)
    launch.set(COMPILER if used else ESTIMATED, occupancy=held.fraction, occupancy_limit=held.limit)


def _add_sample(launch: Launch, sample: Sample) -> None:
    launch.accesses, habits = _accesses(sample), sample.habits.values()
    if scale := _scale_of(sample):
        in_global = [habit for habit in habits if not habit.is_shared]
        launch.set(
            SIMULATED,
            moved_bytes=round(scale * sum(habit.cost for habit in in_global)),
            atomics=round(scale * sum(habit.lanes for habit in in_global if habit.kind == "atomic")),
            bank_conflicts=round(scale * sum(habit.cost for habit in habits if habit.is_shared)),
            divergent_branches=round(scale * sample.divergent_branches),
        )


def _scale_of(sample: Sample) -> float | None:
    """Where threads were cut short, there are ratios and no counts."""
    return None if sample.is_cut else sample.blocks / max(sample.simulated_blocks, 1)


def _accesses(sample: Sample) -> list[Access]:
    habits = sorted(sample.habits.values(), key=lambda each: (each.at.line if each.at else 0, each.is_shared))
    return [_access(habit, _scale_of(sample)) for habit in habits]


def _access(habit: Habit, scale: float | None) -> Access:
    pattern, space = (
        max(habit.by_pattern, key=habit.by_pattern.__getitem__),
        "shared" if habit.is_shared else "global",
    )
    access = Access(place_of(habit.at), habit.array, habit.kind, space, pattern, SIMULATED)
    access.count, access.warp = (
        scale and scale * habit.lanes,
        dict(zip(("size", "offsets"), habit.worst[1:], strict=True)),
    )
    if habit.is_shared:
        access.ways = 1 + habit.cost / habit.requests
    else:
        access.efficiency, access.moved_bytes = (
            min(habit.useful_bytes / habit.cost, 1),
            scale and scale * habit.cost,
        )
        access.ways = habit.longest_queues / habit.requests if habit.kind == "atomic" else None
    return access


def _product_rate(kernel: Kernel, gpu: Gpu) -> float | None:
    called = {stmt.name for stmt in visit.walk(kernel.body) if isinstance(stmt, Call)}
    rates = (multiply_adds_in_a_cycle(gpu, unit) for unit in units_of(gpu) if unit.name in called)
    return 2 * gpu.cores * HERTZ * max(rates, default=0) or None
