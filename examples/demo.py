"""Runs a photograph through `v1_encode`, checks it against SciPy and on simulators, and saves the results.

The default photograph is scikit-image's `astronaut`: NASA's portrait of Eileen Collins, which is in
the public domain. It comes in that package, so nothing is downloaded.
"""

# mypy: allow-untyped-calls, no-warn-return-any

import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import skimage.data
from PIL import Image, ImageOps
from scipy import ndimage  # type: ignore[import-untyped, unused-ignore]

import dslc
from dslc import Array2D, Array3D, f32
from v1_encode import PHASES, gabor_bank, v1_encode

LONGEST_SIDE = 1024  # the responses take 128 bytes for each pixel
TOLERANCE = 1e-5  # pixels lie between 0 and 1, and so do responses
PATCH = 40
SIMULATORS = ("cuda-sim", "hip-sim", "metal-sim", "tt-sim")
SUFFIXES = {"cuda": "cu", "hip": "hip", "metal": "metal", "tt": "tt.cpp", "cpu": "cpp"}


def load_photograph(path: Path | None) -> Array2D[f32]:
    """In shades of grey, from 0 for the darkest pixel to 1 for the brightest."""
    try:
        photograph = (
            Image.fromarray(skimage.data.astronaut()) if path is None else Image.open(path.expanduser())
        )
        with photograph:
            grey = ImageOps.exif_transpose(photograph).convert("F")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise click.ClickException(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    grey.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    pixels = np.asarray(grey)
    if not np.isfinite(pixels).all():
        raise click.ClickException(f"cannot use {path}: some of its pixels are infinite or NaN")
    return (pixels - pixels.min()) / (np.ptp(pixels) or f32(1))


def encode_with_scipy(image: Array2D[f32], filters: Array3D[f32]) -> Array3D[f32]:
    return np.maximum([ndimage.correlate(image, weights, mode="nearest") for weights in filters], 0)


def orientation_map(responses: Array3D[f32]) -> Image.Image:
    """Hue is the orientation that the neurons at each place favour, and brightness is their energy."""
    energy = np.square(responses).reshape(-1, PHASES, *responses.shape[1:]).sum(axis=1)
    # Orientation repeats every half turn, so each one votes at twice its angle.
    votes = np.exp(2j * np.pi * np.arange(len(energy)) / len(energy))
    hue = np.angle(np.tensordot(votes, energy, 1)) / (2 * np.pi) % 1
    strength = np.sqrt(energy.sum(axis=0))
    brightness = np.minimum(strength / max(np.percentile(strength, 98), 100 * TOLERANCE), 1) ** 0.75
    saturation = np.full_like(hue, 0.85)
    channels = [Image.fromarray((255 * plane).astype(np.uint8)) for plane in (hue, saturation, brightness)]
    return Image.merge("HSV", channels).convert("RGB")


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def encode_and_check(image: Array2D[f32], filters: Array3D[f32]) -> Array3D[f32]:
    padded = np.pad(image, filters.shape[1] // 2, mode="edge")
    responses = np.full((len(filters), *image.shape), np.nan, f32)
    expected = np.empty_like(responses)

    first, *later = (milliseconds(lambda: v1_encode(padded, filters, responses)) for _ in range(6))
    click.echo(f"  dslc  {min(later):8.1f} ms  (best of {len(later)}; the first call took {first:.0f} ms)")
    reference = milliseconds(lambda: np.copyto(expected, encode_with_scipy(image, filters)))
    click.echo(f"  SciPy {reference:8.1f} ms  (ndimage.correlate, which uses one core)")

    difference = np.abs(responses - expected).max()
    if not difference <= TOLERANCE:
        raise click.ClickException(f"dslc's result differs from SciPy's by {difference:.1e}")
    click.echo(
        f"The results agree within {difference:.1e}, and dslc is {reference / min(later):.0f}x as fast."
    )
    return responses


def check_on_simulators(image: Array2D[f32], filters: Array3D[f32], responses: Array3D[f32]) -> None:
    """On a patch from the middle, since a simulator runs one thread at a time and watches each access."""
    size = filters.shape[1]
    top, left = (max(extent - PATCH, 0) // 2 for extent in image.shape)
    expected = responses[:, top : top + PATCH, left : left + PATCH]
    _, height, width = expected.shape
    patch = np.pad(image, size // 2, mode="edge")[top:, left:][: height + size - 1, : width + size - 1].copy()
    click.echo(f"The emitted sources, run on simulators, on a patch of {width}x{height}:")
    for device in SIMULATORS:
        found = np.full((len(expected), height, width), np.nan, f32)
        try:
            v1_encode.on(device)(patch, filters, found)
        except dslc.DeviceError as error:
            click.echo(f"  {device:10} cannot run here: {error}")
            continue
        difference = np.abs(found - expected).max()
        if not difference <= TOLERANCE:
            raise click.ClickException(f"{device} differs from the CPU by {difference:.1e}")
        click.echo(f"  {device:10} agrees with the CPU within {difference:.1e}, with no race or stray access")


def save(responses: Array3D[f32], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    click.echo("Written:")
    orientation_map(responses).save(folder / "orientation.png")
    click.echo(f"  {folder / 'orientation.png'}: hue is orientation, brightness is energy")
    for target, suffix in SUFFIXES.items():
        path = folder / f"v1_encode.{suffix}"
        path.write_text(v1_encode.source(target), encoding="utf-8")
        click.echo(f"  {path}")


def save_report(image: Array2D[f32], filters: Array3D[f32], responses: Array3D[f32], folder: Path) -> None:
    padded = np.pad(image, filters.shape[1] // 2, mode="edge")
    path = v1_encode.report("cuda", padded, filters, responses).save(folder / "report.html")
    click.echo(f"  {path}: open it to see what the kernel would cost on each target")


@click.command()
@click.argument("photograph", required=False, type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", default="out", type=click.Path(path_type=Path), help="The folder to write to."
)
@click.option("--report/--no-report", default=True, help="Whether to write the report's page too.")
def main(photograph: Path | None, output: Path, report: bool) -> None:
    """Shows a PHOTOGRAPH to a model of primary visual cortex. One over 1024 pixels is scaled down."""
    image, filters = load_photograph(photograph), gabor_bank()
    (height, width), (count, size, _) = image.shape, filters.shape
    click.echo(f"v1_encode: {count} Gabor filters of {size}x{size}, on a photograph of {width}x{height}")
    try:
        responses = encode_and_check(image, filters)
        check_on_simulators(image, filters, responses)
        save(responses, output)
        if report:
            save_report(image, filters, responses, output)
    except (dslc.Error, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
