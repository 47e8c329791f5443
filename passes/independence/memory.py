"""Finds the arrays in which two iterations of a loop may meet, and says where in the user's terms."""

from dslc.ir import visit
from dslc.ir.nodes import Array, Expr, Load, Op, Program, Var
from dslc.ir.printer import print_expression
from dslc.passes.independence.footprints import Footprints, Touch
from dslc.passes.independence.names import Names
from dslc.passes.independence.rewriting import Draft, OrderMatters


class Memory:
    def __init__(self, program: Program, footprints: Footprints) -> None:
        self._footprints = footprints
        self.names = Names(program)

    def conflicts(self, draft: Draft, outermost: Var) -> dict[Array, OrderMatters]:
        """The arrays in which two iterations may meet, by one name."""
        loop, found = draft.loop, dict[Array, OrderMatters]()
        for writes, others in self._footprints.pairs(loop):
            write, other = writes[0], others[0]
            array = write.array
            if array is other.array:
                if self.names.aliases.may_overlap_itself(array):
                    raise OrderMatters(f"the elements of `{array.name}` may overlap", write.access.stmt.at)
                if array not in found and not self._footprints.never_meet(loop, writes, others, outermost):
                    found[array] = _meeting(write, other)
            elif guard := self.names.lenient_guard(array, other.array):
                if not self._footprints.never_meet(loop, writes, others, outermost):
                    draft.tightened.add(guard)
            elif not self.names.are_apart(array, other.array, loop):
                reason = f"`{array.name}` and `{other.array.name}` may share memory"
                raise OrderMatters(reason, write.access.stmt.at)
        return found


def _meeting(write: Touch, other: Touch) -> OrderMatters:
    written = _spelling(write)
    if other.access.writes:
        reason = f"two iterations may write the same element, as `{written}`"
    elif other.access.indices == write.access.indices:
        reason = f"two iterations may read and write the same element, as `{written}`"
    else:
        reason = f"one iteration may read as `{_spelling(other)}` what another writes as `{written}`"
    return OrderMatters(reason, other.access.stmt.at)


def _spelling(touch: Touch) -> str:
    """As in the user's code, with `...` for an index that only the compiler has a name for."""

    def spelt(index: Expr) -> str:
        index = visit.rewrite(index, _as_written)
        parts = list(visit.subexpressions(index))
        is_own = not any(
            isinstance(part, Load) or (isinstance(part, Var) and part.temporary) for part in parts
        )
        return print_expression(index) if is_own else "..."

    return f"{touch.array.name}[{', '.join(map(spelt, touch.access.indices)) or '()'}]"


def _as_written(node: Expr) -> Expr:
    if not isinstance(node, Op):
        return node
    return node.args[0] if node.name in ("wrap_index", "cast") else Op(node.name, node.args, node.dtype)
