"""What CUDA and HIP spell alike."""

import re
from collections.abc import Sequence
from math import prod
from types import MappingProxyType

from dslc.codegen.aliasing import mixes_dtypes, unaliased, writable
from dslc.codegen.gpu import record
from dslc.codegen.gpu.c_library import is_in_c_library
from dslc.codegen.gpu.dialect import GpuDialect
from dslc.codegen.gpu.printer import KernelPrinter
from dslc.codegen.printer import Printer
from dslc.codegen.source import Line
from dslc.codegen.syntax import Code, c_cast, call
from dslc.ir.nodes import Array, Barrier, Bind, Kernel, Op, Symbol
from dslc.ir.ops import OPS
from dslc.ir.types import F32, F64, I32, I64, U32, U64, DType, Space
from dslc.ir.visit import walk
from dslc.passes.gpu.jumps import contains

_BUILT_IN = re.compile(
    r"threadIdx|blockIdx|blockDim|gridDim|warpSize|dynamic_shared|(atomic|cuda|hip)[A-Z]\w*[A-Za-z0-9]"
)
_ATOMICS = {"exchange": "atomicExch", "cas": "atomicCAS"}
_FAST = ("exp", "log", "log2", "log10", "sin", "cos", "tan")  # not `pow`, which would lose negative bases
_BITCASTS = {
    (F32, I32): "__float_as_int",
    (F32, U32): "__float_as_uint",
    (I32, F32): "__int_as_float",
    (U32, F32): "__uint_as_float",
    (F64, I64): "__double_as_longlong",
    (I64, F64): "__longlong_as_double",
}


class CudaFamilyDialect(GpuDialect):
    helper_qualifiers = "static __device__ inline"
    positions = MappingProxyType({"thread_idx": "threadIdx", "block_idx": "blockIdx"})
    shared_qualifier = "__shared__"
    barrier = "__syncthreads()"

    @classmethod
    def is_vendors(cls, name: str) -> bool:
        return bool(_BUILT_IN.fullmatch(name))

    @classmethod
    def is_reserved_for_entry(cls, name: str) -> bool:
        """An entry has C linkage, so it cannot overload a function of the same name."""
        return super().is_reserved_for_entry(name) or is_in_c_library(name)

    def assumed_apart(self) -> bool:
        return mixes_dtypes(self.program)  # C++ assumes that of different types

    def kernel(self, kernel: Kernel) -> list[Line]:
        out = KernelPrinter(self, kernel.body)
        out.at = self.program.at
        written, restricted = (
            writable(self.program, kernel.body),
            unaliased(self.program, self.aliases, kernel),
        )
        if contains(kernel.body, Barrier):  # other threads write these, which `__restrict__` would deny
            restricted -= written
        # NVRTC forgets that a choice between two restricted pointers may be either of them.
        restricted -= {
            array for stmt in walk(kernel.body) if isinstance(stmt, Bind) for array in stmt.sources
        }

        offsets: dict[Array, str] = {}  # of the shared arrays whose size only the launch knows, in bytes

        def declaration(param: Symbol) -> str:
            if not isinstance(param, Array):
                return f"{self.type_name(param.dtype)} {out.declare(param)}"
            if param.type.space is Space.SHARED:
                offsets[param] = out.fresh(f"{param.name}_start")
                return f"int {offsets[param]}"
            qualifier = " __restrict__" * (param in restricted)
            return f"{self.pointer_type(param, written=param in written)}{qualifier} {out.declare(param)}"

        params = list(map(declaration, kernel.params))
        params += [record.parameter(self)] if record.is_needed(kernel) else []
        out.line(f'extern "C" __global__ void __launch_bounds__({prod(kernel.block)})')
        with out.function(kernel.name, params):
            if offsets:
                out.line("extern __shared__ __align__(16) char dynamic_shared[];")
            for array, offset in offsets.items():
                pointer = self.pointer_type(array, written=True)
                out.line(f"{pointer} const {out.declare(array)} = ({pointer})(dynamic_shared + {offset});")
            out.block(kernel.body)
        return out.lines

    def bitcast(self, value: Code, source: DType, target: DType) -> Code:
        if (source, target) == (F64, U64):
            return self.convert(self.bitcast(value, F64, I64), U64)
        if (source, target) == (U64, F64):
            return self.bitcast(self.convert(value, I64), I64, F64)
        function = _BITCASTS.get((source, target))
        return call(function, value) if function else super().bitcast(value, source, target)

    def native(self, out: Printer, op: Op, args: Sequence[Code]) -> Code | None:
        if op.name == "popcount":
            return self.convert(call("__popcll" if op.dtype == U64 else "__popc", *args), op.dtype)
        return super().native(out, op, args)

    def math(self, op: Op, args: Sequence[Code]) -> Code | None:
        function = OPS[op.name].libm or op.name
        if op.dtype != F32:
            return call(function, *args)
        is_fast = self.program.options.fast_math and op.name in _FAST
        return call(f"__{function}f" if is_fast else f"{function}f", *args)

    def atomic(
        self, op: str, dtype: DType, pointer: Code, *operands: Code | str, space: Space = Space.GLOBAL
    ) -> Code:
        function = _ATOMICS.get(op, f"atomic{op.capitalize()}")
        if dtype == I64 and op not in ("min", "max"):  # only these care about the sign
            pointer = c_cast(self.pointer_to(self.type_name(U64)), pointer)
        return call(function, pointer, *operands)
