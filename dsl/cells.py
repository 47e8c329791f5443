"""IPython's `%%time` runs a cell's body under a name that leads to no text. Its history still has that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from dslc.dsl.code_objects import moved
from dslc.ir.errors import running_ipython

TIMED = ("<timed exec>", "<timed eval>")
REPEATED = "<magic-timeit>"

_MAGIC_LINES = re.compile(r"(?:\s*%%.*\n)+(?:[ \t]*\r?\n)*")


@dataclass(frozen=True, slots=True)
class Cell:
    number: int
    skipped: int  # lines above the body
    body: str  # as Python, with any line magics spelt as calls

    def adopt(self, code: CodeType) -> CodeType:
        """The same code, but placed in this cell, whose text IPython now keeps as it does any other's."""
        file = running_ipython().compile.cache("\n" * self.skipped + self.body, self.number)
        return moved(code, file, self.skipped)


def under_magics() -> Iterator[Cell]:
    """The cells that start with a cell magic, the latest first."""
    shell = running_ipython()
    history = shell.history_manager.input_hist_raw if shell else []
    for number, text in reversed(list(enumerate(history))):
        if magics := _MAGIC_LINES.match(text):
            try:
                body = shell.transform_cell(text[magics.end() :])
            except SyntaxError:  # a cell in another language
                continue
            yield Cell(number, magics[0].count("\n"), body)
