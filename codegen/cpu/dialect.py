"""Header-free C++17 with GCC's vector extensions, for g++ and clang."""

from collections.abc import Sequence

from dslc.codegen.cpu import access, conversions, dots, held, indices, unfused, vectors, words
from dslc.codegen.cpu.atomics import atomic
from dslc.codegen.cpu.instructions import has_fma
from dslc.codegen.cpu.launch import POSITIONS, launch
from dslc.codegen.cpu.machine import Machine
from dslc.codegen.cpu.storage import Storage
from dslc.codegen.dialect import Dialect
from dslc.codegen.printer import Printer
from dslc.codegen.source import Sites
from dslc.codegen.syntax import Code, call, tested
from dslc.ir.hardware import Cpu
from dslc.ir.nodes import (
    Alloc,
    Array,
    Atomic,
    Bind,
    Call,
    Carry,
    Check,
    Const,
    Launch,
    Load,
    Op,
    Print,
    Program,
    Return,
    Stmt,
    Store,
)
from dslc.ir.ops import OPS, UNFUSED, WORD_DOTS
from dslc.ir.types import F32, DType

_OUR_NAMES = """
    Allocation Argument Runtime SHUFFLE Span Status StoreFence Word overlap are_same_view
    arguments dslc_entry fail has_distinct_elements is_small launch prefetch prefetch_far
    print results runtime span_of
    status_done status_fault status_guard_failed
"""
_RESERVED = frozenset([*_OUR_NAMES.split(), *POSITIONS.values()])

# The library's few instructions do for these; a call of C's function would cost more.
_CHEAPER_THAN_LIBM = ("isnan", "isinf", "isfinite", "signbit", "fmin", "fmax")

_FAIL = """
    template <class... Words>
    __attribute__((cold, noinline)) static void fail(Runtime* runtime, int site, Words... values) {
      const Word words[] = {values..., 0};
      runtime->fault(runtime, site, words, sizeof...(values));
    }
"""
_PRINT = """
    template <class... Words>
    __attribute__((noinline)) static void print(Runtime* runtime, int site, Words... values) {
      const Word words[] = {values..., 0};
      runtime->print(runtime, site, words, sizeof...(values));
    }
"""


class CpuDialect(Dialect):
    def __init__(self, program: Program, cpu: Cpu) -> None:
        super().__init__()
        self.fused = has_fma(cpu)
        self.machine = Machine(cpu, self.helpers)
        self.sites = Sites(program)
        self.storage = Storage(program)
        self.kernels = {kernel.name: kernel for kernel in program.kernels}
        self.function_names: dict[str, str] = {}  # by kernel
        bodies = (program.body, *(kernel.body for kernel in program.kernels))
        self._held = {load for body in bodies for load in held.shared_loads(self.machine, body)}

    def is_reserved(self, name: str) -> bool:
        return name in _RESERVED or super().is_reserved(name)

    def type_name(self, dtype: DType) -> str:
        return str(dtype)

    def literal(self, const: Const) -> Code:
        scalar = super().literal(Const(const.value, const.dtype.element))
        return vectors.literal(self.machine, scalar, const) if const.dtype.is_vector else scalar

    def bitcast(self, value: Code, source: DType, target: DType) -> Code:
        if source.is_vector or source.is_narrow_float or target.is_narrow_float:
            return self.convert(value, target)
        return super().bitcast(value, source, target)

    def native(self, out: Printer, op: Op, args: Sequence[Code]) -> Code | None:
        if op.name in UNFUSED:
            return unfused.operation(self.machine, op, args)
        if op.name in WORD_DOTS:
            return dots.operation(self.machine, op, args)
        if op.dtype.is_vector or any(arg.dtype.is_vector for arg in op.args):
            return vectors.operation(self.machine, out, op, args)
        match op.name:
            case "worker_count":
                return Code(f"{op.dtype}(runtime->workers)")
            case name if name in POSITIONS:
                return (
                    Code(POSITIONS[name])
                    if op.dtype.bits == 64
                    else self.convert(Code(POSITIONS[name]), op.dtype)
                )
            case "in_range" | "wrap_index":
                return indices.operation(self.machine, op, args)
            case "cast":
                return conversions.half_cast(self.machine, args[0], op.args[0].dtype, op.dtype)
            case "fma" if not self.fused:
                return self.machine.helper(
                    f"fma_{op.dtype}",
                    op.dtype,
                    f"{op.dtype} a, {op.dtype} b, {op.dtype} c",
                    "return a * b + c;",
                    *args,
                )
        function = OPS[op.name].libm
        if function and op.args[0].dtype.is_float and op.name not in _CHEAPER_THAN_LIBM:
            return self.libm(out, function, op, args)
        return None

    def libm(self, out: Printer, function: str, op: Op, args: Sequence[Code]) -> Code:
        builtin = f"__builtin_{function}{'f' if op.args[0].dtype.element == F32 else ''}"
        if op.dtype.is_vector:
            return vectors.by_lane(self.machine, f"libm_{function}", builtin, op, args)
        return call(builtin, *args)

    def load(self, out: Printer, load: Load) -> Code:
        value = access.load(self.machine, out, load)
        return held.in_register(self.machine, value, load.dtype) if load in self._held else value

    def store(self, out: Printer, store: Store) -> None:
        access.store(self.machine, out, store)

    def statement(self, out: Printer, stmt: Stmt) -> None:
        match stmt:
            case Check(condition):
                report = self._report(out, self.helpers.require("fail", _FAIL), stmt)
                out.line(f"if ({tested(out.negation(condition))}) return {report};")
            case Print():
                out.line(f"{self._report(out, self.helpers.require('print', _PRINT), stmt)};")
            case Call("prefetch" | "prefetch_far"):
                access.prefetch(self.machine, out, stmt)
            case Atomic():
                atomic(self.machine, out, stmt)
            case Alloc():
                self.storage.alloc(out, stmt)
            case Carry():
                self.storage.carry(out, stmt)
            case Bind():
                self.storage.bind(out, stmt)
            case Launch(name):
                launch(out, stmt, self.kernels[name], self.function_names[name], self.storage)
            case Return():
                self._return(out, stmt)
            case _:
                super().statement(out, stmt)

    def _report(self, out: Printer, function: str, stmt: Check | Print) -> Code:
        return call(function, "runtime", self.sites.number(stmt), *(words.pack(out, v) for v in stmt.values))

    def _return(self, out: Printer, stmt: Return) -> None:
        for n, value in enumerate(stmt.values):
            if isinstance(value, Array):
                self.storage.hand_over(out, value)
            out.line(f"results[{n}] = {words.pack(out, value)};")
        out.line("return;")
