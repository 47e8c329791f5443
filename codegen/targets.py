"""The targets, and the way from a program to the artifact for one of them.

A target is a package here with two modules: `pipeline.lower` takes a program to the Lane level, and
`emit.emit` prints that. Each is imported only when it is asked for.
"""

from dataclasses import replace
from importlib import import_module

from dslc.codegen.source import Sites, Source, lines_of
from dslc.ir.artifact import Artifact, Conditions, Slot, Version
from dslc.ir.errors import DeviceError
from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Array, Param, Program
from dslc.ir.printer import print_program
from dslc.ir.stack import deep_stack
from dslc.passes.contents.overwriting import ALWAYS, calls_without_contents
from dslc.passes.effects import written_arrays
from dslc.passes.ground import ground_passes
from dslc.passes.registry import run

TARGETS = ("cpu", "cuda", "hip", "metal", "tt", "ir")


def compile_program(program: Program, target: str, version: Version, hardware: Hardware) -> Artifact:
    return artifact_of(program, lower(program, target, version, hardware), target, version, hardware)


@deep_stack()
def lower(program: Program, target: str, version: Version, hardware: Hardware) -> Program:
    if target not in TARGETS:
        raise DeviceError(f"there is no target named {target!r}; choose from {', '.join(TARGETS)}")
    if target == "ir":
        return run(program, hardware, ground_passes(version, by_thread=bool(program.grid)))
    lowered: Program = import_module(f"dslc.codegen.{target}.pipeline").lower(program, version, hardware)
    return lowered


@deep_stack()
def artifact_of(
    program: Program, lowered: Program, target: str, version: Version, hardware: Hardware
) -> Artifact:
    if target == "ir":
        source = Source(tuple(lines_of(print_program(lowered))))
    else:
        source = import_module(f"dslc.codegen.{target}.emit").emit(lowered, hardware)
    return Artifact(
        name=program.name,
        target=target,
        version=version,
        source=source.text,
        lines=tuple(line.at for line in source.lines),
        plan=_plan(lowered),
        slots=slots_of(program, hardware, is_copied=target != "cpu"),
        results=lowered.results,
        sites=Sites(lowered).table,
        flags=source.flags,
        remarks=lowered.remarks,
        script=source.script,
        by_thread=bool(program.grid),
        is_guarded=bool(lowered.guards),
    )


def slots_of(program: Program, hardware: Hardware, *, is_copied: bool = True) -> tuple[Slot, ...]:
    """From the program as the user wrote it, so that every version agrees. Only a copy needs to be spared."""
    written = written_arrays(program)
    spared = calls_without_contents(program, hardware) if is_copied else {}
    return tuple(_slot(param, written, spared) for param in program.params)


def _plan(program: Program) -> str:
    """The host's code, with only the signature of each kernel."""
    return print_program(replace(program, kernels=tuple(replace(k, body=()) for k in program.kernels)))


def _slot(param: Param, written: set[Array], spared: dict[Array, Conditions]) -> Slot:
    symbol = param.symbol
    if not isinstance(symbol, Array):
        return Slot(symbol.name, param.source, symbol.dtype.name)
    rank, layout = symbol.type.rank, symbol.type.layout.value
    slot = Slot(symbol.name, param.source, symbol.dtype.name, rank, layout, symbol in written)
    calls = spared.get(symbol, ())
    return replace(slot, needs_contents=False) if calls == ALWAYS else replace(slot, overwritten_if=calls)
