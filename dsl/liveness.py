"""Which names a function binds, and where their values may still be read."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from dslc.dsl.source import Definition

Names = frozenset[str]
_FLOW = ast.If | ast.While | ast.For | ast.Break | ast.Continue | ast.Return | ast.Raise


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node in source order, except those inside nested functions."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Definition):
            pending += list(ast.iter_child_nodes(node))[::-1]


def bindings(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    """Each name that these nodes bind, with the place."""
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, node
        elif isinstance(node, ast.FunctionDef):
            yield node.name, node


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    return list(dict.fromkeys(name for name, _ in bindings(nodes)))


def parameters(node: Definition) -> list[ast.arg]:
    spec = node.args
    every = (*spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg)
    return [parameter for parameter in every if parameter]


def local_names(node: Definition) -> Names:
    body = node.body if isinstance(node, ast.FunctionDef) else []
    return frozenset([*(parameter.arg for parameter in parameters(node)), *assigned(body)])


def names_read(node: ast.AST) -> Names:
    """Also those that nested functions take from outside."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    found = Names().union(*map(names_read, ast.iter_child_nodes(node)))
    return found - local_names(node) | names_read(node.args) if isinstance(node, Definition) else found


class Liveness:
    """The names live `after` each branch and loop, and at the `head` of each loop.

    It only guides which variables are joined and carried. A name that it misses, such as one
    that a closure passed around reads late, is left unset, so that the read is an error.
    """

    def __init__(self, function: Definition) -> None:
        self.locals = local_names(function)
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        body = function.body if isinstance(function, ast.FunctionDef) else []
        self._exposed: dict[ast.stmt, Names] = {}  # what each loop's body may read before it sets it
        self._closures = _closure_reads(body)
        self._block(body, Names(), Names(), Names())

    def _block(self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        running = set(live)  # changed in place, since a long block may have thousands of live names
        for stmt in reversed(body):
            if isinstance(stmt, _FLOW):
                self.after[stmt] = Names(running)
                running = set(self._flow(stmt, self.after[stmt], on_break, on_continue))
            elif isinstance(stmt, ast.AugAssign) and isinstance(stmt.target, ast.Name):
                running |= {stmt.target.id} | self._reads(stmt)
            elif not isinstance(stmt, ast.AnnAssign) or stmt.value:
                running.difference_update(assigned([stmt]))
                running |= self._reads(stmt)
        return Names(running)

    def _flow(self, stmt: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        match stmt:
            case ast.If(test, body, orelse):
                branches = (self._block(branch, live, on_break, on_continue) for branch in (body, orelse))
                return self._reads(test).union(*branches)
            case ast.While(test, body):
                return self._loop(stmt, body, live | self._reads(test), live, [])
            case ast.For(target, iterable, body):
                head = self._loop(stmt, body, live | self._reads(target), live, assigned([target]))
                return head | self._reads(iterable)
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
        return self._reads(stmt)

    def _loop(
        self, loop: ast.stmt, body: list[ast.stmt], head: Names, after: Names, targets: list[str]
    ) -> Names:
        # The first walk finds what the body reads; the second records it for the statements inside.
        if loop not in self._exposed:
            self._exposed[loop] = self._block(body, Names(), Names(), Names()).difference(targets)
        head |= self._exposed[loop]
        self._block(body, head, after, head)
        self.head[loop] = head
        return head

    def _reads(self, node: ast.AST) -> Names:
        """A closure reads its variables when it is called, so a mention of it reads them too."""
        found: set[str] = set()
        pending = list(names_read(node))
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._closures.get(name, ())
        return Names(found)


def _closure_reads(body: list[ast.stmt]) -> dict[str, Names]:
    reads: dict[str, Names] = {}
    for node in own_nodes(body):
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()):
                reads[name] = reads.get(name, Names()) | names_read(node)
    return reads


liveness_of = lru_cache(maxsize=256)(Liveness)
