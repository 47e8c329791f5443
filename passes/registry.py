"""What a pass is, how to find one by name, and how to run several."""

import importlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from dslc.ir.hardware import Hardware
from dslc.ir.nodes import Program
from dslc.ir.stack import deep_stack

Pass = Callable[[Program, Hardware], Program]


@deep_stack()
def run(program: Program, hardware: Hardware, passes: Iterable[Pass]) -> Program:
    """Applies `passes` in order. With `DSLC_VERIFY=1` in the environment, verifies each one's result."""
    verifying = os.environ.get("DSLC_VERIFY") == "1"
    verified = None
    for step in passes:
        program = step(program, hardware)
        if verifying and program != verified:
            _verify(program, step)
            verified = program
    return program


def _verify(program: Program, step: Pass) -> None:
    from dslc.ir.verify import verify

    try:
        verify(program)
    except Exception as error:
        error.add_note(f"after the pass {getattr(step, '__name__', step)}")
        raise


def find(name: str) -> Pass:
    """The pass called `name`, such as `cse` or `cpu.vectorize`. Raises `ValueError` if there is none."""
    passes = all_passes()
    if name in passes:
        return passes[name]
    in_folders = [found for full_name, found in passes.items() if full_name.endswith(f".{name}")]
    if len(in_folders) == 1:
        return in_folders[0]
    raise ValueError(f"there is no pass named {name!r}; choose from {', '.join(sorted(passes))}")


def all_passes() -> dict[str, Pass]:
    """Every public function here from a program and hardware to a program. Imports them all."""
    here = Path(__file__).parent
    passes: dict[str, Pass] = {}
    for path in sorted(here.rglob("[a-z]*.py")):
        *folders, stem = path.relative_to(here).with_suffix("").parts
        module = importlib.import_module(".".join(["dslc.passes", *folders, stem]))
        for name, value in vars(module).items():
            if not name.startswith("_") and _is_pass(value) and value.__module__ == module.__name__:
                passes[".".join([*folders, name])] = value
    return passes


def _is_pass(value: object) -> bool:
    annotations = getattr(value, "__annotations__", {})
    return list(annotations) == ["program", "hardware", "return"] and annotations["return"] in (
        Program,
        "Program",
    )
