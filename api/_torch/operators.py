"""`k.torch_op`: a kernel, and perhaps its backward kernel, as one of PyTorch's custom operators."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import torch

from dslc._kernel import Kernel
from dslc._source import example_call
from dslc._torch.signature import Signature, dtype_of
from dslc.runtime.interchange.foreign import is_tensor

RESULT = "result"  # the parameter of a backward kernel that takes what the forward one returned

_libraries: list[Any] = []  # whose registrations last only as long as they do


def register(kernel: Kernel[..., Any], examples: tuple[Any, ...], backward: Any, name: str | None) -> Any:
    if backward is not None and not isinstance(backward, Kernel):
        raise TypeError(f"`backward` is a kernel, not {backward!r}: put @kernel on it")
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"an operator's name is like 'my_library::{kernel.__name__}', not {name!r}")
    forward = Signature(kernel, example_call(kernel.__wrapped__, examples, {})[0])
    gradient = None if backward is None else _Gradient(forward, backward)
    name = name or _unused_name(kernel.__name__)
    operator = _define(name, forward)
    if gradient:
        gradient.attach(operator, f"{name}_backward")
    elif forward.written:
        _refuse_gradients(name)
    return operator


def _unused_name(wanted: str) -> str:
    """Taking a name that is in use would turn the earlier operator into this one."""
    stem = re.sub(r"\W", "", wanted, flags=re.ASCII).strip("_").lstrip("0123456789") or "kernel"
    names = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
    free = (
        name for name in names if not any(hasattr(torch.ops.dslc, name + end) for end in ("", "_backward"))
    )
    return f"dslc::{next(free)}"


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

    if "Tensor" not in signature.inputs.values():
        raise TypeError(f"{signature.kernel.__name__} takes no array, so torch cannot tell where it runs")
    operator = torch.library.custom_op(name, run, mutates_args=signature.written, schema=signature.schema())
    operator.register_fake(predict)
    return operator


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
    library = torch.library.Library(name.partition("::")[0], "IMPL")
    _libraries.append(library)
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


class _Gradient:
    """A backward kernel takes a gradient for each floating-point result, and then what it names."""

    def __init__(self, forward: Signature, backward: Kernel[..., Any]) -> None:
        self._forward, self._name = forward, backward.__name__
        if forward.written:
            raise TypeError(
                f"{forward.kernel.__name__} writes to `{forward.written[0]}`, and autograd cannot follow an "
                "operator that does: let it return its result"
            )
        results = [torch.empty((2,) * (each.rank or 0), dtype=dtype_of(each)) for each in forward.results]
        self._flowing = [n for n, result in enumerate(results) if result.is_floating_point()]
        offered = self._named(forward.examples, results)
        parameters = list(inspect.signature(backward.__wrapped__).parameters.values())
        for parameter in parameters[len(self._flowing) :]:
            if parameter.name not in offered and parameter.default is parameter.empty:
                raise TypeError(
                    f"{self._name} has a parameter `{parameter.name}`: after {len(self._flowing)} for the "
                    f"gradients of the results, each must be one of {', '.join(offered)}"
                )
        rest = [
            offered.get(parameter.name, parameter.default) for parameter in parameters[len(self._flowing) :]
        ]
        if len(parameters) < len(self._flowing) or not self._flowing:
            raise TypeError(
                f"{self._name} must take a gradient for each floating-point result, and one at least"
            )
        self._backward = Signature(backward, (*(results[n] for n in self._flowing), *rest))
        if self._backward.written:
            raise TypeError(
                f"{self._name} writes to `{self._backward.written[0]}`: let it return the gradients"
            )

    def _named(self, arguments: tuple[Any, ...], results: Sequence[Any]) -> dict[str, Any]:
        names = [f"{RESULT}_{n}" for n in range(len(results))] if self._forward.returns_tuple else [RESULT]
        return dict(zip(names, results, strict=False)) | dict(
            zip(self._forward.names, arguments, strict=True)
        )

    def attach(self, operator: Any, name: str) -> None:
        self._operator = _define(name, self._backward)
        operator.register_autograd(self._apply, setup_context=self._save)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        offered = self._named(
            self._forward.arguments(inputs), output if isinstance(output, tuple) else [output]
        )
        places = list(self._backward.inputs)[len(self._flowing) :]
        values = [offered.get(self._backward.names[n], self._backward.examples[n]) for n in places]
        ctx.save_for_backward(*(value if is_tensor(value) else None for value in values))
        ctx.numbers = [None if is_tensor(value) else value for value in values]
        ctx.floats = [n for n, each in enumerate(inputs) if is_tensor(each) and each.is_floating_point()]

    def _apply(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        saved = (number if t is None else t for t, number in zip(ctx.saved_tensors, ctx.numbers, strict=True))
        returned = self._operator(*(incoming[n] for n in self._flowing), *saved)
        found = returned if isinstance(returned, tuple) else (returned,) * len(self._backward.results)
        if len(found) > len(ctx.floats):
            raise RuntimeError(f"{self._name} returns {len(found)} gradients, for {len(ctx.floats)} tensors")
        gradients = dict(zip(ctx.floats, found, strict=False))
        names = [self._forward.names[place] for place in self._forward.inputs]
        for n, is_needed in enumerate(ctx.needs_input_grad):
            if is_needed and n not in gradients:
                raise RuntimeError(f"`{names[n]}` needs a gradient, and {self._name} returns none for it")
        return tuple(map(gradients.get, range(len(ctx.needs_input_grad))))
