"""Turns the user's names into C identifiers that are safe and unique, changing as few as it can."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

from dslc.ir.ops import OPS
from dslc.ir.types import DTYPES

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default defined delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq
    private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast std struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = """
    assert errno i386 linux offsetof stderr stdin stdout unix BIG_ENDIAN BUFSIZ BYTE_ORDER DOMAIN EDOM EOF
    ERANGE INFINITY LITTLE_ENDIAN MAXFLOAT NAN NDEBUG NULL OVERFLOW UNDERFLOW
    math_errhandling memcpy CUDARTAPI L_ctermid L_cuserid L_tmpnam NFDBITS NZERO P_tmpdir WCONTINUED WEXITED
    WNOHANG WNOWAIT WSTOPPED WUNTRACED
"""
_LIBM = [name + suffix for op in OPS.values() if (name := op.libm) for suffix in ("", "f")]
_WORDS = frozenset([*_KEYWORDS.split(), *_MACROS.split(), *_LIBM])

_MACRO_FAMILIES = re.compile(
    r"(M|FP|FLT|DBL|LDBL|HUGE|MATH|SEEK|EXIT|CLOCKS?)_[A-Z0-9_]*[A-Z0-9]|[A-Z0-9_]+_(MIN|MAX|BIT)"
    r"|M_[A-Z0-9_]*[A-Z0-9](l|f|f\d+x?)|SNAN(L|F|F\d+X?)?"
)
# The names of types and of helpers.
_ENDS_IN_DTYPE = re.compile(rf"(\w+_)?({'|'.join(DTYPES)})(x\d+)?")
_LETTER = re.compile(r"(GREEK|LATIN) (?:(?!WITH )[A-Z]+ )*([A-Z]+)(?: WITH .*)?")


def is_reserved_in_cpp(name: str) -> bool:
    return name in _WORDS or bool(_MACRO_FAMILIES.fullmatch(name) or _ENDS_IN_DTYPE.fullmatch(name))


def identifier(text: str) -> str:
    """ASCII, with none of the leading or doubled underscores that C++ keeps for itself."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", spelled(text)).lstrip("_")
    return name if name[:1].isalpha() else f"v{name}"


def spelled(text: str) -> str:
    """With its letters in ASCII: `größe` is `grosse`, `π` is `pi`, and others go by their numbers."""
    return "".join(map(_in_ascii, unicodedata.normalize("NFKD", text).replace("ß", "ss")))


def _in_ascii(char: str) -> str:
    if unicodedata.combining(char):
        return ""
    if char.isascii() or not f"a{char}".isidentifier():
        return char
    if named := _LETTER.fullmatch(unicodedata.name(char, "")):
        return named[2].capitalize() if named[1] == "LATIN" and char.isupper() else named[2].lower()
    return f"u{ord(char):x}"


class Names:
    """The names in use in nested scopes. No name hides another."""

    def __init__(self, is_reserved: Callable[[str], bool], taken: Iterable[str] = ()) -> None:
        self._is_reserved = is_reserved
        self._visible = dict.fromkeys(taken)

    def fresh(self, hint: str, avoid: frozenset[str] = frozenset()) -> str:
        name = identifier(hint)
        stem = name.rstrip("_")
        first = [name, f"{stem}_", f"{stem.lower()}_"] if self._is_reserved(name) else [name]
        # A family of reserved names may hold every numbered one, so those start from lower case.
        stem = stem.lower() if self._is_reserved(f"{stem}_2") else stem
        stem = f"v_{stem}" if self._is_reserved(f"{stem}_2") else stem
        candidates = chain(first, (f"{stem}_{n}" for n in count(2)))
        name = next(c for c in candidates if not (c in self._visible or c in avoid or self._is_reserved(c)))
        self._visible[name] = None
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = len(self._visible)
        yield
        while len(self._visible) > outer:
            self._visible.popitem()
