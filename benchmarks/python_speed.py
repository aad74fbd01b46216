"""The Python package against peers on very small inputs, and on Dask."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, wait
from minisom import MiniSom

import leukos
import leukos.dask
from map_speed import SHAPE, table
from programs import ROOT, build, print_table, seconds
from programs import leukos as command
from smear_peer import Peer

sys.path.append(str(ROOT / "scripts"))
from feature_values import measure

Work = Callable[[], object]


def compared(pairs: dict[str, tuple[Work, Work]], turns: int, rounds: int) -> list[list[str]]:
    """The two sides take turns."""
    lines = []
    for name, pair in pairs.items():
        ours, theirs = np.median([[seconds(work, rounds) for work in pair] for _ in range(turns)], axis=0)
        lines.append([name, f"{1000 * ours:.4g} ms", f"{1000 * theirs:.4g} ms", f"{theirs / ours:.2f}"])
    return lines


def small(crops: Path, scratch: Path) -> list[list[str]]:
    rows, picture = table(6, 20_000), min(crops.rglob("*.jpg"))
    detector, som = leukos.SomDetector(shape=SHAPE).fit(rows), MiniSom(*SHAPE, 6)
    leukos.simulate(scratch / "frames.npy", cells=600)
    frames = np.load(scratch / "frames.npy")
    frame = frames[0] - np.median(frames, axis=0)
    for network in ["classifier", "finder", "outliner"]:
        command("export", "built-in", "--network", network, "-o", scratch / f"{network}.onnx")
    pairs: dict[str, tuple[Work, Work]] = {
        "100 rows' errors; MiniSom": (
            partial(detector.quantization_errors, rows[:100]),
            partial(som.quantization_error, rows[:100]),
        ),
        "`measure`, one frame; OpenCV and scikit-image": (
            partial(leukos.measure, frame, pixel_size=0.345, wavelength=530, background="none", features="paper"),
            lambda: list(measure(frame, 0.345, 530)),
        ),
        "`classify`, one picture; OpenCV and ONNX Runtime": (
            partial(leukos.classify, picture),
            partial(Peer(scratch, 2).rows, picture, True),
        ),
    }
    return compared(pairs, 3, 41)


def on_dask(workers: int, capture: Path) -> list[str]:
    """Each worker is a process with one thread."""
    options = {"n_workers": workers, "threads_per_worker": 1, "env": {"RAYON_NUM_THREADS": "1"}}
    with Client(**options, host="127.0.0.1", dashboard_address=None):
        rows = da.random.default_rng(0).standard_normal((2_000_000, 18), chunks=(250_000, 18)).astype("f4").persist()
        wait(rows)
        detector = leukos.SomDetector(shape=SHAPE, epochs=5)
        copies = sorted(capture.parent.glob("copy-*.tif"))
        tasks: list[Work] = [
            lambda: len(leukos.dask.measure(copies)),
            lambda: leukos.dask.fit(detector, rows),
            lambda: leukos.dask.score(detector, rows)["outlier"].sum().compute(),
        ]
        tasks[0]()
        return [str(workers), *(f"{seconds(task, 1):.2f} s" for task in tasks)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crops", type=Path, help="a folder of JPEG pictures of one stained cell each")
    crops = parser.parse_args().crops
    build()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table("Small inputs", [["task; peer", "Leukos", "the peer", "ratio"], *small(crops, scratch)])
        leukos.simulate(scratch / "capture.tif", cells=10_000)
        for copy in range(8):
            (scratch / f"copy-{copy}.tif").write_bytes((scratch / "capture.tif").read_bytes())
        header = ["workers", "measure 80,000 objects", "5 epochs on 2 million rows", "score them"]
        print_table("Dask", [header, *(on_dask(workers, scratch / "capture.tif") for workers in (1, 2))])
