"""Every kernel in examples/, for the tests that cover them all."""

import importlib
from pathlib import Path

from saxpy import saxpy

ROOT = Path(__file__).parent.parent
_TESTED_APART = {"demo", "train_rmsnorm", "v1_on_dask"}
FILES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in _TESTED_APART)
# What these compile to depends on their arguments' formats and sizes. gpu/products tests them.
_NEED_ARGUMENTS = {"attention", "quantized"}
KERNELS = {
    name: value
    for path in FILES
    if path.stem not in _NEED_ARGUMENTS
    for name, value in vars(importlib.import_module(path.stem)).items()
    if isinstance(value, type(saxpy))
}
BLOCKS = {"transpose": (32, 32), "warp_reduce": 256, "block_scan": 256, "tiled_matmul": (16, 16)}
KERNELS |= {name: KERNELS[name][1, block] for name, block in BLOCKS.items()}
