"""What may come next on the command line. Each function gives whole words that start with `typed`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import fields

import click

from dslc.cli._loading import split_place
from dslc.cli._outline import kernels_in
from dslc.ir import hardware
from dslc.ir.options import FIDELITIES, PASS_NAMES, Options

Completer = Callable[[click.Context, click.Parameter | None, str], list[str]]

_ACCELERATORS = (*hardware.GPU_TARGETS, "tt")


def places(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    file, colon, _ = typed.rpartition(":")
    if colon and (kernels := kernels_in(os.path.expanduser(file))):
        return _starting(typed, (f"{file}:{name}" for name in kernels))
    found = _paths(typed, (".py", ".json") if context.command.name == "report" else (".py",))
    kernels = kernels_in(os.path.expanduser(found[0])) if len(found) == 1 else {}
    if len(kernels) > 1 and _stem(found[0]) not in kernels:  # the file alone would not do
        return [f"{found[0]}:{name}" for name in kernels]
    return found


def specs(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    name, equals, value = typed.partition("=")
    if equals:
        return [f"{name}={path}" for path in _paths(value, (".npy",))]
    file, name = split_place(os.path.expanduser(context.params.get("place") or ""))
    kernels = kernels_in(file)
    names = kernels.get(name or (next(iter(kernels)) if len(kernels) == 1 else _stem(file)), [])
    given = {text.partition("=")[0] for text in context.params.get("specs") or ()}
    return _starting(typed, (f"{name}=" for name in names if name not in given))


def targets(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    is_compiling = context.command.name == "compile"
    return _starting(typed, (name for name in hardware.DEFAULTS if name != "ir" or is_compiling))


def architectures(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    target = context.params.get("target")
    every = ("cpu", *_ACCELERATORS)
    return _starting(
        typed, (name for each in every if target not in every or each == target for name in _machines(each))
    )


def devices(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    """All that dslc knows, since finding those that are here would wake their drivers."""
    simulators = {f"{target}-sim": target for target in _ACCELERATORS}
    kind, colon, _ = typed.partition(":")
    if colon and kind in simulators:
        return _starting(typed, (f"{kind}:{name}" for name in _machines(simulators[kind])))
    return _starting(
        typed, ["cpu", *_ACCELERATORS, *simulators, *["python"] * (context.command.name != "check")]
    )


def options(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    name, equals, value = typed.partition("=")
    switches = {each.name: each.default is False for each in fields(Options) if each.name != "threads"}
    if not equals:
        return _starting(typed, (name + "=" * (not is_switch) for name, is_switch in switches.items()))
    if name == "disable":
        return [f"{name}={names}" for names in _listed(value, PASS_NAMES)]
    choices = {"float": ("f32", "f64"), "fidelity": FIDELITIES}.get(name, ())
    return _starting(
        typed, (f"{name}={each}" for each in (("true", "false") if switches.get(name) else choices))
    )


def named_passes(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    return _listed(typed, PASS_NAMES)


def all_passes(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[str]:
    from dslc.passes import registry

    return _listed(typed, sorted(registry.all_passes()))


def files(*suffixes: str) -> Completer:
    return lambda context, parameter, typed: _paths(typed, suffixes or ("",))


def _machines(target: str) -> Iterable[str]:
    return hardware.CPUS if target == "cpu" else hardware.CHIPS if target == "tt" else hardware.gpus(target)


def _starting(typed: str, words: Iterable[str]) -> list[str]:
    return [word for word in words if word.startswith(typed)]


def _listed(typed: str, items: Iterable[str]) -> list[str]:
    earlier, comma, _ = typed.rpartition(",")
    return _starting(typed, (earlier + comma + item for item in items))


def _stem(file: str) -> str:
    return os.path.basename(file).removesuffix(".py")


def _paths(typed: str, suffixes: tuple[str, ...]) -> list[str]:
    """Folders, and files of these kinds."""
    start = os.path.basename(typed)
    folder = typed[: len(typed) - len(start)]
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            names = sorted(
                entry.name + "/" * entry.is_dir() for entry in entries if entry.name.startswith(start)
            )
    except OSError:
        return []
    shown = (name for name in names if start or not name.startswith((".", "__pycache__")))
    return [folder + name for name in shown if name.lower().endswith(("/", *suffixes)) and name.isprintable()]
