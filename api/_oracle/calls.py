"""Calls: of the user's functions, which are interpreted too, and of the library."""

from __future__ import annotations

import ast
import builtins
import inspect
import itertools
import math
import typing
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial, reduce
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dslc._oracle import mathematics, operators, wholes
from dslc._oracle.arrays import METHODS, Arrays
from dslc._oracle.expressions import doubted, has_axes, native, slack_within
from dslc._oracle.kinds import BOOL, FLOAT, INT, sized
from dslc._oracle.memory import Array, Memory, NDArray
from dslc._oracle.numbers import Number, doubt_from, number_of
from dslc._oracle.state import Closure, Frame, Joins, Series, Steps
from dslc._oracle.syntax import Definition, OracleError, definition_of
from dslc._oracle.warps import COLLECTIVES
from dslc.dsl import names, threads

_ATOMICS = {
    getattr(names, f"atomic_{name}"): name for name in ("add", "min", "max", "and", "or", "exchange", "cas")
}
_FILLS: dict[Any, int | None] = {
    np.empty: None,
    np.zeros: 0,
    np.ones: 1,
    np.full: None,
    np.empty_like: None,
    np.zeros_like: 0,
    np.ones_like: 1,
    np.full_like: None,
}
_OF_NUMBERS = ("astype", "view", "item", "fill", "bit_count", "bit_length")
_OF_ARRAYS = {*METHODS, "reshape", "transpose", "flatten"}
_ZERO, _ONE = (number_of(value, is_constant=True) for value in (0, 1))


class Interpreter(Arrays):
    def call(self, node: ast.Call, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, _Method):
            owner, name = function
            if name in _OF_ARRAYS or (has_axes(owner) and name in ("astype", "view")):
                return self.array_method(node, owner, name, args, keywords)
            return self._method(owner, name, *args, **keywords)
        if isinstance(function, partial):
            given = {name: self.adopt(value) for name, value in function.keywords.items()}
            return self.call(node, function.func, [*self.adopt(function.args), *args], given | keywords)
        if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
            return self.call(node, function.__func__, [self.adopt(function.__self__), *args], keywords)
        if type(function).__module__ == "dslc._kernel":
            function = function.__wrapped__
        if isinstance(function, Closure) or (isinstance(function, FunctionType) and _is_users(function)):
            key = function.definition if isinstance(function, Closure) else function.__code__
            return self.enter(function, args, keywords, self.frame.joins.within((node, key)))
        if not isinstance(function, type) and isinstance(type(function).__call__, FunctionType):
            return self.call(node, type(function).__call__, [function, *args], keywords)
        return self.library(node, function, args, keywords)

    def enter(self, function: Any, args: list[Any], keywords: dict[str, Any], joins: Joins) -> Any:
        if isinstance(function, Closure):
            home, defaults = function.frame, function.defaults
            frame = Frame(function.definition, home.file, home.outside, home, joins)
        else:
            definition, outside, defaults = _anatomy(function)
            frame = Frame(definition, function.__code__.co_filename, outside, None, joins)
            defaults = {name: self.adopt(value, name) for name, value in defaults.items()}
        frame.names = defaults | _bound(frame.definition, args, keywords)
        frame.depths = dict.fromkeys(frame.names, len(self.path))
        for name, annotation in ({} if isinstance(function, Closure) else annotations_of(function)).items():
            value = frame.names.get(name)
            if isinstance(value, Number) and value.kind.weak and (element := scalar_type(annotation)):
                frame.names[name] = self.rules.cast(value, sized(element))
        caller, line, doubt = getattr(self, "frame", frame), self.line, self.doubt
        self.frame = frame
        try:
            result = self.body(frame.definition)
            self.doubt = doubt
            return result
        except Exception as error:
            raise self.located(error) from None
        finally:
            self.frame, self.line = caller, line

    def body(self, node: Definition) -> Any:
        frame, self.line = self.frame, node.lineno
        if isinstance(node, ast.Lambda):
            return self.evaluate(node.body)
        self.execute(node.body)
        self.settle(node, 0.0)
        return self.take(frame.result, frame.joins.forms.get(node, {}).get("result"))

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, threads.Position):
            return self.position(owner, name)
        if isinstance(owner, Array | Number) and (name in _OF_NUMBERS or name in _OF_ARRAYS):
            return _Method(owner, name)
        if isinstance(owner, Array) and name in ("T", "mT"):
            return Array(getattr(owner.data, name), owner.memory, owner.doubt)
        if isinstance(owner, Array) and name in ("shape", "size"):
            return doubted(self.adopt(getattr(owner.data, name), is_constant=False), owner.doubt)
        if isinstance(owner, Number) and name == "real":
            return owner
        if isinstance(owner, Steps) or (isinstance(owner, tuple) and name in getattr(owner, "_fields", ())):
            return getattr(owner, name)
        return self.adopt(getattr(native(owner), name), name)

    def _method(self, owner: Any, name: str, *args: Any, **keywords: Any) -> Any:
        argument = next(iter((*args, *keywords.values())), None)
        if name == "fill":
            return self.store(owner, argument, owner.memory.name)
        number = self.number(owner) if not has_axes(owner) else self.whole(owner).items.item()
        if name == "astype":
            return self.rules.cast(number, self.element_kind(argument))
        if name == "view":
            return mathematics.view(self.rules, number, argument)
        if name == "item":
            return self.rules.cast(number, (BOOL, INT, FLOAT)[number.kind.category])
        return Number(getattr(int(number.value), name)(), INT, number.slack)

    def library(self, node: ast.Call, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        rules = self.rules
        if (result := self.array_function(node, function, args, keywords)) is not NotImplemented:
            return result
        if isinstance(function, np.ufunc):
            return mathematics.ufunc(function, rules, *map(self.number, args))
        is_cast = isinstance(function, type) and issubclass(function, np.generic)
        are_numbers = bool(args) and isinstance(args[0], Number | Array)
        if is_cast and are_numbers:
            return rules.cast(self.number(args[0]), sized(function))
        if function in mathematics.MEANINGS and (are_numbers or function is math.dist):
            numbers = [self.number(arg) if isinstance(arg, Array) else arg for arg in args]
            return mathematics.MEANINGS[function](rules, *numbers, **keywords)
        if function in _SEQUENCE_FUNCTIONS:
            return _SEQUENCE_FUNCTIONS[function](self, *args, **keywords)
        if function in COLLECTIVES:
            return self.collective(node, function, args, keywords)
        if function in _ATOMICS:
            return self.atomic(_ATOMICS[function], *inspect.signature(function).bind(*args, **keywords).args)
        if function in _FILLS:
            return self._allocate(node, function, args, keywords)
        if function is print:
            return None
        given = (*args, *keywords.values())
        asks_type = function in (isinstance, np.result_type, np.finfo, np.iinfo, np.dtype)
        if not asks_type and any(isinstance(value, Array) and value.data.ndim for value in given):
            raise OracleError(f"the oracle cannot apply `{function.__name__}` to a whole array")
        result = function(*map(native, args), **{name: native(value) for name, value in keywords.items()})
        is_constant = asks_type or all(getattr(value, "is_constant", True) for value in given)
        return doubted(self.adopt(result, is_constant=is_constant), doubt_from(slack_within(given)))

    # Arrays that the kernel makes

    def _allocate(self, node: ast.Call, function: Any, args: list[Any], keywords: dict[str, Any]) -> Array:
        order = ("source", "fill_value", "dtype") if "full" in function.__name__ else ("source", "dtype")
        given = dict(zip(order, args, strict=False)) | keywords
        source, dtype = given.get("source", given.get("shape")), given.get("dtype")
        fill = given.get("fill_value", self.adopt(_FILLS.get(function)))
        if isinstance(source, Array) and "like" in function.__name__:
            shape, dtype = (
                given.get("shape", source.data.shape),
                source.data.dtype if dtype is None else dtype,
            )
        else:
            shape = source
        if dtype is None and function is np.full:
            dtype = wholes.common_kind(self.rules, [self.whole(fill)]).dtype
        site = self.frame.joins, node
        memory = Memory("array", site, len(self.path), site in self.run.escaping, is_blank=True)
        array = Array(self.make(native(shape), self.element_kind(dtype).dtype), memory, slack_within(shape))
        if fill is not None:
            self.store(array, fill, memory.name)
        return array

    def make(self, shape: Any, dtype: Any) -> NDArray:
        array: NDArray = np.zeros(shape, dtype)
        return array

    # Sequences

    def _range(self, *bounds: Any) -> Steps:
        numbers = [mathematics.to_int(self.rules, self.number(bound)) for bound in bounds]
        steps = Steps(*([_ZERO, *numbers, _ONE] if len(numbers) == 1 else [*numbers, _ONE][:3]))
        steps.native()  # refuses a step of zero
        return steps

    def _parallel_grid(self, *axes: Any) -> Series:
        return self.grid([axis if isinstance(axis, Steps) else self._range(axis) for axis in axes])

    def _length(self, value: Any) -> Number:
        is_constant = not isinstance(value, Array) and (
            isinstance(value, tuple) or getattr(value, "is_constant", True)
        )
        doubt = value.doubt if isinstance(value, Array | Steps) else 0.0
        return number_of(len(native(value)), is_constant=is_constant, slack=doubt)

    def _enumerate(self, iterable: Any, start: Number = _ZERO) -> Series:
        series = self.series(iterable)
        counts = (number_of(n, is_constant=series.is_unrolled) for n in itertools.count())
        pairs = zip((self.arithmetic("add", start, n) for n in counts), series.items, strict=False)
        return Series(pairs, series.count, series.is_unrolled, doubt=series.doubt)

    def _zip(self, *iterables: Any, strict: Any = False) -> Series:
        parts = list(map(self.series, iterables))
        counts = [part.count for part in parts if part.count is not None]
        return Series(
            zip(*(part.items for part in parts), strict=self.is_strict(native(strict))),
            min(counts) if len(counts) == len(parts) else None,
            any(part.is_unrolled for part in parts),
            doubt=sum(part.doubt for part in parts),
        )

    def is_strict(self, asked: bool) -> bool:
        return asked

    def _reversed(self, value: Any) -> Series:
        if isinstance(value, Array):
            return self.series(Array(value.data[::-1], value.memory, value.doubt))
        if isinstance(value, Steps):
            backward = value.native()[::-1]
            ends = (backward.start, backward.stop, backward.step)
            return self.series(Steps(*(Number(n, INT, value.doubt, value.is_constant) for n in ends)))
        return self.series(tuple(self.each(value))[::-1])

    def _tuple(self, iterable: Any = ()) -> tuple[Any, ...]:
        return tuple(self.each(iterable))

    def _fold(self, iterable: Any, first: Any = None, *, start: Any, name: str) -> Any:
        total = start = first or start
        for item in self.each(iterable):
            self.trip += 1
            total = self.arithmetic(name, total, item)
        if isinstance(iterable, Array) and iterable.kind and total is start:
            return self.rules.converted(start, self.rules.promoted([start, Number(0, iterable.kind)]))
        return doubted(total, getattr(iterable, "doubt", 0.0))

    def _best(self, *values: Any, name: str) -> Number:
        numbers = [self.number(item) for item in (self.each(values[0]) if len(values) == 1 else values)]
        if not numbers:
            raise ValueError(f"{name}() of an empty sequence")
        return reduce(partial(operators.extreme, self.rules, name), numbers)

    def _quantify(self, iterable: Any, *, quantifier: Callable[[Any], bool]) -> Number:
        tests = [self.truth(item) for item in self.each(iterable)]
        return Number(quantifier(test.value for test in tests), BOOL, sum(test.slack for test in tests))

    def _exact_sum(self, iterable: Any) -> Number:
        numbers = [self.rules.cast(self.number(item), sized(float)) for item in self.each(iterable)]
        value = sum(number.value for number in numbers)
        value = math.fsum(number.value for number in numbers) if math.isfinite(value) else value
        slack = sum(number.slack for number in numbers) + math.ulp(value if math.isfinite(value) else 0)
        return self.rules.cast(Number(value, sized(float), slack), FLOAT)


_SEQUENCE_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    range: Interpreter._range,
    names.parallel: Interpreter._parallel_grid,
    len: Interpreter._length,
    enumerate: Interpreter._enumerate,
    zip: Interpreter._zip,
    reversed: Interpreter._reversed,
    tuple: Interpreter._tuple,
    sum: partial(Interpreter._fold, name="add", start=_ZERO),
    math.prod: partial(Interpreter._fold, name="mul", start=_ONE),
    math.fsum: Interpreter._exact_sum,
    min: partial(Interpreter._best, name="min"),
    max: partial(Interpreter._best, name="max"),
    any: partial(Interpreter._quantify, quantifier=any),
    all: partial(Interpreter._quantify, quantifier=all),
}


class _Method(typing.NamedTuple):
    owner: Any
    name: str


def _is_users(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] not in ("dslc", "numpy", "ml_dtypes")


def _anatomy(function: FunctionType) -> tuple[Definition, ChainMap[str, Any], dict[str, Any]]:
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            cells[name] = cell.cell_contents
    backward = zip(
        code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
    )
    outside = ChainMap(cells, function.__globals__, vars(builtins))
    return _definition(function), outside, dict(backward) | (function.__kwdefaults__ or {})


_definition = lru_cache(maxsize=256)(definition_of)


def _bound(definition: Definition, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = definition.args
    positional = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
    values = dict(zip(positional, args, strict=False))
    if parameters.vararg:
        values[parameters.vararg.arg] = tuple(args[len(positional) :])
    known = {parameter.arg for parameter in (*parameters.args, *parameters.kwonlyargs)}
    if parameters.kwarg:
        values[parameters.kwarg.arg] = {name: v for name, v in keywords.items() if name not in known}
    return values | {name: value for name, value in keywords.items() if name in known}


@lru_cache(maxsize=256)
def annotations_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, annotation in function.__annotations__.items():
        with suppress(Exception):  # it may name what only a type checker imports
            is_text = isinstance(annotation, str)
            found[name] = eval(annotation, function.__globals__) if is_text else annotation
    return found


def scalar_type(annotation: Any) -> Any:
    """The sized type that an annotation names, if any."""
    element = annotation.__origin__ if is_constant_annotation(annotation) else annotation
    is_sized = isinstance(element, type) and issubclass(element, np.generic)
    return element if is_sized and not element.__subclasses__() else None


def is_constant_annotation(annotation: Any) -> bool:
    return names.CONSTANT in getattr(annotation, "__metadata__", ())
