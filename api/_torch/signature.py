"""What example arguments show of a kernel, as the schema of an operator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dslc._arguments import parameter_names
from dslc._torch.calls import torch_dtype
from dslc._torch.shapes import Extent, result_shapes
from dslc._translate import translate
from dslc.dsl.annotations import Annotation, annotations_of
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.artifact import Result
from dslc.ir.nodes import Program
from dslc.passes.effects import written_arrays
from dslc.runtime.arrays import nested
from dslc.runtime.interchange.foreign import dtype_for_torch
from dslc.runtime.results import leaves
from dslc.runtime.words import numpy_dtype

if TYPE_CHECKING:
    from dslc._kernel import Kernel

_PYTHON_TYPES = {"int": "i64", "float": "f64"}
_FLOATS = (float, np.float16, np.float32, np.float64)


class Signature:
    """Arrays, numbers and strings are the operator's inputs. All else keeps the value of its example."""

    def __init__(self, kernel: Kernel[..., Any], examples: tuple[Any, ...]) -> None:
        self.kernel, self.examples = kernel, examples
        self.names = parameter_names(kernel.__wrapped__)
        annotations = annotations_of(kernel.__wrapped__)
        self._annotations = [annotations.get(name, Annotation()) for name in self.names]
        kinds = map(_kind, self.names, examples, self._annotations)
        self.inputs = {place: kind for place, kind in enumerate(kinds) if kind}

        program, _ = self._translated(examples)
        written = written_arrays(program)
        sources = {param.source for param in program.params if param.symbol in written}
        self.written = [self.names[place] for place in self.inputs if place + 1 in sources]
        self.results = list(leaves(program.results))
        self.returns_tuple = isinstance(program.results, tuple)
        if len(self.written) < len(sources):
            raise TypeError(f"{kernel.__name__} writes to a global array, which an operator cannot: pass it")
        if isinstance(program.results, tuple) and tuple(self.results) != program.results:
            raise TypeError(f"an operator returns tensors, so {kernel.__name__} cannot nest tuples or None")

    def schema(self) -> str:
        def parameter(place: int, kind: str) -> str:
            name = self.names[place]
            if place in self._defaults:
                return f"{kind} {name}={self._defaults[place]!r}"
            return f"Tensor(a{place}!) {name}" if name in self.written else f"{kind} {name}"

        parameters = ", ".join(parameter(place, kind) for place, kind in self.inputs.items())
        return f"({parameters}) -> ({', '.join(['Tensor'] * len(self.results))})"

    @cached_property
    def _defaults(self) -> dict[int, Any]:
        """Those of the last inputs, where a schema can spell them."""
        function: Any = self.kernel.__wrapped__
        positional = self.names[: function.__code__.co_argcount]
        named = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        named |= function.__kwdefaults__ or {}
        defaults = {}
        for place, kind in reversed(self.inputs.items()):
            value: Any = named.get(self.names[place])
            is_number = type(value) in (bool, int, float) and math.isfinite(value)
            if not (is_number or (type(value) is str and value.isascii() and value.isidentifier())):
                break
            defaults[place] = float(value) if kind == "float" else value
        return defaults

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """A value for each parameter. torch leaves out the last inputs if they have their defaults."""
        given = self._defaults | dict(zip(self.inputs, inputs, strict=False))
        return tuple(given.get(place, example) for place, example in enumerate(self.examples))

    def predict(self, inputs: Sequence[Any]) -> list[tuple[tuple[Extent, ...], torch.dtype]]:
        """The shape and type of each result, for inputs that may hold no data."""
        arguments = self.arguments(inputs)
        program, found = self._translated(arguments)
        values = dict(enumerate(found)) | dict(enumerate(arguments, 1))
        dtypes = (dtype_of(result) for result in leaves(program.results))
        return list(zip(result_shapes(program, values), dtypes, strict=True))

    def _translated(self, arguments: tuple[Any, ...]) -> tuple[Program, list[Any]]:
        stand_ins = tuple(map(_stand_in, arguments, self._annotations))
        program, captures = translate(self.kernel.__wrapped__, stand_ins, self.kernel._options)
        return program, captures.values


def dtype_of(result: Result) -> torch.dtype:
    return torch_dtype(numpy_dtype(_PYTHON_TYPES.get(result.type, result.type)))


def _kind(name: str, example: Any, annotation: Annotation) -> str | None:
    if isinstance(example, (torch.Tensor, *ARRAY_TYPES)):
        return "Tensor"
    if any(isinstance(item, (torch.Tensor, *ARRAY_TYPES)) for item in nested(example)):
        raise TypeError(
            f"`{name}` is a tuple of arrays, which an operator cannot take: give each a parameter"
        )
    if isinstance(example, bool | np.bool_):
        return "bool"
    if isinstance(example, float | np.floating) or annotation.element in _FLOATS:
        return "float"
    if isinstance(example, int | np.integer):
        return "int" if annotation.constant else "SymInt"
    return "str" if type(example) is str else None


def _stand_in(value: Any, annotation: Annotation) -> Any:
    """Something of the same type, which is all that the front end looks at."""
    if isinstance(value, torch.SymInt):
        return int(value) if annotation.constant else 1
    if isinstance(value, torch.Tensor):
        if (dtype := dtype_for_torch(value.dtype)) is None:
            raise TypeError(f"a kernel cannot take a tensor of {value.dtype}")
        return np.zeros((2,) * value.ndim, dtype)
    return value
