"""`k.torch_op`: a kernel, and perhaps its backward kernel, as one of PyTorch's custom operators."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import torch

from dslc._kernel import Kernel
from dslc._source import example_call
from dslc._torch.gradients import Gradient
from dslc._torch.signature import Signature
from dslc.runtime.cache import key_of
from dslc.runtime.interchange.foreign import is_tensor

_registered: list[Any] = []  # each lasts only as long as what made it


def register(kernel: Kernel[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], backward: Any) -> Any:
    if backward is not None and not isinstance(backward, Kernel):
        raise TypeError(f"`backward` is a kernel, not {backward!r}: put @kernel on it")
    forward = Signature(kernel, example_call(kernel.__wrapped__, args, kwargs)[0])
    gradient = None if backward is None else Gradient(forward, backward)
    fingerprint = key_of(forward.fingerprint(), gradient and gradient.backward.fingerprint())
    name = _unused_name(kernel.__name__, fingerprint)
    definition = _define(name, forward)
    if gradient:
        apply = partial(gradient.apply, _define(f"{name}_backward", gradient.backward))
        definition.register_autograd(apply, setup_context=gradient.save)
    elif forward.written:
        _refuse_gradients(f"dslc::{name}")
    return getattr(torch.ops.dslc, name).default


def _unused_name(wanted: str, fingerprint: str) -> str:
    """torch's caches on disk know an operator by its name alone, and one that is in use would be replaced."""
    stem = re.sub(r"\W", "", wanted, flags=re.ASCII).lstrip("_0123456789") or "kernel"
    names = (f"{stem}_{fingerprint[:10]}" + f"_{n}" * (n > 1) for n in count(1))
    return next(name for name in names if not hasattr(torch.ops.dslc, name))


def _define(name: str, signature: Signature) -> Any:
    def packed(tensors: list[Any]) -> Any:
        return tuple(tensors) if len(tensors) > 1 else tensors[0] if tensors else None

    def run(*inputs: Any) -> Any:
        with torch.no_grad():
            returned = signature.kernel._call_bound(*signature.arguments(inputs))
        results = returned if isinstance(returned, tuple) else [returned] * len(signature.results)
        return packed(_own_tensors(results, [each for each in inputs if is_tensor(each)]))

    def predict(*inputs: Any) -> Any:
        unknown = torch.library.get_ctx().new_dynamic_size
        first = next(filter(is_tensor, inputs))
        return packed(
            [
                first.new_empty([unknown() if extent is None else extent for extent in shape], dtype=dtype)
                for shape, dtype in signature.predict(inputs)
            ]
        )

    schema, written = signature.schema(), signature.written
    _registered.append(
        definition := torch.library.custom_op(f"dslc::{name}", run, mutates_args=written, schema=schema)
    )
    definition.register_fake(predict)
    return definition


def _own_tensors(results: Sequence[Any], inputs: list[Any]) -> list[Any]:
    """An operator's results share no memory, and must have the very strides that were predicted."""
    taken = {tensor.untyped_storage().data_ptr() for tensor in inputs}
    owned = []
    for result in results:
        if not is_tensor(result):
            result = torch.as_tensor(result, dtype=torch.float64 if type(result) is float else None)
        result = result.to(inputs[0].device)
        address = result.untyped_storage().data_ptr()
        if address in taken or not result.is_contiguous() or result.storage_offset():
            result = result.clone(memory_format=torch.contiguous_format)
        taken.add(address)
        owned.append(result)
    return owned


def _refuse_gradients(name: str) -> None:
    """torch would let an operator write in place and keep no history of it."""
    _registered.append(library := torch.library.Library("dslc", "IMPL"))
    for key in ("AutogradCPU", "AutogradCUDA"):
        onwards = torch.library.get_kernel(name, key)

        def guard(keys: Any, *inputs: Any, onwards: Any = onwards) -> Any:
            if torch.is_grad_enabled() and any(is_tensor(each) and each.requires_grad for each in inputs):
                raise RuntimeError(
                    f"{name} writes to its arguments, which autograd cannot follow: let the kernel return "
                    "its result and give it a `backward`, or call under torch.no_grad()"
                )
            return onwards.call_boxed(keys, *inputs)

        library.impl(name, guard, key, with_keyset=True, allow_override=True)
