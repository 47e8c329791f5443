"""`dslc_entry`: unpacks the arguments, tests the guards, and runs the plan."""

from collections.abc import Sequence

from dslc.codegen.aliasing import writable
from dslc.codegen.cpu import words
from dslc.codegen.cpu.guards import Guards
from dslc.codegen.dialect import Dialect
from dslc.codegen.printer import Printer
from dslc.codegen.source import Line
from dslc.codegen.syntax import Code, binary, call
from dslc.ir.nodes import Array, Param, Program, Symbol, Var
from dslc.ir.types import I64


def entry(
    dialect: Dialect, program: Program, plan: str, context: Sequence[str], passed: Sequence[Symbol]
) -> list[Line]:
    """The function named `plan` takes `context`, then `passed`."""
    out = Printer(dialect, taken=[plan])
    out.at = program.at
    guards = Guards(out, program)
    needed = {*passed, *guards.unpacked_symbols()}
    written = writable(program, program.body)

    arguments = " arguments" if needed or guards.tested else ""
    results = " results" if "results" in context else ""
    with out.braces(f"int dslc_entry(Runtime* runtime, const Word*{arguments}, Word*{results})"):
        for param, offset in zip(program.params, words.offsets(program.params), strict=True):
            _unpack(out, param, offset, needed, written)
        for guard in guards.tested:
            guards.test(guard)
        out.line(f"{call(plan, *context, *map(out.name, passed))};")
        out.line("return runtime->failed ? status_fault : status_done;")
    return out.lines


def _unpack(out: Printer, param: Param, offset: int, needed: set[Symbol], written: set[Array]) -> None:
    def word(n: int) -> Code:
        return Code(f"arguments[{offset + n}]")

    symbol = param.symbol
    if isinstance(symbol, Var):
        if symbol in needed:
            out.let(symbol, words.unpack(word(0), symbol.dtype))
        return
    if symbol in needed:
        pointer = out.dialect.pointer_type(symbol, written=symbol in written)
        out.line(f"{pointer} {out.declare(symbol)} = ({pointer}){word(0)};")
    for axis, extent in enumerate(param.shape):
        if extent in needed:
            out.let(extent, words.unpack(word(1 + axis), I64))
    for axis, stride in enumerate(param.strides):
        if stride in needed:
            in_bytes, unit = words.unpack(word(1 + symbol.type.rank + axis), I64), symbol.type.stride_unit
            out.let(stride, in_bytes if unit == 1 else binary(in_bytes, "/", Code(str(unit))))
