"""The dialect of any GPU: all that differs between vendors only in spelling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from dslc.codegen.aliasing import unaliased
from dslc.codegen.dialect import Dialect
from dslc.codegen.gpu import atomics, record, unaligned
from dslc.codegen.gpu.reserved import is_reserved_on_gpus
from dslc.codegen.gpu.script import script
from dslc.codegen.names import is_reserved_in_cpp
from dslc.codegen.printer import Printer
from dslc.codegen.source import Line, Sites, Source, assemble, choices_comment, lines_of, signature_comment
from dslc.codegen.syntax import Code, c_cast, call, comment, prefix, tested
from dslc.ir.hardware import Gpu
from dslc.ir.matrix_units import MatrixUnit, units_of
from dslc.ir.nodes import (
    Address,
    Alloc,
    Array,
    Atomic,
    Barrier,
    Bind,
    Call,
    Carry,
    Check,
    Const,
    Expr,
    Kernel,
    Load,
    Op,
    Print,
    Program,
    Return,
    Stmt,
    Store,
)
from dslc.ir.ops import OPS, SHUFFLES, UNFUSED
from dslc.ir.strides import WIDE_BYTES
from dslc.ir.types import F16, F32, DType, Layout, Space
from dslc.ir.visit import mentioned, walk
from dslc.passes.effects import Aliases


class GpuDialect(Dialect, ABC):
    positions: ClassVar[Mapping[str, str]]  # what holds `thread_idx` and `block_idx`
    pointer_spaces: ClassVar[Mapping[Space, str]] = dict.fromkeys(Space, "")
    shared_qualifier: ClassVar[str]
    barrier: ClassVar[str]
    no_fusing: ClassVar[str]  # the pragma
    half_type: ClassVar[str | None] = None  # where the language has one; otherwise an `f16` is its bits

    def __init__(self, program: Program, gpu: Gpu) -> None:
        super().__init__()
        self.program, self.gpu = program, gpu
        self.sites, self.aliases = Sites(program), Aliases(program)
        self._is_wary = self.assumed_apart()
        self._volatile: set[Array] = set()  # of the kernel being printed
        self._wide: set[Array] = set()  # likewise

    # What each vendor supplies

    @classmethod
    @abstractmethod
    def is_vendors(cls, name: str) -> bool:
        """Whether a variable of this name would clash with the vendor's language or headers."""

    @abstractmethod
    def preamble(self) -> list[str]: ...

    @abstractmethod
    def flags(self) -> tuple[str, ...]: ...

    @abstractmethod
    def assumed_apart(self) -> bool:
        """Whether the compiler would take arrays that overlap for separate, even with no `__restrict__`."""

    @abstractmethod
    def kernel(self, kernel: Kernel) -> list[Line]: ...

    @abstractmethod
    def math(self, op: Op, args: Sequence[Code]) -> Code | None:
        """The vendor's own function for an operation on floats, where it has one that is right."""

    @abstractmethod
    def shuffle(self, way: str, value: Code, amount: Code) -> Code:
        """`way` is "", "_up", "_down" or "_xor"."""

    @abstractmethod
    def ballot(self, condition: Code) -> Code: ...

    @abstractmethod
    def atomic(
        self, op: str, dtype: DType, pointer: Code, *operands: Code | str, space: Space = Space.GLOBAL
    ) -> Code:
        """One that it `has_atomic` for. It gives the old value; "cas" takes the expected and the new."""

    @abstractmethod
    def multiplier(self, unit: MatrixUnit) -> str:
        """The definition of the helper that has the unit's name."""

    def instruction(self, name: str, args: Sequence[Code]) -> Code:
        """A `Call` that `ir.matrix_units` lists."""
        unit = next((unit for unit in units_of(self.gpu) if unit.name == name), None)
        if unit is None:
            raise NotImplementedError(f"{self.gpu.name} has no instruction {name}")
        return call(self.helpers.require(name, lambda: self.multiplier(unit)), *args)

    def has_atomic(self, op: str, dtype: DType, space: Space) -> bool:
        return (op, dtype.name) in self.gpu.atomics

    def unfused(self, name: str, dtype: DType, args: Sequence[Code]) -> Code:
        """A sum, difference or product that is never part of a multiply-add."""
        helper, number = f"unfused_{name}_{dtype}", self.type_name(dtype)
        head = f"{self.helper_qualifiers} {number} {helper}({number} a, {number} b)"
        definition = f"{head} {{\n{self.no_fusing}\n  return a {OPS[name].symbol} b;\n}}"
        return call(self.helpers.require(helper, lambda: definition), *args)

    # The file

    def source(self) -> Source:
        kernels = list(map(self._function, self.program.kernels))
        preamble = lines_of("\n".join(self.preamble())) if self.preamble() else []
        comment, rest = signature_comment(self.program), [*self.helpers.sections(), *kernels]
        comment += choices_comment(self.program)
        sections = [comment + preamble, *rest] if preamble or len(rest) != 1 else [comment + rest[0]]
        return replace(assemble(sections, self.flags()), script=script(self.program))

    def _function(self, kernel: Kernel) -> list[Line]:
        """`volatile` keeps in order the accesses to arrays that may overlap, under any of their names."""
        arrays = {param for param in kernel.params if isinstance(param, Array)}
        self._volatile = arrays - unaliased(self.program, self.aliases, kernel) if self._is_wary else set()
        if self._volatile:
            carried = (stmt.array for stmt in walk(kernel.body) if isinstance(stmt, Carry))
            self._volatile.update(array for array in carried if array.type.space is Space.GLOBAL)
        wide = filter(_moves_runs, walk(kernel.body))
        self._wide = {symbol for stmt in wide for symbol in mentioned(stmt) if isinstance(symbol, Array)}
        return self.kernel(kernel)

    # Names and types

    @classmethod
    def is_reserved_for_entry(cls, name: str) -> bool:
        return is_reserved_in_cpp(name) or is_reserved_on_gpus(name) or cls.is_vendors(name)

    def is_reserved(self, name: str) -> bool:
        return super().is_reserved(name) or is_reserved_on_gpus(name) or self.is_vendors(name)

    def type_name(self, dtype: DType) -> str:
        if dtype.is_vector:
            return self.helpers.require(str(dtype), self.run_definition(dtype))
        return self.half_type if dtype == F16 and self.half_type else super().type_name(dtype)

    def run_definition(self, dtype: DType) -> str:
        """Of a type that is only ever copied whole, which takes one instruction."""
        members = f"{self.type_name(dtype.element)} elements[{dtype.lanes}];"
        return f"struct alignas({dtype.size * dtype.lanes}) {dtype} {{ {members} }};"

    def pointer_type(self, array: Array, *, written: bool) -> str:
        qualifiers = "volatile " * (array in self._volatile) + self.pointer_spaces[array.type.space]
        return qualifiers + super().pointer_type(array, written=written)

    def pointer_to(self, element: str, space: Space = Space.GLOBAL) -> str:
        return f"{self.pointer_spaces[space]}{element}*"

    def address(self, out: Printer, array: Array, indices: tuple[Expr, ...]) -> Code:
        """A pointer to an element, for a helper or an atomic."""
        pointer = out.pointer(array, indices)
        if array not in self._volatile:
            return pointer
        return c_cast(self.pointer_type(array, written=True).removeprefix("volatile "), pointer)

    # Expressions

    def literal(self, const: Const) -> Code:
        if const.dtype == F16 and self.half_type:
            return self.convert(self.literal(Const(const.value, F32)), F16)
        return super().literal(const)

    def native(self, out: Printer, op: Op, args: Sequence[Code]) -> Code | None:
        if op.name in UNFUSED:
            return self.unfused(UNFUSED[op.name], op.dtype, args)
        if op.name == "call_failed":
            return record.HAS_ERROR
        if op.name in SHUFFLES:
            return self.shuffle(op.name.removeprefix("shuffle"), args[0], args[1])
        if op.name == "ballot":
            return self.ballot(args[0])
        source = op.args[0].dtype
        if op.name == "cast" and self.half_type and {source, op.dtype} == {F16, F32}:
            return self.convert(args[0], op.dtype)
        if op.name in ("min", "max") and source.is_integer and source.bits >= 32:
            return call(op.name, *args)
        if op.name in ("isnan", "isinf", "isfinite"):
            return call(op.name, *args)
        if source.is_float and op.name != "signbit" and (OPS[op.name].libm or op.name == "rsqrt"):
            return self.math(op, args)
        return None

    def load(self, out: Printer, load: Load) -> Code:
        if load.array.type.layout is Layout.BYTES:
            return call(unaligned.loader(self, load.array), self.address(out, load.array, load.indices))
        if load.lanes > 1:
            return self._run(out, load.array, load.indices, f"const {self.type_name(load.dtype)}")
        return super().load(out, load)

    def _run(self, out: Printer, array: Array, indices: tuple[Expr, ...], kind: str) -> Code:
        return prefix("*", c_cast(self.pointer_to(kind, array.type.space), out.pointer(array, indices)))

    # Statements

    def store(self, out: Printer, store: Store) -> None:
        if store.array.type.layout is Layout.BYTES:
            address = self.address(out, store.array, store.indices)
            out.line(f"{call(unaligned.storer(self, store.array), address, out.value(store.value))};")
        elif store.value.dtype.is_vector:
            run = self._run(out, store.array, store.indices, self.type_name(store.value.dtype))
            out.line(f"{run} = {out.expr(store.value)};")
        else:
            super().store(out, store)

    def statement(self, out: Printer, stmt: Stmt) -> None:
        match stmt:
            case Check(condition):
                with out.braces(f"if ({tested(out.negation(condition))})"):
                    out.line(f"{record.report(self, out, stmt)};")
                    out.line("return;")
            case Print():
                out.line(f"{record.report(self, out, stmt)};")
            case Atomic(old=None):
                out.line(f"{atomics.spell(self, out, stmt)};")
            case Atomic(old) if old is not None:
                out.let(old, atomics.spell(self, out, stmt))
            case Alloc(array, (Const(count),)):
                qualifier = f"{self.shared_qualifier} " if array.type.space is Space.SHARED else ""
                qualifier = f"alignas({WIDE_BYTES}) " * (array in self._wide) + qualifier
                out.line(f"{qualifier}{self.type_name(array.dtype)} {out.declare(array)}[{max(count, 1)}];")
            case Carry(array):
                out.line(f"{self.pointer_type(array, written=True)} {out.declare(array)} = nullptr;")
            case Bind():
                self._bind(out, stmt)
            case Barrier():
                out.line(f"{self.barrier};")
            case Call(name, args, note):
                spelt = self.instruction(name, [self._argument(out, arg) for arg in args])
                out.line(f"{spelt};  {comment(note)}" if note else f"{spelt};")
            case Return():
                out.line("return;")
            case _:
                super().statement(out, stmt)

    def _argument(self, out: Printer, arg: Expr | Array) -> Code:
        assert not isinstance(arg, Array)
        return self.address(out, arg.array, arg.indices) if isinstance(arg, Address) else out.value(arg)

    def _bind(self, out: Printer, bind: Bind) -> None:
        assignments = []
        for target, source in zip(bind.targets, bind.sources, strict=True):
            pointer_type, value = self.pointer_type(target, written=True), Code(out.name(source))
            if pointer_type != self.pointer_type(source, written=True):
                value = c_cast(pointer_type, value)
            if source in bind.targets:  # it is about to change too
                held = out.fresh(f"next_{target.name}")
                out.line(f"{pointer_type} const {held} = {value};")
                value = Code(held)
            assignments.append(f"{out.name(target)} = {value};")
        for assignment in assignments:
            out.line(assignment)


def _moves_runs(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) or (isinstance(stmt, Store) and stmt.value.dtype.is_vector)
