"""A call that is given PyTorch's tensors: it tells autograd what it wrote, and gives tensors back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc._arguments import parameter_names
from dslc._torch.results import as_tensors
from dslc.ir.arrays import ARRAY_TYPES, AnyArray
from dslc.runtime.arrays import mapped, nested
from dslc.runtime.handles import open_device
from dslc.runtime.interchange.foreign import call_adopting, detached, is_tensor

if TYPE_CHECKING:
    from dslc._kernel import Kernel

_UNSEEN_REPLAYS = (
    "write to a tensor, since autograd would not hear of its replays",
    "pass d.from_dlpack(tensor)",
)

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
        find_written = _written_by(placed := kernel._placed(ours), ours)
        try:
            result = kernel._call_bound(*ours)
        finally:
            written = set(map(id, find_written()))
            tensors = [theirs for theirs, array in given if id(array) in written and is_tensor(theirs)]
            sys.modules["torch"].autograd.graph.increment_version(tensors)
        if tensors:
            open_device(placed._device_name())._queue.refuse_in_graph(*_UNSEEN_REPLAYS)
        return as_tensors(result, given)

    return call_adopting(call, mapped(detached, arguments))


def _refuse_gradients(function: Any, arguments: tuple[Any, ...]) -> None:
    torch = sys.modules["torch"]
    if torch.jit.is_tracing():
        raise RuntimeError(
            f"a trace cannot see into a kernel: call {function.__name__}.torch_op(...) instead"
        )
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
