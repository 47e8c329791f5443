"""Text with run-time numbers in it: f-strings, `print`, and the messages of `assert` and `raise`."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from dslc.dsl.context import Context
from dslc.dsl.conversions import as_number, rounded, shared
from dslc.dsl.formats import Formatter
from dslc.dsl.objects import NotConstant, python_object
from dslc.dsl.promotion import PYTHON_FLOAT
from dslc.dsl.values import NONE, ArrayValue, Number, Scalar, Static, Text, Tuple, Value, describe
from dslc.ir import limits, ops
from dslc.ir.artifact import Message
from dslc.ir.build import FALSE, cast
from dslc.ir.nodes import Check, Expr, Print
from dslc.ir.types import F64


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def concatenate(parts: Sequence[Text], separator: str = "") -> Text:
    template = escape(separator).join(part.template for part in parts)
    return Text(template, tuple(value for part in parts for value in part.values))


def field(cx: Context, value: Value, conversion: str = "", spec: str = "") -> Text:
    """What the f-string field `{value!conversion:spec}` shows."""
    template = "{" + ("!" + conversion if conversion else "") + (":" + spec if spec else "") + "}"
    try:
        return Text(escape(_format(cx, template, python_object(cx, value))), ())
    except NotConstant:
        pass
    if isinstance(value, Text) and conversion in ("", "s") and not spec:
        return value
    if isinstance(value, Tuple) and not spec and not value.fields:
        items = concatenate([field(cx, item, "r") for item in value.items], ", ")
        return Text(f"({items.template}{',' * (len(value.items) == 1)})", items.values)
    if not isinstance(value, Number) and not (isinstance(value, ArrayValue) and not value.shape):
        raise cx.error(
            f"a kernel cannot show {describe(value)} this way", "show numbers and strings, one by one"
        )
    number = shared(cx, rounded(as_number(cx, value, "formatting")), "shown")
    assert isinstance(number, Scalar)
    sample = ops.numpy_type(number.type.dtype)(1)
    _format(cx, template, sample.item() if number.type.weak else sample)
    return Text(template, (number,))


def _format(cx: Context, template: str, thing: object) -> str:
    try:
        return Formatter(cx).format(template, thing)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise cx.error(f"this format does not suit its value: {error}", "change or drop the format") from None


def string(cx: Context, value: Value, what: str) -> str:
    if not (isinstance(value, Static) and isinstance(value.value, str)):
        raise cx.error(f"{what} must be a constant string, and this is {describe(value)}", "write it out")
    return value.value


def outgoing(number: Number) -> Expr:
    """A number as the runtime takes it: a Python `float` has 64 bits whatever it was held in."""
    assert isinstance(number, Scalar)
    return cast(number.expr, F64) if number.type == PYTHON_FLOAT else number.expr


def _message(text: Text, exception: str | int | None) -> tuple[Message, tuple[Expr, ...]]:
    types = tuple(str(value.type) for value in text.values)
    return Message(text.template, types, exception), tuple(map(outgoing, text.values))


def print_values(
    cx: Context, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE
) -> Value:
    """The text appears when the call ends, so `flush` has nothing to do."""
    separator = " " if sep == NONE else string(cx, sep, "`sep`")
    ending = "\n" if end == NONE else string(cx, end, "`end`")
    line = concatenate([field(cx, value, "s") for value in values], separator)
    limits.TEXT_LENGTH.check(len(line.template), cx.at)
    cx.emit(Print(*_message(concatenate([line, Text(escape(ending), ())]), None)))
    return NONE


def fail(cx: Context, exception: Value, message: Value | None) -> None:
    """Ends the call with an instance of the class `exception`."""
    kind = exception.value if isinstance(exception, Static) else None
    if not (isinstance(exception, Static) and isinstance(kind, type) and issubclass(kind, BaseException)):
        raise cx.error(f"a kernel cannot raise {describe(exception)}", 'write `raise ValueError("why")`')
    is_builtin = getattr(builtins, kind.__name__, None) is kind
    text = Text("", ()) if message is None else field(cx, message, "s")
    cx.emit(Check(FALSE, *_message(text, kind.__name__ if is_builtin else exception.read)))
