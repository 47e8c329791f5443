"""What example arguments show of a kernel, as the schema of an operator."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dslc._arguments import parameter_names
from dslc._torch.results import torch_dtype
from dslc._torch.shapes import Extent, result_shapes
from dslc._translate import translate
from dslc.dsl.annotations import Annotation, annotations_of
from dslc.ir.arrays import ARRAY_TYPES
from dslc.ir.artifact import Result, leaves
from dslc.ir.nodes import Program
from dslc.ir.printer import print_program
from dslc.passes.effects import written_arrays
from dslc.runtime.arrays import nested
from dslc.runtime.interchange.foreign import dtype_for_torch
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
        self._defaults = self._last_defaults()
        self._example, _ = self._translated(examples)
        self._checked: set[tuple[object, ...]] = set()

        self.written = self._written(self._example)
        self.results = list(leaves(self._example.results))
        self.returns_tuple = isinstance(self._example.results, tuple)
        if self.returns_tuple and tuple(self.results) != self._example.results:
            raise TypeError(f"an operator returns tensors, so {kernel.__name__} cannot nest tuples or None")
        if "Tensor" not in self.inputs.values():
            raise TypeError(f"{kernel.__name__} takes no array, so torch cannot tell where it runs")

    def schema(self) -> str:
        """None stands for each default, since a schema cannot spell them all."""

        def parameter(place: int, kind: str) -> str:
            name = self.names[place]
            kind = f"Tensor(a{place}!)" if name in self.written else kind
            return f"{kind}? {name}=None" if place in self._defaults else f"{kind} {name}"

        parameters = ", ".join(parameter(place, kind) for place, kind in self.inputs.items())
        return f"({parameters}) -> ({', '.join(['Tensor'] * len(self.results))})"

    def fingerprint(self) -> list[object]:
        """What may shape a graph that calls the operator."""
        code = self.kernel.__wrapped__.__code__
        return [self.schema(), self._defaults, code.co_code, print_program(self._example)]

    def values(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """One for each parameter. torch leaves out the last inputs if they are None."""
        given = {place: value for place, value in zip(self.inputs, inputs, strict=False) if value is not None}
        given = self._defaults | given
        return tuple(given.get(place, example) for place, example in enumerate(self.examples))

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """For a real call, which must do what the schema says."""
        arguments = tuple(map(_like, self.examples, self.values(inputs)))
        variant = tuple(_variant(arguments[place], self._annotations[place]) for place in self.inputs)
        if variant not in self._checked:
            self._check(self._translated(arguments)[0])
            self._checked.add(variant)
        return arguments

    def predict(self, inputs: Sequence[Any]) -> list[tuple[tuple[Extent, ...], torch.dtype]]:
        """The shape and type of each result, for inputs that may hold no data."""
        given = self.values(inputs)
        program, found = self._translated(given)
        self._check(program)
        shapes = result_shapes(program, dict(enumerate(found)) | dict(enumerate(given, 1)))
        return list(zip(shapes, map(dtype_of, leaves(program.results)), strict=True))

    def _check(self, program: Program) -> None:
        more = [name for name in self._written(program) if name not in self.written]
        if more or len(list(leaves(program.results))) != len(self.results):
            change = f"writes to `{more[0]}`" if more else "has another number of results"
            raise RuntimeError(
                f"with these arguments {self.kernel.__name__} {change}, unlike with its examples: "
                "make another operator from them"
            )

    def _written(self, program: Program) -> list[str]:
        written = written_arrays(program)
        sources = {param.source for param in program.params if param.symbol in written}
        names = [self.names[place] for place in self.inputs if place + 1 in sources]
        if len(names) < len(sources):
            raise TypeError(f"{program.name} writes to a global array, which an operator cannot: pass it")
        return names

    def _last_defaults(self) -> dict[int, Any]:
        parameters = inspect.signature(self.kernel.__wrapped__, follow_wrapped=False).parameters
        defaults = ((place, parameters[self.names[place]].default) for place in reversed(self.inputs))
        return {
            place: default.item() if isinstance(default, np.generic) else default
            for place, default in takewhile(lambda pair: pair[1] is not inspect.Parameter.empty, defaults)
        }

    def _translated(self, arguments: tuple[Any, ...]) -> tuple[Program, list[Any]]:
        stand_ins = tuple(map(_like, self.examples, map(_stand_in, arguments, self._annotations)))
        program, captures = translate(self.kernel.__wrapped__, stand_ins, self.kernel._options)
        return program, captures.values


def dtype_of(result: Result) -> torch.dtype:
    return torch_dtype(numpy_dtype(_PYTHON_TYPES.get(result.type, result.type)))


def _kind(name: str, example: Any, annotation: Annotation) -> str | None:
    if not name.isascii():
        raise TypeError(f"torch takes only ASCII in the name of a parameter, and not `{name}`")
    example = example.item() if isinstance(example, np.generic) else example
    if isinstance(example, (torch.Tensor, *ARRAY_TYPES)):
        return "Tensor"
    if any(isinstance(item, (torch.Tensor, *ARRAY_TYPES)) for item in nested(example)):
        raise TypeError(
            f"`{name}` is a tuple of arrays, which an operator cannot take: give each a parameter"
        )
    if isinstance(example, bool):
        return "bool"
    if isinstance(example, float) or annotation.element in _FLOATS:
        return "float"
    if isinstance(example, int):
        return "int" if annotation.constant else "SymInt"
    return "str" if type(example) is str else None


def _like(example: Any, value: Any) -> Any:
    """torch passes only Python's numbers."""
    return type(example)(value) if isinstance(example, np.generic) and value is not None else value


def _variant(value: Any, annotation: Annotation) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.ndim
    return value if annotation.constant or isinstance(value, str) else type(value)


def _stand_in(value: Any, annotation: Annotation) -> Any:
    """Something of the same type, which is all that the front end looks at."""
    if isinstance(value, torch.SymInt):
        return int(value) if annotation.constant else 1
    if isinstance(value, torch.Tensor):
        if (dtype := dtype_for_torch(value.dtype)) is None:
            raise TypeError(f"a kernel cannot take a tensor of {value.dtype}")
        return np.zeros((2,) * value.ndim, dtype)
    return value
