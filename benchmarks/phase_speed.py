"""Measuring frames and mapping tables, from file to file, against the usual Python tools."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from minisom import MiniSom

from programs import LEUKOS, ROOT, build

sys.path.append(str(ROOT / "scripts"))
from feature_values import measure

REFERENCE_ROWS, SCORED_ROWS, SHAPE = 82_056, 447_541, (65, 22)


def seconds(work: Callable[[], object], rounds: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(rounds))


def main(scratch: Path) -> None:
    def leukos(line: str) -> None:
        subprocess.run([LEUKOS, "--quiet", *line.split()], cwd=scratch, check=True, stdout=subprocess.DEVNULL)

    def report(task: str, line: str, name: str, peer: Callable[[], object]) -> None:
        ours, theirs = seconds(lambda: leukos(line), 5), seconds(peer, 1)
        print(f"| {task} | {name} | {ours:.2f} s | {theirs:.1f} s | {theirs / ours:.0f} |", flush=True)

    def measure_in_python() -> None:
        frames = np.load(scratch / "capture.npy", mmap_mode="r")
        background = np.median(frames[:: len(frames) // 50][:50], axis=0)
        rows = [row for frame in frames for row in measure(frame - background, 0.345, 530)]
        pd.DataFrame(rows).to_csv(scratch / "peer.csv")

    def scaled(name: str) -> np.ndarray:
        return np.asarray((pd.read_csv(scratch / name).to_numpy() - low) / (high - low))

    def fit_minisom() -> None:
        rows = scaled("reference.csv")
        som.pca_weights_init(rows)
        som.train(rows, len(rows), random_order=True)

    def score_minisom() -> None:
        rows = scaled("scored.csv")
        errors = [np.linalg.norm(part - som.quantization(part), axis=1) for part in np.array_split(rows, 200)]
        pd.DataFrame(rows).assign(error=np.concatenate(errors)).to_csv(scratch / "peer.csv")

    print("| task | peer | Leukos | the peer | ratio |\n| --- | --- | --- | --- | --- |")
    leukos("simulate -o capture.npy --cells 20000")
    optics = "--pixel-size 0.345 --wavelength 530"
    line = f"measure capture.npy {optics} --features paper -o cells.csv"
    report("`measure`, six features", line, "OpenCV, scikit-image", measure_in_python)
    report("`analyze`, with the report", f"analyze capture.npy {optics} -o run", "the same script", measure_in_python)

    cells, random = pd.read_csv(scratch / "cells.csv").query("expert_gate").iloc[:, 6:12], np.random.default_rng(0)
    for name, count in [("reference.csv", REFERENCE_ROWS), ("scored.csv", SCORED_ROWS)]:
        drawn = cells.sample(count, replace=True, random_state=random) * random.normal(1, 0.01, (count, 6))
        drawn.to_csv(scratch / name, index=False, float_format="%.7g")
    reference = pd.read_csv(scratch / "reference.csv").to_numpy()
    low, high = reference.min(axis=0), reference.max(axis=0)
    som = MiniSom(*SHAPE, 6, sigma=1, learning_rate=1, topology="hexagonal", random_seed=0)
    line = "som fit reference.csv --preset paper --shape 65x22 --epochs 1 -o map"
    report(f"`som fit`, one pass over {REFERENCE_ROWS:,} rows", line, "MiniSom", fit_minisom)
    report(f"`som score`, {SCORED_ROWS:,} rows", "som score map scored.csv -o out.csv", "MiniSom", score_minisom)
    ours = pd.read_csv(scratch / "out.csv").quantization_error.mean()
    print(f"\nMean quantization error: Leukos {ours:.4f}, MiniSom {pd.read_csv(scratch / 'peer.csv').error.mean():.4f}")


if __name__ == "__main__":
    build()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
