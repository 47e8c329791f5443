"""Pickles a kernel whole: its code and source, its helpers', and the values that they name.

What belongs to an installed package goes by name, as usual. The user's own classes are left to the pickler
that asked, so that they stay the classes of whatever arguments it carries beside the kernel.
"""

from __future__ import annotations

import dis
import importlib
import importlib.metadata
import io
import linecache
import marshal
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dslc._kernel import Kernel
from dslc.dsl import threads
from dslc.dsl.captures import PARCEL
from dslc.dsl.code_objects import moved, nested_code

_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
)
_STEADY_FORMAT = 2  # of marshal: later ones vary with reference counts, and Dask hashes what it pickles


def reduced(kernel: Kernel[..., Any]) -> str | tuple[Any, ...]:
    original = next(iter(kernel._family.values()))
    if _goes_by_name(original):
        relative = Kernel._relative, (original, kernel._options, kernel._device)
        return kernel.__qualname__ if kernel is original else relative
    names: frozenset[str] = frozenset()
    while True:  # a module is packed with the attributes that any function names, even one met later
        packer = _Packer(file := io.BytesIO(), names)
        try:
            packer.dump(kernel)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise pickle.PicklingError(f"cannot pickle the kernel {kernel.__name__}: {error}") from error
        if packer.names == names or not packer.has_modules:
            return unpack, (_versions(), file.getvalue(), tuple(packer.classes), packer.has_arrays)
        names = packer.names


@cache
def _versions() -> str:
    return f"dslc {importlib.metadata.version('dslc')} on {sys.implementation.cache_tag}"


def unpack(versions: str, data: bytes, classes: tuple[type, ...], has_arrays: bool) -> Kernel[..., Any]:
    """The kernel is kept for the next task, unless this one could change it."""
    if versions != _versions():
        raise pickle.UnpicklingError(f"this kernel was pickled by {versions}, and this is {_versions()}")
    return (_load if has_arrays else _load_once)(data, classes)


def _load(data: bytes, classes: tuple[type, ...]) -> Kernel[..., Any]:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    kernel: Kernel[..., Any] = Unpacker(io.BytesIO(data)).load()
    return kernel


_load_once = lru_cache(maxsize=128)(_load)


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, names: frozenset[str]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.names, self.has_modules, self.has_arrays = names, False, False
        self.classes: dict[type, int] = {}
        self._parcel: list[None] = []
        self._sources: dict[str, _Source] = {}

    def persistent_id(self, thing: Any) -> int | None:
        self.has_arrays |= isinstance(thing, np.ndarray)
        if isinstance(thing, type) and not _is_installed(thing.__module__):
            return self.classes.setdefault(thing, len(self.classes))
        return None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Kernel) and not _goes_by_name(next(iter(thing._family.values()))):
            return Kernel, (thing.__wrapped__, thing._options, thing._device)
        if isinstance(thing, FunctionType) and not _goes_by_name(thing):
            return self._function(thing)
        if isinstance(thing, ModuleType):
            return self._module(thing)
        if isinstance(thing, CellType):
            with suppress(ValueError):  # an empty one
                return _cell, (), (thing.cell_contents,), None, None, _fill_cell
            return _cell, ()
        if isinstance(thing, threads.Position | threads.WarpSize):  # which the front end knows by identity
            return getattr, (threads, getattr(thing, "name", "warp_size"))
        if isinstance(thing, _Source):
            return _lay_out, (thing.file, thing.text)
        return NotImplemented

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        """What it names comes second, since that may name it in turn."""
        code, scope = function.__code__, function.__globals__
        hinted = set(_hinted_names(function))
        self.names |= hinted.union(*(inner.co_names for inner in nested_code(code)))
        steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
        wanted = hinted | {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        named = {name: scope[name] for name in sorted(wanted | {"__name__"}) if name in scope}
        named[PARCEL] = self._parcel
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
        parts = marshal.dumps(code, _STEADY_FORMAT), self._source_of(function), function.__closure__
        return _function, parts, (named, attributes), None, None, _fill_function

    def _source_of(self, function: FunctionType) -> _Source:
        if (file := function.__code__.co_filename) not in self._sources:
            self._sources[file] = _Source(file, function.__globals__)
        return self._sources[file]

    def _module(self, module: ModuleType) -> tuple[Any, ...]:
        if _is_installed(module.__name__):
            return importlib.import_module, (module.__name__,)
        self.has_modules = True
        used = {name: value for name, value in sorted(vars(module).items()) if name in self.names}
        return _module, (module.__name__,), used


class _Source:
    def __init__(self, file: str, scope: dict[str, Any]) -> None:
        self.file, self.text = file, "".join(linecache.getlines(file, scope))


def _hinted_names(function: FunctionType) -> Iterator[str]:
    """Those in annotations that are strings."""
    for hint in function.__annotations__.values():
        if isinstance(hint, str):
            with suppress(SyntaxError):
                yield from compile(hint.strip(), "<annotation>", "eval").co_names


def _goes_by_name(thing: Any) -> bool:
    found: Any = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing and _is_installed(thing.__module__)


def _is_installed(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    if module is None or name in ("__main__", "__mp_main__"):
        return False
    if (name or "").partition(".")[0] in ("dslc", *sys.builtin_module_names):
        return True
    places = [file] if (file := getattr(module, "__file__", None)) else getattr(module, "__path__", ())
    is_native = any(place.endswith((".so", ".pyd")) for place in places)
    return is_native or any(place.startswith(_package_folders()) for place in places)


@cache
def _package_folders() -> tuple[str, ...]:
    folders = {
        *map(sysconfig.get_path, ("stdlib", "purelib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    }
    return tuple(folders | {path for path in sys.path if path.endswith(("site-packages", "dist-packages"))})


# What a pickle calls to put a kernel together.


def _lay_out(file: str, text: str) -> str:
    """Leaves the text where the front end and tracebacks look, and gives its name there."""
    known = "".join(linecache.getlines(file))
    if known and known != text:
        file = f"{file} (copy {sha256(text.encode(errors='replace')).hexdigest()[:8]})"
    if text and known != text:
        linecache.cache[file] = len(text), None, io.StringIO(text).readlines(), file
    return file


def _function(code: bytes, file: str, closure: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(moved(marshal.loads(code), file), {"__builtins__": __builtins__}, closure=closure)


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    named, attributes = state
    function.__globals__.update(named)
    for name, value in attributes.items():
        setattr(function, name, value)


def _module(name: str) -> ModuleType:
    return ModuleType(name)


def _cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, state: tuple[Any]) -> None:
    (cell.cell_contents,) = state
