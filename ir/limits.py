"""How large a kernel or an IR file may be. docs/limits.md lists the same figures."""

from dataclasses import dataclass

from dslc.ir.errors import CompileError, Location


@dataclass(frozen=True, slots=True)
class Limit:
    """`excess` says what is wrong, with `{}` for the figure."""

    most: int
    excess: str
    fix: str

    def check(self, amount: int, at: Location | None) -> None:
        if amount > self.most:
            raise self.refusal(at)

    def refusal(self, at: Location | None) -> CompileError:
        return CompileError(f"{self.excess.format(f'{self.most:,}')}, which is the limit", at, self.fix)


SIZE = Limit(
    200_000,
    "with its calls inlined and its tuples unrolled, this kernel has more than {} statements and expressions",
    "loop over a range or an array instead, or split the kernel",
)
SYNTAX_DEPTH = Limit(
    500,
    "statements and expressions nest more than {} deep here",
    "split a long expression into statements",
)
# A GPU's plan is printed as Python, which takes 100 levels of indentation and 20 loops. Passes add a few.
BLOCK_DEPTH = Limit(
    64,
    "branches and loops nest more than {} deep here",
    "each `elif` is a level, and so is each early exit from a helper or from a loop over a tuple: "
    "look the value up in an array, or loop over one",
)
LOOP_DEPTH = Limit(16, "loops nest more than {} deep here", "count through several axes in one loop")
CALL_DEPTH = Limit(64, "calls nest more than {} deep here", "write the repetition as a loop")
TUPLE_DEPTH = Limit(32, "tuples nest more than {} deep here", "use a flat tuple, or an array")
TUPLE_ITEMS = Limit(10_000, "this tuple has more than {} items in all", "use an array")
INTEGER_BITS = Limit(
    4096, "this constant has more than {} bits", "use a float, or pow(base, exponent, modulus)"
)
TEXT_LENGTH = Limit(10_000, "this text has more than {} characters", "shorten it, or print it in parts")
RANK = Limit(16, "this has more than {} axes", "reshape the array to join some of them")
NUMBERS = Limit(256, "this kernel takes more than {} numbers", "pass them in an array")
# Each written array is tested against every other for overlap, and the C++ compiler is slow over that.
ARRAYS = Limit(64, "this kernel takes more than {} arrays", "stack some of them into one")
LAUNCH_BYTES = Limit(
    32_764,
    "the arguments of this launch take more than {} bytes",
    "pass fewer arrays or axes, compute the scalars inside the loop, or split the loop",
)

IR_LENGTH = Limit(1 << 24, "this IR has more than {} characters", "split the program")
IR_DEPTH = Limit(500, "this IR nests more than {} deep", "name the inner parts with `let`")
