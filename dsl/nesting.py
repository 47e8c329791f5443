"""Refuses what nests too deeply, before anything walks it by recursion."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache

from dslc.dsl.context import flatten
from dslc.ir import limits, visit
from dslc.ir.nodes import Loop, Stmt


@lru_cache(maxsize=256)
def too_deep_in(root: ast.AST) -> ast.stmt | ast.expr | None:
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, ast.stmt | ast.expr):
            if depth > limits.SYNTAX_DEPTH.most:
                return node
            depth += 1
        pending += ((child, depth) for child in ast.iter_child_nodes(node))
    return None


def check_blocks(body: Iterable[Stmt]) -> None:
    """Of the finished translation, where an early exit has put all that follows it one level down."""
    pending = [(body, 0, 0)]
    while pending:
        block, depth, loops = pending.pop()
        for stmt in flatten(block):
            for inner in visit.blocks(stmt):
                limits.BLOCK_DEPTH.check(depth + 1, stmt.at)
                limits.LOOP_DEPTH.check(loops + isinstance(stmt, Loop), stmt.at)
                pending.append((inner, depth + 1, loops + isinstance(stmt, Loop)))
