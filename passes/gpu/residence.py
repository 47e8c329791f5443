"""Which statements outside parallel loops the host runs, and which variables live on the device."""

from collections.abc import Iterator

from dslc.ir import visit
from dslc.ir.nodes import (
    Accumulate,
    Alloc,
    Array,
    Assign,
    Bind,
    Block,
    Carry,
    Const,
    Contract,
    Parallel,
    Return,
    Stmt,
    Var,
    View,
)
from dslc.ir.types import Space
from dslc.ir.visit import mentions
from dslc.passes.gpu.jumps import loose_jumps


def steers(stmt: Stmt) -> bool:
    """Whether only the host can run `stmt`: it launches, returns, jumps, allocates or swaps."""
    if isinstance(stmt, Parallel | Contract):
        return False
    if isinstance(stmt, Alloc | Carry | View) or any(loose_jumps((stmt,))):
        return True
    inner = list(visit.walk((stmt,)))
    carried = {part.array for part in inner if isinstance(part, Carry)}
    return any(
        isinstance(part, Parallel | Contract | Return)
        or (isinstance(part, Bind) and not carried.issuperset(part.targets))
        or (isinstance(part, Alloc) and _needs_the_heap(part))
        for part in inner
    )


def _needs_the_heap(alloc: Alloc) -> bool:
    return alloc.array.type.space is Space.GLOBAL and not all(isinstance(n, Const) for n in alloc.shape)


def assigned(block: Block) -> list[Var]:
    """The variables from outside that `block` changes."""
    inner = list(visit.walk(block))
    own = {symbol for stmt in inner for symbol in visit.defined(stmt)}
    changed = (stmt.var for stmt in inner if isinstance(stmt, Assign | Accumulate))
    return [var for var in dict.fromkeys(changed) if var not in own]


class Residence:
    """A statement that touches an array runs on the device, and takes there every variable it sets."""

    def __init__(self, body: Block) -> None:
        self.device_variables: set[Var] = set()
        on_host = list(_whole_statements(body))
        while True:
            staying = []
            for stmt in on_host:
                if self.is_on_device(stmt):
                    written = (*visit.defined(stmt), *assigned((stmt,)))
                    self.device_variables.update(var for var in written if isinstance(var, Var))
                else:
                    staying.append(stmt)
            if len(staying) == len(on_host):
                return
            on_host = staying

    def is_on_device(self, stmt: Stmt) -> bool:
        """For a statement that does not steer."""
        return isinstance(stmt, Parallel) or any(
            isinstance(symbol, Array) or symbol in self.device_variables for symbol in mentions(stmt)
        )


def _whole_statements(block: Block) -> Iterator[Stmt]:
    """Those that run entirely on one side."""
    for stmt in block:
        if steers(stmt):
            for inner in visit.blocks(stmt):
                yield from _whole_statements(inner)
        else:
            yield stmt
