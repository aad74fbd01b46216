"""ROC-AUC of the default detector and of scikit-learn's, fitted on normal rows, on ADBench's tables.

Each detector learns from a random half of the normal rows, and ranks the other half with all anomalies.
The peers get standardised columns. Figures are means over three splits.
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from programs import build, leukos, print_table

SPLITS, CONTAMINATION = 3, 0.03


def tables(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as table:
            yield path.stem.split("_", 1)[1], table["X"], table["y"] == 1


def further_tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Those that come with scikit-learn, with one class as the anomaly."""
    for name, load, odd in [
        ("breast cancer", datasets.load_breast_cancer, 0),
        ("wine", datasets.load_wine, 0),
        ("digits", datasets.load_digits, 8),
    ]:
        rows, classes = load(return_X_y=True)
        yield name, rows, classes == odd


def ours(learned: np.ndarray, tested: np.ndarray, *options: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/learned.npy", learned)
        np.save(f"{folder}/tested.npy", tested)
        leukos("som", "fit", f"{folder}/learned.npy", "-o", f"{folder}/map", *options)
        return pd.read_csv(io.StringIO(leukos("som", "score", f"{folder}/map", f"{folder}/tested.npy")))


def one_split(rows: np.ndarray, odd: np.ndarray, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    learned, kept = np.array_split(random.permutation(rows[~odd]), 2)
    tested, truth = np.vstack([kept, rows[odd]]), np.arange(len(kept) + odd.sum()) >= len(kept)
    scaler = StandardScaler().fit(learned)
    known, new = scaler.transform(learned), scaler.transform(tested)
    clean = ours(learned, tested)
    strays = len(kept) + random.permutation(odd.sum())[: min(int(CONTAMINATION * len(learned)), odd.sum() // 2)]
    others = np.setdiff1d(np.arange(len(tested)), strays)
    soiled = [ours(np.vstack([learned, tested[strays]]), tested[others], *option) for option in ([], ["--keep-strays"])]
    scores = [
        clean.outlier_score,
        -IsolationForest(random_state=seed).fit(known).score_samples(new),
        -LocalOutlierFactor(novelty=True).fit(known).score_samples(new),
        NearestNeighbors(n_neighbors=5).fit(known).kneighbors(new)[0][:, -1],
        ours(learned, tested, "--preset", "paper").outlier_score,
    ]
    areas = [roc_auc_score(truth, score) for score in scores]
    return [
        *areas,
        *(roc_auc_score(truth[others], table.outlier_score) for table in soiled),
        clean.outlier[~truth].mean(),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adbench", type=Path, help="a folder of ADBench's .npz files")
    arguments = parser.parse_args()
    build()
    peers = ["isolation forest", "LOF", "5 neighbours", "the paper's"]
    header = ["table", "Leukos", *peers, "3% anomalies learned", "and `--keep-strays`", "normal rows flagged"]
    for title, source in [("ADBench", tables(arguments.adbench)), ("scikit-learn's tables", further_tables())]:
        means = {
            name: np.mean([one_split(rows, odd, seed) for seed in range(SPLITS)], axis=0) for name, rows, odd in source
        }
        means["mean"] = np.mean(list(means.values()), axis=0)
        lines = [[name, *(f"{auc:.3f}" for auc in row[:-1]), f"{row[-1]:.1%}"] for name, row in means.items()]
        print_table(title, [header, *lines])
