"""A model of primary visual cortex: a bank of oriented Gabor filters, then ReLU."""

import numpy as np

from dslc import Array2D, Array3D, Array4D, f32, kernel, parallel

PHASES = 4  # filters for each orientation: bright and dark bars, rising and falling edges


@kernel
def v1_encode(image: Array2D[f32], filters: Array3D[f32], out: Array3D[f32]) -> None:
    """One neuron for each filter at each place where it fits inside the image."""
    count, rows, columns = filters.shape
    for f, y, x in parallel(count, out.shape[1], out.shape[2]):
        response = 0.0
        for u in range(rows):
            for v in range(columns):
                response += filters[f, u, v] * image[y + u, x + v]
        out[f, y, x] = max(response, 0)


@kernel
def v1_encode_dense(stimulus: Array2D[f32], weights: Array4D[f32], out: Array2D[f32]) -> None:
    """A sheet of neurons, each with its own weight for every pixel of the stimulus."""
    for y, x in parallel(out.shape[0], out.shape[1]):
        response = 0.0
        for u, v in parallel(stimulus.shape[0], stimulus.shape[1]):
            response += weights[y, x, u, v] * stimulus[u, v]
        out[y, x] = max(response, 0)


def gabor_bank(orientations: int = 8, size: int = 9) -> Array3D[f32]:
    """`PHASES` filters for each orientation, from horizontal stripes round anticlockwise."""
    angle = np.arange(orientations).reshape(-1, 1, 1, 1) * np.pi / orientations
    phase = np.arange(PHASES).reshape(-1, 1, 1) * 2 * np.pi / PHASES
    y, x = np.indices((size, size)) - (size - 1) / 2
    wavelength, width = size / 2, size / 5

    envelope = np.exp(-(x**2 + y**2) / (2 * width**2))
    envelope /= envelope.sum()
    stripes = np.cos(2 * np.pi * (x * np.sin(angle) + y * np.cos(angle)) / wavelength + phase)
    stripes -= (stripes * envelope).sum(axis=(2, 3), keepdims=True)  # even light gives no response
    bank: Array3D[f32] = (envelope * stripes).reshape(-1, size, size).astype(f32)
    return bank


if __name__ == "__main__":
    filters = gabor_bank(orientations=4)
    upright_bar = np.zeros((64, 64), f32)
    upright_bar[:, 31:34] = 1

    responses = np.empty((len(filters), 56, 56), f32)
    v1_encode(upright_bar, filters, responses)
    for degrees, group in zip(range(0, 180, 45), np.split(responses, 4), strict=True):
        print(f"strongest response at {degrees:3} degrees: {group.max():.3f}")

    weights = np.random.default_rng(0).standard_normal((64, 64, 64, 64), f32)
    sheet = np.empty((64, 64), f32)
    v1_encode_dense(upright_bar, weights, sheet)
    print(f"with random dense weights, {np.count_nonzero(sheet)} of {sheet.size} neurons fire")
