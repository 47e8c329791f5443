"""Runs arrays of more than 2**31 elements through each simulator. It takes minutes, and 7 GB."""

import os

import numpy as np

from dslc import kernel, parallel, u8
from dslc.runtime.devices import usable_devices


@kernel
def fill(out):
    for i in parallel(len(out)):
        out[i] = 1


@kernel
def pick(x, out):
    for i in parallel(4):
        out[i] = x[i * 700_000_000]


if __name__ == "__main__":
    os.environ["DSLC_WATCH"] = "0"  # watching would take 48 bytes for each element
    for device in usable_devices()[1:]:
        array, picked = np.zeros(2**31 + 8, u8), np.zeros(4, u8)
        fill.on(device)(array)
        assert array.all(), device
        array[::700_000_000] = 1, 2, 3, 4
        pick.on(device)(array, picked)
        assert picked.tolist() == [1, 2, 3, 4], device
        print(f"{device}: right", flush=True)
