"""Does one of the jobs of `everything.py` with its peers, from file to file, and prints its seconds."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from minisom import MiniSom

from map_speed import searched
from phase_speed import script
from programs import seconds
from smear_speed import time_peer


def features(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(folder / "cells.csv")
    rows = table.loc[:, "area_um2":].select_dtypes(float).fillna(0).to_numpy("f4")
    return table, (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9)


def fit(folder: Path) -> None:
    """MiniSom, with the usual five nodes for the root of the rows."""
    _, rows = features(folder)
    side = round((5 * len(rows) ** 0.5) ** 0.5)
    som = MiniSom(side, side, rows.shape[1], random_seed=0)
    som.pca_weights_init(rows)
    som.train(rows, len(rows), random_order=True)
    np.save(folder / "peer-map.npy", som.get_weights())


def score(folder: Path) -> None:
    """pandas and FAISS."""
    table, rows = features(folder)
    table.assign(error=searched(np.load(folder / "peer-map.npy"), rows)).to_csv(folder / "peer.csv")


def timing(job: str, folder: Path) -> float:
    if job in ("analyze_photos", "classify"):
        files = sorted((folder / ("crops" if job == "classify" else "photos")).rglob("*.[jp][pn]g"))
        return time_peer(files, job == "classify", folder)
    jobs: dict[str, Callable[[], object]] = {
        "measure": lambda: script(tifffile.imread(folder / "capture.tif"), folder / "peer.csv"),
        "fit": lambda: fit(folder),
        "score": lambda: score(folder),
    }
    return seconds(jobs[job], 1)


if __name__ == "__main__":
    print(timing(sys.argv[1], Path(sys.argv[2])))
