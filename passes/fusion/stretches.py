"""Cuts a block of very many loops into stretches, since fusion weighs each loop against all the others.

What is fused within the stretches makes the block shorter, so that the next round finds longer ones.
"""

from collections.abc import Iterator

from dslc.ir import visit
from dslc.ir.nodes import Array, Block, Contract, Loop
from dslc.passes.effects import Aliases

_MOST_LOOPS = 64


def stretches(block: Block) -> list[Block]:
    loops = [place for place, stmt in enumerate(block) if isinstance(stmt, Loop | Contract)]
    ends = [place + 1 for place in loops[_MOST_LOOPS - 1 : -1 : _MOST_LOOPS]]
    return [block[start:end] for start, end in zip([0, *ends], [*ends, len(block)], strict=True)]


def stretches_with_survivors(block: Block, aliases: Aliases) -> Iterator[tuple[Block, set[Array]]]:
    """Each stretch, and those of its arrays whose memory a later one uses under any name."""
    parts = stretches(block)
    if len(parts) == 1:
        yield block, set()
        return
    used = [_memory_in(part, aliases) for part in parts]
    last_use = {array: number for number, arrays in enumerate(used) for array in arrays}
    for number, (part, arrays) in enumerate(zip(parts, used, strict=True)):
        yield part, {array for array in arrays if last_use[array] > number}


def _memory_in(block: Block, aliases: Aliases) -> set[Array]:
    symbols = {symbol for stmt in visit.walk(block) for symbol in visit.mentioned(stmt)}
    return {root for symbol in symbols if isinstance(symbol, Array) for root in aliases.roots(symbol)}
