"""From Logical to Tile, for any device: splits a program into the host's plan and the device's kernels.

Each parallel loop becomes a kernel. So does each run of serial statements that touch arrays, for
one thread or core. The plan keeps the rest: arithmetic on scalars and shapes, allocations, swaps, and the
control flow round launches. A variable that passes between kernels has a cell of device memory,
which the plan reads back only to steer or to return it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, replace

from dslc.ir import visit
from dslc.ir.errors import Location
from dslc.ir.nodes import (
    Alloc,
    Array,
    Assign,
    Block,
    Carry,
    Check,
    Const,
    Contract,
    Expr,
    Kernel,
    Let,
    Level,
    Load,
    Parallel,
    Print,
    Program,
    Stmt,
    Store,
    Symbol,
    Var,
    View,
)
from dslc.ir.types import ArrayType, Space
from dslc.ir.visit import mentions
from dslc.passes.gpu.jumps import contains
from dslc.passes.gpu.residence import Residence, assigned, steers
from dslc.passes.outline import outline


@dataclass(slots=True)
class Stretch:
    """One block of the plan so far, and the serial work that has yet to be launched."""

    host: list[Stmt] = field(default_factory=list)
    combining: list[Stmt] = field(default_factory=list)  # a GPU block's work on the last partial results
    serial: list[Stmt] = field(default_factory=list)


class Planner(ABC):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._kernels: list[Kernel] = []
        self._cells: dict[Var, Array] = {}
        self._residence = Residence(program.body)
        self._names: Counter[str] = Counter()

    def planned(self) -> Program:
        program = self._program
        body = self.block(program.body)
        cells = tuple(Alloc(cell, (), at=program.at) for cell in self._cells.values())
        return _with_global_memory(
            replace(program, body=(*cells, *body), level=Level.TILE, kernels=tuple(self._kernels))
        )

    @abstractmethod
    def _launch_parallel(self, stretch: Stretch, loop: Parallel) -> None: ...

    def _launch_product(self, stretch: Stretch, product: Contract) -> None:
        raise NotImplementedError("this target keeps no matrix product whole")

    @abstractmethod
    def _launch_alone(self, stretch: Stretch, body: Block, at: Location | None) -> None:
        """On one thread or core."""

    @abstractmethod
    def _placed_alone(self, work: Block) -> tuple[Block, Block]:
        """The host's allocations for the arrays that serial `work` makes, and the work with them in place."""

    def block(self, block: Block) -> Block:
        last_use = {symbol: index for index, stmt in enumerate(block) for symbol in mentions(stmt)}
        stretch = Stretch()
        for index, stmt in enumerate(block):
            if isinstance(stmt, Parallel):
                starts = _take_starts(stretch.serial, stmt)
                self._launch_serial(stretch, last_use, index)
                stretch.serial += starts
                self._launch_parallel(stretch, stmt)
            elif isinstance(stmt, Contract):
                self._launch_serial(stretch, last_use, index)
                self._launch_product(stretch, stmt)
            elif not steers(stmt) and self._residence.is_on_device(stmt):
                stretch.serial.append(stmt)
            else:
                if not self._may_overtake(stmt, stretch.serial):
                    self._launch_serial(stretch, last_use, index)
                stretch.host.append(visit.map_blocks(self._reading_back(stmt), self.block))
        self._launch_serial(stretch, last_use, len(block))
        return tuple(stretch.host)

    def _may_overtake(self, stmt: Stmt, waiting: list[Stmt]) -> bool:
        """Whether the host may run `stmt` before the serial work, so that this can grow further."""
        if not waiting:
            return True
        if isinstance(stmt, Alloc | Carry | View):
            return all(map(self._is_on_host, visit.expressions(stmt)))
        if steers(stmt) or (contains((stmt,), Check, Print) and contains(tuple(waiting), Check, Print)):
            return False
        changed = set(assigned((stmt,)))
        return not (changed and any(changed & mentions(other) for other in waiting))

    def _is_on_host(self, expr: Expr) -> bool:
        device = self._residence.device_variables
        return not any(isinstance(symbol, Array) or symbol in device for symbol in visit.symbols(expr))

    # Kernels

    def _launch_serial(self, stretch: Stretch, last_use: dict[Symbol, int], index: int) -> None:
        """Launches what waits, if anything does, before statement `index` of the block."""
        work = tuple(stretch.serial)
        if not work:
            return
        at = work[0].at
        defined = [symbol for stmt in work for symbol in visit.defined(stmt) if isinstance(symbol, Var)]
        results = [*assigned(work), *(var for var in defined if last_use.get(var, -1) >= index)]
        results = [var for var in results if var in self._residence.device_variables]
        scratch, body = self._placed_alone(work)
        stretch.host += map(self._reading_back, scratch)
        body = (*self._loads(body), *body, *(Store(self._cell(var), (), var, at=at) for var in results))
        self._launch_alone(stretch, body, at)
        stretch.combining, stretch.serial = [], []

    def _launch(
        self,
        stretch: Stretch,
        name: str,
        body: Block,
        grid: tuple[Expr, ...],
        block: tuple[int, ...],
        at: Location | None,
    ) -> None:
        self._names[name] += 1
        name = name if self._names[name] == 1 else f"{name}_{self._names[name]}"
        host, kernel = outline(name, visit.clone(body), grid, block, at, self._program.params)
        stretch.host += host
        self._kernels.append(kernel)

    # Cells

    def _cell(self, var: Var) -> Array:
        if var not in self._cells:
            self._cells[var] = Array(f"{var.name}_cell", ArrayType(var.dtype, 0))
        return self._cells[var]

    def _loads(self, body: Block) -> list[Let]:
        device = self._residence.device_variables
        wanted = (var for var in visit.free_symbols(body) if isinstance(var, Var) and var in device)
        return [Let(var, Load(self._cell(var), ()), at=body[0].at) for var in wanted]

    def _read_back(self, expr: Expr) -> Expr:
        device = self._residence.device_variables
        return visit.rewrite(
            expr,
            lambda part: Load(self._cell(part), ()) if isinstance(part, Var) and part in device else part,
        )

    def _reading_back(self, stmt: Stmt) -> Stmt:
        return visit.map_expressions(stmt, self._read_back)


def _take_starts(waiting: list[Stmt], loop: Parallel) -> list[Stmt]:
    """Removes the constant starts of the loop's reductions, which can wait until the partials are in."""
    uses = Counter(symbol for stmt in waiting for symbol in mentions(stmt))
    uses.update(symbol for bound in visit.expressions(loop) for symbol in visit.symbols(bound))
    totals = [total for total in assigned(loop.body) if uses[total] == 1]

    def is_start(stmt: Stmt) -> bool:
        return isinstance(stmt, Let | Assign) and stmt.var in totals and isinstance(stmt.value, Const)

    starts = list(filter(is_start, waiting))
    waiting[:] = [stmt for stmt in waiting if not is_start(stmt)]
    return starts


def _with_global_memory(program: Program) -> Program:
    """What the plan allocates is in global memory, even if only one iteration ever had it."""
    defined = (symbol for stmt in visit.walk(program.body) for symbol in visit.defined(stmt))
    moved: dict[Symbol, Symbol] = {
        array: Array(array.name, replace(array.type, space=Space.GLOBAL))
        for array in defined
        if isinstance(array, Array) and array.type.space is not Space.GLOBAL
    }
    if not moved:
        return program
    kernels = tuple(replace(k, params=tuple(moved.get(p, p) for p in k.params)) for k in program.kernels)
    return visit.map_bodies(replace(program, kernels=kernels), lambda body: visit.substitute(body, moved))
