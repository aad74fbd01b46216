"""Holographic phase frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from leukos import _convert, _leukos
from leukos._convert import AnyPath, Source
from leukos.errors import InputError, SettingError


def measure(
    frames: Source,
    masks: ArrayLike | None = None,
    *,
    pixel_size: float | None = None,
    wavelength: float | None = None,
    background: AnyPath = "auto",
    features: str = "all",
    sample_by: str | None = None,
    **options: object,
) -> pd.DataFrame:
    """One row for each object in phase frames.

    `frames` is files or folders, or an array of (rows, columns) or (frames, rows, columns), in radians. An array
    needs `pixel_size` in µm and `wavelength` in nm. Contiguous float32 is not copied.

    `masks` has the frames' shape, and holds 0 for the background and a number for each object, as Cellpose gives
    them. Each number's largest piece is measured, with its holes filled, and the column `mask_label` says which it was.
    """
    words = _convert.words(
        pixel_size=pixel_size, wavelength=wavelength, background=background, features=features, **options
    )
    paths, frames = _convert.listed(frames)
    if paths is not None and masks is None:
        columns, skipped = _leukos.measure_files(paths, sample_by, words)
        _convert.warn_of(skipped)
        return _convert.frame(columns)
    if sample_by is not None or (paths is not None and len(paths) > 1):
        raise SettingError("masks and arrays are of one capture\n  give one, and leave out sample_by")
    source = phase_array(np.asanyarray(frames), options) if paths is None else paths[0]
    return _convert.frame(_leukos.measure_stack(source, None if masks is None else _labels(masks), words))


def phase_array(frames: NDArray[np.generic], options: dict[str, object]) -> NDArray[np.float32]:
    is_scaled = options.get("phase_scale") is not None or options.get("phase_unit") == "nm"
    if frames.dtype.kind != "f" and not (frames.dtype.kind in "ui" and is_scaled):
        raise InputError(f"the array holds {frames.dtype}, not phase\n  give floats, or whole numbers with phase_scale")
    return _convert.stack(frames, np.float32)


def _labels(masks: ArrayLike) -> NDArray[np.uint32]:
    given = np.asarray(masks)
    if given.dtype.kind not in "uif" or not np.array_equal(given, labels := np.nan_to_num(given).astype(np.uint32)):
        raise InputError(
            "the masks are not labels\n  give 0 for the background, and a whole number above it for each object"
        )
    return _convert.stack(labels, np.uint32)


def simulate(
    output: AnyPath, *, cells: int = 3000, faults: float = 0.2, kinds: Sequence[str] = (), seed: int = 0
) -> pd.DataFrame:
    """Writes a simulated flow capture (.tif, .npz or .npy), and returns its ground truth, which also lies beside it."""
    return pd.read_csv(Path(_leukos.simulate(output, cells, faults, kinds, seed)))
