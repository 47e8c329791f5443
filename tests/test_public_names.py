"""What users may rely on, name by name. A release may add to public_names.txt, but change nothing in it."""

import inspect
from pathlib import Path

import click
import numpy as np

import dslc
from dslc._options import _CHECKS
from dslc.cli import main
from saxpy import saxpy

PINNED = Path(__file__).with_name("public_names.txt")
PROTOCOLS = {
    *("__call__", "__getitem__", "__setitem__", "__len__", "__enter__"),
    *("__dlpack__", "__dlpack_device__", "__cuda_stream__"),
}


def spelt(name, thing):
    """Without annotations, which no running program depends on."""
    if isinstance(thing, type) and issubclass(thing, BaseException):
        return f"{name}: {', '.join(base.__name__ for base in thing.__mro__[1:-2])}"
    if not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return name
    parameters = inspect.signature(thing).parameters.values()
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def python_names():
    arguments = np.float32(2), *np.ones((3, 8), np.float32)
    device = dslc.device("cuda-sim")
    counters = saxpy.on(device).count(*arguments)
    with dslc.profile() as profile, device.graph() as graph:
        pass
    objects = {
        "k": saxpy,
        "launch": saxpy[1, 1],
        "report": saxpy.report("cpu", *arguments),
        "timings": saxpy.bench(*arguments),
        "profile": profile,
        "counters": counters,
        "counts": counters.by_array["x"],
        "device": device,
        "info": device.info,
        "array": device.zeros(1, np.float32),
        "stream": device.stream(),
        "event": device.event(),
        "graph": graph,
    }
    yield from (spelt(f"dslc.{name}", getattr(dslc, name)) for name in sorted(dslc.__all__))
    for label, thing in objects.items():
        names = [name for name in dir(thing) if not name.startswith("_") or name in PROTOCOLS]
        yield from (spelt(f"{label}.{name}", getattr(type(thing), name, None)) for name in names)
    yield from (f"option {name}" for name in _CHECKS)


def command_line(name, command):
    words = (
        "|".join(each.opts) if isinstance(each, click.Option) else each.name.upper()
        for each in command.params
    )
    yield " ".join([name, *words])
    for inner_name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from command_line(f"{name} {inner_name}", inner)


def test_names_and_signatures(request):
    found = [*python_names(), *command_line("$ dslc", main)]
    if request.config.getoption("--update-golden"):
        PINNED.write_text("\n".join(found) + "\n")
    assert found == PINNED.read_text().splitlines()


def test_dslc_shows_nothing_else():
    layers = {"cli", "codegen", "dsl", "ir", "passes", "runtime"}
    assert {name for name in dir(dslc) if not name.startswith("_")} - layers <= set(dslc.__all__)
