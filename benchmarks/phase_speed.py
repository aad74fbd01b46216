"""`measure` and `analyze` on 512x384 frames, from file to file, against an OpenCV and scikit-image script."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from programs import ROOT, build, leukos, print_table, seconds, timed

sys.path.append(str(ROOT / "scripts"))
from feature_values import measure

OPTICS = ["--pixel-size", 0.345, "--wavelength", 530]


def script(frames: np.ndarray, output: Path) -> None:
    background = np.median(frames[:: len(frames) // 50 or 1][:50], axis=0)
    pd.DataFrame([row for frame in frames for row in measure(frame - background, 0.345, 530)]).to_csv(output)


def speed(cells: int, scratch: Path) -> list[list[str]]:
    capture = scratch / "capture.npy"

    def in_python() -> None:
        script(np.load(capture, mmap_mode="r"), scratch / "peer.csv")

    def merely_read() -> None:
        with capture.open("rb", buffering=0) as file:
            buffer = bytearray(1 << 20)
            while file.readinto(buffer):
                pass

    leukos("simulate", "-o", capture, "--cells", cells)
    tasks = {
        "`measure --features paper`": ["measure", "--features", "paper", "-o", scratch / "cells.csv"],
        "`measure`": ["measure", "-o", scratch / "cells.csv"],
        "`analyze`, with the report": ["analyze", "-o", scratch / "run"],
    }
    theirs, reading, rows = seconds(in_python, 3), seconds(merely_read, 3), []
    for name, words in tasks.items():
        ours = np.median([timed(*words, capture, *OPTICS)[0] for _ in range(5)])
        rows.append(
            [name, f"{cells:,}", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}", f"{reading:.2f} s"]
        )
    return rows


def memory(scratch: Path) -> list[list[str]]:
    """The stack repeats the last capture."""
    frames, random = np.load(scratch / "capture.npy", mmap_mode="r"), np.random.default_rng(0)
    stack = np.lib.format.open_memmap(scratch / "stack.npy", "w+", "f4", (12_720, 384, 512))
    for index in range(len(stack)):
        stack[index] = frames[index % len(frames)]
    stack.flush()
    measured = timed("measure", scratch / "stack.npy", *OPTICS, "-o", scratch / "cells.csv")
    (scratch / "stack.npy").unlink()
    lines = pd.DataFrame(random.normal(size=(100_000, 6)), columns=list("abcdef")).to_csv(
        index=False, float_format="%.6g"
    )
    (scratch / "reference.csv").write_text(lines, encoding="utf-8")
    (scratch / "long.csv").write_text(lines + lines.split("\n", 1)[1] * 99, encoding="utf-8")
    leukos("som", "fit", scratch / "reference.csv", "-o", scratch / "map")
    results = {
        "`measure`, a 10 GB stack": measured,
        "`som score`, 10 million rows of CSV": timed(
            "som", "score", scratch / "map", scratch / "long.csv", "-o", scratch / "out.csv"
        ),
        "`som fit`, the same": timed("som", "fit", scratch / "long.csv", "-o", scratch / "map"),
    }
    return [[name, f"{taken:.1f} s", f"{peak:.0f} MB"] for name, (taken, peak) in results.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="also measure large inputs, which takes 12 GB of disk")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        header = ["task", "objects", "Leukos", "the script", "ratio", "merely reading"]
        print_table("From file to file", [header, *speed(2000, Path(folder)), *speed(20_000, Path(folder))])
        if arguments.memory:
            print_table("Large inputs", [["task", "time", "peak memory"], *memory(Path(folder))])
