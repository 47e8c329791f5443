"""RMSNorm of more rows than the device can hold: while one piece is computed, others are copied.

Run it as `python examples/overlap.py cuda`. Nothing here waits or orders by hand: each stream's work runs in
turn, and streams wait for each other only where they use the same memory.
"""

import sys
from itertools import cycle

import numpy as np

import dslc
from dslc import DeviceArray, f32
from rmsnorm import rmsnorm

STREAMS = 3  # for a copy in, a kernel and a copy out


def rmsnorm_in_pieces(x: DeviceArray, weight: DeviceArray, out: DeviceArray, piece_rows: int) -> None:
    """`x` and `out` are in pinned memory, which the device copies while the host goes on."""
    d = weight.device
    streams = cycle([d.stream() for _ in range(STREAMS)])
    for start in range(0, len(x), piece_rows):
        rows = slice(start, start + piece_rows)
        with next(streams):
            piece = d.array(x[rows])
            normed = d.empty(piece.shape, f32)  # the pool hands the same few blocks round
            rmsnorm(piece, weight, normed)  # type: ignore[arg-type]  # its annotations are NumPy's
            out[rows] = normed


def main(device: str = "cpu", rows: int = 4096, columns: int = 1024) -> None:
    d = dslc.device(device)
    x, out = (d.empty((rows, columns), f32, memory="pinned") for _ in range(2))
    np.random.default_rng(0).standard_normal(dtype=f32, out=x.numpy(copy=False))
    weight = d.array(np.ones(columns, f32))

    for _ in range(2):  # the first time compiles, and fills the pool
        start = d.event()
        rmsnorm_in_pieces(x, weight, out, rows // 16)
        result = out.numpy(copy=False)
        seconds = d.event().seconds_since(start)
    print(f"mean square {np.square(result).mean():.3f}, in {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cpu")
