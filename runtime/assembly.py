"""The CPU's machine code for an artifact, as the C++ compiler lists it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dslc.ir.artifact import Artifact
from dslc.ir.errors import DeviceError
from dslc.runtime import host
from dslc.runtime.compilation import Compilation, write_source
from dslc.runtime.toolchain import FLAGS, find_compiler

_FILE = "kernel.cpp"


def assembly_of(artifact: Artifact, instruction_set: str) -> Iterator[tuple[str, int | None]]:
    """Each instruction and label, with its line of the source. A helper's belong to its caller."""
    best = host.instruction_sets()[0]
    if (instruction_set == "neon") != (best == "neon"):
        raise DeviceError(f"this machine's C++ compiler does not compile for {instruction_set}")
    machine = host.machine_flags(None if instruction_set == best else instruction_set)
    flags = [flag for flag in FLAGS if flag not in ("-shared", "-g0")]
    command = [
        *find_compiler().command,
        *flags,
        "-O2",
        "-g2",  # which marks where each statement begins, even one that only calls a helper
        *find_compiler().spelt(machine),
        *artifact.flags,
        "-S",
        _FILE,
        "-okernel.s",
    ]
    with tempfile.TemporaryDirectory() as name:
        write_source((folder := Path(name)) / _FILE, artifact.source)
        if Compilation(command, folder, cwd=folder).finish(folder / "kernel.s"):
            raise DeviceError(f"the C++ compiler gave no listing for {instruction_set}")
        listing = (folder / "kernel.s").read_text(encoding="utf-8", errors="replace")
    code, line = re.split(r"\n\s*\.section\s+(?:\.debug|__DWARF)", listing)[0], None
    targets = set(re.findall(r"^\s+[a-z]\S*\s.*?(\.?L\w+)$", code, re.MULTILINE))
    in_helpers = set(_lines_of_helpers(artifact.source))
    for text in code.splitlines():
        if place := re.match(r"\s*\.loc\s+\d+\s+(\d+)", text):
            line = line if int(place[1]) in in_helpers else int(place[1])
        elif re.match(r"\s+[a-z]", text):
            yield "  " + " ".join(text.split()), line
        elif re.match(r"[a-z_]\w*:", text) or text.removesuffix(":") in targets:
            yield text, None


def _lines_of_helpers(source: str) -> Iterator[int]:
    is_inside = False
    for number, text in enumerate(source.splitlines(), 1):
        is_inside = text.startswith("static inline") or (is_inside and text != "}")
        if is_inside:
            yield number
