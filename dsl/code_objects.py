"""A code object, with those of the functions inside it."""

from collections.abc import Iterator
from types import CodeType


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def moved(code: CodeType, file: str, lines: int = 0) -> CodeType:
    """As if it stood in `file`, that many `lines` further down."""
    constants = (moved(each, file, lines) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(
        co_filename=file, co_firstlineno=code.co_firstlineno + lines, co_consts=tuple(constants)
    )
