"""The `dslc` command. Each subcommand loads only the layers that it needs."""

from __future__ import annotations

import copy
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import click
from click.shell_completion import CompletionItem

from dslc._kernel import Kernel
from dslc._launch import Launch, Triple, launch_shape
from dslc.cli import _completion, _explaining, _outputs, _shells, _specs
from dslc.cli._failures import reported
from dslc.cli._loading import load_kernel
from dslc.cli._specs import Use
from dslc.ir.errors import DeviceError
from dslc.ir.hardware import describe

_Command = Callable[..., None]


class _Commands(click.Group):
    """Takes `dslc FILE ...` for `dslc compile FILE ...`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "--version", *ctx.help_option_names):
            args = ["compile", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        own = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            options = compile_.shell_complete(click.Context(compile_, ctx), incomplete)
            return list({item.value: item for item in own + options}.values())
        return own + list(map(CompletionItem, _completion.places(ctx, None, incomplete)))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if "_DSLC_COMPLETE" in os.environ:
            _shells.register()
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
        return super().main(*args, **kwargs)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dslc", message="dslc %(version)s")
def main() -> None:
    """Compiles kernels written in Python. `dslc FILE ...` is short for `dslc compile FILE ...`.

    A SPEC is a number, a .npy file, 'f32[1024,768]' for seeded random data, or 'f32[:,:]' for any size.
    """


_target_option = partial(click.option, "-t", "--target", metavar="TARGET", shell_complete=_completion.targets)
_arch_option = partial(click.option, "--arch", metavar="ARCH", shell_complete=_completion.architectures)
_device_option = partial(click.option, "-d", "--device", metavar="DEVICE", shell_complete=_completion.devices)
_output_option = partial(click.option, "-o", "--output", shell_complete=_completion.files())


def _takes_kernel(command: _Command) -> _Command:
    for name, unit in (("block", "threads in a block"), ("grid", "blocks")):
        help_text = f"For a thread-level kernel: how many {unit}."
        command = click.option(f"--{name}", metavar="X[,Y[,Z]]", help=help_text)(command)
    command = click.option(
        "-O",
        "options",
        metavar="NAME=VALUE",
        multiple=True,
        shell_complete=_completion.options,
        help="Set an option.",
    )(command)
    specs = click.argument("specs", metavar="[NAME=SPEC]...", nargs=-1, shell_complete=_completion.specs)
    place = click.argument("place", metavar="FILE[:KERNEL]", shell_complete=_completion.places)
    return place(specs(command))


@contextmanager
def _wrong_call(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise click.UsageError(str(error)) from None


def _configured(place: str, options: tuple[str, ...]) -> tuple[Kernel[..., Any], tuple[Any, ...]]:
    kernel, bound = load_kernel(place)
    with _wrong_call(TypeError, ValueError):
        return kernel.options(**_specs.options(options)), bound


def _launch(grid: str | None, block: str | None) -> tuple[Triple, Triple] | None:
    if grid is None and block is None:
        return None
    if grid is None or block is None:
        raise click.UsageError("a thread-level kernel needs both --grid and --block")
    with _wrong_call(TypeError, ValueError):
        return launch_shape((_specs.extents(grid), _specs.extents(block)))


def _launched(
    kernel: Kernel[..., Any], launch: tuple[Triple, Triple] | None
) -> Kernel[..., Any] | Launch[...]:
    return kernel[launch] if launch else kernel


@main.command("compile")
@_takes_kernel
@_target_option(required=True, help="cuda, hip, metal, tt, cpu or ir.")
@_arch_option(help="The architecture, such as sm_89, gfx942, m2, blackhole or avx2.")
@_output_option(metavar="PATH", help="Write to this file, or export into DIR/.")
def compile_(
    place: str,
    specs: tuple[str, ...],
    options: tuple[str, ...],
    grid: str | None,
    block: str | None,
    target: str,
    arch: str | None,
    output: str | None,
) -> None:
    """Prints a kernel's source for a target. An annotated parameter needs no SPEC."""
    from dslc._source import MissingArgumentError

    directory = output if output and (output.endswith(os.sep) or os.path.isdir(output)) else None
    with _wrong_call(DeviceError):
        describe(target, arch)
        if directory:
            from dslc._export import check_target

            check_target(target)
    kernel, bound = _configured(place, options)
    args, kwargs = _specs.call(kernel, _specs.arguments(kernel, bound, specs, Use.SOURCE))
    launch = _launch(grid or (block and "1"), block)  # the source is the same for any grid
    if directory:
        with reported(), _wrong_call(MissingArgumentError), _outputs.writing(directory):
            click.echo(os.fsencode(_launched(kernel, launch)._export(target, directory, arch, args, kwargs)))
        return
    with reported(), _wrong_call(MissingArgumentError):
        source = _launched(kernel, launch)._source(target, arch, args, kwargs)
    _outputs.write_text(source, output)


@main.command()
@_takes_kernel
@_device_option(envvar="DSLC_DEVICE", default="cpu", help="Such as cuda-sim.")
@_output_option(metavar="OUT.npz", help="Save the array arguments and the result.")
def run(
    place: str,
    specs: tuple[str, ...],
    options: tuple[str, ...],
    grid: str | None,
    block: str | None,
    device: str,
    output: str | None,
) -> None:
    """Runs a kernel, and prints its result and the arrays that it changed."""
    kernel, bound = _configured(place, options)
    with _wrong_call(DeviceError):
        kernel = kernel.on(device)
    arguments = _specs.arguments(kernel, bound, specs, Use.RUN)
    args, kwargs = _specs.call(kernel, arguments)
    launched = _launched(kernel, _launch(grid, block))
    before = _outputs.checksums(arguments)
    with reported():
        results = _outputs.named_results(launched(*args, **kwargs), taken=arguments)
    changed = [name for name, checksum in _outputs.checksums(arguments).items() if checksum != before[name]]
    _outputs.show({name: arguments[name] for name in changed} | results)
    if output:
        _outputs.save({name: arguments[name] for name in before} | results, output)


@main.command()
@_takes_kernel
@_device_option("devices", multiple=True, help="Only this one; can be repeated.")
def check(
    place: str,
    specs: tuple[str, ...],
    options: tuple[str, ...],
    grid: str | None,
    block: str | None,
    devices: tuple[str, ...],
) -> None:
    """Runs a kernel on every usable device, and compares each with Python."""
    from dslc._check import Status, Trial, judge
    from dslc._oracle.syntax import OracleError
    from dslc.cli._verdicts import Table
    from dslc.runtime.devices import find_device, usable_devices

    kernel, bound = _configured(place, options)
    if "python" in devices:
        raise click.UsageError("`python` is what the devices are compared with; name another")
    with _wrong_call(DeviceError):
        for device in devices:
            find_device(device)
    devices = tuple(dict.fromkeys(devices or usable_devices()))
    fresh_call = partial(copy.deepcopy, _specs.call(kernel, _specs.arguments(kernel, bound, specs, Use.RUN)))
    trial = Trial(kernel, fresh_call, _launch(grid, block))
    with reported():  # a mistake in the kernel is told once, and in full
        _launched(kernel, trial.launch)._source("ir", None, *fresh_call())
    try:
        expected = trial.expectation(devices[0])
        table = Table(devices)
        table.add_oracle(expected)
        has_failed = bool(expected.dependences)
        for device in () if has_failed else devices:  # a broken promise leaves the values unspecified
            table.add(verdict := judge(trial, device))
            has_failed |= verdict.status is Status.FAILED
    except OracleError as error:
        raise click.ClickException(str(error)) from None
    if has_failed:
        raise click.exceptions.Exit(1)


@main.command()
@_takes_kernel
@_target_option(help="cuda, hip, metal, tt or cpu.")
@_arch_option(help="The architecture or product, such as sm_89, h100 or gfx942.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not text.")
@_output_option(metavar="R.html", help="Write a page, or a .json or .txt file.")
def report(
    place: str,
    specs: tuple[str, ...],
    options: tuple[str, ...],
    grid: str | None,
    block: str | None,
    target: str | None,
    arch: str | None,
    as_json: bool,
    output: str | None,
) -> None:
    """Explains what a call will cost on a target, and advises. FILE may also be a report saved as .json."""
    from dslc._report import FORMATS, hardware_for
    from dslc._source import MissingArgumentError

    if place.lower().endswith(".json") and not (specs or options or target or as_json or output):
        click.echo(_explaining.saved_report(place), nl=False)
        return
    if target is None:
        raise click.UsageError("Missing option '-t' / '--target'.")
    if output and (as_json or not output.lower().endswith(FORMATS)):
        raise click.UsageError(f"give either --json, or -o with a name that ends in {', '.join(FORMATS)}")
    with _wrong_call(DeviceError):
        hardware_for(target, arch)
    kernel, bound = _configured(place, options)
    args, kwargs = _specs.call(kernel, _specs.arguments(kernel, bound, specs, Use.REPORT))
    launched = _launched(kernel, _launch(grid, block))
    with reported(), _wrong_call(MissingArgumentError):
        made = launched._report(target, arch, args, kwargs)
        if output:
            with _outputs.writing(output):
                click.echo(os.fsencode(made.save(output)))
        else:
            click.echo(made._json() if as_json else str(made), nl=False)


@main.command()
@_takes_kernel
@_device_option(envvar="DSLC_DEVICE", default="cpu", help="Such as cuda.")
@click.option(
    "--without",
    metavar="PASS",
    multiple=True,
    shell_complete=_completion.named_passes,
    help="Also time it with this pass off; can be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
def bench(
    place: str,
    specs: tuple[str, ...],
    options: tuple[str, ...],
    grid: str | None,
    block: str | None,
    device: str,
    without: tuple[str, ...],
    as_json: bool,
) -> None:
    """Times warm calls of a kernel on a device. A simulator has no times."""
    kernel, bound = _configured(place, options)
    with _wrong_call(DeviceError, ValueError):
        kernel = kernel.on(device)
        kernel.options(disable=[name for names in without for name in names.split(",")])
    call, launch = _specs.call(kernel, _specs.arguments(kernel, bound, specs, Use.RUN)), _launch(grid, block)
    with reported():
        click.echo(_explaining.benchmark(kernel, without, call, launch, as_json=as_json))


@main.command()
@click.argument(
    "file",
    metavar="FILE.ir",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    shell_complete=_completion.files(".ir"),
)
@click.option(
    "--passes",
    metavar="A,B",
    default="",
    shell_complete=_completion.all_passes,
    help="The passes to run, in order.",
)
@_arch_option(help="The architecture that the passes tune for.")
@_output_option(metavar="PATH", help="Write to this file, not to standard output.")
def opt(file: IO[str], passes: str, arch: str | None, output: str | None) -> None:
    """Runs passes on textual IR, such as `dslc FILE -t ir` prints. `-` reads standard input."""
    from dslc.ir.limits import IR_LENGTH
    from dslc.ir.parser import parse_program
    from dslc.ir.printer import print_program
    from dslc.ir.verify import verify
    from dslc.passes import registry

    with _wrong_call(DeviceError, ValueError):
        hardware = describe("ir", arch)
        steps = [(name, registry.find(name)) for name in passes.replace(",", " ").split()]
    with reported():
        program = parse_program(file.read(IR_LENGTH.most + 1), getattr(file, "name", None))
    for name, step in steps:
        try:
            program = registry.run(program, hardware, [step])
            verify(program)
        except Exception as error:  # a pass trusts its place in a pipeline, and here the user chose that
            context = f"the pass {name} failed on this {program.level.value} program, for {hardware.name}"
            raise click.ClickException(f"{context}: {type(error).__name__}: {error}") from None
    _outputs.write_text(print_program(program), output)


@main.command("devices")
def devices_() -> None:
    """Lists the CPU, each GPU and card, and the simulators. Of one that cannot be used, it says why."""
    from dslc.cli._devices import show
    from dslc.runtime.survey.machine import survey

    show(survey(in_depth=True))


@main.command()
@click.argument("action", type=click.Choice(["info", "clear"]), default="info")
def cache(action: str) -> None:
    """Shows where the cache is and how full, or empties it."""
    from dslc.runtime.cache import open_cache

    with _wrong_call(DeviceError):
        store = open_cache()
    if action == "clear":
        store.clear()
    sizes = [status.st_size for _, status in store.entries()]
    click.echo(f"folder: {store.folder}")
    click.echo(f"files:  {len(sizes)}")
    click.echo(f"size:   {sum(sizes) / (1 << 20):.1f} of {store.limit >> 20} MiB")
