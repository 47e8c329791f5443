"""The queue of `cpu` and `python`, whose kernels have no plan that a graph could record: it keeps calls.

Only running a call shows the arrays that it returns. So such a call is rehearsed, after the steps before it,
and what they all wrote is undone when the recording ends.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from dslc.ir.arrays import ARRAY_TYPES, AnyArray, geometry_of
from dslc.ir.errors import DeviceError
from dslc.ir.strides import spans_meet
from dslc.runtime.arrays import DeviceArray, nested, operand_of
from dslc.runtime.host_memory import HostBuffer
from dslc.runtime.memory import Buffer, Pointer
from dslc.runtime.queue import RETURNS_SCALAR, Queue, Recording, Step


class HostQueue(Queue):
    def allocate(self, size: int, names: Sequence[str], granule: int, lead: int = 0) -> Buffer:
        return HostBuffer.aligned(size, lead)

    def record_call(
        self,
        name: str,
        call: Callable[[], Any],
        given: Sequence[Any],
        written: Sequence[Any],
        *,
        returns: bool,
    ) -> Any:
        """`given` has the call's arrays, and `written` those that it may change."""
        recording, writes = self.thread.recording, list(map(_pointer_to, written))
        assert recording
        if not returns:
            self.submit(lambda _: call(), (), writes)
            return None
        for step in recording.steps[recording.rehearsed :]:
            with suppress(
                Exception
            ):  # its arrays may not be filled yet, and a replay raises what still stands
                self._rehearse(recording, partial(step.run, None), step.writes)
        recording.rehearsed = len(recording.steps)
        result = self._rehearse(recording, call, writes)
        if any(item is not None and not isinstance(item, ARRAY_TYPES) for item in nested(result)):
            self.refuse_call(name, RETURNS_SCALAR)
        recording.steps.append(Step(lambda _: _refill(name, result, call(), given), (), writes))
        recording.rehearsed += 1
        return result

    def stop_recording(self) -> None:
        undoing = self.thread.recording.undoing if self.thread.recording else {}
        super().stop_recording()
        while undoing:
            undoing.popitem()[1]()

    def _rehearse(self, recording: Recording, call: Callable[[], Any], writes: Sequence[Any]) -> Any:
        for array in (pointer.buffer.owner for pointer in writes):
            if (key := geometry_of(array)) not in recording.undoing:
                recording.undoing[key] = partial(np.copyto, array, array.copy())
        self.thread.recording = None  # a kernel that this one calls is a part of it
        try:
            return call()
        finally:
            self.thread.recording = recording


def _pointer_to(array: Any) -> Pointer:
    return operand_of(array) if isinstance(array, DeviceArray) else Pointer(HostBuffer(array))


def _refill(name: str, recorded: Any, fresh: Any, given: Sequence[AnyArray]) -> None:
    """A graph's results stay in the arrays that were returned when it was recorded."""
    for old, new in zip(nested(recorded), nested(fresh), strict=True):
        if old is None or geometry_of(old) == geometry_of(new):
            continue
        if old.shape != new.shape or any(spans_meet(each, array) for each in (old, new) for array in given):
            raise DeviceError(
                f"{name} now returns another shape or view than when its graph was recorded: "
                "store the result in an array that it is given"
            )
        old[...] = new


INTERPRETER = HostQueue()
