"""Reports a fault in a kernel or its data with the user's own frames, and none of ours."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import click

from dslc.ir.errors import Error

# What dslc raises on purpose for bad input, and the modules that raise whatever a kernel asks for.
_DELIBERATE = (Error, TypeError, ValueError, OverflowError, MemoryError)
_ON_BEHALF_OF_KERNELS = ("dslc.runtime.journal", "dslc.dsl.names", "dslc.dsl.threads", "dslc.cli._loading")
_GENERATED = ("<plan>", "<route>")  # the runtime's own Python for a GPU


@contextmanager
def reported() -> Iterator[None]:
    """Exits with status 1 on an error. A bug of ours keeps its traceback."""
    try:
        yield
    except (click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        steps = [step for step in traceback.walk_tb(error.__traceback__) if not _is_plumbing(step[0])]
        innermost = steps[-1][0]
        is_deliberate = isinstance(error, _DELIBERATE) or _module(innermost) in _ON_BEHALF_OF_KERNELS
        if _is_ours(innermost) and not is_deliberate:
            raise
        frames = traceback.StackSummary.extract(step for step in steps if not _is_ours(step[0]))
        text = "".join(traceback.format_exception_only(error)).removeprefix(f"{Error.__module__}.")
        click.echo("".join(frames.format()) + text, nl=False, err=True)
        raise click.exceptions.Exit(1) from None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_plumbing(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] in ("contextlib", "importlib")


def _is_ours(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] == "dslc" or frame.f_code.co_filename in _GENERATED
