"""Which of a function's pointers may be declared `const`, and which `__restrict__`."""

from collections.abc import Iterable

from dslc.ir.nodes import Array, Atomic, Bind, Block, Kernel, Launch, Program, Store, Symbol
from dslc.ir.visit import walk
from dslc.passes.effects import Aliases


def writable(program: Program, body: Block) -> set[Array]:
    """The arrays that `body` writes, or hands on to a name through which they could be written."""
    kernels: dict[str, Kernel] = {}
    arrays: set[Array] = set()
    for stmt in walk(body):
        match stmt:
            case Store(array) | Atomic(array=array):
                arrays.add(array)
            case Bind(_, sources):
                arrays.update(sources)
            case Launch(name, _, args):
                kernels = kernels or {kernel.name: kernel for kernel in program.kernels}
                inside = writable(program, kernels[name].body)
                passed = zip(kernels[name].params, args, strict=True)
                arrays.update(arg for param, arg in passed if isinstance(arg, Array) and param in inside)
    return arrays


def unaliased(program: Program, aliases: Aliases, kernel: Kernel) -> set[Array]:
    """The kernel's arrays that overlap no other, where either of the two is written."""
    return unaliased_among(aliases, kernel.params, writable(program, kernel.body))


def unaliased_among(aliases: Aliases, params: Iterable[Symbol], written: set[Array]) -> set[Array]:
    arrays = [param for param in params if isinstance(param, Array)]

    def conflict(a: Array, b: Array) -> bool:
        return a is not b and (a in written or b in written) and aliases.may_alias(a, b)

    return {a for a in arrays if not any(conflict(a, b) for b in arrays)}


def mixes_dtypes(program: Program) -> bool:
    """Whether arguments of different dtypes may overlap, which C++ assumes that they never do."""
    aliases = Aliases(program)
    arrays = [param.symbol for param in program.params if isinstance(param.symbol, Array)]
    return any(a.dtype != b.dtype and aliases.may_alias(a, b) for a in arrays for b in arrays)
