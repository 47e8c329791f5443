"""Prints a Lane-level program's plan as C++, for exports. `script.py` prints the same plan as Python.

The text defines `kernels` and `plan(call, arguments...)`, which gives false, with nothing done, if the call
needs another version. It belongs in a namespace inside `dslc`, after `gpu.h` and a table `sites`.
"""

from collections.abc import Callable, Iterator, Sequence

from dslc.codegen.dialect import Dialect
from dslc.codegen.gpu import record
from dslc.codegen.gpu.reserved import is_reserved_on_gpus
from dslc.codegen.printer import Printer
from dslc.codegen.source import Line, Sites, assemble
from dslc.codegen.syntax import Code, call, prefix, tested
from dslc.ir import build, visit
from dslc.ir.artifact import leaves
from dslc.ir.nodes import (
    Aligned,
    Alloc,
    Array,
    Bind,
    Carry,
    Check,
    Expr,
    Guard,
    Holds,
    Launch,
    Load,
    Op,
    Overlap,
    Param,
    Print,
    Program,
    Return,
    Small,
    Stmt,
    Symbol,
    Var,
)
from dslc.ir.ops import OPS, UNFUSED
from dslc.ir.types import BOOL, DTYPES, F32, F64, I64, DType, Space

_OURS = """
    Argument Array GpuCall Kernel Shared are_disjoint are_disjoint_or_same bit_cast call dslc
    has_distinct_elements is_aligned is_small kernels plan sites
"""
_RESERVED = frozenset(_OURS.split())
_PYTHON_TYPES = {"int": I64, "float": F64, "bool": BOOL, "np.bool": BOOL}


def held_as(type_name: str) -> DType:
    """The dtype in which a value leaves a kernel, given its type as `Message.types` names it."""
    dtype = _PYTHON_TYPES.get(type_name) or DTYPES[type_name]
    return F32 if dtype.is_narrow_float else dtype


def cpp_plan(program: Program, code_of: Callable[[int], str]) -> str:
    """`code_of` spells, for a kernel's number, the pointer by which the runtime finds its code."""
    dialect = _PlanDialect(program)
    function = _function(dialect, program)
    rows = [
        Line(
            f'  {{"{kernel.name}", {code_of(number)}, {_braced(*kernel.block)}, '
            f"{str(record.is_needed(kernel)).lower()}}},"
        )
        for number, kernel in enumerate(program.kernels)
    ]
    table = [Line("const Kernel kernels[] = {"), *rows, Line("};")] if rows else []
    return assemble([table, *dialect.helpers.sections(used_by=[function]), function]).text


def _function(dialect: "_PlanDialect", program: Program) -> list[Line]:
    returns = any(isinstance(stmt, Return) for stmt in program.body[-1:])
    body = program.body if returns else (*program.body, Return())
    out = Printer(dialect, body)
    used = out.used | {symbol for guard in program.guards for symbol in _tested_by(guard)}

    def declaration(param: Param) -> str:
        kind = "const Argument&" if isinstance(param.symbol, Array) else str(param.symbol.dtype)
        is_used = not used.isdisjoint((param.symbol, *param.shape, *param.strides))
        return f"{kind} {out.declare(param.symbol)}" if is_used else kind

    with out.braces(f"bool plan({', '.join(['GpuCall& call', *map(declaration, program.params)])})"):
        for param in program.params:
            _unpack(out, param, used)
        for guard in program.guards:
            out.line(f"if ({tested(_failure(out, guard))}) return false;")
        if dialect.sites.table:
            out.line(f"call.begin(sites, {str(_kernels_print(program)).lower()});")
        out.block(body)
    return out.lines


def _tested_by(guard: Guard) -> Iterator[Symbol]:
    if isinstance(guard, Holds):
        yield from visit.symbols(guard.condition)
    else:
        yield from (guard.array,) if isinstance(guard, Small | Aligned) else (guard.first, guard.second)


def _unpack(out: Printer, param: Param, used: set[Symbol]) -> None:
    array = param.symbol
    if not isinstance(array, Array):
        return
    for axis, extent in enumerate(param.shape):
        if extent in used:
            out.let(extent, Code(f"{out.name(array)}.shape[{axis}]"))
    in_elements = "" if array.type.stride_unit == 1 else f" / {array.type.stride_unit}"
    for axis, stride in enumerate(param.strides):
        if stride in used:
            out.let(stride, Code(f"{out.name(array)}.strides[{axis}]{in_elements}"))


def _failure(out: Printer, guard: Guard) -> Code:
    if isinstance(guard, Holds):
        return out.negation(guard.condition)
    arrays = dict.fromkeys(_tested_by(guard))
    if isinstance(guard, Overlap):
        return call("are_disjoint", *map(out.name, arrays))
    if isinstance(guard, Small | Aligned):
        test = "is_small" if isinstance(guard, Small) else "is_aligned"
    else:
        test = "has_distinct_elements" if len(arrays) == 1 else "are_disjoint" + "_or_same" * guard.or_same
    return prefix("!", call(test, *map(out.name, arrays)))


def _kernels_print(program: Program) -> bool:
    stmts = (stmt for kernel in program.kernels for stmt in visit.walk(kernel.body))
    return any(isinstance(stmt, Print) and stmt.message.exception is None for stmt in stmts)


def _braced(*items: object) -> str:
    return f"{{{', '.join(map(str, items))}}}"


class _PlanDialect(Dialect):
    """Host code that is compiled with no fusing, as Python computes."""

    fused = False

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.sites, self._program = Sites(program), program
        self._kernel_numbers = {kernel.name: number for number, kernel in enumerate(program.kernels)}

    def is_reserved(self, name: str) -> bool:
        return name in _RESERVED or is_reserved_on_gpus(name) or super().is_reserved(name)

    def type_name(self, dtype: DType) -> str:
        return str(dtype)

    def bitcast(self, value: Code, source: DType, target: DType) -> Code:
        return call(f"bit_cast<{target}>", value)

    def native(self, out: Printer, op: Op, args: Sequence[Code]) -> Code | None:
        if op.name in UNFUSED:
            return out.spell(Op(UNFUSED[op.name], op.args, op.dtype), args)
        function = OPS[op.name].libm
        if function and op.dtype.is_float and op.name not in ("fmin", "fmax"):
            return self.libm(out, function, op, args)
        return None

    def libm(self, out: Printer, function: str, op: Op, args: Sequence[Code]) -> Code:
        return super().libm(out, f"__builtin_{function}", op, args)

    def load(self, out: Printer, load: Load) -> Code:
        (index,) = load.indices
        offset = build.mul(build.cast(index, I64), load.array.type.stride_unit)
        return call(f"call.read<{load.dtype}>", out.name(load.array), out.value(offset))

    def statement(self, out: Printer, stmt: Stmt) -> None:
        match stmt:
            case Alloc(array, (count,)) if array.type.space is Space.SHARED:
                out.line(
                    f"const Shared {out.declare(array)} = {_braced(out.value(count), array.dtype.size)};"
                )
            case Alloc(array, (count,)):
                size, name = out.value(count), out.declare(array)
                out.line(f'const Array {name} = call.allocate("{name}", {size}, sizeof({array.dtype}));')
            case Carry(array):
                out.line(f"Array {out.declare(array)};")
            case Bind():
                self._bind(out, stmt)
            case Check(condition):
                out.line(f"if ({tested(out.negation(condition))}) {self._report(out, stmt)};")
            case Print():
                out.line(f"{self._report(out, stmt)};")
            case Launch(name, grid, args):
                blocks, values = (
                    _braced(*map(out.value, grid)),
                    _braced(*(self._exactly(out, a) for a in args)),
                )
                out.line(f"call.launch(kernels[{self._kernel_numbers[name]}], {blocks}, {values});")
            case Return(values):
                out.line(f"return call.finish({_braced(*self._returned(out, values))});")
            case _:
                super().statement(out, stmt)

    def _exactly(self, out: Printer, value: Expr | Array) -> str:
        """With the very type of its dtype, where C would have made it an `int`."""
        if isinstance(value, Array):
            return out.name(value)
        code = out.expr(value)
        is_promoted = value.dtype.bits < 32 and not isinstance(value, Var | Load)
        is_cast = isinstance(value, Op) and value.name == "cast" and not value.dtype.is_bool
        return (self.convert(code.short, value.dtype) if is_promoted and not is_cast else code).text

    def _leaving(self, out: Printer, value: Expr, type_name: str) -> str:
        return self._exactly(out, build.cast(value, held_as(type_name)))

    def _report(self, out: Printer, stmt: Check | Print) -> Code:
        typed = zip(stmt.values, stmt.message.types, strict=True)
        values = _braced(*(self._leaving(out, value, name) for value, name in typed))
        return call("call.report", self.sites.number(stmt), values)

    def _returned(self, out: Printer, values: Sequence[Expr | Array]) -> Iterator[str]:
        rest = list(values)
        for leaf in leaves(self._program.results) if values else ():
            first = rest.pop(0)
            if isinstance(first, Array):
                yield out.name(first)
                yield from (self._exactly(out, rest.pop(0)) for _ in range(1 + 2 * (leaf.rank or 0)))
            else:
                yield self._leaving(out, first, leaf.type)

    def _bind(self, out: Printer, bind: Bind) -> None:
        assignments = []
        for target, source in zip(bind.targets, bind.sources, strict=True):
            value = out.name(source)
            if source in bind.targets:  # it is about to change too
                value = out.fresh(f"next_{target.name}")
                out.line(f"const Array {value} = {out.name(source)};")
            assignments.append(f"{out.name(target)} = {value};")
        for assignment in assignments:
            out.line(assignment)
