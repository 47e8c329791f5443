"""The way from a Python function and its arguments to a Logical program."""

from __future__ import annotations

import ast

from dslc.dsl import calls, expressions, statements
from dslc.dsl.annotations import Annotation, read_annotations
from dslc.dsl.arguments import conform, receive
from dslc.dsl.captures import Captures
from dslc.dsl.context import Context, Frame
from dslc.dsl.flow import follow, straight
from dslc.dsl.inlining import function_of, run_body
from dslc.dsl.joins import MustStoreNarrow
from dslc.dsl.liveness import liveness_of, parameters
from dslc.dsl.nesting import check_blocks
from dslc.dsl.returns import complete_returns
from dslc.dsl.sealing import seal
from dslc.dsl.snapshots import broken_snapshot
from dslc.dsl.values import Memory, Static, Value
from dslc.ir.nodes import Param, Program, Var
from dslc.ir.options import Options
from dslc.ir.stack import deep_stack
from dslc.ir.types import I64


@deep_stack()
def translate(captures: Captures, options: Options) -> Program:
    """Records in `captures` all that it looks at. A bad argument is a `TypeError`."""
    stored_narrow: frozenset[Memory] = frozenset()
    while True:
        try:
            return _Translator(captures, options, stored_narrow).program()
        except MustStoreNarrow as need:
            stored_narrow |= need.memories


class _Translator(Context):
    def evaluate(self, node: ast.expr, name: str | None = None) -> Value:
        with self.located(node), self.deeper():
            self.grow(1)
            return self.within_limits(expressions.evaluate(self, node, name))

    def execute(self, body: list[ast.stmt]) -> None:
        for node in body:
            with self.located(node), self.deeper():
                self.grow(1)
                statements.execute(self, node)

    def call(
        self, function: Value, arguments: list[Value], keywords: dict[str, Value] | None = None
    ) -> Value:
        return self.within_limits(calls.call(self, function, arguments, keywords or {}))

    def program(self) -> Program:
        function = function_of(self, Static(self.captures.values[0], 0), None)
        self.frame = Frame(function, liveness_of(function.node), None)
        self.at = at = self.locate(function.node)
        self._receive_arguments()
        self.calls.append(function.identity)
        body = self.block
        follow(self, body, straight(self, lambda: run_body(self)))
        if error := broken_snapshot(self):
            raise error
        check_blocks(body)
        results = complete_returns(self)
        params = tuple(self.params[read] for read in sorted(self.params))
        return Program(
            function.name, params, seal(body), results, options=self.options, at=at, grid=self.grid
        )

    def _receive_arguments(self) -> None:
        node = self.frame.function.node
        if node.args.kwarg:
            with self.located(node.args.kwarg):
                raise self.error("a kernel cannot take `**` parameters", "name each parameter")
        annotations = read_annotations(self.captures, 0)
        for position, parameter in enumerate(parameters(node)):
            name, is_starred = parameter.arg, parameter is node.args.vararg
            annotation = Annotation() if is_starred else annotations.get(name, Annotation())
            with self.located(parameter):
                value = self.within_limits(receive(self, position + 1, name, annotation))
                self.frame.names[name] = conform(self, name, value, annotation)
        if self.options.threads:
            self._receive_grid(len(parameters(node)) + 1)

    def _receive_grid(self, first_read: int) -> None:
        """Its extents come after the kernel's own arguments."""
        self.grid = tuple(Var(f"grid_{axis}", I64, temporary=True) for axis in "xyz")
        self.mark_modest(*self.grid)
        for read, extent in enumerate(self.grid, first_read):
            self.captures.pass_at_runtime(read)
            self.params[read] = Param(extent, read)
