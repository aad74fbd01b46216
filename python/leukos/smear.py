"""Stained cells.

Pictures are files or folders, one RGB array of (rows, columns, 3), or several such arrays. `model` is a
file from `train`; without one, the built-in model is used.
"""

import contextlib
import csv
import functools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leukos import _convert, _leukos
from leukos._convert import AnyPath, Source
from leukos.errors import InputError, SettingError


@functools.lru_cache(maxsize=2)
def _opened(model: str | None, stamp: object) -> _leukos.Classifier:
    return _leukos.Classifier(model)


def _classifier(model: AnyPath | None) -> _leukos.Classifier:
    """A model stays open until its file changes or the process forks."""
    status = os.stat(model) if model is not None and os.path.exists(model) else None
    return _opened(
        None if model is None else os.fspath(model), (os.getpid(), status and (status.st_ino, status.st_mtime_ns))
    )


def _pictures(images: Source) -> list[AnyPath] | list[NDArray[np.uint8]]:
    paths, images = _convert.listed(images)
    return _convert.pictures(images) if paths is None else paths


def classify(images: Source, *, model: AnyPath | None = None, sample_by: str | None = None) -> pd.DataFrame:
    """One row for each picture of one cell: its class or `unidentified`, probabilities, shape and screening."""
    columns, skipped = _classifier(model).classify(_pictures(images), sample_by)
    _convert.warn_of(skipped)
    return _convert.frame(columns)


def embed(images: Source, *, model: AnyPath | None = None) -> NDArray[np.float32]:
    """The network's last features, at length 1: a row for each picture of one cell, with NaN where none is found."""
    rows, width, skipped = _classifier(model).embed(_pictures(images))
    _convert.warn_of(skipped)
    return np.frombuffer(rows, np.float32).reshape(-1, width)


def segment(
    images: Source, *, model: AnyPath | None = None, method: str = "learned", crops: bool = False
) -> NDArray[np.uint8] | list[NDArray[np.uint8]]:
    """Masks at the pictures' sizes: 255 nucleus, 128 cytoplasm, 0 elsewhere.

    One array or file gives one mask, and others a list. `crops` outlines only the cell in the middle.
    `method="paper"` thresholds a picture of one cell, for its nucleus alone.
    """
    if method not in ("learned", "paper"):
        raise SettingError(f"{method} is no method\n  choose learned or paper")
    pictures = _pictures(images)
    found = _leukos.threshold(pictures) if method == "paper" else _classifier(model).segment(pictures, crops)
    masks = [np.frombuffer(levels, np.uint8).reshape(height, width) for height, width, levels in found]
    is_one = (
        os.path.isfile(images)
        if isinstance(images, str | os.PathLike)
        else _convert.is_one_picture(images) and not isinstance(pictures[0], str | os.PathLike)
    )
    return masks[0] if is_one else masks


@contextlib.contextmanager
def _datasets(data: Source, labels: Iterable[object] | None) -> Iterator[list[AnyPath]]:
    """With labels, the pictures become a table in a temporary folder."""
    if labels is None:
        paths, _ = _convert.listed(data)
        if paths is None:
            raise InputError("the pictures have no labels\n  give labels, or a folder of class folders")
        yield paths
        return
    pictures, names = _pictures(data), list(labels)
    if len(pictures) != len(names):
        raise InputError(f"there are {len(pictures)} pictures and {len(names)} labels\n  give one label for each")
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "pictures.csv").open("w", newline="", encoding="utf-8") as table:
            rows = csv.writer(table)
            rows.writerow(["path", "label"])
            for index, (picture, name) in enumerate(zip(pictures, names, strict=True)):
                path = (
                    Path(picture).absolute() if isinstance(picture, str | os.PathLike) else Path(folder, f"{index}.png")
                )
                if isinstance(picture, np.ndarray):
                    _leukos.write_picture(picture, path)
                rows.writerow([path, name])
        yield [table.name]


def train(
    data: Source,
    output: AnyPath,
    *,
    labels: Iterable[object] | None = None,
    from_model: AnyPath | None = None,
    arch: str | None = None,
    epochs: int | None = None,
    validation: float | None = None,
    group: str | None = None,
    seed: int = 0,
    **options: object,
) -> Path:
    """Trains a model, writes it to `output` with its curves beside it, and returns that path.

    `data` is folders of class folders, tables of `path` and `label`, or reviewed runs; or pictures with `labels`.
    `from_model="built-in"` adapts the built-in model. The same call resumes after an interruption.
    """
    options |= {"from": from_model}
    words = _convert.words(arch=arch, epochs=epochs, validation=validation, group=group, seed=seed, **options)
    with _datasets(data, labels) as datasets:
        _convert.warn_of(_leukos.train(datasets, output, words))
    return Path(output)


def evaluate(data: Source, *, labels: Iterable[object] | None = None, model: AnyPath | None = None) -> pd.DataFrame:
    """A row for each data set, given as to `train`. Its `classes` hold each class's figures and confusion."""
    with _datasets(data, labels) as datasets:
        results: list[dict[str, Any]] = json.loads(_classifier(model).evaluate(datasets))
    _convert.warn_of([(file["path"], file["error"]) for result in results for file in result.pop("skipped")])
    return pd.DataFrame(results).set_index("dataset")
