"""A Lane-level program as one C++ file: its kernels, its plan, and the entry that the runtime calls."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import dslc.ir
from dslc.codegen.aliasing import mixes_dtypes, unaliased_among, writable
from dslc.codegen.cpu import access, moves
from dslc.codegen.cpu.dialect import CpuDialect
from dslc.codegen.cpu.entry import entry
from dslc.codegen.cpu.launch import needs_runtime, positions_read
from dslc.codegen.names import Names
from dslc.codegen.printer import Printer
from dslc.codegen.source import NO_LOOP_VECTORIZER, Line, Source, assemble, signature_comment
from dslc.codegen.syntax import Code
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import Array, Block, Expr, For, Kernel, Program, Return, Store, Symbol, While
from dslc.ir.visit import free_symbols, walk
from dslc.passes.effects import Aliases, all_statements

_VISIBLE = 'extern "C" __attribute__((visibility("default")))'


def emit(program: Program, hardware: Hardware) -> Source:
    code = _definitions(program, hardware, is_loaded=True)
    return assemble([signature_comment(program), _interface(), *code], _flags(program))


def emit_for_linking(program: Program, hardware: Hardware) -> Source:
    """For a namespace of its own, after `cpu_abi.h`. Its entry has C++ linkage, so that several can link."""
    return assemble(_definitions(program, hardware, is_loaded=False), _flags(program))


def _definitions(program: Program, hardware: Hardware, *, is_loaded: bool) -> list[list[Line]]:
    assert isinstance(hardware, Cpu)
    file = _File(program, hardware)
    kernels = list(map(file.kernel, program.kernels))
    plan, entry_lines = file.plan_and_entry()
    functions = [*kernels, plan, [Line(_VISIBLE, program.at)] * is_loaded + entry_lines]
    code = [*file.dialect.helpers.sections(used_by=functions), *functions]
    return [file.dialect.machine.typedefs(line for section in code for line in section), *code]


@cache
def _interface() -> list[Line]:
    """The declarations of `cpu_abi.h`, without its commentary."""
    header = Path(dslc.ir.__file__).with_name("cpu_abi.h").read_text(encoding="utf-8")
    code = re.sub(r",\n +", ", ", re.sub(r" *//.*", "", header))
    return [Line(text) for text in code.split("\n") if text]


def _flags(program: Program) -> tuple[str, ...]:
    flags = [f"-ffp-contract={'off' if program.options.exact else 'fast'}", *NO_LOOP_VECTORIZER]
    if any(isinstance(stmt, While) for stmt in all_statements(program)):
        flags.append("-fno-finite-loops")
    if mixes_dtypes(program):
        flags.append("-fno-strict-aliasing")
    return tuple(flags)


class _CpuPrinter(Printer):
    dialect: CpuDialect

    def expr(self, expr: Expr) -> Code:
        return access.widened_load(self.dialect.machine, self, expr) or super().expr(expr)

    def _for(self, loop: For) -> None:
        if loop.unroll > 1:
            self.line(f"#pragma GCC unroll {loop.unroll}")
        super()._for(loop)


class _File:
    def __init__(self, program: Program, cpu: Cpu) -> None:
        self.program = program
        self.aliases = Aliases(program)
        self.dialect = CpuDialect(program, cpu)
        names = Names(self.dialect.is_reserved)
        self.plan_name = names.fresh(program.name)
        for kernel in program.kernels:
            hint = f"{kernel.name}_block" if kernel.name == program.name else kernel.name
            self.dialect.function_names[kernel.name] = names.fresh(hint)

    def kernel(self, kernel: Kernel) -> list[Line]:
        out = self._printer(kernel.body)
        context = ["Runtime* runtime"] * needs_runtime(kernel.body, self.dialect.storage)
        context += [f"i64 {name}" for name in positions_read(kernel.body)]
        params = ", ".join([*context, *self._parameters(out, kernel.params, kernel.body)])
        # Inlined, it would be compiled twice: for the pool, and for a grid of one block.
        out.line("__attribute__((noinline))")
        with out.braces(f"static void {self.dialect.function_names[kernel.name]}({params})"):
            self._body(out, kernel.body)
        return out.lines

    def plan_and_entry(self) -> list[list[Line]]:
        program, body = self.program, self.program.body
        context = {"runtime": "Runtime*"} if needs_runtime(body, self.dialect.storage) else {}
        if any(isinstance(stmt, Return) and stmt.values for stmt in walk(body)):
            context["results"] = "Word*"
        used = set(free_symbols(body))
        passed = [
            s for param in program.params for s in (param.symbol, *param.shape, *param.strides) if s in used
        ]

        out = self._printer(body, taken=list(self.dialect.function_names.values()))
        params = [*(f"{kind} {name}" for name, kind in context.items()), *self._parameters(out, passed, body)]
        with out.braces(f"static void {self.plan_name}({', '.join(params)})"):
            self._body(out, body)
        return [out.lines, entry(self.dialect, program, self.plan_name, list(context), passed)]

    def _printer(self, body: Block, taken: Sequence[str] = ()) -> Printer:
        out = _CpuPrinter(self.dialect, body, taken)
        out.at = self.program.at
        return out

    def _parameters(self, out: Printer, params: Sequence[Symbol], body: Block) -> list[str]:
        written = writable(self.program, body)
        restricted = unaliased_among(self.aliases, params, written)

        def declaration(param: Symbol) -> str:
            kind = str(param.dtype)
            if isinstance(param, Array):
                kind = self.dialect.pointer_type(param, written=param in written)
                kind += " __restrict__" * (param in restricted)
            return f"{kind} {out.declare(param)}" if param in out.used else kind

        return [declaration(param) for param in params]

    def _body(self, out: Printer, body: Block) -> None:
        machine = self.dialect.machine
        streamed = (s.value.dtype for s in walk(body) if isinstance(s, Store) and s.streaming is not None)
        if any(moves.can_stream(machine, dtype) for dtype in streamed):
            access.fence_at_exit(machine, out)
        out.block(body)
        if out.lines[-1].text == "  return;":
            out.lines.pop()
