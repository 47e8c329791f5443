"""The C function that stands for a kernel: its parameters, and how each reaches the runtime."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dslc._arguments import parameter_names
from dslc._export.c import constants
from dslc._export.c.text import string_literal
from dslc._export.signature import Route, routes_of
from dslc._export.variant import Variant
from dslc.codegen.gpu.cpp_plan import held_as
from dslc.codegen.gpu.reserved import is_reserved_on_gpus
from dslc.codegen.names import Names, is_reserved_in_cpp
from dslc.ir.artifact import Result, named_leaves
from dslc.ir.errors import CompileError
from dslc.ir.nodes import Array, Param
from dslc.ir.types import BY_NUMPY_NAME, DTYPES, DType, Layout
from dslc.passes.effects import written_arrays
from dslc.runtime.tt.parameters import constant_text

MAX_RANK = 8  # as in dslc.h

# What C, Objective-C and their usual headers keep, which a program may include before ours.
_KEPT_BY_C = re.compile(
    r"complex|imaginary|noreturn|nil|Nil|self|super|id|I|YES|NO|TRUE|FALSE"
    r"|E[A-Z0-9]{3,}|\w+_t|dslc(_\w*[a-z0-9])?"
)
_STREAMS = {
    "cuda": ("struct CUstream_st*", "stream"),
    "hip": ("struct ihipStream_t*", "stream"),
    "metal": ("void*", "queue"),
}


@dataclass(frozen=True, slots=True)
class Scalar:
    value: str  # what the runtime is given


@dataclass(frozen=True, slots=True)
class GivenArray:
    value: str  # the launcher's variable for it
    data: str
    offset: str | None  # None for a constant of the launcher's
    geometry: str


class Interface:
    """`arguments` are in the order in which the versions take them, and `declarations` in Python's."""

    def __init__(self, variant: Variant[Any], target: str) -> None:
        self._variant, self._target = variant, target
        self._fresh = Names(_is_reserved).fresh
        self._written = written_arrays(variant.program)
        self.declarations: list[list[str]] = []  # those of each parameter
        self.notes: list[tuple[str, str]] = []
        self.constants: list[str] = []  # their definitions
        self.results: list[str] = []
        self.takes_strides = self.returns_arrays = False
        self._extents: dict[Route, list[str]] = {}  # of each array that the caller passes

        program, names = variant.program, parameter_names(variant.function)
        self._routes = routes_of(variant.captures, names)
        self._grid = {read: (len(names) + axis,) for axis, read in enumerate(self._grid_reads())}
        ordered = sorted(program.params, key=lambda param: self._place(param, names))
        # The user's names come first, so that only ours give way.
        own = {param: self._fresh(param.symbol.name) for param in ordered}
        found = {param: self._argument(param, name) for param, name in own.items()}
        self.arguments = [found[param] for param in program.params]
        for name, leaf in named_leaves("result", program.results):
            self._result(self._fresh(name), leaf)
        self.stream_type, stream = _STREAMS.get(target, ("", ""))
        self.stream = stream and self._fresh(stream)
        self.declarations += [[f"{self.stream_type} {self.stream}"]] * bool(stream)
        self.call = self._fresh("call")
        passed = {self._routes[param.source][0] for param in program.params if param.source in self._routes}
        values = zip(names, variant.captures.values[1:], strict=False)
        self.fixed = {name: _shown(value) for name, value in values if name not in passed}

    def _grid_reads(self) -> list[int]:
        program = self._variant.program
        return [param.source for param in program.params if param.symbol in program.grid]

    def _place(self, param: Param, names: tuple[str, ...]) -> tuple[int, ...]:
        """A field of a record comes where the record's dtype has it."""
        if param.source not in self._routes:
            return self._grid.get(param.source, (-1, param.source))
        first, *keys = self._routes[param.source]
        place, holder = [names.index(first)], self._variant.captures.values[1 + names.index(first)]
        for key in keys:
            place.append(holder.dtype.names.index(key) if isinstance(key, str) else key)
            holder = holder[key]
        return tuple(place)

    def _argument(self, param: Param, name: str) -> Scalar | GivenArray:
        symbol = param.symbol
        if not isinstance(symbol, Array):
            self.declarations.append([f"{c_type(symbol.dtype)} {name}"])
            return Scalar(self._number(param, name))
        if symbol.type.rank > MAX_RANK:
            raise CompileError(
                f"`{symbol.name}` has {symbol.type.rank} axes, and an export takes at most {MAX_RANK}",
                constants.first_use(symbol, self._variant.program),
                "join some of them with `reshape`",
            )
        return (
            self._array(param, symbol, name)
            if param.source in self._routes
            else self._constant(param, symbol, name)
        )

    def _number(self, param: Param, name: str) -> str:
        if param.source in self._grid:
            self.notes.append((name, f"the blocks along {param.symbol.name[-1]}"))
            return f"dslc::checked_grid({name})"
        example = self._variant.captures.values[param.source]
        dtype = BY_NUMPY_NAME[example.dtype.name] if isinstance(example, np.generic) else None
        if dtype is None or not dtype.is_narrow_float:
            return name
        self.notes.append((name, f"is rounded to {dtype}"))
        return f"float(dslc::rounded({name}, dslc::{dtype}_format))"

    def _shape(self, param: Param) -> tuple[list[str], list[str]]:
        """The extents, and those of them that are new parameters.

        The versions take it for granted that a record's fields agree on theirs, so those are given only once.
        """
        route, values = self._routes[param.source], self._variant.captures.values
        whole = (route[0], *(key for key in route[1:] if not isinstance(key, str)))
        rank = next(values[read].ndim for read, other in self._routes.items() if other == whole)
        new = [] if whole in self._extents else [self._fresh(extent.name) for extent in param.shape[:rank]]
        return [*self._extents.setdefault(whole, new), *map(str, values[param.source].shape[rank:])], new

    def _array(self, param: Param, array: Array, name: str) -> GivenArray:
        layout, dtype, is_written = array.type.layout, array.dtype, array in self._written
        element = "void" if layout is Layout.BYTES else c_type(dtype)
        pointer = "void*" if self._target == "metal" else f"{'const ' * (not is_written)}{element}*"
        offset = [self._fresh(f"{name}_offset")] if self._target == "metal" else []
        shape, extents = self._shape(param)
        free_axes = (
            [] if layout is Layout.CONTIGUOUS else [n for n in range(len(shape)) if n != array.type.unit_axis]
        )
        given = {axis: self._fresh(param.strides[axis].name) for axis in free_axes}
        self.takes_strides |= bool(given)
        sizes = [*offset, *extents, *given.values()]
        self.declarations.append([f"{pointer} {name}", *(f"int64_t {size}" for size in sizes)])
        access = "which the kernel writes" if is_written else "which the kernel only reads"
        self.notes.append((name, f"{dtype}[{', '.join(shape)}], {_LAYOUTS[layout]}, {access}"))
        strides = [given.get(axis, str(dtype.size)) for axis in range(len(shape))]
        geometry = _geometry(array, shape, strides)
        return GivenArray(self._fresh(f"{name}_array"), name, offset[0] if offset else "0", geometry)

    def _constant(self, param: Param, array: Array, name: str) -> GivenArray:
        value = constants.copied(array, self._variant.captures.values[param.source], self._variant.program)
        self.constants.append(constants.definition(name, array.dtype, value))
        geometry = _geometry(array, list(map(str, value.shape)), list(map(str, value.strides)))
        return GivenArray(self._fresh(f"{name}_array"), f"dslc::constants::{name}", None, geometry)

    def _result(self, name: str, leaf: Result) -> None:
        if leaf.rank is None:
            self.declarations.append([f"{c_type(held_as(leaf.type))}* {name}"])
            self.notes.append((name, f"receives the returned {leaf.type}"))
            self.results.append(name)
            return
        if leaf.rank > MAX_RANK:
            raise CompileError(
                f"the kernel returns an array of {leaf.rank} axes, and an export returns at most {MAX_RANK}",
                self._variant.program.at,
                "join some of them with `reshape`",
            )
        self.declarations.append([f"dslc_array* {name}"])
        self.notes.append((name, f"receives the returned {leaf.type}[{', '.join(':' * leaf.rank)}]"))
        self.results.append(f"{{{name}, {leaf.rank}}}")
        self.returns_arrays = True


_LAYOUTS = {
    Layout.CONTIGUOUS: "in C order with no gaps",
    Layout.ROWS: "with no gaps along its last axis",
    Layout.COLUMNS: "with no gaps along its first axis",
    Layout.STRIDED: "with any strides",
    Layout.BYTES: "with any strides and alignment",
}


def c_type(dtype: DType) -> str:
    if dtype.is_integer:
        return f"{'' if dtype.is_signed else 'u'}int{dtype.bits}_t"
    return {"bool": "bool", "f32": "float", "f64": "double"}.get(dtype.name, f"dslc_{dtype}")


def _geometry(array: Array, shape: Sequence[str], strides: Sequence[str]) -> str:
    layout = array.type.layout
    function = {Layout.CONTIGUOUS: "contiguous", Layout.BYTES: "unaligned"}.get(layout, "strided")
    lists = (shape,) if layout is Layout.CONTIGUOUS else (shape, strides)
    sizes = ", ".join(f"{{{', '.join(items)}}}" for items in lists)
    return f"dslc::{function}({string_literal(array.name)}, {array.dtype.size}, {sizes})"


def _shown(value: Any) -> str:
    """With no address, which would differ from one export to the next."""
    return constant_text(value) or str(getattr(value, "__name__", f"a {type(value).__name__}"))


def _is_reserved(name: str) -> bool:
    return (
        name in DTYPES
        or is_reserved_in_cpp(name)
        or is_reserved_on_gpus(name)
        or bool(_KEPT_BY_C.fullmatch(name))
    )
