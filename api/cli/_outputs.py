"""Prints and saves what the commands produce."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from dslc.ir.artifact import named_leaves
from dslc.ir.types import BY_NUMPY_NAME

_SHOWN_IN_FULL = 32  # elements


def write_text(text: str, path: str | None) -> None:
    if path is None or path == "-":
        click.echo(text, nl=False)
        return
    with writing(path):
        Path(path).write_text(text, encoding="utf-8")


def checksums(values: Mapping[str, Any]) -> dict[str, int]:
    """Of the arrays, to tell later which have changed."""
    return {name: zlib.crc32(v.tobytes()) for name, v in values.items() if isinstance(v, np.ndarray)}


def named_results(result: Any, taken: Container[str]) -> dict[str, Any]:
    name = "result"
    while name in taken:
        name += "_"
    return dict(named_leaves(name, result))


def show(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            element = BY_NUMPY_NAME.get(value.dtype.name, value.dtype)
            label = f"{name}: {element}[{','.join(map(str, value.shape))}] = "
            click.echo(
                label + np.array2string(value, threshold=_SHOWN_IN_FULL, prefix=label, max_line_width=110)
            )
        else:
            click.echo(f"{name} = {value!s}")


def save(values: Mapping[str, Any], path: str) -> None:
    """As `np.savez` does, which cannot take every name, and which changes the path."""
    with writing(path), zipfile.ZipFile(path, "w") as archive:
        for name, value in values.items():
            array = np.asarray(value)
            if array.dtype.type.__module__ == "ml_dtypes":  # the format has no name for these
                array = array.astype(np.float32)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}") from None
