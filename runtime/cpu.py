"""The `cpu` device: builds an artifact's C++, and calls it through the native library."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from dslc.ir.arrays import OpaqueArray
from dslc.ir.artifact import Artifact
from dslc.ir.hardware import Cpu
from dslc.runtime import host, journal, library, results, tables
from dslc.runtime.arguments import check_slots
from dslc.runtime.device import MAX_ROUTES, Device, Dispatcher, Executable, Probe
from dslc.runtime.host_memory import call_in_place
from dslc.runtime.host_queue import HostQueue
from dslc.runtime.toolchain import Build, SharedObject

# As `Lack` in services.h lists them.
_LACKS = ("could not allocate an array", "has no memory left for what it prints", "could not ready a thread")


class CpuDevice(Device):
    target = "cpu"
    hardware: Cpu
    queue = HostQueue()

    def __init__(self, instruction_set: str | None = None) -> None:
        chosen = instruction_set or os.environ.get("DSLC_CPU") or None
        self.hardware = host.describe_cpu(chosen)
        self._flags = ("-O2", *host.machine_flags(chosen))

    def preparing(self) -> AbstractContextManager[None]:
        return library.building()

    def load(self, artifact: Artifact, values: Sequence[Any]) -> Executable:
        code = Build(artifact.source, (*self._flags, *artifact.flags)).finish()
        return CpuExecutable(artifact, code, values)

    def dispatcher(self, arity: int) -> Dispatcher:
        return CpuDispatcher(arity)


class CpuExecutable(Executable):
    def __init__(self, artifact: Artifact, code: SharedObject, values: Sequence[Any]) -> None:
        self.artifact = artifact
        # As invoke.h lists them. The code comes last, only so that it stays loaded.
        self.parts = (
            tables.entry(code.address("dslc_entry"), artifact),
            tables.arguments(artifact.slots, values),
            tables.results(artifact.results),
            partial(_finish, artifact),
            code,
        )
        self._invoke = library.load().invoker(self.parts)

    def run(self, values: Sequence[Any]) -> Any:
        check_slots(self.artifact.slots, values)
        return call_in_place(self._invoke, tuple(values))


def _finish(artifact: Artifact, values: Sequence[Any], words: bytes, log: bytes, lack: int) -> Any:
    """Ends a call that printed, failed or has a rare kind of result. A failed one has no `words`."""
    # First, so that returned memory has an owner even if printing raises.
    result = results.build(artifact, values, words, library.load().release) if words else None
    journal.replay(log, artifact.sites, values)
    if lack:
        raise MemoryError(f"the kernel {artifact.name} {_LACKS[lack - 1]}")
    return result


class CpuDispatcher(Dispatcher):
    def __init__(self, arity: int) -> None:
        super().__init__(arity)
        self._routes: dict[object, tuple[object, ...]] = {}

    def learn(self, variant: str, probes: Sequence[Probe], versions: Sequence[Executable]) -> None:
        if any(issubclass(probe.expectation.type, OpaqueArray) for probe in probes):
            return  # the native library reads an array through NumPy's own fields
        # A variant knows types by their names, but a route knows the very classes.
        key = variant, tuple(probe.expectation.type for probe in probes)
        executables = tuple(version.parts for version in versions if isinstance(version, CpuExecutable))
        # As dispatch.h lists them. The table borrows its objects from `probes`.
        route = tables.probes(probes), executables, probes
        others = [(other, parts) for other, parts in self._routes.items() if other != key]
        self._routes = dict([(key, route), *others[: MAX_ROUTES - 1]])

    def before(self, miss: Callable[..., Any]) -> Callable[..., Any]:
        return library.load().dispatcher((miss, self.arity, tuple(self._routes.values())))
