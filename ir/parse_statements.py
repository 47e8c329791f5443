"""Gives meaning to the statements of the textual IR."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from lark import Token, Tree

from dslc.ir import limits, nodes, syntax
from dslc.ir.artifact import Message
from dslc.ir.errors import Location
from dslc.ir.nodes import Array, Block, Const, Expr, Stmt, Symbol, Var
from dslc.ir.ops import REDUCTIONS
from dslc.ir.parse_expressions import ExpressionReader, Syntax, parts
from dslc.ir.types import BOOL, I64, ArrayType, DType, Layout, Space
from dslc.ir.verify import Node

S = TypeVar("S", bound=Symbol)
N = TypeVar("N", bound=Node)

_REDUCTIONS = {syntax.reduction_symbol(name): name for name in REDUCTIONS}


class StatementReader(ExpressionReader):
    """Each rule of the grammar for a statement has a method here, which takes the rule's children."""

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.origins: dict[int, Syntax | Token] = {}  # by the node's `id`, for the verifier's complaints

    def noting(self, node: N, origin: Syntax | Token) -> N:
        self.origins[id(node)] = origin
        return node

    def define(self, label: Token, symbol: S) -> S:
        if label in self.scope:
            raise self.error(f"`{label}` is already defined", label, f"call this one `{label}.1`")
        self.scope[label] = symbol
        return symbol

    def new_variable(self, label: Token, dtype: DType, mutable: bool = False) -> Var:
        return Var(self.name(label), dtype, mutable, temporary=label.startswith("%"))

    def new_array(self, label: Token, array_type: Syntax) -> Array:
        (*qualifiers, dtype), extents = map(parts, parts(array_type))
        limits.RANK.check(len(extents), self.location(label))
        kind = ArrayType(self.dtype(dtype, dtype), len(extents))
        layouts, spaces = {item.value: item for item in Layout}, {item.value: item for item in Space}
        for word in qualifiers:
            if word not in layouts | spaces:
                raise self.error(
                    f"`{word}` is no layout or space", word, f"use {', '.join(layouts | spaces)}"
                )
            kind = replace(kind, layout=layouts.get(word, kind.layout), space=spaces.get(word, kind.space))
        return Array(self.name(label), kind)

    def extents(self, array_type: Syntax) -> list[Syntax]:
        """Those that the type spells out: none for `f32[:, :]`."""
        return [extent for extent in parts(parts(array_type)[1]) if isinstance(extent, Tree)]

    def position(self, tree: Syntax | None) -> Location | None:
        at = None
        for place in reversed(parts(tree) if tree else []):
            file, line, column, end = parts(place)
            columns = (0, 0) if column is None else (self.count(column), self.count(end))
            at = Location(self.string(file), self.count(line), *columns, caller=at)
        return at

    @contextmanager
    def _nested_scope(self) -> Iterator[None]:
        outer = len(self.scope)
        yield
        while len(self.scope) > outer:
            self.scope.popitem()

    def block(self, tree: Syntax | None) -> Block:
        with self._nested_scope():
            return () if tree is None else self.statements(parts(tree)[0])

    def statements(self, tree: Syntax) -> Block:
        return tuple(self._statement(item) for item in parts(tree))

    def _statement(self, tree: Syntax) -> Stmt:
        content, position = parts(tree)
        read: Callable[..., Stmt] = getattr(self, f"_{content.data}")
        return self.noting(replace(read(*parts(content)), at=self.position(position)), tree)

    # Variables and elements

    def _let(self, declaration: Syntax, tree: Syntax) -> Stmt:
        stated = parts(declaration)[2]
        value = self.expression(tree, stated and self.dtype(stated, stated))
        return nodes.Let(self._declare(declaration, value.dtype), value)

    def _declare(self, declaration: Syntax, inferred: DType) -> Var:
        keyword, label, stated = parts(declaration)
        dtype = inferred if stated is None else self.dtype(stated, stated)
        return self.define(label, self.new_variable(label, dtype, mutable=keyword == "var"))

    def _assign(self, label: Token, value: Syntax) -> Stmt:
        var = self.variable(label)
        return nodes.Assign(var, self.expression(value, var.dtype))

    def _accumulate(self, label: Token, symbol: Token, value: Syntax) -> Stmt:
        var = self.variable(label)
        return nodes.Accumulate(var, _REDUCTIONS[symbol], self.expression(value, var.dtype))

    def _store(self, element: Syntax, value: Syntax) -> Stmt:
        array, indices, keywords = self.element(element, "mask", "streaming")
        mask, streaming = self.optional(keywords.get("mask")), self.optional(keywords.get("streaming"))
        return nodes.Store(array, indices, self.expression(value, array.dtype), mask, streaming)

    def _update(self, element: Syntax, symbol: Token, value: Syntax) -> Stmt:
        array, indices, keywords = self.element(element, "continues")
        flag = self.optional(keywords.get("continues")) or nodes.Const(False, BOOL)
        if not isinstance(flag, nodes.Const) or flag.dtype != BOOL:
            raise self.error("`continues=` is `true` or `false`", keywords["continues"])
        term = self.expression(value, array.dtype)
        return nodes.Update(array, indices, _REDUCTIONS[symbol], term, bool(flag.value))

    def _atomic(
        self, declaration: Syntax | None, op: Token, element: Syntax, tree: Syntax, expected: Syntax | None
    ) -> Stmt:
        array, indices, _ = self.element(element)
        value, compared = self.expression(tree, array.dtype), self.optional(expected, array.dtype)
        old = None if declaration is None else self._declare(declaration, value.dtype)
        return nodes.Atomic(old, array, indices, str(op), value, compared)

    def _contract(self, element: Syntax, left: Syntax, sign: Token, right: Syntax, *trees: Syntax) -> Stmt:
        *spans, ending = trees
        variables, starts, stops = zip(*(self._span(*parts(tree)) for tree in spans), strict=True)
        if sign != "*" or set(starts) != {Const(0, I64)}:
            raise self.error("a contraction multiplies, over ranges that start at 0", sign)
        with self._nested_scope():
            for tree, var in zip(spans, variables, strict=True):
                self.define(parts(tree)[0], var)
            array, indices, _ = self.element(element)
            factors = self.expression(left), self.expression(right)
            total = result = None
            if ending is not None:
                label, value = parts(ending)
                total = self.define(label, self.new_variable(label, factors[0].dtype))
                result = self.expression(value, array.dtype)
        return nodes.Contract(array, indices, *factors, variables, stops, total, result)

    # Arrays

    def _alloc(self, label: Token, array_type: Syntax, size: Syntax | None, laid_out: Token | None) -> Stmt:
        shape = self.expressions(self.extents(array_type) if size is None else [size])
        return nodes.Alloc(self.define(label, self.new_array(label, array_type)), shape, bool(laid_out))

    def _view(
        self, label: Token, array_type: Syntax, element: Syntax, along: Syntax, joined: Token | None
    ) -> Stmt:
        shape = self.expressions(self.extents(array_type))
        base, origin, _ = self.element(element)
        pairs = [parts(item) for item in parts(along)]
        axes = tuple(None if axis == "new" else self.count(axis) for axis, _ in pairs)
        steps = tuple(self.optional(step) or Const(1, I64) for _, step in pairs)
        array = self.define(label, self.new_array(label, array_type))
        return nodes.View(array, base, shape, origin, axes, steps, joins_axes=joined is not None)

    def _carry(self, label: Token, array_type: Syntax) -> Stmt:
        if extents := self.extents(array_type):
            raise self.error(
                "a carried array has no extents of its own", extents[0], "write `:` for each axis"
            )
        return nodes.Carry(self.define(label, self.new_array(label, array_type)))

    def _bind(self, targets: Syntax, sources: Syntax) -> Stmt:
        return nodes.Bind(tuple(map(self.array, parts(targets))), tuple(map(self.array, parts(sources))))

    # Control

    def _if(self, condition: Syntax, then: Syntax, otherwise: Syntax | None) -> Stmt:
        return nodes.If(self.expression(condition), self.block(then), self.block(otherwise))

    def _while(self, condition: Syntax, body: Syntax) -> Stmt:
        return nodes.While(self.expression(condition), self.block(body))

    def _for(
        self, span: Syntax, step: Syntax | None, by: Syntax | None, unroll: Token | None, body: Syntax
    ) -> Stmt:
        [(var, start, stop)], block = self._loop([span], body)
        stride = None if by is None else self.expression(by, var.dtype)
        trips = nodes.EVERY_TRIP if unroll == "0" else self.count(unroll) if unroll else 1
        return nodes.For(
            var, start, stop, 1 if step is None else self.whole_number(step), block, stride, trips
        )

    def _lanes(self, span: Syntax, width: Token, groups: Token | None, body: Syntax) -> Stmt:
        [(var, start, stop)], block = self._loop([span], body)
        return nodes.Lanes(var, start, stop, self.count(width), block, self.count(groups) if groups else 1)

    def _parallel(self, *children: Syntax) -> Stmt:
        spans, block = self._loop(children[:-1], children[-1])
        variables, starts, stops = zip(*spans, strict=True)
        return nodes.Parallel(variables, starts, stops, block)

    def _loop(self, trees: Sequence[Syntax], body: Syntax) -> tuple[list[tuple[Var, Expr, Expr]], Block]:
        spans = [self._span(*parts(tree)) for tree in trees]
        with self._nested_scope():
            for tree, (var, _, _) in zip(trees, spans, strict=True):
                self.define(parts(tree)[0], var)
            return spans, self.block(body)

    def _span(
        self, label: Token, stated: Token | None, start: Syntax, stop: Syntax
    ) -> tuple[Var, Expr, Expr]:
        dtype = I64 if stated is None else self.dtype(stated, stated)
        return self.new_variable(label, dtype), self.expression(start, dtype), self.expression(stop, dtype)

    def _break(self) -> Stmt:
        return nodes.Break()

    def _continue(self) -> Stmt:
        return nodes.Continue()

    def _barrier(self) -> Stmt:
        return nodes.Barrier()

    def _return(self, values: Syntax) -> Stmt:
        return nodes.Return(tuple(map(self.value, parts(values))))

    def _launch(self, kernel: Token, grid: Syntax, args: Syntax) -> Stmt:
        return nodes.Launch(
            self.name(kernel), self.expressions(parts(grid)), tuple(map(self.value, parts(args)))
        )

    def _target_call(self, name: Token, args: Syntax, note: Token | None) -> Stmt:
        arguments = tuple(map(self.value, parts(args)))
        return nodes.Call(self.name(name), arguments, self.string(note) if note else "")

    # Messages

    def _check(self, condition: Syntax, message: Syntax | None) -> Stmt:
        if message is None:
            return nodes.Check(self.expression(condition), syntax.UNEXPLAINED)
        return nodes.Check(self.expression(condition), *self._message(*parts(message)))

    def _print(self, message: Syntax) -> Stmt:
        return nodes.Print(*self._message(*parts(message)))

    def _message(
        self, exception: Syntax | None, template: Token, *items: Syntax
    ) -> tuple[Message, tuple[Expr, ...]]:
        shown = [(self.expression(value), python_type) for value, python_type in map(parts, items)]
        types = tuple(str(python_type or syntax.shown_as(value.dtype)) for value, python_type in shown)
        raised = None if exception is None else self._exception(*parts(exception))
        return Message(self.string(template), types, raised), tuple(value for value, _ in shown)

    def _exception(self, name: Token, index: Token | None) -> str | int:
        if index is not None and name != "captured":
            raise self.error("only `captured` takes an index", name)
        return self.name(name) if index is None else self.count(index)
