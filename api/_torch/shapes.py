"""The shapes of a kernel's results, from those of its arguments, which may be torch's symbols."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from dslc.ir import ops, visit
from dslc.ir.nodes import Alloc, Array, Bind, Block, Const, Expr, If, Op, Program, Return, View
from dslc.ir.types import BOOL, I64

Extent = Any  # an int, a torch.SymInt, or None where only a run can tell

# Any other operation makes torch specialize on its operands' values.
_SYMBOLIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "mod")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "floor_div": operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def result_shapes(program: Program, values: Mapping[int, Any]) -> list[tuple[Extent, ...]]:
    """One for each leaf of the results. `values` has what each parameter's read found, tensors included."""
    shapes = _Shapes(program, values)
    paths = [list(map(shapes.of, stmt.values)) for stmt in shapes.returns(program.body)]
    return [_agreed(list(column)) for column in zip(*paths, strict=True)]


def _agreed(shapes: list[tuple[Extent, ...]]) -> tuple[Extent, ...]:
    def is_same(first: Extent, other: Extent) -> bool:
        return first is not None and other is not None and statically_known_true(first == other)

    axes = zip(*shapes, strict=True)
    return tuple(first if all(is_same(first, other) for other in rest) else None for first, *rest in axes)


class _Shapes:
    def __init__(self, program: Program, values: Mapping[int, Any]) -> None:
        self._definitions = visit.definitions(program.body)
        self._values: dict[Expr, Extent] = {}
        self._shapes: dict[Array, tuple[Expr, ...]] = {}
        self._sources: dict[Array, list[Array]] = defaultdict(list)
        for param in program.params:
            if isinstance(param.symbol, Array):
                self._shapes[param.symbol] = param.shape
                self._values.update(zip(param.shape, values[param.source].shape, strict=True))
            else:
                self._values[param.symbol] = values[param.source]
        for stmt in visit.walk(program.body):
            if isinstance(stmt, Alloc | View):
                self._shapes[stmt.array] = stmt.shape
            elif isinstance(stmt, Bind):
                for target, source in zip(stmt.targets, stmt.sources, strict=True):
                    self._sources[target].append(source)

    def returns(self, block: Block) -> Iterator[Return]:
        """Those that this call may reach."""
        for stmt in block:
            if not any(isinstance(inner, Return) for inner in visit.walk((stmt,))):
                continue
            arms = visit.blocks(stmt)
            if isinstance(stmt, If) and (holds := self._value(stmt.condition)) is not None:
                arms = [stmt.then if holds else stmt.otherwise]
                if arms[0] and isinstance(arms[0][-1], Return):
                    yield from self.returns(arms[0])
                    return
            yield from [stmt] if isinstance(stmt, Return) else (r for arm in arms for r in self.returns(arm))

    def of(self, result: Expr | Array) -> tuple[Extent, ...]:
        if not isinstance(result, Array):
            return ()
        named = [result]
        for array in named:  # a carried array has the shape of any that it may name
            named += [source for source in dict.fromkeys(self._sources[array]) if source not in named]
        return _agreed([tuple(map(self._value, self._shapes[a])) for a in named if a in self._shapes])

    def _value(self, expr: Expr) -> Extent:
        if expr not in self._values:
            self._values[expr] = self._computed(expr)
        return self._values[expr]

    def _computed(self, expr: Expr) -> Extent:
        if isinstance(expr, Const):
            return expr.value
        if not isinstance(expr, Op):
            return self._value(self._definitions[expr]) if expr in self._definitions else None
        args = list(map(self._value, expr.args))
        if any(arg is None for arg in args):
            return None
        if expr.name == "select":
            return args[1] if args[0] else args[2]
        is_symbolic = any(isinstance(arg, torch.SymInt) for arg in args)
        if is_symbolic and expr.name in _SYMBOLIC and expr.args[0].dtype == I64:
            return _SYMBOLIC[expr.name](*args)
        kinds = (bool if e.dtype == BOOL else float if e.dtype.is_float else int for e in expr.args)
        numbers = [(kind(arg), e.dtype) for kind, arg, e in zip(kinds, args, expr.args, strict=True)]
        return ops.fold(expr.name, numbers, expr.dtype)
