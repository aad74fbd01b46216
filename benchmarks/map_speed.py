"""Training and scoring maps through the Python package, against MiniSom, Somoclu, TorchSOM, FlowSOM and FAISS.

The tables are simulated: a few overlapping populations on a subspace, with noise. Every map is 65x22, every
side gets the same float32 rows, and errors are those of new rows. For the ratio at a peer's error,
Leukos learns from the least of all, a half, a quarter or an eighth of the rows that reaches it.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

from leukos import SomDetector
from programs import print_table, seconds

ROWS, SCORED, SHAPE = 82_056, 447_541, (65, 22)


def table(columns: int, rows: int) -> np.ndarray:
    random, hidden = np.random.default_rng(columns), min(columns // 2 + 1, 20)
    points = (
        random.standard_normal((rows, hidden), "f4") + 2 * np.eye(4, hidden, dtype="f4")[random.integers(4, size=rows)]
    )
    values = points @ random.standard_normal((hidden, columns), "f4") + 0.2 * random.standard_normal(
        (rows, columns), "f4"
    )
    return np.asarray((values - values.min(axis=0)) / np.ptp(values, axis=0))


def searched(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(np.ascontiguousarray(weights.reshape(-1, rows.shape[1]), "f4"))
    return np.asarray(np.sqrt(index.search(rows, 1)[0].ravel().clip(0)))


def minisom(rows: np.ndarray) -> np.ndarray:
    from minisom import MiniSom

    som = MiniSom(*SHAPE, rows.shape[1], sigma=1, learning_rate=1, topology="hexagonal", random_seed=0)
    som.pca_weights_init(rows)
    som.train(rows, len(rows), random_order=True)
    return np.asarray(som.get_weights())


def somoclu(rows: np.ndarray) -> np.ndarray:
    from somoclu import Somoclu

    som = Somoclu(*SHAPE, gridtype="hexagonal", initialization="pca")
    som.train(rows, epochs=2, radius0=3, radiusN=1)
    return np.asarray(som.codebook)


def torchsom(rows: np.ndarray) -> np.ndarray:
    import torch
    from torchsom import SOM

    som, data = (
        SOM(
            *SHAPE,
            rows.shape[1],
            epochs=1,
            batch_size=1024,
            sigma=1.0,
            learning_rate=1.0,
            topology="hexagonal",
            device="cpu",
        ),
        torch.from_numpy(rows),
    )
    som.initialize_weights(data, mode="pca")
    som.fit(data)
    return np.asarray(som.weights.detach())


def flowsom(rows: np.ndarray) -> np.ndarray:
    from flowsom.models import SOMEstimator

    return np.asarray(SOMEstimator(xdim=SHAPE[0], ydim=SHAPE[1], rlen=1, seed=0).fit(rows).codes)


def training(columns: int, peers: list[Callable[[np.ndarray], np.ndarray]], **settings: Any) -> list[list[str]]:
    rows, new = np.split(table(columns, ROWS + 20_000), [ROWS])
    detector = SomDetector(shape=SHAPE, epochs=1, scaling="none", **settings)

    def fit_on(count: int) -> tuple[float, float]:
        return seconds(lambda: detector.fit(rows[:count]), 5), searched(detector.weights_, new).mean()

    fits, lines = [fit_on(ROWS // part) for part in (1, 2, 4, 8)], []
    ours, our_error = fits[0]
    for peer in peers:
        # Imports and compilation are not counted.
        peer(rows[:1500])
        start = time.perf_counter()
        weights = peer(rows)
        theirs, their_error = time.perf_counter() - start, searched(weights, new).mean()
        matched = min((taken for taken, error in fits if error <= their_error), default=float("nan"))
        times = [f"{ours:.3f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}"]
        errors = [f"{our_error:.4f}", f"{their_error:.4f}"]
        lines.append([str(columns), peer.__name__, *times, *errors, f"{theirs / matched:.0f}"])
    return lines


def scoring(columns: int, count: int, scaling: str) -> list[str]:
    rows, new = np.split(table(columns, ROWS // 4 + count), [ROWS // 4])
    detector = SomDetector(shape=SHAPE, scaling=scaling).fit(rows)
    weights, rounds = detector.weights_, 200 if count < 1000 else 5
    ours, theirs = (
        seconds(work, rounds) for work in (lambda: detector.quantization_errors(new), lambda: searched(weights, new))
    )
    return [
        str(columns),
        f"{count:,}",
        scaling,
        f"{1000 * ours:.3g} ms",
        f"{1000 * theirs:.3g} ms",
        f"{theirs / ours:.2f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["scoring", "narrow", "wide"], default=["scoring", "narrow", "wide"]
    )
    parts = parser.parse_args().parts
    if "scoring" in parts:
        cases = [(6, SCORED), (6, 100), (40, SCORED), (384, SCORED // 4)]
        lines = [scoring(*case, scaling) for case in cases for scaling in ("none", "whiten")]
        print_table("Scoring", [["columns", "rows", "scaling", "Leukos", "FAISS", "ratio"], *lines])
    header = ["columns", "peer", "Leukos", "the peer", "ratio", "our error", "its error", "ratio at its error"]
    if "narrow" in parts:
        print_table("One pass, with the paper's preset", [header, *training(6, [minisom], preset="paper")])
    for columns in [40, 384] if "wide" in parts else []:
        lines = training(columns, [torchsom, somoclu, flowsom], threshold="two-sigma", keep_strays=True)
        print_table("One pass of mini-batches", [header, *lines])
