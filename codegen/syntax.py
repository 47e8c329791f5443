"""C expressions that know their precedence, so that they get only the brackets they need."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum, auto

from dslc.codegen.names import spelled


class Precedence(IntEnum):
    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    COMPARE = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    PREFIX = auto()
    PRIMARY = auto()


BINARY = {
    "||": Precedence.OR,
    "&&": Precedence.AND,
    "|": Precedence.BIT_OR,
    "^": Precedence.BIT_XOR,
    "&": Precedence.BIT_AND,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARE),
    **dict.fromkeys(("<<", ">>"), Precedence.SHIFT),
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "%"), Precedence.PRODUCT),
}

# Operators whose place in the order few readers remember. Compilers warn unless these bracket their operands.
_OBSCURE = (Precedence.BIT_OR, Precedence.BIT_XOR, Precedence.BIT_AND, Precedence.SHIFT)


@dataclass(frozen=True, slots=True)
class Code:
    """An expression. `implicit` is a shorter one that C converts to it, such as `4` for `4LL`."""

    text: str
    precedence: Precedence = Precedence.PRIMARY
    implicit: Code | None = None

    def __str__(self) -> str:
        return self.text

    def within(self, precedence: int) -> str:
        """The text, bracketed unless it binds at least this tightly."""
        return self.text if self.precedence >= precedence else f"({self.text})"

    @property
    def short(self) -> Code:
        """For a place where the type is already settled."""
        return self.implicit or self


def number(text: str) -> Code:
    return Code(text, Precedence.PREFIX if text.startswith("-") else Precedence.PRIMARY)


def call(function: str, *args: Code | str | int) -> Code:
    return Code(f"{function}({', '.join(map(str, args))})")


def subscript(base: Code, index: Code | str | int) -> Code:
    return Code(f"{base.within(Precedence.PRIMARY)}[{index}]")


def prefix(symbol: str, operand: Code) -> Code:
    doubled = symbol == "-" and operand.text.startswith("-")
    return Code(symbol + operand.within(Precedence.PREFIX + doubled), Precedence.PREFIX)


def c_cast(type_name: str, operand: Code) -> Code:
    """`int(x)` where the type is one word, and `(long long)x` where it is not."""
    return call(type_name, operand) if type_name.isidentifier() else prefix(f"({type_name})", operand)


def binary(left: Code, symbol: str, right: Code) -> Code:
    precedence = BINARY[symbol]

    def operand(code: Code, *, chains: bool) -> str:
        if chains and code.precedence == precedence:
            return code.text
        if precedence in _OBSCURE:
            return code.within(Precedence.PREFIX)
        if precedence is Precedence.OR:
            return code.within(Precedence.COMPARE)
        if precedence is Precedence.COMPARE and code.text.startswith("!"):
            return f"({code})"
        return code.within(precedence + 1)

    left_text = operand(left, chains=precedence not in (Precedence.COMPARE, Precedence.SHIFT))
    right_text = operand(right, chains=precedence in (Precedence.OR, Precedence.AND))
    return Code(f"{left_text} {symbol} {right_text}", precedence)


def conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    clear = condition.precedence in (Precedence.OR, Precedence.AND, Precedence.COMPARE)
    test = condition.text if clear else condition.within(Precedence.PREFIX)
    return Code(f"{test} ? {then.within(Precedence.OR)} : {otherwise}", Precedence.CONDITIONAL)


def tested(condition: Code) -> str:
    """For `if` and `while`, where g++ takes `i64(f(i8(a), i8(a))) > 0` for a faulty declaration of `f`."""
    return f"({condition})" if re.match(r"(\w+\(){3}", condition.text) else condition.text


def comment(text: str) -> str:
    """A line comment that no text can break out of, by a new line, a backslash or a trigraph."""
    safe = re.sub(r"[^ -~]|\\|(?<=\?)\?", "_", spelled(text))
    return f"// {safe}".rstrip()
