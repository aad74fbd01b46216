"""Does one of the jobs of `everything.py` with the Python package, and prints its seconds."""

import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import leukos


def prepared(job: str, folder: Path, cells: int) -> Callable[[], object]:
    """Imports, and reads what a user would already hold."""
    if job == "start":
        return partial(importlib.import_module, "leukos.smear")
    capture, photos, crops, own = folder / "capture.tif", folder / "photos", folder / "crops", folder / f"python-{job}"
    if job in ("fit", "score", "plot"):
        import pandas as pd

        table, detector = pd.read_csv(folder / "cells.csv"), leukos.SomDetector.load(folder / "map")
        methods = {"fit": leukos.SomDetector().fit, "score": detector.screen, "plot": detector.plot}
        return partial(methods[job], table)
    jobs: dict[str, Callable[[], object]] = {
        "simulate": partial(leukos.simulate, capture, cells=cells, seed=77),
        "measure_paper": partial(leukos.measure, capture, features="paper"),
        "measure": partial(leukos.measure, capture),
        "analyze_capture": partial(leukos.analyze, capture, own),
        "export": lambda: leukos.Run(folder / "run").export(own.with_suffix(".geojson")),
        "analyze_photos": partial(leukos.analyze, photos, own),
        "segment": partial(leukos.segment, photos),
        "classify": partial(leukos.classify, crops),
        "evaluate": partial(leukos.evaluate, crops),
        "train": partial(leukos.train, crops, own, from_model="built-in", epochs=1),
    }
    return jobs[job]


if __name__ == "__main__":
    work = prepared(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)
