"""The export for `cpu`, `cuda`, `hip` and `metal`: a library with a C header, which CMake builds."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from dslc._export.c import support
from dslc._export.c.interface import Interface, Scalar
from dslc._export.c.lowering import Lowered, emitted, with_prefix
from dslc._export.c.sites import site_table
from dslc._export.c.text import comments, string_literal, string_literals
from dslc._export.folder import replace_export
from dslc._export.quoting import quoted
from dslc._export.variant import Variant
from dslc._warnings import warn_of_serial_work
from dslc.codegen.cpu.emit import emit_for_linking
from dslc.codegen.gpu.cpp_plan import cpp_plan
from dslc.codegen.names import identifier
from dslc.codegen.source import NO_LOOP_VECTORIZER, Sites, signature_comment
from dslc.codegen.wrapping import wrap
from dslc.ir.artifact import Version
from dslc.ir.errors import CompileError
from dslc.ir.hardware import Cpu, Hardware
from dslc.ir.nodes import Program
from dslc.runtime.host import machine_flags

_SUFFIXES = {"cpu": "cpp", "cuda": "cu", "hip": "hip", "metal": "metal"}
TARGETS = tuple(_SUFFIXES)

_MARK = "# Exported by dslc. Exporting again replaces the files that it wrote here.\n"
_VERSIONS = ("tuned", *(version.value for version in Version))


@dataclass(frozen=True, slots=True)
class _Version:
    name: str
    file: str | None  # None where the host does all the work
    source: str
    flags: tuple[str, ...]
    sites: str  # their table, if there are any
    plan: str = ""  # a GPU's; the CPU's is in its source
    entries: tuple[str, ...] = ()


def write(variant: Variant[Lowered], target: str, directory: Path) -> Path:
    warn_of_serial_work(next(iter(variant.versions.values())), variant.function)
    library = f"{_stem(variant.program)}_{target}"
    versions = [_version(variant, target, library, name) for name in variant.versions]
    templates = _templates()
    runtime = support.runtime_files(target, templates)
    context = {
        "library": library,
        "target": target,
        "hardware": variant.hardware,
        "plan_flags": ("-ffp-contract=off", *NO_LOOP_VECTORIZER),
        "machine_flags": _machine_flags(variant.hardware),
        "heading": "\n".join(line.text for line in signature_comment(variant.program)),
        "doc": inspect.getdoc(variant.function),
        "block": variant.program.options.threads if variant.program.grid else None,
        "interface": Interface(variant, target),
        "versions": versions,
        "refusal": _refusal(variant),
        "runtime": [name for name in runtime if name.endswith(".cpp")],
        "revision": _revision(templates),
    }

    def render(template: str, **more: object) -> str:
        return templates.get_template(f"{template}.j2").render(context, **more)

    texts = {
        "CMakeLists.txt": _MARK + render("CMakeLists.txt"),
        f"{library}.h": render("header.h"),
        f"{library}.cpp": render("launcher.cpp"),
        **{each.file: render("version", version=each) for each in versions if each.file},
        **{f"{support.FOLDER}/{name}": text for name, text in runtime.items()},
    }
    ours = [support.FOLDER, *(f"{name}.{_SUFFIXES[target]}" for name in _VERSIONS)]
    files = {path: text.encode() for path, text in texts.items()}
    replace_export(directory / library, files, marked="CMakeLists.txt", mark=_MARK, ours=ours)
    return directory / library


def _revision(templates: jinja2.Environment) -> str:
    """Of the runtime, for all targets at once."""
    texts = (text for target in TARGETS for text in support.runtime_files(target, templates).values())
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


def _stem(program: Program) -> str:
    return identifier(program.name).rstrip("_")


def _machine_flags(hardware: Hardware) -> tuple[str, ...]:
    """Every 64-bit Arm processor has NEON, so it needs none."""
    return machine_flags(hardware.name) if isinstance(hardware, Cpu) and hardware.name != "neon" else ()


def _version(variant: Variant[Lowered], target: str, library: str, name: str) -> _Version:
    program, file = variant.versions[name].program, f"{name}.{_SUFFIXES[target]}"
    table = Sites(program).table
    sites = site_table(table, variant.captures.values) if table else ""
    if target == "cpu":
        source = emit_for_linking(program, variant.hardware)
        return _Version(name, file, source.text, source.flags, sites)
    program = with_prefix(program, _stem(program), f"{library}_{name}")
    source = emitted(program, target, variant.hardware)
    plan = cpp_plan(program, lambda n: "source" if target == "metal" else f"&entries[{n}]")
    entries = tuple(kernel.name for kernel in program.kernels)
    return _Version(name, file if entries else None, source.text, source.flags, sites, plan, entries)


def _refusal(variant: Variant[Lowered]) -> str | None:
    """What a call is told if no version takes it."""
    if not list(variant.versions.values())[-1].is_guarded:
        return None
    causes = "".join(f"\nin the {name} one, {_cause(error)}" for name, error in variant.refusals.items())
    return f"ValueError: these arguments need a version that {variant.hardware.name} cannot run{causes}"


def _cause(error: CompileError) -> str:
    return f"{error.cause}\n{quoted(error.at)}" if error.at else error.cause


def _templates() -> jinja2.Environment:
    """Whatever the user wrote goes in through `identifier`, `comments` or `string`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "comments": comments,
        "string": string_literal,
        "strings": string_literals,
        "wrapped": lambda text: "".join(f"{part}\n" for line in text.splitlines() for part in wrap(line)),
        "parameters": _parameter_list,
    }
    environment.tests["scalar"] = lambda argument: isinstance(argument, Scalar)
    return environment


def _parameter_list(declarations: Sequence[Sequence[str]]) -> str:
    """Each of Python's parameters starts a line."""
    lines = (part for each in declarations for part in wrap(f"    {', '.join(each)},"))
    return "".join(f"\n{line}" for line in lines).removesuffix(",") or "void"
