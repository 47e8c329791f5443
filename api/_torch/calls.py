"""A call that is given PyTorch's tensors: it tells autograd what it wrote, and gives tensors back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc._arguments import parameter_names
from dslc.ir.arrays import ARRAY_TYPES, AnyArray, address_of
from dslc.ir.strides import span_of
from dslc.runtime.arrays import DeviceArray, mapped, nested
from dslc.runtime.interchange.dlpack import is_plain
from dslc.runtime.interchange.foreign import call_adopting, detached, is_tensor

if TYPE_CHECKING:
    from dslc._kernel import Kernel

_NO_NEGATIVE_STRIDES = "the kernel returns a reversed view, which a tensor cannot be: return its .copy()"

_Given = list[tuple[Any, AnyArray]]  # each array among the arguments, as the user passed it and as we see it

_untraced: Callable[..., Any] | None = None


def call_with_tensors(kernel: Kernel[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Where a kernel breaks its graph, `torch.compile` would go on to trace dslc itself."""
    global _untraced
    if _untraced is None and "torch._dynamo" in sys.modules:  # which is slow to import
        _untraced = sys.modules["torch"].compiler.disable(_call)
    return (_untraced or _call)(kernel, arguments)


def _call(kernel: Kernel[..., Any], arguments: tuple[Any, ...]) -> Any:
    _refuse_gradients(kernel.__wrapped__, arguments)

    def call(*ours: Any) -> Any:
        pairs = zip(nested(arguments), nested(ours), strict=True)
        given = [(theirs, array) for theirs, array in pairs if isinstance(array, ARRAY_TYPES)]
        find_written = _written_by(kernel._placed(ours), ours)
        try:
            result = kernel._call_bound(*ours)
        finally:
            written = set(map(id, find_written()))
            tensors = [theirs for theirs, array in given if id(array) in written and is_tensor(theirs)]
            sys.modules["torch"].autograd.graph.increment_version(tensors)
        return mapped(partial(_as_theirs, given), result)

    return call_adopting(call, mapped(detached, arguments))


def _refuse_gradients(function: Any, arguments: tuple[Any, ...]) -> None:
    torch = sys.modules["torch"]
    for name, value in zip(parameter_names(function), arguments, strict=False):
        for tensor in filter(is_tensor, nested(value)):
            has_tangent = torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
            if has_tangent or (tensor.requires_grad and torch.is_grad_enabled()):
                raise RuntimeError(
                    f"`{name}` needs a gradient, and autograd cannot see into a kernel: make an operator "
                    f"with {function.__name__}.torch_op(..., backward=...), or pass {name}.detach(), "
                    "or call under torch.no_grad()"
                )


def _written_by(kernel: Kernel[..., Any], arguments: tuple[Any, ...]) -> Callable[[], Iterable[AnyArray]]:
    """What tells, after the call, which arguments it may have changed."""
    if kernel._device_name() != "python":
        return lambda: kernel._runner.written(arguments) if kernel._runner else ()
    before = [(array, array.tobytes()) for array in nested(arguments) if isinstance(array, np.ndarray)]
    return lambda: [array for array, contents in before if array.tobytes() != contents]


def _as_theirs(given: _Given, result: Any) -> Any:
    if isinstance(result, np.generic):
        return _as_tensor(np.array(result))
    if not isinstance(result, ARRAY_TYPES):
        return result
    for theirs, array in given:
        if array is result:
            return theirs
    for theirs, array in given:
        if _lies_in(result, array):
            return _view_of(theirs, address_of(array), result) if is_tensor(theirs) else result
    if isinstance(result, DeviceArray) and not any(
        is_tensor(theirs) and theirs.is_cuda for theirs, _ in given
    ):
        return result
    if _runs_backwards(result):
        if not isinstance(result, np.ndarray):
            raise BufferError(_NO_NEGATIVE_STRIDES)
        result = np.copy(result, order="C")
    return _as_tensor(result)


def _lies_in(view: AnyArray, array: AnyArray) -> bool:
    if isinstance(view, np.ndarray) and isinstance(array, np.ndarray):
        return np.may_share_memory(view, array)  # which compares the spans, and quickly
    low, high = span_of(array)
    return view.size > 0 and low <= address_of(view) < high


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
    """A view in torch's own sense, so that a later write to it counts as one to `base`."""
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
