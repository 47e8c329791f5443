"""Reads the `NAME=SPEC` arguments and the `-O NAME=VALUE` options of the command line."""

from __future__ import annotations

import ast
import inspect
import math
import os
import re
import unicodedata
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import click
import numpy as np

from dslc._arguments import AnySize
from dslc._kernel import Kernel
from dslc.ir.limits import RANK
from dslc.ir.types import DTYPES, DType
from dslc.runtime.words import numpy_dtype

_ARRAY = re.compile(r"(\w+)\[(.*)\]")
_SCALAR = re.compile(r"(\w+)\((.*)\)")
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_FORMS = "a number, a .npy file, 'f32[1024,768]' or 'f32[:,:]'"
_RANDOM_INTEGERS = 100  # are below this, so that they can index a modest array
_MOST_DIGITS = 18
_LONGEST_SHOWN = 60  # characters of a SPEC, in a message


class Use(Enum):
    SOURCE = auto()  # needs only types and shapes
    REPORT = auto()  # uses data where it is given
    RUN = auto()


@dataclass(frozen=True, slots=True)
class _Wanted:
    """An array that is made only once all are known to fit."""

    dtype: DType
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        """Narrow floats are drawn as `f32`."""
        return math.prod(self.shape) * (self.dtype.size + 4 * self.dtype.is_narrow_float)


def arguments(
    kernel: Kernel[..., Any], bound: tuple[Any, ...], specs: Iterable[str], use: Use
) -> dict[str, Any]:
    """`bound` has the values of the first parameters, which take no SPEC."""
    parameters = dict(_parameters(kernel))
    given = dict(zip(parameters, bound, strict=False))
    parameters = {name: parameter for name, parameter in parameters.items() if name not in given}
    texts = _pairs(specs, "NAME=SPEC")
    for name in texts:
        if name not in parameters:
            has = ", ".join(parameters) or "none"
            raise click.UsageError(f"{kernel.__name__} has no parameter {name!r}; it has {has}")
    values = {name: _value(name, text) for name, text in texts.items()}
    if use is Use.RUN:
        for name, parameter in parameters.items():
            if name not in values and parameter.default is parameter.empty:
                raise click.UsageError(
                    f"{kernel.__name__} needs {name}=SPEC: a number, a .npy file or 'f32[8]'"
                )
            if isinstance(values.get(name), AnySize):
                raise click.UsageError(f"{name}={texts[name]} has no size, which a run needs")
    wanted = {name: value for name, value in values.items() if isinstance(value, _Wanted)}
    _require_room(wanted)
    for name, array in wanted.items():
        with _blaming(name, texts[name]):
            is_blank = use is Use.SOURCE
            values[name] = (
                np.zeros(array.shape, numpy_dtype(array.dtype.name)) if is_blank else _random(name, array)
            )
    return given | values


def call(kernel: Kernel[..., Any], values: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Passes by name all that can be."""
    args, kwargs = [], dict(values)
    for name, parameter in _parameters(kernel).items():
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            break
        if name not in kwargs and parameter.default is parameter.empty:
            break
        args.append(kwargs.pop(name, parameter.default))
    return tuple(args), kwargs


def options(settings: Iterable[str]) -> dict[str, Any]:
    """A name alone turns a switch on, and commas make a list."""
    texts = _pairs((text if "=" in text else f"{text}=true" for text in settings), "NAME=VALUE")
    items = {name: [_option_item(item.strip()) for item in text.split(",")] for name, text in texts.items()}
    return {name: values[0] if len(values) == 1 else values for name, values in items.items()}


def extents(text: str) -> tuple[Any, ...]:
    return tuple(_option_item(item.strip()) for item in text.split(","))


def _option_item(text: str) -> Any:
    return int(text) if text.isdecimal() else {"true": True, "false": False}.get(text.lower(), text)


def _parameters(kernel: Kernel[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kernel.__wrapped__, follow_wrapped=False).parameters


def _pairs(texts: Iterable[str], form: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = unicodedata.normalize("NFKC", name)  # as Python reads an identifier
        if not equals:
            raise click.UsageError(f"expected {form}, not {text!r}")
        if name in pairs:
            raise click.UsageError(f"{name} is given twice")
        pairs[name] = value
    return pairs


@contextmanager
def _blaming(name: str, text: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, MemoryError) as error:
        shown = text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
        raise click.UsageError(f"{name}={shown}: {error}") from None


def _value(name: str, text: str) -> Any:
    if text.lower().endswith(".npy"):
        return _load(text)
    with _blaming(name, text):
        if text in DTYPES:
            return numpy_dtype(text).type
        if match := _SCALAR.fullmatch(text):
            return _scalar(_dtype(match[1]), _literal(match[2]))
        if match := _ARRAY.fullmatch(text):
            return _array(_dtype(match[1]), match[2])
        return _literal(text)


def _literal(text: str) -> Any:
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ValueError(f"a SPEC is {_FORMS}") from None


def _scalar(dtype: DType, number: Any) -> Any:
    if not isinstance(number, int | float):
        raise ValueError(f"{dtype}(...) takes a number")
    with suppress(OverflowError, ValueError), warnings.catch_warnings(action="ignore"):
        scalar = numpy_dtype(dtype.name).type(float(number) if dtype.is_float else number)
        if dtype.is_float:
            if math.isfinite(scalar) == math.isfinite(number) and math.isnan(scalar) == math.isnan(number):
                return scalar
        elif int(scalar) == number:
            return scalar
    raise ValueError(f"{dtype} cannot hold that number")


def _dtype(name: str) -> DType:
    if name not in DTYPES:
        raise ValueError(f"there is no type {name!r}; the types are {', '.join(DTYPES)}")
    return DTYPES[name]


def _array(dtype: DType, axes: str) -> AnySize | _Wanted:
    extents = [extent.strip() for extent in axes.split(",")] if axes.strip() else []
    if not all(extent == ":" or extent.isdecimal() for extent in extents):
        raise ValueError("an extent is a whole number, or `:` for any size")
    if len(extents) > RANK.most:
        raise ValueError(f"a SPEC has at most {RANK.most} axes")
    if any(len(extent) > _MOST_DIGITS for extent in extents):
        raise ValueError(f"an extent has at most {_MOST_DIGITS} digits")
    if ":" in extents:
        return AnySize(numpy_dtype(dtype.name), len(extents))
    return _Wanted(dtype, tuple(map(int, extents)))


def _require_room(arrays: Mapping[str, _Wanted]) -> None:
    """The system may grant more than it has, and end the process only once that is filled."""
    needed = sum(array.bytes for array in arrays.values())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise click.UsageError(
            f"{', '.join(arrays)} would take {needed / 2**30:.3g} GiB, "
            f"and this machine has {memory / 2**30:.3g} GiB of memory"
        )


def _random(name: str, array: _Wanted) -> Any:
    dtype, element = array.dtype, numpy_dtype(array.dtype.name)
    random = np.random.default_rng(zlib.crc32(name.encode()))  # by name, so that the arrays differ
    if not dtype.is_float:
        return random.integers(2 if dtype.is_bool else _RANDOM_INTEGERS, size=array.shape, dtype=element)
    data = np.empty(array.shape, np.float64 if dtype.bits == 64 else np.float32)
    random.random(dtype=data.dtype, out=data)
    return data.astype(element, copy=False)


def _load(path: str) -> Any:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    except OSError as error:
        raise click.UsageError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # a damaged header can upset NumPy in many ways
        raise click.ClickException(f"{path} is not an array that dslc can read: {error}") from None
