"""A kernel's results as tensors. Those that share memory are views in torch's own sense."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from dslc._replicas import overlapping
from dslc.ir.arrays import ARRAY_TYPES, AnyArray, Geometry, address_of
from dslc.ir.strides import spans_meet
from dslc.runtime.arrays import DeviceArray, buffer_of, mapped, nested
from dslc.runtime.interchange.dlpack import is_plain
from dslc.runtime.interchange.foreign import is_tensor
from dslc.runtime.results import numpy_view

_NO_NEGATIVE_STRIDES = "the kernel returns a reversed view, which a tensor cannot be: return its .copy()"
_WIDEST_ELEMENT = 8

_Given = list[tuple[Any, AnyArray]]  # each array among the arguments, as the user passed it and as we see it


def as_tensors(result: Any, given: _Given) -> Any:
    is_on_gpu = any(is_tensor(theirs) and theirs.is_cuda for theirs, _ in given)
    arrays = [each for each in nested(result) if isinstance(each, ARRAY_TYPES if is_on_gpu else np.ndarray)]
    if len(arrays) > 1:
        new = [array for array in arrays if array.size and not any(_meet(array, other) for _, other in given)]
        wholes = (_covering(low, high, group) for low, high, group in overlapping(new) if len(group) > 1)
        given = given + [(_as_tensor(whole), whole) for whole in wholes]
    return mapped(partial(_as_theirs, given, is_on_gpu), result)


def _covering(low: int, high: int, arrays: list[AnyArray]) -> AnyArray:
    """Their bytes."""
    low -= low % _WIDEST_ELEMENT
    is_writeable = all(array.flags.writeable for array in arrays if isinstance(array, np.ndarray))
    geometry = Geometry(low, np.dtype(np.uint8), (high - low,), (1,), is_writeable)
    if isinstance(first := arrays[0], DeviceArray):
        return DeviceArray(first.device, buffer_of(first), geometry)
    return numpy_view(arrays, geometry)


def _as_theirs(given: _Given, is_on_gpu: bool, result: Any) -> Any:
    if isinstance(result, np.generic):
        return _as_tensor(np.array(result))
    if not isinstance(result, ARRAY_TYPES):
        return result
    for theirs, array in given:
        if array is result:
            return theirs
    for theirs, array in given:
        if _meet(result, array):
            return _view_of(theirs, address_of(array), result) if is_tensor(theirs) else result
    if isinstance(result, DeviceArray) and not is_on_gpu:
        return result
    if _runs_backwards(result):
        if not isinstance(result, np.ndarray):
            raise BufferError(_NO_NEGATIVE_STRIDES)
        result = np.copy(result, order="C")
    return _as_tensor(result)


def _meet(first: AnyArray, second: AnyArray) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.may_share_memory(first, second)  # which compares the spans, and quickly
    return bool(first.size and second.size) and spans_meet(first, second)


def _runs_backwards(array: AnyArray) -> bool:
    return min(array.strides, default=0) < 0


def _as_tensor(array: AnyArray) -> Any:
    torch = sys.modules["torch"]
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if not array.flags.writeable:  # a global's view: a tensor is never read-only
        array = array.copy()
    if is_plain(array.dtype):
        return torch.from_numpy(array)
    dtype = torch_dtype(array.dtype)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def _view_of(base: Any, address: int, view: AnyArray) -> Any:
    """A later write to it counts as one to `base`, whose element zero is at `address`."""
    strides = [0 if extent == 1 else stride for extent, stride in zip(view.shape, view.strides, strict=True)]
    if min(strides, default=0) < 0:
        raise BufferError(_NO_NEGATIVE_STRIDES)
    start = base.storage_offset() * base.itemsize + address_of(view) - address
    if any(distance % view.itemsize for distance in (start, *strides)):
        raise BufferError(
            "the kernel returns an unaligned view, which a tensor cannot be: return its .copy()"
        )
    storage = base.detach().as_strided((base.untyped_storage().nbytes() // base.itemsize,), (1,), 0)
    octets = storage.view(sys.modules["torch"].uint8)
    elements = octets[: len(octets) // view.itemsize * view.itemsize].view(torch_dtype(view.dtype))
    return elements.as_strided(
        view.shape, [step // view.itemsize for step in strides], start // view.itemsize
    )


def torch_dtype(dtype: np.dtype[Any]) -> Any:
    """NumPy, ml_dtypes and torch agree on the names."""
    if not hasattr(torch := sys.modules["torch"], dtype.name):
        raise BufferError(f"the kernel returns an array of {dtype}, which a tensor cannot hold")
    return getattr(torch, dtype.name)
