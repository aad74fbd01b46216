"""The main job, and its results."""

import hashlib
import html
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leukos import _convert, _leukos
from leukos._convert import AnyPath, Paths, Source
from leukos.errors import LeukosError
from leukos.phase import phase_array


class Run:
    """A folder that `analyze` wrote. Attributes read it anew, so they follow a review. Notebooks show its report."""

    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).absolute()
        _leukos.run_summary(self.folder)

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell. `reviewed_class` is its class once any corrections are applied."""
        return _convert.frame(_leukos.run_cells(self.folder))

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return dict(json.loads(_leukos.run_summary(self.folder)))

    @property
    def differential(self) -> pd.DataFrame:
        """A row for each sample and class, after review if there has been one, with exact 95% intervals in percent."""
        lines = [
            {"sample": sample["name"]} | line
            for sample in self.summary["samples"]
            for line in sample.get("reviewed", sample)["differential"]
        ]
        return pd.DataFrame(lines, columns=["sample", "class", "count", "percent", "low", "high"])

    def export(self, output: AnyPath, format: str | None = None) -> None:
        """As `leukos export`: the format follows the name's ending."""
        _leukos.export(self.folder, output, format)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        report = html.escape((self.folder / "report.html").read_text(encoding="utf-8"))
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox srcdoc="{report}" title="Leukos report" style="{style}"></iframe>'


def analyze(
    inputs: Source,
    output: AnyPath,
    *,
    crops: bool = False,
    model: AnyPath | None = None,
    detector: AnyPath | None = None,
    reference: Paths | None = None,
    pixel_size: float | None = None,
    wavelength: float | None = None,
    **options: object,
) -> Run:
    """Analyses photos of stained films or phase captures, and writes the run to the folder `output`.

    `inputs` is files or folders; RGB arrays; or an array of phase frames. Arrays are saved in the run's folder, so
    that a review can show each cell in its field.
    """
    references = None if reference is None else _convert.paths(reference)
    words = _convert.words(
        crops=crops,
        model=model,
        detector=detector,
        reference=references,
        pixel_size=pixel_size,
        wavelength=wavelength,
        **options,
    )
    paths, arrays = _convert.listed(inputs)
    saved = [] if paths else _saved(arrays, Path(output), options)
    try:
        _convert.warn_of(_leukos.analyze(paths or [path for path, _ in saved], output, words))
    except LeukosError:
        for path in (path for path, is_new in saved if is_new):
            os.remove(path)
        raise
    return Run(output)


def _saved(arrays: Any, run: Path, options: dict[str, object]) -> list[tuple[Path, bool]]:
    """Each file, and whether it is new. Names follow the content, so no correction ever points at another picture."""
    shape = np.shape(arrays[0] if isinstance(arrays, list) and arrays else arrays)
    is_colour = len(shape) >= 3 and shape[-1] in (3, 4)
    parts: list[Any] = _convert.pictures(arrays) if is_colour else [phase_array(np.asanyarray(arrays), options)]
    files = []
    for index, part in enumerate(parts):
        path = run / "arrays" / f"{index}-{hashlib.sha256(part).hexdigest()[:12]}.{'png' if is_colour else 'npy'}"
        files.append((path, not path.exists()))
        path.parent.mkdir(parents=True, exist_ok=True)
        if part.dtype == np.uint8:
            _leukos.write_picture(part.view(np.uint8), path)
        else:
            np.save(path, part)
    return files
