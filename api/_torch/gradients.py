"""Joins a backward kernel to autograd. It takes a gradient for each floating result, then what it names."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from dslc._kernel import Kernel
from dslc._torch.results import torch_dtype
from dslc._torch.signature import Signature, dtype_of
from dslc.ir.arrays import ARRAY_TYPES
from dslc.runtime.interchange.foreign import is_tensor

RESULT = "result"  # the parameter of a backward kernel that takes what the forward one returned


class Gradient:
    """The examples settle which results have gradients, and which inputs get them."""

    def __init__(self, forward: Signature, backward: Kernel[..., Any]) -> None:
        self._forward, self._name = forward, backward.__name__
        if forward.written:
            raise TypeError(
                f"{forward.kernel.__name__} writes to `{forward.written[0]}`, and autograd cannot follow an "
                "operator that does: let it return its result"
            )
        results = [torch.empty((2,) * (each.rank or 0), dtype=dtype_of(each)) for each in forward.results]
        self._sources = _floating(results)
        self._targets = _floating([forward.examples[place] for place in forward.inputs])
        self.backward = Signature(backward, self._examples(backward, results))
        if self.backward.written:
            raise TypeError(
                f"{self._name} writes to `{self.backward.written[0]}`: let it return the gradients"
            )
        if (count := len(self.backward.results)) > len(self._targets):
            raise TypeError(
                f"{self._name} returns {count} gradients, for {len(self._targets)} floating arrays"
            )

    def _examples(self, backward: Kernel[..., Any], results: list[Any]) -> tuple[Any, ...]:
        offered, count = self._named(self._forward.examples, results), len(self._sources)
        parameters = list(inspect.signature(backward.__wrapped__, follow_wrapped=False).parameters.values())
        if not 0 < count <= len(parameters):
            raise TypeError(f"{self._name} must take a gradient for each floating result, and one at least")
        for parameter in parameters[count:]:
            if parameter.name not in offered and parameter.default is parameter.empty:
                raise TypeError(
                    f"{self._name} has a parameter `{parameter.name}`: after {count} for the gradients of "
                    f"the results, each must be one of {', '.join(offered)}"
                )
        named = (offered.get(parameter.name, parameter.default) for parameter in parameters[count:])
        return (*(results[n] for n in self._sources), *named)

    def _named(self, values: tuple[Any, ...], results: Sequence[Any]) -> dict[str, Any]:
        names = [f"{RESULT}_{n}" for n in range(len(results))] if self._forward.returns_tuple else [RESULT]
        return dict(zip([*names, *self._forward.names], [*results, *values], strict=True))

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        results = output if isinstance(output, tuple) else [output]
        if _floating(results) != self._sources:
            raise RuntimeError(
                f"other results of {self._forward.kernel.__name__} are floating than with its examples, so "
                f"{self._name} does not fit: make another operator from these arguments"
            )
        offered = self._named(self._forward.values(inputs), results)
        names = [self.backward.names[place] for place in self.backward.inputs][len(self._sources) :]
        values = list(map(offered.get, names))  # None leaves a default
        ctx.save_for_backward(*(value if is_tensor(value) else None for value in values))
        ctx.others = [None if is_tensor(value) else value for value in values]

    def apply(self, operator: Any, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        saved = (other if t is None else t for t, other in zip(ctx.saved_tensors, ctx.others, strict=True))
        returned = operator(*(incoming[n] for n in self._sources), *saved)
        found = returned if isinstance(returned, tuple) else (returned,) * len(self.backward.results)
        gradients = dict(zip(self._targets, found, strict=False))
        for n, (place, is_needed) in enumerate(zip(self._forward.inputs, ctx.needs_input_grad, strict=False)):
            if is_needed and n not in gradients:
                name = self._forward.names[place]
                raise RuntimeError(f"`{name}` needs a gradient, and {self._name} returns none for it")
        return tuple(gradients[n] if is_needed else None for n, is_needed in enumerate(ctx.needs_input_grad))


def _floating(values: Sequence[Any]) -> list[int]:
    def is_floating(value: Any) -> bool:
        if isinstance(value, ARRAY_TYPES):
            return bool(torch_dtype(value.dtype).is_floating_point)
        return is_tensor(value) and value.is_floating_point()

    return [n for n, value in enumerate(values) if is_floating(value)]
