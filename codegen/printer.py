"""Prints one function of Lane-level IR in any dialect of C++."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from dslc.codegen import library
from dslc.codegen.dialect import Dialect
from dslc.codegen.names import Names
from dslc.codegen.operators import c_operator, compound_symbol, passed
from dslc.codegen.source import Line
from dslc.codegen.syntax import Code, binary, c_cast, call, prefix, tested
from dslc.ir.errors import Location
from dslc.ir.nodes import (
    Address,
    Assign,
    Block,
    Break,
    Const,
    Continue,
    Expr,
    For,
    If,
    Let,
    Load,
    Op,
    Return,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
)
from dslc.ir.ops import OPS
from dslc.ir.types import BOOL, I64, DType
from dslc.ir.visit import mentioned, subexpressions, walk

_INDENT = "  "
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

_MOST_ALIKE = 256


class Printer:
    """Collects `lines`. Declare the parameters, then print the body:

        out = Printer(dialect, kernel.body)
        params = [f"{dialect.type_name(var.dtype)} {out.declare(var)}" for var in kernel.params]
        with out.braces(f"void f({', '.join(params)})"):
            out.block(kernel.body)

    `taken` are names that the function must not hide. A helper has the type that it `returns`.
    """

    def __init__(
        self, dialect: Dialect, body: Block = (), taken: Iterable[str] = (), returns: DType | None = None
    ) -> None:
        self.dialect = dialect
        self.lines: list[Line] = []
        self.at: Location | None = None  # of the statement being printed
        self.used = {symbol for stmt in walk(body) for symbol in mentioned(stmt)}
        self._returns = returns
        self._depth = 0
        self._hints: Counter[str] = Counter()
        self._names = Names(dialect.is_reserved, taken)
        self._symbols: dict[Symbol, str] = {}
        self._users_names = frozenset(symbol.name for symbol in self.used if not _is_temporary(symbol))

    # Names

    def fresh(self, hint: str) -> str:
        """A name of our own, in the current scope."""
        return self._names.fresh(self._spread(hint), avoid=self._users_names)

    def _spread(self, hint: str) -> str:
        """The search for a free number starts at 2 each time, so a very common name brings its own."""
        self._hints[hint] += 1
        return hint if self._hints[hint] <= _MOST_ALIKE else f"{hint}_{self._hints[hint]}"

    def declare(self, symbol: Symbol, hint: str = "") -> str:
        """Names `symbol` until the current scope ends."""
        is_ours = hint or _is_temporary(symbol)
        name = self.fresh(hint or symbol.name) if is_ours else self._names.fresh(self._spread(symbol.name))
        self._symbols[symbol] = name
        return name

    def scope(self) -> AbstractContextManager[None]:
        return self._names.scope()

    def name(self, symbol: Symbol) -> str:
        return self._symbols[symbol]

    # Lines

    def line(self, text: str) -> None:
        self.lines.append(Line(_INDENT * self._depth + text if text else "", self.at))

    @contextmanager
    def braces(self, header: str, end: str = "}") -> Iterator[None]:
        """Prints `header {`, and closes it. A header that starts with `else` joins the brace before it."""
        if header.startswith("else"):
            self.lines.pop()
            header = f"}} {header}"
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        with self.scope():
            yield
        self._depth -= 1
        self.line(end)

    # Expressions

    def expr(self, expr: Expr) -> Code:
        match expr:
            case Var():
                return Code(self.name(expr))
            case Const():
                return self.dialect.literal(expr)
            case Load():
                return self.dialect.load(self, expr)
            case Address(array, indices):
                return c_cast(self.dialect.type_name(I64), self.pointer(array, indices))
            case Op():
                return self.spell(expr, [self.expr(arg) for arg in expr.args])

    def value(self, expr: Expr) -> Code:
        """`expr`, for a place whose type is declared: an argument, or the right of an assignment."""
        return passed(self.expr(expr), expr.dtype)

    def index(self, indices: tuple[Expr, ...]) -> Code:
        """The one flat index of an access. Any integer type will do, so it is not widened."""
        (index,) = indices
        if isinstance(index, Op) and index.name == "cast" and index.dtype == I64:
            (narrow,) = index.args
            index = narrow if narrow.dtype.is_integer and narrow.dtype.bits < 64 else index
        return self.value(index)

    def pointer(self, array: Symbol, indices: tuple[Expr, ...]) -> Code:
        base, index = self.base_and_index(array, indices)
        return base if index.text == "0" else binary(base, "+", index)

    def base_and_index(self, array: Symbol, indices: tuple[Expr, ...]) -> tuple[Code, Code]:
        match indices:
            case (Op("offset", (first, rest)),):
                return self.pointer(array, (first,)), self.index((rest,))
        return Code(self.name(array)), self.index(indices)

    def negation(self, condition: Expr) -> Code:
        match condition:
            case Op("not", (operand,)):
                return self.expr(operand)
            case Op(name, args) if name in ("eq", "ne") or (name in _OPPOSITES and args[0].dtype.is_integer):
                return self.expr(Op(_OPPOSITES[name], args, BOOL))
        return prefix("!", self.expr(condition))

    def apply(self, name: str, operands: Sequence[tuple[Code | str, DType]], result: DType) -> Code:
        """Spells an operation on code that the dialect wrote itself."""
        op = Op(name, tuple(Var("operand", dtype) for _, dtype in operands), result)
        return self.spell(op, [Code(code) if isinstance(code, str) else code for code, _ in operands])

    def spell(self, op: Op, args: Sequence[Code]) -> Code:
        if op.name.startswith("libm_"):
            return self.dialect.libm(self, op.name.removeprefix("libm_"), op, args)
        code = (
            self.dialect.native(self, op, args)
            or c_operator(self.dialect, op, args)
            or self.library_call(op, args)
        )
        if code is not None:
            return code
        if function := OPS[op.name].libm:
            return self.dialect.libm(self, function, op, args)
        types = ", ".join(str(arg.dtype) for arg in op.args)
        raise NotImplementedError(
            f"{type(self.dialect).__name__} cannot spell {op.name}({types}): {op.dtype}"
        )

    def library_call(self, op: Op, args: Sequence[Code]) -> Code | None:
        """A call of a helper printed from the library's definition of `op`, if it has one."""
        types = tuple(arg.dtype for arg in op.args)
        name = f"{types[0]}_to_{op.dtype}" if op.name == "cast" else f"{op.name}_{(*types, op.dtype)[0]}"
        if name not in self.dialect.helpers:
            definition = library.definition(op.name, types, op.dtype, self.dialect.fused)
            if definition is None:
                return None
            self.dialect.helpers.require(name, lambda: _helper(self.dialect, name, definition))
        return call(name, *map(passed, args, types))

    # Statements

    def block(self, body: Block) -> None:
        outer = self.at
        for stmt in body:
            self.at = stmt.at or outer
            self._statement(stmt)
        self.at = outer

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case Let(var, value):
                self.let(var, self.value(value))
            case Assign(var, value):
                self.assign(var, value)
            case Store():
                self.dialect.store(self, stmt)
            case If():
                self._if(stmt, "if")
            case For():
                self._for(stmt)
            case While(condition, body):
                with self.braces(f"while ({tested(self.expr(condition))})"):
                    self.block(body)
            case Break():
                self.line("break;")
            case Continue():
                self.line("continue;")
            case Return((Var() | Const() | Op() as value,)) if self._returns:
                self.line(f"return {self.value(value)};")
            case _:
                self.dialect.statement(self, stmt)

    def let(self, var: Var, value: Code) -> None:
        qualifier = "" if var.mutable else "const "
        self.line(f"{qualifier}{self.dialect.type_name(var.dtype)} {self.declare(var)} = {value};")

    def assign(self, target: Var | Load, value: Expr) -> None:
        """`target = value`, as `+=` or `++` where that says the same."""
        place = self.expr(target)
        if not (isinstance(value, Op) and (symbol := compound_symbol(value)) and value.args[0] == target):
            self.line(f"{place} = {self.value(value)};")
            return
        operand = self.expr(value.args[1])
        if native := self.dialect.native(self, value, [place, operand]):
            self.line(f"{place} = {native};")
        elif symbol in "+-" and operand.short.text == "1" and not target.dtype.is_vector:
            self.line(f"{symbol * 2}{place};")
        else:
            self.line(f"{place} {symbol}= {operand.short};")

    def _if(self, stmt: If, keyword: str) -> None:
        if stmt.otherwise and not stmt.then:
            with self.braces(f"{keyword} ({tested(self.negation(stmt.condition))})"):
                self.block(stmt.otherwise)
            return
        with self.braces(f"{keyword} ({tested(self.expr(stmt.condition))})"):
            self.block(stmt.then)
        match stmt.otherwise:
            case (If() as chained,):
                self.at = chained.at or self.at
                self._if(chained, "else if")
            case (_, *_):
                with self.braces("else"):
                    self.block(stmt.otherwise)

    def _for(self, loop: For) -> None:
        start, stop = self.value(loop.start), self.expr(loop.stop).short
        with self.scope():
            var = self.declare(loop.var)
            declaration = f"{self.dialect.type_name(loop.var.dtype)} {var} = {start}"
            if not _is_steady(loop.stop, loop.body):
                end = self.fresh(f"{var}_end")
                declaration, stop = f"{declaration}, {end} = {stop}", Code(end)
            test = binary(Code(var), "<" if loop.step > 0 else ">", stop)
            sign = "+" if loop.step > 0 else "-"
            advance = f"{sign * 2}{var}" if abs(loop.step) == 1 else f"{var} {sign}= {abs(loop.step)}"
            if loop.stride is not None:
                advance = f"{var} += {self.value(loop.stride)}"
            with self.braces(f"for ({declaration}; {test}; {advance})"):
                self.block(loop.body)


def _is_temporary(symbol: Symbol) -> bool:
    return isinstance(symbol, Var) and symbol.temporary


def _is_steady(bound: Expr, body: Block) -> bool:
    """Whether a loop may work `bound` out on each trip: it is cheap, and `body` cannot change it."""
    parts = list(subexpressions(bound))
    if any(isinstance(part, Load) or (isinstance(part, Op) and not compound_symbol(part)) for part in parts):
        return False
    mutable = {part for part in parts if isinstance(part, Var) and part.mutable}
    return not (mutable and any(isinstance(stmt, Assign) and stmt.var in mutable for stmt in walk(body)))


def _helper(dialect: Dialect, name: str, definition: library.Definition) -> list[Line]:
    out = Printer(dialect, definition.body, returns=definition.result)
    params = ", ".join(
        dialect.type_name(param.dtype) + (f" {out.declare(param)}" if param in out.used else "")
        for param in definition.params
    )
    with out.braces(f"{dialect.helper_qualifiers} {dialect.type_name(definition.result)} {name}({params})"):
        out.block(definition.body)
    return out.lines
