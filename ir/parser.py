"""Reads the textual IR that `printer` writes, or that a person writes for a test."""

import linecache
import re
import zlib
from dataclasses import fields, replace
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from dslc.ir import limits, nodes, syntax
from dslc.ir.artifact import Remark, Result, Results
from dslc.ir.errors import CompileError, Location
from dslc.ir.nodes import Array, Guard, Kernel, Level, Param, Program, Symbol, Var
from dslc.ir.options import Options
from dslc.ir.parse_expressions import Syntax, parts
from dslc.ir.parse_statements import S, StatementReader
from dslc.ir.stack import deep_stack
from dslc.ir.types import I64
from dslc.ir.verify import InvalidIR, verify

_NESTING = ("block", "infix", "prefix", "call", "element", "tuple_result")
_VERSION_LINE = re.compile(r"(?:\s|#[^\n]*\n)*+version[ \t]+([^\s;#]+)")


@deep_stack()
def parse_program(text: str, file: str | None = None) -> Program:
    """A verified program, or a `CompileError` that points into the text, which came from `file`."""
    file = file or f"<ir {zlib.crc32(text.encode(errors='replace')):08x}>"
    try:
        _check_length(text, file)
        _check_version(text, file)
        return _ProgramReader(file).read(_parse(text, file))
    except CompileError:
        # The error shows its line from here, whether or not the text is on disk.
        linecache.cache[file] = len(text), None, [f"{line}\n" for line in text.split("\n")], file
        raise


@cache
def _grammar() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", propagate_positions=True)


def _check_length(text: str, file: str) -> None:
    if len(text) > limits.IR_LENGTH.most:
        raise limits.IR_LENGTH.refusal(Location(file, text.count("\n", 0, limits.IR_LENGTH.most) + 1))


def _check_version(text: str, file: str) -> None:
    """Before parsing, since another version may have another grammar."""
    found = _VERSION_LINE.match(text)
    if found and found[1] != str(syntax.VERSION):
        before = text[: found.start(1)].split("\n")
        at = Location(file, len(before), len(before[-1]), len(before[-1]) + len(found[1]))
        raise CompileError(f"unknown IR version {found[1]}", at, f"this dslc reads version {syntax.VERSION}")


def _parse(text: str, file: str) -> Syntax:
    try:
        return _grammar().parse(text)
    except UnexpectedInput as failure:
        token = failure.token if isinstance(failure, UnexpectedToken) else None
        found = text[failure.pos_in_stream or 0] if token is None else str(token)
        endings = {"$END": "the text ends too soon", "_NL": "the line ends too soon"}
        cause = endings.get(getattr(token, "type", ""), f"unexpected `{found}`")
        column = max(failure.column - 1, 0)
        raise CompileError(cause, Location(file, max(failure.line, 1), column, column + len(found))) from None


class _ProgramReader(StatementReader):
    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.earlier: dict[str, Symbol] = {}  # the last symbol with each label, in or out of scope

    def define(self, label: Token, symbol: S) -> S:
        self.earlier[label] = symbol
        return super().define(label, symbol)

    def read(self, tree: Syntax) -> Program:
        self._check_depth(tree)
        _, options, main, *rest = parts(tree)
        program = replace(
            self._program(*parts(main)),
            options=Options(**dict(map(self._option, parts(options) if options else []))),
            kernels=tuple(self._kernel(*parts(item)) for item in rest if item.data == "kernel"),
            remarks=tuple(self._remark(*parts(item)) for item in rest if item.data == "remark"),
        )
        try:
            verify(self.noting(program, main))
        except InvalidIR as invalid:
            raise self.error(invalid.cause, self.origins[id(invalid.node)]) from None
        return program

    def _check_depth(self, root: Syntax) -> None:
        """The parser needs no recursion, but all that follows it does."""
        pending = [(root, 0)]
        while pending:
            tree, depth = pending.pop()
            depth += tree.data in _NESTING
            if depth + (len(parts(tree)) if tree.data == "position" else 0) > limits.IR_DEPTH.most:
                raise limits.IR_DEPTH.refusal(self.location(tree))
            pending += ((child, depth) for child in parts(tree) if isinstance(child, Tree))

    def _program(
        self,
        level: Token,
        name: Token,
        params: Syntax,
        results: Syntax | None,
        grid: Syntax | None,
        position: Syntax | None,
        guards: Syntax,
        body: Syntax,
    ) -> Program:
        if level not in [known.value for known in Level]:
            raise self.error(f"there is no level `{level}`", level, "start with `logical`, `tile` or `lane`")
        return Program(
            self.name(name),
            tuple(self.noting(self._param(item, n), item) for n, item in enumerate(parts(params), 1)),
            guards=tuple(self.noting(self._guard(*parts(item)), item) for item in parts(guards)),
            grid=tuple(map(self.expression, parts(grid) if grid else [])),
            body=self.statements(body),
            results=_results(results),
            level=Level(level),
            at=self.position(position),
        )

    def _param(self, tree: Syntax, number: int) -> Param:
        mutable, label, kind, strides, example, stated_source = parts(tree)
        symbol = self.define(label, self._new_symbol(mutable, label, kind))
        source = number if stated_source is None else self.count(stated_source)
        extents, stride_labels = [], parts(strides) if strides else []
        if isinstance(symbol, Array):
            extents = self.extents(kind)
            if len(extents) < symbol.type.rank or any(extent.data != "variable" for extent in extents):
                raise self.error("an argument names each of its extents", kind, f"write `{label}: f32[h, w]`")
            if strides is None:
                implied = syntax.stride_names(symbol.name, symbol.type.rank)
                stride_labels = [label.update(value=syntax.quote(name)) for name in implied]
        shape = self._sizes([parts(extent)[0] for extent in extents])
        return Param(symbol, source, shape, self._sizes(stride_labels), example and self._example(example))

    def _example(self, tree: Syntax) -> nodes.Example:
        word, *extents, twin, place = parts(tree)
        if word not in (None, "unaligned", "skewed"):
            raise self.error(
                f"an example cannot be `{word}`", tree, "write `like [8]` or `like unaligned [8]`"
            )
        shape = tuple(map(self.count, extents))
        first = self.array(twin) if twin else None
        field = nodes.Field(*map(self.count, parts(place))) if place else None
        return nodes.Example(shape, word != "unaligned", first, word != "skewed", field)

    def _sizes(self, labels: list[Token]) -> tuple[Var, ...]:
        return tuple(self.define(label, self.new_variable(label, I64)) for label in labels)

    def _new_symbol(self, mutable: Token | None, label: Token, kind: Syntax | Token) -> Symbol:
        if isinstance(kind, Tree):
            return self.new_array(label, kind)
        return self.new_variable(label, self.dtype(kind, kind), mutable is not None)

    def _guard(self, tree: Syntax) -> Guard:
        match (parts(tree)[0], [*map(self.value, parts(parts(tree)[3]))]) if tree.data == "call" else None:
            case "small", [Array() as array]:
                return nodes.Small(array)
            case "aligned", [Array() as array]:
                return nodes.Aligned(array)
            case ("disjoint" | "disjoint_or_same") as name, [Array() as first, Array() as second]:
                return nodes.Disjoint(first, second, or_same=name == "disjoint_or_same")
            case "overlap", [Array() as first, Array() as second]:
                return nodes.Overlap(first, second)
        return nodes.Holds(self.expression(tree))

    def _kernel(self, name: Token, params: Syntax, threads: Syntax | None, body: Syntax) -> Kernel:
        self.scope = {}
        symbols = tuple(map(self._kernel_param, parts(params)))
        block = tuple(map(self.count, parts(threads) if threads else []))
        return self.noting(Kernel(self.name(name), symbols, self.block(body), block), name)

    def _kernel_param(self, tree: Syntax) -> Symbol:
        """The plan's own symbol, where that has the same label and type."""
        mutable, label, kind, strides, example, source = parts(tree)
        if strides or example or source or (isinstance(kind, Tree) and self.extents(kind)):
            raise self.error(
                "a kernel's parameter has only a type", tree, "write `:` for each axis of an array"
            )
        symbol, earlier = self._new_symbol(mutable, label, kind), self.earlier.get(label)
        return self.define(label, earlier if earlier and repr(earlier) == repr(symbol) else symbol)

    def _remark(self, origin: Token, text: Token, position: Syntax | None) -> Remark:
        return Remark(self.name(origin), self.string(text), self.position(position))

    def _option(self, tree: Syntax) -> tuple[str, Any]:
        name, written = parts(tree)
        kinds = {field.name: str(field.type) for field in fields(Options)}
        if name not in kinds:
            raise self.error(f"there is no option `{name}`", name, f"use {', '.join(kinds)}")
        is_tuple = isinstance(written, Tree)
        items = [self._constant(token) for token in (parts(written) if is_tuple else [written])]
        is_right_shape = is_tuple == ("tuple" in kinds[name])
        if not is_right_shape or any(type(item).__name__ not in kinds[name] for item in items):
            raise self.error(f"the option `{name}` cannot have this value", tree)
        return str(name), tuple(items) if is_tuple else items[0]

    def _constant(self, token: Token) -> object:
        if token.type == "NAME":
            return {"true": True, "false": False}.get(token, token)
        return self.string(token) if token.type == "STRING" else self.count(token)


def _results(tree: Syntax | None) -> Results:
    if tree is None:
        return None
    if tree.data == "tuple_result":
        return tuple(map(_results, parts(tree)))
    name, *axes = parts(tree)
    if tree.data == "array_result":
        return Result(str(name), len(axes))
    return None if name == "none" else Result(str(name))
