"""Makes a float the same number wherever it is used.

A C compiler may fuse a product with a sum at one use and round it at another, after which `t - t.max()` is
nowhere zero. It never fuses the operations of `ops.UNFUSED`.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace

from dslc.ir import visit
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Accumulate, Array, Block, Expr, Let, Load, Op, Program, Stmt, Store, Var
from dslc.ir.ops import OPS, UNFUSED
from dslc.ir.options import Options

_UNFUSED_FORMS = {plain: name for name, plain in UNFUSED.items()}
_FUNCTION_COST = 16  # from here up, an operation is a library's
_SEEN_THROUGH = ("neg", "select", "cast")  # a compiler may fuse across these


def can_repeat(block: Block, options: Options) -> bool:
    """Whether all copies of `block` give the same bits, once they are `unfused`.

    A sum may be regrouped. A library's function has products of its own, and a vector's is not a scalar's.
    """
    if any(isinstance(stmt, Accumulate) and stmt.var.dtype.is_float for stmt in visit.walk(block)):
        return False
    names = {op.name for op in visit.walk_expressions(block) if isinstance(op, Op) and op.dtype.is_float}
    is_approximate = options.fast_math and not names.isdisjoint(("div", "sqrt", "rsqrt"))
    return not is_approximate and all(OPS[name].cost < _FUNCTION_COST for name in names)


def unfused(block: Block, inputs: Container[Array] = ()) -> Block:
    """`block` with nothing that can fuse, within it or with code around it. Nothing writes `inputs`."""
    values = visit.definitions(block)

    def is_no_product(expr: Expr) -> bool:
        """A product of the block's own is unfused by now, so only one from outside counts."""
        match expr:
            case Var():
                return not expr.dtype.is_float or (expr in values and is_no_product(values[expr]))
            case Load(array):
                return array in inputs or not array.dtype.is_float
            case Op(name, args) if name in _SEEN_THROUGH:
                return all(map(is_no_product, args))
        return True

    def rule(node: Expr) -> Expr:
        if not (isinstance(node, Op) and node.name in _UNFUSED_FORMS and node.dtype.is_float):
            return node
        is_safe = node.name != "mul" and all(map(is_no_product, node.args))
        return node if is_safe else replace(node, name=_UNFUSED_FORMS[node.name])

    return visit.rewrite_block(block, rule)


def round_shared_products(program: Program, hardware: Hardware) -> Program:
    """Rounds a product that is stored and then read in several places, since it may stay in a register."""
    if program.options.exact:
        return program
    values, products = _values(program.body), set[int]()
    reads: Counter[Array] = Counter()
    for stmt in reversed(list(visit.walk(program.body))):
        if isinstance(stmt, Store) and reads[stmt.array] > 1:
            products.update(map(id, _last_products(stmt.value, values)))
        parts = {part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr)}
        reads.update(part.array for part in parts if isinstance(part, Load))

    def rounded(expr: Expr) -> Expr:
        if isinstance(expr, Op) and id(expr) in products:
            return replace(expr, name=_UNFUSED_FORMS["mul"])
        return visit.map_operands(expr, rounded)

    def statement(stmt: Stmt) -> Block:
        return (visit.map_expressions(stmt, rounded),)

    return replace(program, body=visit.transform(program.body, statement)) if products else program


def plain_operations(program: Program, hardware: Hardware) -> Program:
    """For a target whose compiler fuses nothing."""

    def plain(node: Expr) -> Expr:
        return (
            replace(node, name=UNFUSED[node.name]) if isinstance(node, Op) and node.name in UNFUSED else node
        )

    return replace(program, body=visit.rewrite_block(program.body, plain))


def _last_products(expr: Expr, values: dict[Var, Expr]) -> Iterator[Op]:
    """Those whose result may be that of `expr`. Each of `values` is followed once, and then removed."""
    pending = [expr]
    while pending:
        expr = pending.pop()
        if isinstance(expr, Var) and expr in values:
            pending.append(values.pop(expr))
        elif isinstance(expr, Op) and expr.dtype.is_float:
            if expr.name == "mul":
                yield expr
            elif expr.name in _SEEN_THROUGH:
                pending += expr.args


def _values(block: Block) -> dict[Var, Expr]:
    return {s.var: s.value for s in visit.walk(block) if isinstance(s, Let) and not s.var.mutable}
