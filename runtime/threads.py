"""How many threads this process should use, and on which CPUs."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dslc.ir.errors import DeviceError
from dslc.runtime.host import CPU_FOLDER, read_text


def count() -> int:
    limits = [len(allowed_cpus()), _requested(), cgroup_quota()]
    return min(limit for limit in limits if limit is not None)


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _requested() -> int | None:
    text = os.environ.get("DSLC_NUM_THREADS", "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise DeviceError(f"DSLC_NUM_THREADS must be a positive integer, not {text!r}")
    return int(text) if text else _share_of_worker()


def _share_of_worker() -> int | None:
    """Dask, Ray, joblib and torchrun start a process for every few cores, and say so as if to OpenMP."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    with suppress(KeyError, ValueError):  # a Dask worker with no nanny has a thread for each core
        sys.modules["distributed"].get_worker()
        return 1
    return None


def first_siblings(cpus: Iterable[int], folder: Path = CPU_FOLDER) -> list[int]:
    """One of `cpus` for each physical core that they lie on."""
    by_core: dict[str | int, int] = {}
    for cpu in sorted(cpus):
        by_core.setdefault(read_text(folder / f"cpu{cpu}/topology/thread_siblings_list") or cpu, cpu)
    return list(by_core.values())


def cgroup_quota(root: Path = Path("/")) -> int | None:
    """The CPUs' worth of time that the tightest enclosing cgroup grants, rounded up."""
    quotas = []
    for folder in _cgroup_folders(root):
        version_2 = read_text(folder / "cpu.max").split()
        fields = version_2 or [read_text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        if len(fields) == 2 and all(field.isdecimal() and int(field) > 0 for field in fields):
            quotas.append(math.ceil(int(fields[0]) / int(fields[1])))
    return min(quotas, default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """Our cgroups and their ancestors. A container often sees its own at the top, whatever its name."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            for mount in {controllers, controllers and "cpu"}:
                yield from (root / "sys/fs/cgroup" / mount / folder for folder in (group, *group.parents))
