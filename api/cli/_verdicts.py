"""Prints the table of `dslc check`."""

from __future__ import annotations

import linecache
from collections.abc import Sequence

import click

from dslc._check import Status, Verdict
from dslc._oracle.comparison import error_text
from dslc._oracle.expectation import Expectation
from dslc._oracle.sharing import Access, Dependence, Line
from dslc.ir.errors import RaceError

_MOST_DEPENDENCES = 5
_COLOURS = {Status.FAILED: "red", Status.EXACT: "green", Status.AGREES: "green", Status.UNSURE: "yellow"}
_STATUS_WIDTH = max(len(status.value) for status in Status)


class Table:
    """Prints each row as it comes, since a device can take a while."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._width = max(map(len, ("device", "python", *devices)))
        self._row("device", "result", ["details"], None)

    def add(self, verdict: Verdict) -> None:
        self._row(verdict.device, verdict.status.value, verdict.details, _COLOURS.get(verdict.status))

    def add_oracle(self, expected: Expectation) -> None:
        if expected.dependences:
            shown = expected.dependences[:_MOST_DEPENDENCES]
            self.add(Verdict("python", Status.FAILED, [text for each in shown for text in _dependence(each)]))
        elif expected.errors and not isinstance(expected.errors[0][0], RaceError):  # each device tells that
            error, line = expected.errors[0]
            self._row("python", "raises", [error_text(error), *(_source(line) if line else ())], None)

    def _row(self, device: str, status: str, details: Sequence[str], colour: str | None) -> None:
        first, *others = "\n".join(details).split("\n")
        padding = " " * (_STATUS_WIDTH - len(status))
        click.echo(f"{device:{self._width}}  {click.style(status, colour)}{padding}  {first}".rstrip())
        for text in others:
            click.echo(" " * (self._width + _STATUS_WIDTH + 4) + text)


def _source(line: Line) -> list[str]:
    return [f"  {line.file}:{line.number}", f"    {linecache.getline(line.file, line.number).strip()}"]


def _dependence(dependence: Dependence) -> list[str]:
    def tell(access: Access) -> list[str]:
        verb, _, operation = access.action.partition(" ")
        deed = f"{verb} {access.element} {operation}".rstrip()
        return [
            f"{dependence.variables} = {', '.join(map(str, access.iteration))} {deed}",
            *_source(access.line),
        ]

    heading = f"iterations of the `parallel` loop on line {dependence.loop.number} depend on each other:"
    return [heading, *tell(dependence.first), *tell(dependence.second)]
