"""Arrays that stay on a device between kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dslc.ir.arrays import Geometry, OpaqueArray
from dslc.ir.limits import TUPLE_DEPTH
from dslc.runtime import activity, views
from dslc.runtime.gpu.operands import Operand
from dslc.runtime.memory import DRAM, PINNED, UNIFIED, Buffer
from dslc.runtime.queue import Queue
from dslc.runtime.results import numpy_view

if TYPE_CHECKING:
    from dslc.runtime.handles import DeviceHandle

_COPY_IT = "call .numpy() to copy it to the host"


class DeviceArray(OpaqueArray):
    """An array in a device's memory, which is freed with its last view. `dslc.device(name)` makes them."""

    __slots__ = ("__weakref__", "_buffer", "_device", "_for_plans", "_operand", "_queue")

    def __init__(self, device: DeviceHandle, buffer: Buffer, geometry: Geometry) -> None:
        self._geometry, self._device, self._buffer, self._queue = geometry, device, buffer, device._queue
        self._operand = operand = Operand(geometry)
        operand.buffer, operand.offset = buffer, geometry.address - buffer.address
        # What a plan is given if it reads the array, and if it writes it. None where it may not.
        arguments = None if operand.form.is_too_long else (operand, *operand.form.sizes)
        self._for_plans = arguments, arguments if geometry.writeable else None

    @property
    def device(self) -> DeviceHandle:
        return self._device

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> DeviceArray:
        return self._view(views.transposed(self._geometry))

    def numpy(self, *, copy: bool = True) -> NDArray[Any]:
        """A contiguous copy, or else a view of pinned or unified memory, once the array's work is done."""
        buffer, operand = self._buffer, self._operand
        if not (copy or buffer.kind in (PINNED, UNIFIED)):
            raise ValueError("the host can view an array only if it has memory='pinned' or 'unified'")
        if not (copy or buffer.is_reachable):
            raise ValueError("this GPU cannot share unified memory while it works: use memory='pinned'")
        self._queue.refuse_in_graph("read an array")
        self._queue.settle()
        if not self.size:
            return np.empty(self.shape, self.dtype)
        if not copy:
            buffer.wait()
            return numpy_view(buffer, self._geometry)
        with activity.copying(activity.TO_HOST, operand.high - operand.low):
            data = buffer.read(operand.low - buffer.address, operand.high - operand.low)
        spread = np.ndarray(self.shape, self.dtype, data, self._geometry.address - operand.low, self.strides)
        return np.asarray(spread, order="C")

    def reshape(self, *shape: views.Shape) -> DeviceArray:
        """A view, always: where NumPy would copy, this is a `ValueError`."""
        extents = views.extents_of(shape[0] if len(shape) == 1 else shape)
        return self._view(views.reshaped(self._geometry, extents))

    def view(self, dtype: DTypeLike) -> DeviceArray:
        """The same bytes as elements of another type, such as a structured one."""
        from dslc.runtime.handles import element_type

        return self._view(views.retyped(self._geometry, element_type(dtype)))

    def broadcast_to(self, shape: views.Shape) -> DeviceArray:
        """A read-only view, as `np.broadcast_to` gives."""
        return self._view(views.broadcast(self._geometry, views.extents_of(shape)))

    def __getitem__(self, key: Any) -> DeviceArray:
        """A view, always: a single element is a 0-d array."""
        select = views.field if isinstance(key, str) else views.indexed
        return self._view(select(self._geometry, key))

    def __setitem__(self, key: Any, source: Any) -> None:
        """Copies into a contiguous view, from the host or from an array of this device."""
        from dslc.runtime.transfers import assign

        assign(self[key], source)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        from dslc.runtime.interchange.lending import capsule

        return capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from dslc.runtime.interchange.lending import dlpack_device

        return dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from dslc.runtime.interchange.lending import cuda_array_interface

        return cuda_array_interface(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"a 0-d device array has no length: {_COPY_IT}")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        memory = "" if self._buffer.kind == DRAM else f", memory={self._buffer.kind!r}"
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self._device.name!r}{memory})"

    def _refuse_reading(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"this array's elements are on {self._device.name!r}: {_COPY_IT}")

    # A hidden copy would be slow, and Python's defaults would give answers that ignore the elements.
    __array__ = __bool__ = __float__ = __int__ = __eq__ = __reduce__ = _refuse_reading

    def _view(self, geometry: Geometry) -> DeviceArray:
        return DeviceArray(self._device, self._buffer, geometry)


def buffer_of(array: DeviceArray) -> Buffer:
    return array._buffer


def operand_of(array: DeviceArray) -> Operand:
    return array._operand


def queue_of(array: DeviceArray) -> Queue:
    return array._queue


def nested(value: Any, depth: int = 0) -> Iterator[Any]:
    """The value, or all that is in it if it is a tuple, since each item of one is an argument."""
    if isinstance(value, tuple) and depth <= TUPLE_DEPTH.most:  # the front end refuses a deeper one
        for item in value:
            yield from nested(item, depth + 1)
    else:
        yield value


def device_arrays_in(value: Any) -> list[DeviceArray]:
    return [item for item in nested(value) if isinstance(item, DeviceArray)]


def mapped(change: Callable[[Any], Any], value: Any, depth: int = 0) -> Any:
    """A tuple keeps its class, and is itself if nothing in it changes."""
    if not isinstance(value, tuple) or depth > TUPLE_DEPTH.most:
        return change(value)
    items = [mapped(change, item, depth + 1) for item in value]
    is_same = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_same else tuple.__new__(type(value), items)
