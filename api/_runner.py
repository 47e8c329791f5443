"""The slow path of a call: finds the variant in memory or on disk, or else compiles it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain, count
from operator import attrgetter, getitem
from typing import Any, NamedTuple

from dslc import _store
from dslc._fingerprint import code_text, fingerprints, type_text
from dslc._placement import check_captured
from dslc._store import Trace
from dslc._warnings import warn_of_serial_work
from dslc.dsl.captures import Step, replay
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.artifact import Artifact, Version
from dslc.ir.errors import CompileError
from dslc.ir.options import Options
from dslc.ir.strides import size_class, twins
from dslc.runtime import activity
from dslc.runtime.arguments import check_slots
from dslc.runtime.arrays import device_arrays_in
from dslc.runtime.cache import key_of
from dslc.runtime.device import Executable, Probe
from dslc.runtime.devices import find_device
from dslc.runtime.host_memory import call_in_place
from dslc.runtime.host_queue import HostQueue
from dslc.runtime.lock import compiling
from dslc.runtime.queue import PRINTS
from dslc.runtime.scheduling import refuse_beside_graph

MAX_EXECUTABLES = 128

_Path = tuple[Any, ...]


class _Reading:
    """What a trace finds in one call. Its fingerprints name the variant."""

    def __init__(self, family: str, trace: Trace, values: list[Any]) -> None:
        self.trace, self.values = trace, values
        self._fingerprints = fingerprints(trace, values)
        self.variant = key_of(family, _store.trace_text(trace), [text for text, _ in self._fingerprints])

    def key(self, version: Version, *, by_size: bool = False) -> str:
        """A variant's first fast version is found at any size, and each is found by its class of size.

        Calls in place have a first version of their own, which would only be in the way of other calls.
        """
        arrays = [value for value in self.values if isinstance(value, ARRAY_TYPES)]
        sharing = twins(arrays) if version is Version.FAST else None
        return key_of(
            self.variant, version.value, sharing, size_class(arrays) if by_size and arrays else None
        )

    def path(self, index: int) -> _Path:
        """The way to a read from the arguments, through tuples. Empty if it lies elsewhere."""
        read = self.trace[index]
        if read.step is Step.ITEM and read.parent is not None and (start := self.path(read.parent)):
            return (*start, read.key)
        return (read.key,) if read.step is Step.ARGUMENT else ()

    def probes(self) -> list[Probe]:
        keys = [self.values[0], *(read.key for read in self.trace[1:])]
        return [
            Probe(read.step, read.parent, key, expectation)
            for read, key, (_, expectation) in zip(self.trace, keys, self._fingerprints, strict=True)
        ]


class _Loaded(NamedTuple):
    variant: str
    artifact: Artifact
    executable: Executable
    number: int  # in the order of loading

    def runs(self, variant: str, artifact: Artifact) -> bool:
        """Two classes of size often give the same code."""
        mine, theirs = ((each.version, each.source, each.script) for each in (self.artifact, artifact))
        return self.variant == variant and mine == theirs


class Runner:
    """One function, with one set of options, on one device. `on_learning` hears of each new shortcut."""

    def __init__(
        self, function: Any, options: Options, device: str, arity: int, on_learning: Callable[[], None]
    ) -> None:
        self._function, self._options, self._on_learning = function, options, on_learning
        self._device_name, self._device = device, find_device(device)
        self.dispatcher = self._device.dispatcher(arity)
        self._traces: dict[str, Trace] = {}  # in both, the latest comes last
        self._loaded: dict[str, _Loaded] = {}
        self._numbers, self._compilations = count(), 0
        self._writes: dict[str, set[_Path]] = {}  # by variant

    def call(self, arguments: tuple[Any, ...]) -> Any:
        if isinstance(queue := self._device.queue, HostQueue):
            if device_arrays_in(arguments):  # as NumPy arrays they can take the shortcut
                return call_in_place(self.dispatcher.before(lambda *plain: self.call(plain)), arguments)
            if queue.thread.recording:
                return self._record(queue, arguments)
            refuse_beside_graph(self._function.__name__)
        return _run_first(self._candidates(arguments))

    def written(self, arguments: tuple[Any, ...]) -> list[Any]:
        """The arguments that the call which was just made with these may have changed."""
        paths, *others = list(self._writes.values()) or [set()]
        if any(other != paths for other in others):  # as where a constant picks the output
            family = self._family(arguments)
            traces = list(self._traces.values())
            readings = (_Reading(family, each, replay(each, self._function, arguments)) for each in traces)
            known = (self._writes[each.variant] for each in readings if each.variant in self._writes)
            paths = next(known, paths.union(*others))
        found = []
        for path in paths:
            with suppress(LookupError, TypeError):  # the call was refused
                found.append(reduce(getitem, path, arguments))
        return found

    def _record(self, queue: HostQueue, arguments: tuple[Any, ...]) -> Any:
        """Only a run tries the CPU's guards. So every version is readied now, for the globals as they are."""
        versions = self._candidates(arguments)
        candidates = [next(versions)]
        with suppress(CompileError):  # a later version's, which these arguments may not need
            candidates.extend(versions)
        reading, executable = candidates[0]
        artifact, values = executable.artifact, reading.values
        check_slots(artifact.slots, values)
        if any(site.message.exception is None for site in artifact.sites):
            queue.refuse_call(artifact.name, PRINTS)
        given = [values[slot.source] for slot in artifact.slots if slot.rank is not None]
        written = [values[slot.source] for slot in artifact.slots if slot.written]

        def replay() -> Any:
            return _run_first(chain(candidates, self._candidates(arguments)))

        return queue.record_call(artifact.name, replay, given, written, returns=artifact.results is not None)

    def _candidates(self, arguments: tuple[Any, ...]) -> Iterator[tuple[_Reading, Executable]]:
        """The fast versions so far, one for arrays of this size, and then those that assume less."""
        reading, _ = self._ready(arguments, Version.FAST)
        tried = self._versions(reading, Version.FAST)
        yield from ((reading, executable) for executable in tried)
        reading, sized = self._ready(arguments, Version.FAST, by_size=True)
        if sized not in tried:
            yield reading, sized
        yield from (self._ready(arguments, version) for version in (Version.CHECKED, Version.GENERAL))

    def _ready(
        self, arguments: tuple[Any, ...], version: Version, *, by_size: bool = False
    ) -> tuple[_Reading, Executable]:
        with compiling(), self._device.preparing():
            start, compilations = time.perf_counter(), self._compilations
            reading, artifact = self._obtain(arguments, version, by_size)
            check_captured(self._device_name, artifact.slots, reading.values)
            alike = (each for each in self._loaded.values() if each.runs(reading.variant, artifact))
            loaded = known = next(alike, None)
            if loaded is None:
                warn_of_serial_work(artifact, self._function)
                executable = self._device.load(artifact, reading.values)
                loaded = _Loaded(reading.variant, artifact, executable, next(self._numbers))
            was_cached = compilations == self._compilations
            if activity.listener and not (was_cached and known):
                activity.listener.compiled(self._function.__name__, start, was_cached=was_cached)
            self._remember(reading, reading.key(version, by_size=by_size), loaded)
        return reading, loaded.executable

    def _obtain(
        self, arguments: tuple[Any, ...], version: Version, by_size: bool
    ) -> tuple[_Reading, Artifact]:
        family = self._family(arguments)
        for trace in self._known_traces(family):
            reading = _Reading(family, trace, replay(trace, self._function, arguments))
            key = reading.key(version, by_size=by_size)
            if artifact := self._loaded[key].artifact if key in self._loaded else _store.read_artifact(key):
                return reading, artifact
        reading, artifact = self._compile(family, arguments, version)
        for key in {reading.key(version, by_size=each) for each in (by_size, version is Version.FAST)}:
            _store.write_artifact(key, artifact)
        _store.add_trace(family, reading.trace)
        return reading, artifact

    def _family(self, arguments: tuple[Any, ...]) -> str:
        """A key from what is known before any read is made."""
        return key_of(
            _store.installation(),
            code_text(self._function.__code__),
            [type_text(argument) for argument in arguments],
            self._options,
            self._device.target,
            self._device.hardware,
        )

    def _known_traces(self, family: str) -> Iterator[Trace]:
        yield from reversed(list(self._traces.values()))
        for trace in _store.read_traces(family):
            if _store.trace_text(trace) not in self._traces:
                yield trace

    def _compile(
        self, family: str, arguments: tuple[Any, ...], version: Version
    ) -> tuple[_Reading, Artifact]:
        from dslc._translate import translate, with_examples
        from dslc.codegen.targets import compile_program

        self._compilations += 1
        program, captures = translate(self._function, arguments, self._options)
        reading = _Reading(family, tuple(captures.reads), captures.values)
        program = with_examples(program, captures.values, captures.reads)
        return reading, compile_program(program, self._device.target, version, self._device.hardware)

    def _versions(self, reading: _Reading, version: Version) -> list[Executable]:
        """The earliest first, so that a call keeps its version when a later one would fit it too."""
        loaded = sorted(self._loaded.values(), key=attrgetter("number"))
        mine = (each for each in loaded if each.variant == reading.variant)
        return list(dict.fromkeys(each.executable for each in mine if each.artifact.version is version))

    def _remember(self, reading: _Reading, key: str, loaded: _Loaded) -> None:
        _make_latest(self._traces, _store.trace_text(reading.trace), reading.trace, _store.MAX_TRACES)
        _make_latest(self._loaded, key, loaded, MAX_EXECUTABLES)
        paths = (reading.path(slot.source) for slot in loaded.artifact.slots if slot.written)
        self._writes[reading.variant] = self._writes.get(reading.variant, set()) | set(filter(None, paths))
        versions = [executable for version in Version for executable in self._versions(reading, version)]
        self.dispatcher.learn(reading.variant, reading.probes(), versions)
        self._on_learning()


def _run_first(candidates: Iterable[tuple[_Reading, Executable]]) -> Any:
    for reading, executable in candidates:
        result = executable.run(reading.values)
        if result is not NotImplemented:
            return result
    raise AssertionError("the general version has no guard that could fail")


def _make_latest(table: dict[str, Any], key: str, value: Any, limit: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]
