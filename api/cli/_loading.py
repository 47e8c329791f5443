"""Finds the kernel that `FILE[:KERNEL]` names."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import takewhile
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import click

from dslc._kernel import Kernel, kernel
from dslc.cli._failures import reported


def split_place(place: str) -> tuple[str, str]:
    """The file, and the kernel's name as Python spells identifiers."""
    file, colon, name = place.rpartition(":")
    if not colon or os.path.isfile(place):
        return place, ""
    return file, unicodedata.normalize("NFKC", name)


def load_kernel(place: str) -> tuple[Kernel[..., Any], tuple[Any, ...]]:
    """With it, the object or class that it is a method of, if any."""
    file, name = split_place(place)
    module = _import(Path(file))
    name = name or _obvious_kernel(file, module)
    found: Any = module
    with reported():
        for part in name.split("."):
            holder, found = found, getattr(found, part, None)
    function, bound = (found.__func__, (found.__self__,)) if isinstance(found, MethodType) else (found, ())
    if isinstance(function, Kernel | FunctionType):
        if isinstance(holder, type) and _takes_self(found):
            raise click.UsageError(
                f"{name} is a method: name an object of its class, as in {file}:INSTANCE.{part}"
            )
        return kernel(function), bound
    kernels = dict(_kernels_in(module))
    others = f"its kernels are {', '.join(kernels)}" if kernels else "it has none"
    raise click.UsageError(f"{file} has no kernel {name!r}; {others}")


def _takes_self(function: Any) -> bool:
    return list(inspect.signature(function).parameters)[:1] == ["self"]


def _obvious_kernel(file: str, module: ModuleType) -> str:
    kernels = dict(_kernels_in(module))
    own = {key: value for key, value in kernels.items() if value.__module__ == module.__name__} or kernels
    if not own:
        raise click.UsageError(f"{file} has no kernel; put @kernel on a function")
    if len(set(own.values())) == 1:
        return next(iter(own))
    if (namesake := unicodedata.normalize("NFKC", Path(file).stem)) in own:
        return namesake
    raise click.UsageError(f"{file} has the kernels {', '.join(own)}; choose one, as in {file}:{min(own)}")


def _kernels_in(holder: ModuleType | type, prefix: str = "") -> Iterator[tuple[str, Kernel[..., Any]]]:
    module = holder.__module__ if isinstance(holder, type) else holder.__name__
    for name, member in vars(holder).items():
        value = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(value, Kernel):
            yield prefix + name, value
        elif inspect.isclass(value) and (value.__module__, value.__qualname__) == (module, prefix + name):
            yield from _kernels_in(value, f"{prefix}{name}.")


def _import(path: Path) -> ModuleType:
    """As a module, beside its neighbours. What it prints meanwhile is no part of our result."""
    source, real = _read(path), path.resolve()
    packages = list(takewhile(_is_package, real.parents))[::-1]
    folders = str((packages[0] if packages else real).parent), str(real.parent)
    sys.path[:] = folders[0], *sys.path, folders[1]  # a package's own `random.py` must not hide Python's
    try:
        with reported(), redirect_stdout(sys.stderr):
            if packages and real.suffix == ".py" and "." not in real.stem and not _is_taken(packages[0].name):
                names = [package.name for package in packages] + [real.stem] * (real.stem != "__init__")
                return importlib.import_module(".".join(names))
            module = ModuleType(f"_{path.stem}_" if _is_taken(path.stem) else path.stem)
            module.__file__ = str(path.absolute())
            sys.modules[module.__name__] = module
            exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
            return module
    except SystemExit:
        raise click.ClickException(
            f'{path} exits when imported; put its script under `if __name__ == "__main__":`'
        ) from None
    finally:
        for folder in filter(sys.path.__contains__, folders):
            sys.path.remove(folder)  # so that a neighbour cannot shadow what we import later


def _read(path: Path) -> bytes:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise click.UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        if "\0" in importlib.util.decode_source(source):
            raise UnicodeError("it has null bytes, as UTF-16 does")
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = len(source[: error.start + 1].splitlines()) if isinstance(error, UnicodeDecodeError) else 1
        raise click.ClickException(
            f"{path}:{line} cannot be read as text ({error}); save it as UTF-8"
        ) from None
    return source


def _is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and (folder / "__init__.py").is_file()


def _is_taken(name: str) -> bool:
    return name in (*sys.modules, *sys.stdlib_module_names, "ml_dtypes", "lark", "jinja2", "rich")
