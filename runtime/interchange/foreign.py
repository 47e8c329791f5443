"""Takes other libraries' arrays with no copy: as NumPy arrays on the host, and as device arrays on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dslc.ir.arrays import ARRAY_TYPES, AnyArray, Geometry, OpaqueArray
from dslc.ir.errors import DeviceError
from dslc.ir.strides import span_of
from dslc.ir.types import BY_NUMPY_NAME
from dslc.runtime import views
from dslc.runtime.arrays import DeviceArray, buffer_of, mapped, nested, queue_of
from dslc.runtime.handles import open_device
from dslc.runtime.memory import DRAM
from dslc.runtime.results import numpy_view
from dslc.runtime.words import numpy_dtype

if TYPE_CHECKING:
    from dslc.runtime.streams.buffers import StreamedBuffer

_DLPACK, _INTERFACE = "__dlpack_device__", "__cuda_array_interface__"
_UNORDERED = -1
_DEFAULT_STREAMS = {"cuda": 1, "hip": 0}  # as DLPack names them


def is_foreign(value: Any) -> bool:
    """Asks the class, since an object of the user's may make up any attribute."""
    kind = type(value)
    if issubclass(kind, ARRAY_TYPES):
        return False
    return hasattr(kind, _DLPACK) or hasattr(kind, _INTERFACE) or _INTERFACE in getattr(value, "__dict__", ())


def is_tensor(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def detached(value: Any) -> Any:
    """torch shares no tensor that needs a gradient."""
    return value.detach() if is_tensor(value) and value.requires_grad else value


def has_tensor(arguments: tuple[Any, ...]) -> bool:
    return any(map(is_tensor, nested(arguments)))


def has_foreign(arguments: tuple[Any, ...]) -> bool:
    return any(map(is_foreign, nested(arguments)))


def call_adopting(call: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Outside a stream of our own, the call goes on the stream that the first such array is used on."""
    given = {id(value): value for value in nested(arguments) if is_foreign(value)}
    ours = {key: adopted(value) for key, value in given.items()}
    swapped = mapped(lambda value: ours.get(id(value), value), arguments)
    first = next((array for array in ours.values() if isinstance(array, DeviceArray)), None)
    if first is None:
        result = call(*swapped)
    else:
        queue, buffer = queue_of(first), cast("StreamedBuffer", buffer_of(first))
        queue.enter_lane(queue.thread.lane or buffer.lease.home)
        try:
            result = call(*swapped)
        finally:
            queue.leave_lane()
    theirs = {id(array): given[key] for key, array in ours.items()}
    return mapped(lambda value: theirs.get(id(value), value), result)


def as_ours(value: Any) -> Any:
    return adopted(detached(value)) if is_foreign(value) else value


def adopted(value: Any) -> AnyArray:
    return _through_dlpack(value) if hasattr(type(value), _DLPACK) else _through_interface(value)


def _through_dlpack(value: Any) -> AnyArray:
    from dslc.runtime.interchange import dlpack

    if is_tensor(value) and (array := _from_tensor(value)) is not None:
        return array
    kind, number = map(int, value.__dlpack_device__())
    if kind in dlpack.ON_HOST:
        capsule = _capsule(value, None)
        geometry = _geometry_in(capsule, value)
        return numpy_view(capsule, geometry) if geometry.address else np.empty(geometry.shape, geometry.dtype)
    if kind not in dlpack.TARGETS:
        raise DeviceError(
            f"this {type(value).__name__} is on a device whose memory dslc cannot share "
            f"(DLPack's kind {kind}): move it to the host"
        )
    target = dlpack.TARGETS[kind]
    with _current_stream(value) as current:
        capsule = _capsule(value, _UNORDERED if current else _DEFAULT_STREAMS[target])
    handle, stream = current or (0, None)
    return _on_gpu(target, number, _geometry_in(capsule, value), (capsule, stream), handle, bool(current))


def _geometry_in(capsule: Any, value: Any) -> Geometry:
    from dslc.runtime.interchange import dlpack

    geometry = dlpack.geometry_in(capsule)
    if not geometry.address and all(geometry.shape):
        raise _without_memory(value)
    return geometry


def _without_memory(value: Any) -> BufferError:
    return BufferError(f"this {type(value).__name__} has no memory of its own: pass a plain array that has")


def _from_tensor(tensor: Any) -> AnyArray | None:
    """One on the host, at a tenth of DLPack's cost. `tensor.numpy()` would forbid resizing it."""
    if tensor.is_neg():
        raise BufferError("this tensor keeps its sign apart from its memory: pass x.resolve_neg()")
    if tensor.layout != sys.modules["torch"].strided or not all(shape := tuple(tensor.shape)):
        return None
    dtype = dtype_for_torch(tensor.dtype) if tensor.is_cpu else None
    if dtype is not None and tensor._is_zerotensor():  # as autograd makes for a gradient that is all zeros
        return np.broadcast_to(np.zeros((), dtype), shape)
    try:
        storage = tensor.untyped_storage()
        has_memory = storage.data_ptr() and storage.nbytes()
    except RuntimeError:
        has_memory = False
    if not has_memory:  # it wraps other tensors, or its storage was freed
        raise _without_memory(tensor)
    if dtype is None:
        return None
    strides = tuple([step * dtype.itemsize for step in tensor.stride()])
    return numpy_view(storage, Geometry(tensor.data_ptr(), dtype, shape, strides))


@cache
def dtype_for_torch(dtype: Any) -> np.dtype[Any] | None:
    known = BY_NUMPY_NAME.get(str(dtype).removeprefix("torch."))
    return numpy_dtype(known.name) if known else None


def _capsule(value: Any, stream: int | None) -> Any:
    from dslc.runtime.interchange import dlpack

    try:
        return value.__dlpack__(stream=stream, max_version=dlpack.VERSION, copy=False)
    except TypeError:  # from before DLPack had versions
        return value.__dlpack__(stream=stream)


@contextmanager
def _current_stream(value: Any) -> Iterator[tuple[int, object] | None]:
    """The handle of the stream that the array's library would use now, and what keeps that alive.

    Meanwhile the array's GPU is that library's current one, as torch needs it to be for DLPack.
    """
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        with torch.cuda.device(value.device):
            yield (stream := torch.cuda.current_stream()).cuda_stream, stream
    elif cupy and isinstance(value, cupy.ndarray):
        with value.device:
            yield (stream := cupy.cuda.get_current_stream()).ptr, stream
    else:
        yield None


def _through_interface(value: Any) -> DeviceArray:
    from dslc.runtime.drivers import open_driver

    interface = getattr(value, _INTERFACE)
    if interface.get("mask") is not None:
        raise TypeError(f"this {type(value).__name__} has a mask, which a kernel cannot take")
    (address, is_read_only), shape = interface["data"], views.extents_of(interface["shape"])
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and interface.get("descr", [("",)])[0][0]:
        dtype = np.dtype(interface["descr"])
    strides = views.extents_of(interface.get("strides") or views.contiguous_strides(shape, dtype.itemsize))
    geometry = Geometry(int(address or 0), dtype, shape, strides, not is_read_only)
    number = open_driver("cuda", 0).holder_of(geometry.address) if all(shape) else 0
    if number is None:
        raise DeviceError(f"this {type(value).__name__} points to memory that CUDA's driver does not know")
    return _on_gpu("cuda", number, geometry, value, int(interface.get("stream") or 0), False)


def _on_gpu(
    target: str, number: int, geometry: Geometry, owner: object, stream: int, is_ordered: bool
) -> DeviceArray:
    from dslc.runtime.gpu.driver import Block
    from dslc.runtime.streams.pool import Loan
    from dslc.runtime.streams.queue import open_queue

    device, queue = open_device(f"{target}:{number}" if number else target), open_queue(target, number)
    low, high = span_of(OpaqueArray(geometry))
    buffer = queue.adopt(Loan(owner, is_ordered), Block(low, high - low, DRAM, False), stream)
    return DeviceArray(device, buffer, geometry)
