"""Atomic updates: one builtin where there is one, and otherwise a loop that compares and swaps."""

from dslc.codegen.cpu.machine import Machine
from dslc.codegen.cpu.moves import is_unaligned
from dslc.codegen.printer import Printer
from dslc.codegen.syntax import Code, binary, call, conditional
from dslc.ir.nodes import Atomic
from dslc.ir.types import DType

_RELAXED = "__ATOMIC_RELAXED"
_BUILTINS = {op: f"__atomic_fetch_{op}" for op in ("add", "and", "or", "xor")} | {
    "exchange": "__atomic_exchange_n"
}


def atomic(machine: Machine, out: Printer, node: Atomic) -> None:
    element, working = node.array.dtype, node.value.dtype
    pointer = out.pointer(node.array, node.indices)
    operands = (
        {"value": node.value} if node.expected is None else {"expected": node.expected, "value": node.value}
    )
    args = [out.value(operand) for operand in operands.values()]
    params = ", ".join(f"{working} {name}" for name in operands)
    if is_unaligned(node.array):
        name = f"unaligned_atomic_{node.op}_{element}"
        params = f"Runtime* runtime, char* p, {params}"
        code = machine.helper(name, working, params, lambda: _locked(out, node), "runtime", pointer, *args)
    elif element.is_integer and node.op in _BUILTINS:
        code = call(_BUILTINS[node.op], pointer, *args, _RELAXED)
    else:
        name = f"atomic_{node.op}_{element}"
        code = machine.helper(
            name, working, f"{element}* p, {params}", lambda: _retried(out, node), pointer, *args
        )
    if node.old is None:
        out.line(f"{code};")
    else:
        out.let(node.old, code)


def _retried(out: Printer, node: Atomic) -> str:
    old, new = _old_and_new(out, node)
    return (
        f"{node.array.dtype} seen, wanted;\n"
        f"__atomic_load(p, &seen, {_RELAXED});\n"
        "do {\n"
        f"  wanted = {new};\n"
        f"}} while (!__atomic_compare_exchange(p, &seen, &wanted, true, {_RELAXED}, {_RELAXED}));\n"
        f"return {old};"
    )


def _locked(out: Printer, node: Atomic) -> str:
    """Hardware has no safe atomics for elements that are not aligned, so those take turns."""
    old, new = _old_and_new(out, node)
    return (
        "runtime->lock(runtime, p);\n"
        f"{node.array.dtype} seen;\n"
        "__builtin_memcpy(&seen, p, sizeof seen);\n"
        f"const {node.array.dtype} wanted = {new};\n"
        "__builtin_memcpy(p, &wanted, sizeof wanted);\n"
        "runtime->unlock(runtime, p);\n"
        f"return {old};"
    )


def _old_and_new(out: Printer, node: Atomic) -> tuple[Code, Code]:
    """From the element `seen`: the value to give back, and the element to write."""
    element, working = node.array.dtype, node.value.dtype
    seen, value = Code("seen"), Code("value")
    old = _cast(out, seen, element, working)
    if node.op == "exchange":
        return old, _cast(out, value, working, element)
    if node.op == "cas":
        matches = binary(old, "==", Code("expected"))
        return old, conditional(matches, _cast(out, value, working, element), seen)
    return old, _cast(out, out.apply(node.op, [(old, working), (value, working)], working), working, element)


def _cast(out: Printer, value: Code, source: DType, target: DType) -> Code:
    return value if source == target else out.apply("cast", [(value, source)], target)
