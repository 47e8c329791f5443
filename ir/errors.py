"""Positions in the user's source, and the errors that users see. A leaf: every layer imports it."""

from __future__ import annotations

import linecache
import sys
import unicodedata
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Location:
    """Columns count characters from 0. `caller` is the call through which this code was inlined."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    caller: Location | None = None

    def show(self) -> str:
        """The line with a caret under the place, then each call that led to it."""
        lines = [f"  {self._heading()}", *self._excerpt()]
        call = self.caller
        while call is not None:
            lines += [f"  called from {call._heading()}", *call._excerpt()]
            call = call.caller
        return "\n".join(lines)

    def _heading(self) -> str:
        cell = cell_name(self.file)
        return f"Cell {cell}, line {self.line}" if cell else f"{self.file}:{self.line}"

    def _excerpt(self) -> list[str]:
        text = linecache.getline(self.file, self.line).rstrip()
        margin = len(text) - len(text.lstrip())
        if not text:
            return []
        start, end = (_width(text[margin:column]) for column in (self.column, self.end_column))
        return [f"    {_spaced(text[margin:])}", f"    {' ' * start}{'^' * max(end - start, 1)}"]


def _spaced(text: str) -> str:
    """How wide a tab or a form feed is depends on the terminal."""
    return text.expandtabs(4).replace("\f", " ")


def _width(text: str) -> int:
    """In a terminal's cells, of which an accent takes none and an ideograph two."""
    spacing = (char for char in _spaced(text) if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(char) in ("W", "F")) for char in spacing)


def running_ipython() -> Any:
    """Its shell, or None."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def cell_name(file: str) -> str | None:
    """Such as `In[3]`, if IPython made this file's name up for a cell."""
    compiler = getattr(running_ipython(), "compile", None)
    label = compiler.format_code_name(file) if compiler and hasattr(compiler, "format_code_name") else None
    return label[1] if label else None


class Error(Exception):
    """The base of dslc's own errors."""


class CompileError(Error):
    """A kernel that cannot be compiled: the cause, the line, and what to write instead."""

    def __init__(self, cause: str, at: Location | None = None, fix: str | None = None) -> None:
        super().__init__(cause, at, fix)
        self.cause, self.at, self.fix = cause, at, fix

    def __str__(self) -> str:
        parts = [self.cause, self.at and self.at.show(), self.fix and f"  fix: {self.fix}"]
        return "\n".join(part for part in parts if part)


class DeviceError(Error):
    """A device, or the toolchain that it needs, is missing or has failed."""


class OutOfMemory(DeviceError, MemoryError):
    """A device has no room for an array."""


class SerialWarning(UserWarning):
    """A long loop runs on one thread of a GPU: correctly, but slowly."""


class RaceError(Error):
    """Two threads or iterations touched the same memory with nothing to order them."""
