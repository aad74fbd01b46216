"""Leukos on a Dask cluster: `pip install "leukos[dask]"`.

Every task is a pure function of its inputs, so Dask makes up for a lost worker by running its tasks again.
"""

import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from leukos import _convert, _leukos, phase, smear
from leukos._convert import AnyPath, Paths
from leukos.detector import Cells, SomDetector, numbered
from leukos.errors import DamagedFileError, FileError

# About this many rows set the threshold.
_CALIBRATION_ROWS = 200_000
# Columns in which some partition may lack a value.
_NULLABLE = {"node": "Int64", "outlier": "boolean", "nucleus_pieces": "Int64"} | {
    f"{part}_area_px": "Int64" for part in ("cell", "nucleus", "hull", "roc")
}


def measure(inputs: Paths, *, files_per_task: int = 1, sample_by: str = "file", **options: Any) -> dd.DataFrame:
    """`leukos.measure` on files that every worker can read, lazily. It has no `id`, which needs all counts first."""
    files = _leukos.samples(_convert.paths(inputs), sample_by, _convert.words(**options))
    blank = phase.measure(np.zeros((8, 8)), pixel_size=1, wavelength=500, features=options.get("features", "all"))
    return _from_files(functools.partial(phase.measure, **options), files, files_per_task, blank)


def classify(
    inputs: Paths, *, files_per_task: int = 256, sample_by: str = "folder", model: AnyPath | None = None
) -> dd.DataFrame:
    """`leukos.classify` on files that every worker can read, lazily. It has no `id`."""
    files = _leukos.samples(_convert.paths(inputs), sample_by, None)
    return _from_files(
        functools.partial(smear.classify, model=model), files, files_per_task, smear.classify([], model=model)
    )


def _from_files(
    job: Callable[..., pd.DataFrame], files: list[tuple[Path, str]], per_task: int, blank: pd.DataFrame
) -> dd.DataFrame:
    meta = _steady(blank.drop(columns="id"))
    groups = [
        {str(path.absolute()): (str(path), sample) for path, sample in files[first : first + per_task]}
        for first in range(0, len(files), per_task)
    ]
    return dd.from_delayed(
        [dask.delayed(_read)(job, dask.delayed(group, traverse=False), meta) for group in groups],
        meta,
        verify_meta=False,
    )


def _read(job: Callable[..., pd.DataFrame], files: dict[str, tuple[str, str]], meta: pd.DataFrame) -> pd.DataFrame:
    """Samples are named among all files, not among one task's. A task's only file may be unreadable like any other."""
    try:
        table = job(list(files))
    except (DamagedFileError, FileError) as error:
        _convert.warn_of([(path, str(error)) for path in files])
        return meta
    names = {
        column: table["source"].map({path: given[part] for path, given in files.items()})
        for part, column in enumerate(["source", "sample"])
    }
    return table.drop(columns="id").assign(**names).astype(meta.dtypes)


def _steady(table: pd.DataFrame) -> pd.DataFrame:
    """With types that do not depend on whether a value is missing."""
    texts = {name: "string" for name, dtype in table.dtypes.items() if dtype.kind == "O"}
    return table.astype(texts | {name: dtype for name, dtype in _NULLABLE.items() if name in table})


def fit(detector: SomDetector, X: Any) -> SomDetector:
    """Fits `detector` by batch training on a Dask DataFrame or array, and returns it.

    The map is that of `SomDetector(algorithm="batch")` on the same rows. Each epoch reads every partition, so
    persist `X` if it fits in the cluster's memory. Rows with a missing value are left out.
    """
    is_table = isinstance(X, dd.DataFrame)
    names = detector._pick(X._meta) if is_table else None
    chunks = X.to_delayed() if is_table else X.rechunk({1: -1}).to_delayed().ravel()
    parts = [dask.delayed(_cells)(chunk, names) for chunk in chunks]
    moments, count = dask.compute(
        _merged([dask.delayed(_moments)(part) for part in parts], _leukos.merge_moments),
        _merged([dask.delayed(len)(part.rows) for part in parts], operator.add),
    )
    core = _leukos.Detector.untrained(names or numbered(X.shape[1]), moments, detector._words())
    for epoch in range(core.epochs()):
        shared = dask.delayed(core)
        core = core.updated(_merged([shared.sums(part) for part in parts], _leukos.merge_sums).compute(), epoch)
    samples = dask.compute(
        *(dask.delayed(_sample)(part, _CALIBRATION_ROWS / count, seed) for seed, part in enumerate(parts))
    )
    cells = Cells(
        np.concatenate([sample.rows for sample in samples]),
        optics=[optics for sample in samples for optics in sample.optics],
    )
    return detector._adopt(core.calibrated(cells), named=names is not None)


def _cells(chunk: Any, names: list[str] | None) -> Cells:
    return Cells.of(chunk, names) if len(chunk) or names else Cells(np.empty(chunk.shape, np.float32))


def _moments(cells: Cells) -> bytes:
    return _leukos.moments(cells.rows)


def _sample(cells: Cells, share: float, seed: int) -> Cells:
    return Cells(cells.rows[np.random.default_rng(seed).random(len(cells.rows)) < share], optics=cells.optics)


def _merged(parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """A fixed tree, so that the result does not depend on which worker is first."""
    half = len(parts) // 2
    return dask.delayed(merge)(_merged(parts[:half], merge), _merged(parts[half:], merge)) if half else parts[0]


def score(detector: SomDetector, X: Any) -> dd.DataFrame:
    """The screening columns of a Dask array, or a Dask DataFrame with them added, lazily."""
    table = X if isinstance(X, dd.DataFrame) else dd.from_dask_array(X)
    screened = functools.partial(_screened, detector, table is X)
    return table.map_partitions(screened, meta=screened(table._meta))


def _screened(detector: SomDetector, keep: bool, part: pd.DataFrame) -> pd.DataFrame:
    rows = part if len(part) else np.zeros((1, detector.n_features_in_), np.float32)
    columns = _steady(detector.screen(rows))[: len(part)].set_axis(part.index)
    return part.assign(**columns) if keep else columns
