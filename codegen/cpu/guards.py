"""The tests of a program's guards, in the entry.

A contiguous array needs only a line about its extents. The loops that serve any strides would
add half as much again to the time that a small kernel takes to compile.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

from dslc.codegen.cpu import words
from dslc.codegen.printer import Printer
from dslc.codegen.syntax import Code, Precedence, binary, call, prefix
from dslc.ir.nodes import Array, Disjoint, Guard, Holds, Program, Small, Symbol, Var
from dslc.ir.strides import SMALL_EXTENT
from dslc.ir.types import Layout
from dslc.ir.visit import symbols

_LIMIT = Code(f"1 << {SMALL_EXTENT.bit_length() - 1}", Precedence.SHIFT)

_ARGUMENT = """
    // An array as it arrives, for the guards.
    struct Argument {
      const Word* words;
      int rank;
      u64 size;  // of an element

      u64 extent(int axis) const { return words[1 + axis]; }
      i64 stride(int axis) const { return i64(words[1 + rank + axis]); }
      u64 step(int axis) const { return stride(axis) < 0 ? -u64(stride(axis)) : u64(stride(axis)); }
      u64 reach(int axis) const { return extent(axis) ? step(axis) * (extent(axis) - 1) : 0; }
    };
"""
_SPAN = """
    // The addresses between which an array lies.
    struct Span {
      u64 begin, end;
    };
"""
_FUNCTIONS = {
    "overlap": """
    static inline bool overlap(Span a, Span b) {
      return (a.begin > b.begin ? a.begin : b.begin) < (a.end < b.end ? a.end : b.end);
    }
    """,
    "span_of": """
    static Span span_of(const Argument& a) {
      Span span = {a.words[0], a.words[0] + a.size};
      for (int axis = 0; axis < a.rank; ++axis) {
        if (a.extent(axis) == 0) return {0, 0};
        if (a.stride(axis) < 0) span.begin -= a.reach(axis);
        if (a.stride(axis) > 0) span.end += a.reach(axis);
      }
      return span;
    }
    """,
    "are_same_view": """
    static bool are_same_view(const Argument& a, const Argument& b) {
      for (int axis = 0; axis < a.rank; ++axis) {
        if (a.extent(axis) != b.extent(axis)) return false;
        if (a.extent(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
      }
      return a.words[0] == b.words[0];
    }
    """,
    "interleave": """
    // Whether two arrays keep to different parts of every so many bytes, as the columns of a table do.
    static bool interleave(const Argument& a, const Argument& b) {
      const Argument* both[] = {&a, &b};
      for (int n = 0; n < a.rank + b.rank; ++n) {
        const i64 period = n < a.rank ? a.step(n) : b.step(n - a.rank);
        if (period <= 0) continue;
        i64 start[2], size[2];
        for (int side = 0; side < 2; ++side) {
          const Argument& array = *both[side];
          start[side] = array.words[0], size[side] = array.size;
          for (int axis = 0; axis < array.rank; ++axis) {
            if (array.stride(axis) % period == 0) continue;
            if (array.stride(axis) < 0) start[side] -= array.reach(axis);
            size[side] += array.reach(axis);
          }
        }
        const i64 gap = ((start[1] - start[0]) % period + period) % period;
        if (size[0] <= gap && gap <= period - size[1]) return true;
      }
      return false;
    }
    """,
    "has_distinct_elements": """
    // Each axis must step over everything that the axes with shorter steps reach.
    static bool has_distinct_elements(const Argument& a) {
      bool distinct = true;
      for (int axis = 0; axis < a.rank; ++axis) {
        if (a.extent(axis) == 0) return true;
        u64 inner = a.size;
        for (int other = 0; other < a.rank; ++other) {
          if (other != axis && a.step(other) <= a.step(axis)) inner += a.reach(other);
        }
        if (a.extent(axis) > 1 && a.step(axis) < inner) distinct = false;
      }
      return distinct;
    }
    """,
    "is_small": f"""
    // Whether 32 bits do for every index. Strides count in `unit` bytes.
    static bool is_small(const Argument& a, u64 unit) {{
      const u64 limit = {_LIMIT};
      u64 reach = 0;
      for (int axis = 0; axis < a.rank; ++axis) {{
        if (a.extent(axis) >= limit || a.step(axis) >= limit * unit) return false;
        reach += a.reach(axis);
        if (reach >= limit * unit) return false;
      }}
      return true;
    }}
    """,
}


class Guards:
    def __init__(self, out: Printer, program: Program) -> None:
        self._out = out
        self._shapes = {param.symbol: param.shape for param in program.params}
        self._offsets = dict(zip(self._shapes, words.offsets(program.params), strict=True))
        self._arguments: dict[Array, str] = {}
        self._spans: dict[Array, str] = {}
        self.tested = [guard for guard in program.guards if not _holds_by_type(guard)]

    def unpacked_symbols(self) -> Iterator[Symbol]:
        """What the tests read from variables, and not from the words."""
        for guard in self.tested:
            if isinstance(guard, Holds):
                yield from symbols(guard.condition)
            elif isinstance(guard, Small):
                yield from self._shapes[guard.array] if _is_contiguous(guard.array) else ()
            elif isinstance(guard, Disjoint):
                for array in filter(_is_contiguous, (guard.first, guard.second)):
                    yield from self._description(array)

    def test(self, guard: Guard) -> None:
        self._out.line(f"if ({self._failure(guard)}) return status_guard_failed;")

    def _failure(self, guard: Guard) -> Code:
        if isinstance(guard, Holds):
            return self._out.negation(guard.condition)
        if isinstance(guard, Small):
            return self._is_large(guard.array)
        assert isinstance(guard, Disjoint), "only a GPU's passes ask for alignment"
        first, second = guard.first, guard.second
        if first is second:
            return prefix("!", self._call("has_distinct_elements", self._argument(first)))
        overlap = self._call("overlap", self._span(first), self._span(second))
        if not (_is_contiguous(first) and _is_contiguous(second)):
            apart = self._call("interleave", self._argument(first), self._argument(second))
            overlap = binary(overlap, "&&", prefix("!", apart))
        if guard.or_same and (first.dtype, first.type.rank) == (second.dtype, second.type.rank):
            return binary(overlap, "&&", self._differ(first, second))
        return overlap

    def _is_large(self, array: Array) -> Code:
        if not _is_contiguous(array):
            return prefix("!", self._call("is_small", self._argument(array), array.type.stride_unit))
        shape = self._shapes[array]
        # An extent of zero would hide the others from their product, so each stride and extent counts.
        sizes = [self._product(shape[axis:]) for axis in range(len(shape))]
        sizes += map(self._out.expr, shape[:-1])
        return binary(_joined("|", sizes), ">=", _LIMIT)

    def _differ(self, first: Array, second: Array) -> Code:
        if not (_is_contiguous(first) and _is_contiguous(second)):
            return prefix("!", self._call("are_same_view", self._argument(first), self._argument(second)))
        sides = ([Code(self._out.name(s)) for s in self._description(a)] for a in (first, second))
        return _joined("||", [binary(a, "!=", b) for a, b in zip(*sides, strict=True)])

    def _description(self, contiguous: Array) -> list[Symbol]:
        return [contiguous, *self._shapes[contiguous]]

    def _span(self, array: Array) -> str:
        if array not in self._spans:
            out, shape = self._out, self._shapes[array]
            out.dialect.helpers.require("Span", _SPAN)
            if _is_contiguous(array):
                count = self._product(shape) if shape else 1
                value = f"{{u64({out.name(array)}), u64({out.name(array)} + {count})}}"
            else:
                value = self._call("span_of", self._argument(array)).text
            self._spans[array] = out.fresh(f"{array.name}_span")
            out.line(f"const Span {self._spans[array]} = {value};")
        return self._spans[array]

    def _argument(self, array: Array) -> str:
        if array not in self._arguments:
            self._out.dialect.helpers.require("Argument", _ARGUMENT)
            self._arguments[array] = self._out.fresh(f"{array.name}_words")
            fields = f"arguments + {self._offsets[array]}, {array.type.rank}, sizeof({array.dtype})"
            self._out.line(f"const Argument {self._arguments[array]} = {{{fields}}};")
        return self._arguments[array]

    def _product(self, extents: Sequence[Var]) -> Code:
        """It cannot overflow: NumPy makes no array whose extents, leaving out zeros, would."""
        return _joined("*", list(map(self._out.expr, extents)))

    def _call(self, function: str, *args: str | int) -> Code:
        return call(self._out.dialect.helpers.require(function, _FUNCTIONS[function]), *args)


def _is_contiguous(array: Array) -> bool:
    return array.type.layout is Layout.CONTIGUOUS


def _holds_by_type(guard: Guard) -> bool:
    if isinstance(guard, Small):
        return guard.array.type.rank == 0
    return isinstance(guard, Disjoint) and guard.first is guard.second and _is_contiguous(guard.first)


def _joined(symbol: str, operands: Sequence[Code]) -> Code:
    return reduce(lambda left, right: binary(left, symbol, right), operands)
