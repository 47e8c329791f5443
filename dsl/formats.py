"""Python's own formatting and methods of strings, kept from making a text too long to hold."""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from typing import Any

from dslc.dsl.context import Context
from dslc.ir.limits import TEXT_LENGTH

_PADDING = ("center", "expandtabs", "ljust", "rjust", "zfill")


class Formatter(string.Formatter):
    def __init__(self, cx: Context) -> None:
        self._at = cx.at

    def format_field(self, value: Any, format_spec: str) -> Any:
        for width in re.findall(r"\d+", format_spec):
            TEXT_LENGTH.check(int(width[:30]), self._at)
        return super().format_field(value, format_spec)


def string_method(cx: Context, text: str, name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        if name == "format":
            return Formatter(cx).vformat(text, arguments, keywords)
        for width in (*arguments, *keywords.values()) if name in _PADDING else ():
            TEXT_LENGTH.check(int(width) if hasattr(width, "__index__") else 0, cx.at)
        return getattr(text, name)(*arguments, **keywords)

    method.__name__ = name
    return method
