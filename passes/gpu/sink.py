"""Lets a launch load for itself an element that only launches need.

    let a = w[0]; parallel i: y[i] = a * x[i]    ->    parallel i: let a = w[0]; y[i] = a * x[i]

Otherwise a launch of one thread would copy it to a cell, and each cell is another array to bind.
"""

from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from dslc.ir import visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Array, Block, Let, Load, Parallel, Program, Stmt, Symbol, Var
from dslc.passes.effects import Aliases, Effects, effects_of


def sink_loads(program: Program, hardware: Hardware) -> Program:
    aliases = Aliases(program)

    def sunk(block: Block) -> Block:
        block = tuple(s if isinstance(s, Parallel) else visit.map_blocks(s, sunk) for s in block)
        return _Sinker(block, aliases).sunk() if any(isinstance(s, Parallel) for s in block) else block

    return replace(program, body=sunk(program.body))


class _Sinker:
    """Of one block."""

    def __init__(self, block: Block, aliases: Aliases) -> None:
        self._block, self._aliases = block, aliases
        self._changes: dict[Array, list[int]] = {}  # the positions of the statements that may change each
        self._users: dict[Symbol, set[int]] = defaultdict(set)
        for position, stmt in enumerate(block):
            for symbol in visit.free_symbols((stmt,)):
                self._users[symbol].add(position)

    def sunk(self) -> Block:
        taken: dict[int, list[Let]] = defaultdict(list)  # by each loop, the last first
        gone = set()
        for position, let in reversed(list(enumerate(self._block))):
            if isinstance(let, Let) and self._can_sink(let, position):
                gone.add(position)
                for user in self._users[let.var]:
                    taken[user].append(let)
                for symbol in visit.symbols(let.value):
                    self._users[symbol].discard(position)
                    self._users[symbol] |= self._users[let.var]
        return tuple(
            _with_own(taken[position][::-1], stmt) if position in taken else stmt
            for position, stmt in enumerate(self._block)
            if position not in gone
        )

    def _can_sink(self, let: Let, position: int) -> bool:
        load, users = let.value, self._users[let.var]
        if let.var.mutable or not isinstance(load, Load) or not let.var.dtype.is_float:
            return False  # the host may need an integer, to bound a loop or an array
        if not all(
            isinstance(s, Var) and not s.mutable for index in load.indices for s in visit.symbols(index)
        ):
            return False
        loops = (self._block[user] for user in users)
        if not users or not all(isinstance(s, Parallel) and let.var not in visit.mentioned(s) for s in loops):
            return False
        changes = self._changes_to(load.array)
        return bisect(changes, position) == bisect(changes, max(users))

    def _changes_to(self, array: Array) -> list[int]:
        if array not in self._changes:
            self._changes[array] = [
                n for n, effects in self._effects if self._aliases.changes(effects, array)
            ]
        return self._changes[array]

    @cached_property
    def _effects(self) -> list[tuple[int, Effects]]:
        every = enumerate(effects_of([stmt]) for stmt in self._block)
        return [(position, effects) for position, effects in every if effects != Effects()]


def _with_own(lets: list[Let], loop: Stmt) -> Stmt:
    own = {let.var: replace(let.var) for let in lets}
    return visit.map_blocks(loop, lambda body: visit.substitute((*lets, *body), own))
