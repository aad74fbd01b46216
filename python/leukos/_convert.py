"""Python's values to what the Rust library takes, and back."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from leukos.errors import InputError, SkippedFilesWarning

AnyPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]
Source: TypeAlias = Paths | ArrayLike | Iterable[ArrayLike]


def words(**options: object) -> list[str]:
    """Keyword arguments as the command's options. `None` and `False` are left out, and a list repeats its option."""
    line = []
    for name, value in options.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, bool | np.bool_):
            line += [option] * bool(value)
        elif name == "shape" and isinstance(value, tuple | list):
            line.append(f"{option}={'x'.join(map(str, value))}")
        elif value is not None:
            line += [f"{option}={item}" for item in (value if isinstance(value, list | tuple) else [value])]
    return line


def listed(source: Source) -> tuple[list[AnyPath] | None, Any]:
    """The paths, if that is what `source` holds, and `source` in a form that can be read again."""
    if isinstance(source, str | os.PathLike):
        return [source], source
    is_numeric = hasattr(source, "__array__") and np.asarray(source).dtype.kind not in "OU"
    if is_numeric or not isinstance(source, Iterable):
        return None, source
    items: list[Any] = list(source)
    return (items if items and all(isinstance(item, str | os.PathLike) for item in items) else None), items


def paths(source: Paths) -> list[AnyPath]:
    return [source] if isinstance(source, str | os.PathLike) else list(source)


def contiguous(array: ArrayLike, dtype: type[np.generic]) -> NDArray[Any]:
    """The array itself where it is already so. Masked values become NaN."""
    if isinstance(array, np.ma.MaskedArray) and dtype is np.float32:
        array = np.ma.filled(array.astype(dtype), np.nan)
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def stack(array: ArrayLike, dtype: type[np.generic]) -> NDArray[Any]:
    frames = contiguous(array, dtype)
    if frames.ndim not in (2, 3):
        raise InputError(f"the array has the shape {frames.shape}\n  give (rows, columns) or (frames, rows, columns)")
    return frames[None] if frames.ndim == 2 else frames


def is_one_picture(images: Any) -> bool:
    return hasattr(images, "__array__") and np.ndim(images) < 4


def pictures(images: Any) -> list[NDArray[np.uint8]]:
    return [picture(image) for image in ([images] if is_one_picture(images) else images)]


def picture(image: ArrayLike) -> NDArray[np.uint8]:
    """Floats are from 0 to 1, or to 255. Integers past 255 have 10, 12, 14 or 16 bits. Alpha lets white through."""
    array = np.asarray(image)
    if array.ndim != 3 or array.shape[2] not in (3, 4) or not array.size or array.dtype.kind not in "uif":
        raise InputError(
            f"the picture is {array.dtype} of shape {array.shape}\n"
            "  give numbers as (rows, columns, 3), in the order red, green, blue"
        )
    if array.dtype != np.uint8 or array.shape[2] == 4:
        brightest = array[..., :3].max()
        scales = [1.0] * (array.dtype.kind == "f") + [255, 1023, 4095, 16383, 65535]
        full = next((scale for scale in scales if brightest <= scale * (1.05 if scale == 1 else 1)), None)
        if full is None or array.min() < -0.05 * full:
            raise InputError("the picture holds values that are no colours\n  give them from 0 to 1, or from 0 to 255")
        colours = (array / full).clip(0, 1)
        array = np.rint(255 * (1 - (1 - colours[..., :3]) * (colours[..., 3:] if array.shape[2] == 4 else 1)))
    return contiguous(array, np.uint8)


def frame(columns: Sequence[tuple[str, str, bytearray, list[str]]]) -> pd.DataFrame:
    """Columns that can lack a value get pandas's nullable types only where one is missing."""
    series: dict[str, Any] = {}
    for name, kind, buffer, texts in columns:
        values = np.frombuffer(buffer)
        missing = np.isnan(values)
        if kind == "REAL":
            series[name] = values.astype(np.float32)
            continue
        whole = np.where(missing, -1, values).astype(np.int64)
        if kind == "TEXT":
            series[name] = np.array([*texts, None], object)[whole]
        elif kind == "BOOLEAN":
            series[name] = pd.arrays.BooleanArray(whole == 1, missing) if missing.any() else whole == 1
        else:
            series[name] = pd.arrays.IntegerArray(whole, missing) if missing.any() else whole
    return pd.DataFrame(series, copy=False)


def warn_of(skipped: Sequence[tuple[str, str]]) -> None:
    if skipped:
        causes = "\n".join(cause for _, cause in skipped[:5])
        warnings.warn(f"{len(skipped)} of the files could not be used:\n{causes}", SkippedFilesWarning, stacklevel=3)
