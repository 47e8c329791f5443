"""Refuses a Lane-level program whose kernels ask for what the GPU does not have."""

from dslc.ir import visit
from dslc.ir.errors import CompileError, Location
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.limits import LAUNCH_BYTES
from dslc.ir.nodes import Alloc, Array, Block, Const, Kernel, Program, Stmt
from dslc.ir.types import F64, Space

_POINTER = 8  # bytes
_OWN_BUFFERS = 2  # one for the scalars, and one for the record of errors and prints


def limits(program: Program, hardware: Hardware) -> Program:
    assert isinstance(hardware, Gpu)
    for kernel in program.kernels:
        at = next((stmt.at for stmt in visit.walk(kernel.body) if stmt.at), program.at)
        if not hardware.has_f64:
            _refuse_f64(kernel.body, hardware, at)
        _refuse_shared_memory(kernel, hardware, at)
        _refuse_buffers(kernel, hardware, at)
        LAUNCH_BYTES.check(_argument_bytes(kernel), at)
    return program


def _refuse_f64(body: Block, gpu: Gpu, outer: Location | None) -> None:
    for stmt in body:
        at = stmt.at or outer
        if _has_f64(stmt):
            raise CompileError(
                f"this needs an f64 on the device, and {gpu.name} has none",
                at,
                "pass f32 arrays, and set the option `float=f32` to narrow Python's floats",
            )
        for inner in visit.blocks(stmt):
            _refuse_f64(inner, gpu, at)


def _has_f64(stmt: Stmt) -> bool:
    parts = (part for expr in visit.expressions(stmt) for part in visit.subexpressions(expr))
    return any(item.dtype == F64 for item in (*parts, *visit.mentioned(stmt)))


def _refuse_shared_memory(kernel: Kernel, gpu: Gpu, at: Location | None) -> None:
    needed = sum(
        int(count.value) * stmt.array.dtype.size
        for stmt in visit.walk(kernel.body)
        if isinstance(stmt, Alloc) and stmt.array.type.space is Space.SHARED
        for count in stmt.shape
        if isinstance(count, Const)
    )
    if needed > gpu.block_shared_bytes:
        raise CompileError(
            f"a block needs {needed} bytes of shared memory, and {gpu.name} has {gpu.block_shared_bytes}",
            at,
            f"use smaller shared arrays, fewer reductions, or a block that is a multiple of {gpu.warp_size}",
        )


def _argument_bytes(kernel: Kernel) -> int:
    """Each is aligned to its size, and the record's pointer may come last."""
    total = 0
    for size in (*(_POINTER if isinstance(p, Array) else p.dtype.size for p in kernel.params), _POINTER):
        total += -total % size + size
    return total


def _refuse_buffers(kernel: Kernel, gpu: Gpu, at: Location | None) -> None:
    arrays = sum(isinstance(param, Array) and param.type.space is Space.GLOBAL for param in kernel.params)
    if gpu.max_buffers is not None and arrays > (most := gpu.max_buffers - _OWN_BUFFERS):
        raise CompileError(
            f"one launch needs {arrays} arrays, and the {gpu.max_buffers} buffers of {gpu.name} hold {most}",
            at,
            "stack some of the arrays into one, or split the loop",
        )
