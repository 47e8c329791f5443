"""One call on an accelerator: what the plan's script (see `codegen/gpu/script.py`) asks of its host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from dslc.ir import ops, strides
from dslc.ir.arrays import OpaqueArray
from dslc.ir.artifact import Artifact, Result, Slot, leaves
from dslc.ir.errors import OutOfMemory
from dslc.ir.types import DTYPES, Number
from dslc.runtime import journal, results
from dslc.runtime.arguments import check_slots, needs_contents
from dslc.runtime.arrays import DeviceArray
from dslc.runtime.device import Executable
from dslc.runtime.gpu import arithmetic, claims, staging
from dslc.runtime.gpu.launch import Extents, SharedArray
from dslc.runtime.gpu.operands import Operand
from dslc.runtime.gpu.returned import ReturnedArrays
from dslc.runtime.gpu.staging import StagedArray
from dslc.runtime.memory import LARGEST_ALLOCATION, Allocation, Pointer
from dslc.runtime.queue import PRINTS, READS_BACK, RETURNS_SCALAR, Cause, Queue
from dslc.runtime.words import numpy_dtype, scalar, word


class Plan(Executable):
    """An artifact's script, ready to run on values of the same types as these."""

    def __init__(self, queue: Queue, artifact: Artifact, values: Sequence[Any], call: type[Call]) -> None:
        self.queue, self.artifact, self._call = queue, artifact, call
        self.script: dict[str, Any] = dict(arithmetic.NAMES)
        exec(compile(artifact.script, "<plan>", "exec"), self.script)
        self._plan = self.script["plan"]
        self._slots = [
            (slot.source, None if slot.rank is not None else _converter(slot, values[slot.source]), slot)
            for slot in artifact.slots
        ]
        self._resident = None if queue.names_arrays else DeviceArray  # the type that needs no staging
        self.prints = any(site.message.exception is None for site in artifact.sites)
        places = accumulate((1 + 2 * (slot.rank or 0) for slot in artifact.slots), initial=0)
        self.arrays = [
            (n, slot) for n, slot in zip(places, artifact.slots, strict=False) if slot.rank is not None
        ]
        self.leaves = list(_leaves(artifact))
        self.returns_scalars = any(dtype is None for _, dtype, _ in self.leaves)

    def run(self, values: Sequence[Any]) -> Any:
        """The plan takes each scalar, and each array followed by its extents and strides."""
        arguments: list[Any] = []
        staged: list[StagedArray] = []
        for source, convert, slot in self._slots:
            value = values[source]
            if convert:
                arguments.append(convert(value))
            elif type(value) is self._resident and (ready := value._for_plans[slot.written]):
                arguments += ready
            else:
                check_slots([slot], values)
                staged.append(array := StagedArray(slot, value))
                arguments += array, *array.form.sizes
        call = self._call(self, values, arguments, staged)
        if staged:
            return self._run_staged(call, arguments, staged)
        returned = self._plan(call, *arguments)
        return returned if returned is NotImplemented else call.finish(returned)

    def _run_staged(self, call: Call, arguments: Sequence[Any], staged: Sequence[StagedArray]) -> Any:
        with claims.claiming(
            [(each.low, each.high) for each in staged if each.is_on_host and each.slot.written]
        ):
            try:
                returned = self._plan(call, *arguments)
                return returned if returned is NotImplemented else call.finish(returned)
            finally:  # even a call that fails must not touch the host's arrays afterwards
                for array in staged:
                    if array.is_borrowed:
                        array.buffer.wait()


def _leaves(artifact: Artifact) -> Iterator[tuple[Result, np.dtype[Any] | None, slice]]:
    """Each result, with its dtype if it is an array, and its part of the list that the plan returns."""
    start = 0
    for leaf in leaves(artifact.results):
        words = slice(start, start := start + results.count_words(leaf))
        yield leaf, None if leaf.rank is None else numpy_dtype(leaf.type), words


def _converter(slot: Slot, example: Any) -> Callable[[Any], Number]:
    """From a scalar to the Python number that holds its value in the slot's dtype."""
    dtype = DTYPES[slot.dtype]
    if np.dtype(type(example)) == numpy_dtype(slot.dtype) and isinstance(example, float | np.generic):
        return bool if dtype.is_bool else float if dtype.is_float else int
    if isinstance(example, float) and slot.dtype == "f32":
        return lambda value: arithmetic.single(float(value))

    def convert(value: Any) -> Number:
        if type(value) is int and slot.dtype == "i64" and -(1 << 63) <= value < 1 << 63:
            return value
        check_slots([slot], {slot.source: value})
        return ops.convert(value, dtype)

    return convert


class Call(ABC):
    _is_placed = False  # not before the first launch, so that a failed guard costs no copy

    def __init__(
        self, plan: Any, values: Sequence[Any], arguments: Sequence[Any], staged: Sequence[StagedArray]
    ) -> None:
        self._plan, self._values, self._arguments, self._staged = plan, values, arguments, staged

    def finish(self, returned: Sequence[Any] | None) -> Any:
        plan = self._plan
        if plan.returns_scalars:
            self._synchronize(RETURNS_SCALAR)
        elif plan.prints:
            self._synchronize(PRINTS)
        elif self._staged and any(array.is_on_host for array in self._staged):
            self._synchronize(self._on_host())
        else:
            self._report_later()
        if not plan.queue.keeps_results:
            return None
        if self._staged:
            staging.download(self._staged)
        if plan.artifact.results is None:
            return None
        return results.nest(plan.artifact.results, self._results(returned or ()))

    def _results(self, parts: Sequence[Any]) -> Iterator[Any]:
        arrays = ReturnedArrays(self._given(), self._values)
        for leaf, dtype, words in self._plan.leaves:
            if dtype is None:
                yield scalar(leaf.type, word(leaf.type, parts[words.start]), 0)
            else:
                base, start, *sizes = parts[words]
                yield arrays.within(base, start, dtype, sizes)

    def _given(self) -> dict[Pointer, Any]:
        """Each array of the call, by its operand."""
        return {self._arguments[place]: self._values[slot.source] for place, slot in self._plan.arrays}

    # What the script calls

    def are_disjoint(self, first: Operand, second: Operand, *, or_same: bool) -> bool:
        if first.high <= second.low or second.high <= first.low:
            return True
        if first is second:
            return or_same
        return strides.are_disjoint(
            OpaqueArray(first.geometry), OpaqueArray(second.geometry), or_same=or_same
        )

    def allocate(self, name: str, count: int, element_bytes: int) -> Allocation:
        size = count * element_bytes
        if size > LARGEST_ALLOCATION:
            raise OutOfMemory(f"the kernel {self._plan.artifact.name} could not allocate `{name}`")
        return Allocation(self._plan.queue.allocate(size, [name], element_bytes), 0, True, size)

    def reserve_shared(self, name: str, count: int, element_bytes: int) -> SharedArray:
        return SharedArray(name, count * element_bytes, element_bytes)

    def read(self, array: Pointer, offset: int, dtype: str) -> Number:
        self._synchronize(RETURNS_SCALAR if self._plan.returns_scalars else READS_BACK)
        (pointer,), element = self._placed([array]), numpy_dtype(dtype)
        data = pointer.buffer.read(pointer.offset + offset, element.itemsize)
        return ops.convert(data.view(element)[0], DTYPES[dtype])

    def report(self, number: int, shown: Sequence[Number]) -> None:
        site = self._plan.artifact.sites[number]
        if site.message.exception is None or not self._plan.queue.thread.recording:
            self._synchronize(PRINTS)
        typed = zip(site.message.types, shown, strict=True)
        journal.report(site, [scalar(name, word(name, value), 0) for name, value in typed], self._values)

    @abstractmethod
    def launch(self, kernel: str, grid: Extents, block: Extents, given: list[Any]) -> None: ...

    def _placed(self, given: list[Any]) -> list[Any]:
        """With each array on the device. None stands for a carried array that is not bound yet."""
        if not self._is_placed:
            if any(array.is_on_host for array in self._staged):
                self._refuse_in_graph(self._on_host())
            needs = partial(needs_contents, slots=self._plan.artifact.slots, values=self._values)
            staging.place(self._plan.queue, self._staged, needs)
            self._is_placed = True
        return [self.allocate("nothing", 0, 1) if value is None else value for value in given]

    def _synchronize(self, cause: Cause) -> None:
        """Reports the errors and prints so far, since the call is about to show something to the host."""
        self._refuse_in_graph(cause)
        self._plan.queue.settle()

    def _report_later(self) -> None:  # noqa: B027
        """Leaves the errors of launches that have not been waited for to the queue."""

    def _refuse_in_graph(self, cause: Cause) -> None:
        self._plan.queue.refuse_call(self._plan.artifact.name, cause)

    def _on_host(self) -> Cause:
        name = next(array.slot.name for array in self._staged if array.is_on_host)
        return f"takes `{name}` from the host", "pass a device array"
