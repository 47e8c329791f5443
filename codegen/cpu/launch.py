"""The call of a kernel for each block of its grid."""

from dslc.codegen.cpu.moves import is_unaligned
from dslc.codegen.cpu.storage import Storage
from dslc.codegen.printer import Printer
from dslc.codegen.syntax import call
from dslc.ir.build import temporary
from dslc.ir.nodes import Alloc, Array, Atomic, Block, Check, Const, Expr, Kernel, Launch, Op, Print, Var
from dslc.ir.visit import walk, walk_expressions

# The parameters that tell a kernel where it is, by the operation that reads each.
POSITIONS = {"block_idx_x": "block_idx", "grid_dim_x": "block_count", "worker_idx": "worker_idx"}

_LAUNCH = """
    template <class Body>
    static void launch(Runtime* runtime, i64 blocks, Body body) {
      const auto run = [](void* closure, i64 block, int worker) { (*(Body*)closure)(block, worker); };
      if (blocks == 1) body(0, 0);
      if (blocks > 1) runtime->launch(runtime, blocks, run, &body);
    }
"""


def positions_read(body: Block) -> list[str]:
    found = {expr.name for expr in walk_expressions(body) if isinstance(expr, Op)}
    return [parameter for name, parameter in POSITIONS.items() if name in found]


def may_fail(body: Block, storage: Storage) -> bool:
    return any(
        isinstance(stmt, Check) or (isinstance(stmt, Alloc) and stmt.array in storage.on_heap)
        for stmt in walk(body)
    )


def needs_runtime(body: Block, storage: Storage) -> bool:
    return (
        may_fail(body, storage)
        or any(isinstance(stmt, Print | Launch) for stmt in walk(body))
        or any(isinstance(stmt, Atomic) and is_unaligned(stmt.array) for stmt in walk(body))
        or any(isinstance(expr, Op) and expr.name == "worker_count" for expr in walk_expressions(body))
    )


def launch(out: Printer, node: Launch, kernel: Kernel, function: str, storage: Storage) -> None:
    positions = positions_read(kernel.body)
    (grid,) = node.grid
    blocks = _settled(out, grid, "blocks") if "block_count" in positions else out.value(grid).text
    args = [_settled(out, arg, param.name) for param, arg in zip(kernel.params, node.args, strict=True)]

    with out.scope():
        known = {"block_count": blocks}
        known |= {name: out.fresh(name.removesuffix("_idx")) for name in positions if name not in known}
        context = ["runtime"] * needs_runtime(kernel.body, storage) + [known[name] for name in positions]
        params = f"i64 {known.get('block_idx', '')}".strip(), f"int {known.get('worker_idx', '')}".strip()
        # Copies let the plan's variables stay in registers, but an array on the stack must not be copied.
        shared = dict.fromkeys(
            f"&{out.name(a)}" for a in node.args if isinstance(a, Array) and a in storage.on_stack
        )
        closure = f"[{', '.join(['=', *shared])}]({', '.join(params)})"
        out.dialect.helpers.require("launch", _LAUNCH)
        with out.braces(f"launch(runtime, {blocks}, {closure}", end="});"):
            out.line(f"{call(function, *context, *args)};")
    if may_fail(kernel.body, storage):
        out.line("if (runtime->failed) return;")


def _settled(out: Printer, arg: Expr | Array, hint: str) -> str:
    """An argument, worked out once and before any block runs."""
    if isinstance(arg, Array):
        return out.name(arg)
    is_narrowed = isinstance(arg, Op) and arg.name == "cast" and isinstance(arg.args[0], Var)
    if is_narrowed or isinstance(arg, Var | Const):
        return out.value(arg).text
    var = temporary(hint, arg.dtype)
    out.let(var, out.value(arg))
    return out.name(var)
