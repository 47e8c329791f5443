"""The IR as text, which `parser` reads back. It prints invalid programs too, for debugging them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from dslc.ir import nodes, syntax
from dslc.ir.artifact import Message, Remark, Result, Results
from dslc.ir.errors import Location
from dslc.ir.nodes import Array, Block, Const, Expr, Op, Program, Stmt, Symbol, Var
from dslc.ir.ops import OPS, Gives, convert
from dslc.ir.options import Options
from dslc.ir.stack import deep_stack
from dslc.ir.typecheck import peers
from dslc.ir.types import BOOL, F32, I64, DType, Layout, Space
from dslc.ir.visit import blocks

_INDENT = "  "
_WIDTH = 110  # a longer header gets a line for each parameter


@deep_stack()
def print_program(program: Program, *, positions: bool = False) -> str:
    return "".join(f"{line}\n" for line in Printer(positions).program(program))


def print_block(block: Block) -> str:
    return "\n".join(Printer().block(block, indent=""))


def print_expression(expr: Expr) -> str:
    return Printer().expression(expr)


class Printer:
    """Gives each symbol one label: its name, numbered if another symbol came first with the same."""

    def __init__(self, positions: bool = False) -> None:
        self._positions = positions
        self._labels: dict[Symbol, str] = {}
        self._taken: Counter[str] = Counter()

    def label(self, symbol: Symbol) -> str:
        if symbol not in self._labels:
            stem = ("%" if isinstance(symbol, Var) and symbol.temporary else "") + syntax.quote(symbol.name)
            self._labels[symbol] = f"{stem}.{self._taken[stem]}" if self._taken[stem] else stem
            self._taken[stem] += 1
        return self._labels[symbol]

    # Programs

    def program(self, program: Program) -> Iterator[str]:
        yield f"version {syntax.VERSION}"
        if program.options != Options():
            yield f"options {_options(program.options)}"
        yield ""
        params = [self._param(param, number) for number, param in enumerate(program.params, 1)]
        results = "" if program.results is None else f" -> {_results(program.results)}"
        grid = f" grid [{self._list(program.grid)}]" if program.grid else ""
        title = f"{program.level.value} {syntax.quote(program.name)}"
        yield from _header(title, params, results + grid + self._position(program.at))
        yield from (f"{_INDENT}guard {self.guard(guard)}" for guard in program.guards)
        yield from self.block(program.body)
        yield "}"
        for kernel in program.kernels:
            yield ""
            yield from self._kernel(kernel)
        if program.remarks:
            yield ""
            yield from map(self._remark, program.remarks)

    def _kernel(self, kernel: nodes.Kernel) -> Iterator[str]:
        params = [self._typed(symbol) for symbol in kernel.params]
        threads = f" block [{_join(kernel.block)}]" if kernel.block else ""
        yield from _header(f"kernel {syntax.quote(kernel.name)}", params, threads)
        yield from self.block(kernel.body)
        yield "}"

    def _param(self, param: nodes.Param, number: int) -> str:
        text = self._typed(param.symbol, param.shape)
        if isinstance(param.symbol, Array):
            strides = [self.label(stride) for stride in param.strides]
            implied = syntax.stride_names(param.symbol.name, param.symbol.type.rank)
            if strides != [syntax.quote(name) for name in implied]:
                text += f" strides [{_join(strides)}]"
        if example := param.example:
            flaw = "unaligned " if not example.is_aligned else "" if example.has_aligned_rows else "skewed "
            text += f" like {flaw}[{_join(map(str, example.shape))}]"
            text += f" is {self.label(example.twin)}" if example.twin else ""
            if field := example.field:
                text += f" in ({field.record}, {field.rank}, {field.size}, {field.offset})"
        return text if param.source == number else f"{text} from {param.source}"

    def _typed(self, symbol: Symbol, shape: tuple[Expr, ...] = ()) -> str:
        if isinstance(symbol, Var):
            return f"{'var ' if symbol.mutable else ''}{self.label(symbol)}: {symbol.dtype}"
        label, kind = self.label(symbol), symbol.type
        words = [
            word.value for word in (kind.space, kind.layout) if word not in (Space.GLOBAL, Layout.CONTIGUOUS)
        ]
        extents = self._list(shape) if shape else _join(":" * kind.rank)
        return f"{label}: {' '.join([*words, str(kind.dtype)])}[{extents}]"

    def guard(self, guard: nodes.Guard) -> str:
        match guard:
            case nodes.Holds(condition):
                return self.expression(condition)
            case nodes.Disjoint(first, second, or_same):
                return f"disjoint{'_or_same' if or_same else ''}({self._list((first, second))})"
            case nodes.Overlap(first, second):
                return f"overlap({self._list((first, second))})"
            case nodes.Small(array):
                return f"small({self.label(array)})"
            case nodes.Aligned(array):
                return f"aligned({self.label(array)})"

    def _remark(self, remark: Remark) -> str:
        return f"remark {syntax.quote(remark.origin)} {json.dumps(remark.text)}{self._position(remark.at)}"

    def _position(self, at: Location | None) -> str:
        places = []
        while self._positions and at is not None:
            columns = f":{at.column}..{at.end_column}" if at.column or at.end_column else ""
            places.append(f"{json.dumps(at.file)}:{at.line}{columns}")
            at = at.caller
        return f" @ {' from '.join(places)}" if places else ""

    # Statements

    def block(self, block: Block, indent: str = _INDENT) -> Iterator[str]:
        for stmt in block:
            text = indent + self.statement(stmt)
            if inner := blocks(stmt):
                yield text + " {"
                yield from self.block(inner[0], indent + _INDENT)
                if isinstance(stmt, nodes.If) and stmt.otherwise:
                    yield indent + "} else {"
                    yield from self.block(stmt.otherwise, indent + _INDENT)
                text = indent + "}"
            yield text + self._position(stmt.at)

    def statement(self, stmt: Stmt) -> str:
        """One line, without the statement's blocks."""
        match stmt:
            case nodes.Let(var, value):
                return f"{self._declaration(var)} = {self.expression(value, var.dtype)}"
            case nodes.Assign(var, value):
                return f"{self.label(var)} = {self.expression(value, var.dtype)}"
            case nodes.Accumulate(var, op, value):
                return f"{self.label(var)} {syntax.reduction_symbol(op)} {self.expression(value, var.dtype)}"
            case nodes.Store(array, indices, value, mask, streaming):
                element = self._element(array, indices, mask=mask, streaming=streaming)
                return f"{element} = {self.expression(value, array.dtype)}"
            case nodes.Update(array, indices, op, value, continues):
                element = self._element(array, indices, continues=Const(True, BOOL) if continues else None)
                return f"{element} {syntax.reduction_symbol(op)} {self.expression(value, array.dtype)}"
            case nodes.Atomic():
                return self._atomic(stmt)
            case nodes.Contract():
                return self._contract(stmt)
            case nodes.Alloc(array, shape) if len(shape) != array.type.rank:
                return f"alloc {self._typed(array)} size {self._list(shape)}{' laid_out' * stmt.is_laid_out}"
            case nodes.Alloc(array, shape):
                return f"alloc {self._typed(array, shape)}{' laid_out' * stmt.is_laid_out}"
            case nodes.View():
                return self._view(stmt)
            case nodes.Carry(array):
                return f"carry {self._typed(array)}"
            case nodes.Bind(targets, sources):
                return f"bind {self._list(targets)} = {self._list(sources)}"
            case nodes.If(condition):
                return f"if {self.expression(condition)}"
            case nodes.While(condition):
                return f"while {self.expression(condition)}"
            case nodes.For(var, start, stop, step, _, stride, unroll):
                text = f"for {self._span(var, start, stop)}" + (f" step {step}" if step != 1 else "")
                text += "" if stride is None else f" by {self.expression(stride, var.dtype)}"
                return text if unroll == 1 else f"{text} unroll {unroll}"
            case nodes.Parallel(variables, starts, stops):
                return f"parallel {_join(map(self._span, variables, starts, stops))}"
            case nodes.Lanes(var, start, stop, width, _, groups):
                text = f"lanes {self._span(var, start, stop)} width {width}"
                return text if groups == 1 else f"{text} groups {groups}"
            case nodes.Check(condition, syntax.UNEXPLAINED):
                return f"check {self.expression(condition)}"
            case nodes.Check(condition, message, values):
                return f"check {self.expression(condition)} else {self._message(message, values)}"
            case nodes.Print(message, values):
                return f"print{'' if message.exception is None else ' '}{self._message(message, values)}"
            case nodes.Return(values):
                return f"return {self._list(values)}".rstrip()
            case nodes.Launch(kernel, grid, args):
                return f"launch {syntax.quote(kernel)}[{self._list(grid)}]({self._list(args)})"
            case nodes.Call(name, args, note):
                return f"call {syntax.quote(name)}({self._list(args)})" + f" {json.dumps(note)}" * bool(note)
        return type(stmt).__name__.lower()  # break, continue and barrier

    def _declaration(self, var: Var) -> str:
        return self._typed(var) if var.mutable else f"let {self._typed(var)}"

    def _atomic(self, stmt: nodes.Atomic) -> str:
        text = "" if stmt.old is None else f"{self._declaration(stmt.old)} = "
        args = [self._element(stmt.array, stmt.indices), self.expression(stmt.value, stmt.array.dtype)]
        if stmt.expected is not None:
            args.append(f"expected={self.expression(stmt.expected, stmt.array.dtype)}")
        return f"{text}atomic {stmt.op}({_join(args)})"

    def _contract(self, stmt: nodes.Contract) -> str:
        spans = [
            self._span(var, Const(0, I64), stop) for var, stop in zip(stmt.vars, stmt.stops, strict=True)
        ]
        left, right = (self.expression(x, tightness=syntax.TIGHTEST) for x in (stmt.left, stmt.right))
        text = f"contract {self._element(stmt.array, stmt.indices)} = {left} * {right} over {_join(spans)}"
        if stmt.total is None or stmt.result is None:
            return text
        return f"{text} giving {self.label(stmt.total)}: {self.expression(stmt.result, stmt.array.dtype)}"

    def _view(self, view: nodes.View) -> str:
        def along(axis: int | None, step: Expr) -> str:
            text = "new" if axis is None else str(axis)
            return text if step == Const(1, I64) else f"{text} by {self.expression(step)}"

        array, origin = self._typed(view.array, view.shape), self._element(view.base, view.origin)
        walks = _join(map(along, view.axes, view.steps))
        return f"view {array} = {origin} along ({walks}){' joined' * view.joins_axes}"

    def _span(self, var: Var, start: Expr, stop: Expr) -> str:
        name = self.label(var) if var.dtype == I64 else self._typed(var)
        return f"{name} in {self.expression(start, var.dtype)}..{self.expression(stop, var.dtype)}"

    def _message(self, message: Message, values: tuple[Expr, ...]) -> str:
        def shown(value: Expr, python_type: str) -> str:
            text = self.expression(value)
            return text if python_type == syntax.shown_as(value.dtype) else f"{text} as {python_type}"

        arguments = [json.dumps(message.template), *map(shown, values, message.types)]
        return f"{_exception(message.exception)}({_join(arguments)})"

    # Expressions

    def expression(self, expr: Expr | Array, context: DType | None = None, tightness: int = 0) -> str:
        """A literal of the `context` type needs no suffix. Operators looser than `tightness` get brackets."""
        match expr:
            case Var() | Array():
                return self.label(expr)
            case Const():
                return _literal(expr, context)
            case nodes.Load(array, indices, lanes, mask):
                return self._element(
                    array, indices, lanes=Const(lanes, I64) if lanes != 1 else None, mask=mask
                )
            case nodes.Address(array, indices):
                return f"&{self._element(array, indices)}"
            case Op():
                return self._op(expr, tightness)

    def _op(self, op: Op, tightness: int) -> str:
        mark = "!" if op.plain else ""
        contexts = _operand_contexts(op)
        if op.name in syntax.INFIX and len(op.args) == 2:
            rank = syntax.PRECEDENCE[op.name]
            left = self.expression(op.args[0], contexts[0], rank + (rank == syntax.COMPARISON))
            right = self.expression(op.args[1], contexts[1], rank + 1)
            text = f"{left} {syntax.INFIX[op.name]}{mark} {right}"
            return f"({text})" if rank < tightness else text
        # A negated constant is a call, since `-1` is a literal.
        if op.name in syntax.PREFIX and len(op.args) == 1 and not isinstance(op.args[0], Const):
            return syntax.PREFIX[op.name] + mark + self.expression(op.args[0], tightness=syntax.TIGHTEST)
        return f"{_callee(op)}{mark}({_join(map(self.expression, op.args, contexts))})"

    def _element(self, array: Array, indices: tuple[Expr, ...], **keywords: Expr | None) -> str:
        label, parts = self.label(array), [self.expression(index) for index in indices]
        parts += [f"{key}={self.expression(value)}" for key, value in keywords.items() if value is not None]
        return f"{label}[{_join(parts)}]"

    def _list(self, items: Iterable[Expr | Array]) -> str:
        return _join(map(self.expression, items))


def _operand_contexts(op: Op) -> list[DType | None]:
    """For each operand, the type that its peers which are not literals give it."""
    group = peers(op.name, len(op.args))
    dtype = next((op.args[n].dtype for n in group if not isinstance(op.args[n], Const)), None)
    return [dtype if n in group else None for n in range(len(op.args))]


def _callee(op: Op) -> str:
    if op.name == "cast":
        return str(op.dtype)
    return f"{op.name}.{op.dtype}" if op.name in OPS and OPS[op.name].gives is Gives.STATED else op.name


def _literal(const: Const, context: DType | None) -> str:
    value = const.value
    if const.dtype.element == F32:
        shortest = float(np.format_float_scientific(np.float32(value)))
        value = shortest if convert(shortest, F32) == value else value
    text = repr(value).lower()
    return text if const.dtype == (context or syntax.literal_type(value)) else f"{text}_{const.dtype}"


def _exception(exception: str | int | None) -> str:
    if isinstance(exception, int):
        return f"captured[{exception}]"
    return "" if exception is None else syntax.quote(exception)


def _header(title: str, params: list[str], tail: str) -> list[str]:
    line = f"{title}({_join(params)}){tail} {{"
    if len(line) <= _WIDTH:
        return [line]
    return [f"{title}(", *(f"{_INDENT}{param}," for param in params), f"){tail} {{"]


def _results(results: Results) -> str:
    if isinstance(results, Result):
        return results.type if results.rank is None else f"{results.type}[{_join(':' * results.rank)}]"
    return "none" if results is None else f"({_join(map(_results, results))})"


def _options(options: Options) -> str:
    def spell(value: Any) -> str:
        return f"({_join(map(spell, value))})" if isinstance(value, tuple) else json.dumps(value)

    changed = [field.name for field in fields(options) if getattr(options, field.name) != field.default]
    return _join(f"{name}={spell(getattr(options, name))}" for name in changed)


def _join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
