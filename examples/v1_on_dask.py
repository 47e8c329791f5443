"""`v1_encode` over a chunked image, on a Dask cluster. Give a scheduler's address, or it starts its own."""

# mypy: allow-untyped-calls, no-warn-return-any

import sys

import dask.array as da
import numpy as np
from distributed import Client

from dslc import Array2D, Array3D, f32
from v1_encode import gabor_bank, v1_encode

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def encode(image: da.Array, filters: Array3D[f32]) -> da.Array:
    """The responses at every pixel, with the image mirrored at its edges. The filters' extents are odd."""
    count, rows, columns = filters.shape

    def encode_chunk(chunk: Array2D[f32]) -> Array3D[f32]:
        out = np.empty((count, chunk.shape[0] - rows + 1, chunk.shape[1] - columns + 1), f32)
        v1_encode(chunk, filters, out)  # which travels with its source, and is compiled by each worker
        return out

    return image.map_overlap(
        encode_chunk,
        depth=(rows // 2, columns // 2),
        boundary="reflect",
        trim=False,  # the kernel has used up the margins
        allow_rechunk=False,
        new_axis=0,
        chunks=((count,), *image.chunks),
        meta=np.empty((0, 0, 0), f32),
    )


if __name__ == "__main__":
    with Client(sys.argv[1]) if sys.argv[1:] else Client(n_workers=2, threads_per_worker=1, **LOOPBACK):
        noise = da.random.default_rng(0).random((4096, 4096), dtype=f32, chunks=1024)
        means = encode(noise, gabor_bank(orientations=4)).mean(axis=(1, 2)).compute()
    print("mean response of each filter:", means.round(4))
