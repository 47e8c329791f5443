"""The pieces of a source file: lines that remember their Python, helpers, and the table of sites."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePath
from textwrap import dedent

from dslc.codegen.syntax import comment
from dslc.codegen.wrapping import wrap, wrap_comment
from dslc.ir.artifact import Site
from dslc.ir.errors import Location
from dslc.ir.nodes import Array, Check, Param, Print, Program
from dslc.ir.visit import walk

# g++ 12 takes `v *= v` in a loop for a reduction, and gets it wrong. Our own passes do the vectorizing.
NO_LOOP_VECTORIZER = "-fno-tree-vectorize", "-ftree-slp-vectorize"  # as clang takes it too


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    at: Location | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """What a target's `emit` gives."""

    lines: tuple[Line, ...]
    flags: tuple[str, ...] = ()
    script: str = ""

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


def lines_of(text: str) -> list[Line]:
    """Hand-written code, which may be indented as a whole."""
    return [Line(line) for line in dedent(text).strip("\n").rstrip().split("\n")]


def assemble(sections: Iterable[Iterable[Line]], flags: tuple[str, ...] = ()) -> Source:
    """Puts a blank line between sections, and wraps long lines."""
    lines: list[Line] = []
    for section in sections:
        wrapped = [Line(part, line.at) for line in section for part in wrap(line.text)]
        lines += [Line(""), *wrapped] if lines and wrapped else wrapped
    return Source(tuple(lines), flags)


class Helpers:
    """The definitions that a file turns out to need, each after those that it needs itself."""

    def __init__(self) -> None:
        self._definitions: dict[str, list[Line]] = {}

    def require(self, name: str, definition: str | Callable[[], str | list[Line]]) -> str:
        """Returns `name`. A callable runs only the first time, and may require other helpers."""
        if name not in self._definitions:
            made = definition if isinstance(definition, str) else definition()
            self._definitions[name] = lines_of(made) if isinstance(made, str) else made
        return name

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def sections(self, used_by: Iterable[list[Line]] | None = None) -> list[list[Line]]:
        """For `assemble`. Definitions of one line stay together.

        Code that was spelled and then passed over may have required a helper. Given the functions
        that they are `used_by`, such helpers are left out.
        """
        sections: list[list[Line]] = []
        after_one_liner = False
        for lines in self._definitions.values() if used_by is None else self._reachable(used_by):
            if after_one_liner and len(lines) == 1:
                sections[-1] += lines
            else:
                sections.append(list(lines))
            after_one_liner = len(lines) == 1
        return sections

    def _reachable(self, functions: Iterable[list[Line]]) -> list[list[Line]]:
        mentioned = _words(line for function in functions for line in function)
        kept = []
        for name, lines in reversed(self._definitions.items()):
            if name in mentioned:
                kept.append(lines)
                mentioned |= _words(lines)
        return kept[::-1]


def _words(lines: Iterable[Line]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(line.text for line in lines)))


class Sites:
    """Numbers every Check and Print of a program: the plan's first, then each kernel's."""

    def __init__(self, program: Program) -> None:
        bodies = (program.body, *(kernel.body for kernel in program.kernels))
        found = (stmt for body in bodies for stmt in walk(body) if isinstance(stmt, Check | Print))
        self.table = tuple(dict.fromkeys(Site(stmt.message, stmt.at) for stmt in found))
        self._numbers = {site: number for number, site in enumerate(self.table)}

    def number(self, stmt: Check | Print) -> int:
        return self._numbers[Site(stmt.message, stmt.at)]


def signature_comment(program: Program) -> list[Line]:
    """Such as `// saxpy(a: f32, x: f32[:]), from saxpy.py`."""
    origin = f", from {PurePath(program.at.file).name}" if program.at else ""
    users = (param for param in program.params if not getattr(param.symbol, "temporary", False))
    text = f"{program.name}({', '.join(map(_describe, users))}){origin}"
    return [Line(line, program.at) for line in wrap_comment(comment(text))]


def choices_comment(program: Program) -> list[Line]:
    """The tile of each matrix product, in the words of the options that would pin it."""
    choices = (remark for remark in program.remarks if remark.origin == "tile")
    return [
        Line(line, remark.at)
        for remark in choices
        if remark.at
        for line in wrap_comment(comment(f"Line {remark.at.line}: {remark.text}"))
    ]


def _describe(param: Param) -> str:
    symbol = param.symbol
    axes = f"[{', '.join(':' * symbol.type.rank) or '()'}]" if isinstance(symbol, Array) else ""
    return f"{symbol.name}: {symbol.dtype}{axes}"
