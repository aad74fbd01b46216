"""`classify` and `analyze` from files to table, against the same steps in OpenCV and ONNX Runtime.

The peer runs as one process with threads, and as one process for each core; the faster way counts.
Its time includes loading its networks, but not starting Python.
"""

import argparse
import csv
import functools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2

import outlines
from laboratories import pictures_in
from programs import build, leukos, print_table, timed
from smear_peer import NETWORKS, Peer

CORES = len(os.sched_getaffinity(0))
loaded = functools.cache(Peer)


def rows_of(networks: Path, threads: int, crop: bool, path: Path) -> list[list[object]]:
    return loaded(networks, threads).rows(path, crop)


def time_processes(files: list[Path], crop: bool, scratch: Path, processes: int) -> float:
    start = time.perf_counter()
    with multiprocessing.Pool(processes) as pool, (scratch / "peer.csv").open("w", encoding="utf-8") as table:
        work = functools.partial(rows_of, scratch, CORES // processes, crop)
        for rows in pool.imap(work, files, chunksize=len(files) // 100 + 1):
            csv.writer(table).writerows(rows)
    return time.perf_counter() - start


def time_peer(files: list[Path], crop: bool, scratch: Path) -> float:
    return min(time_processes(files, crop, scratch, count) for count in {1, CORES})


def time_ours(files: list[Path], crop: bool, scratch: Path) -> tuple[float, float]:
    return timed(
        *(["classify", "-o", scratch / "run/cells.csv"] if crop else ["analyze", "-o", scratch / "run"]), *files
    )


def agreement(scratch: Path) -> float:
    """The share of our cells for which the peer has one of the same likeliest class in the same picture."""
    with (
        (scratch / "run/cells.csv").open(encoding="utf-8") as ours,
        (scratch / "peer.csv").open(encoding="utf-8") as peer,
    ):
        cells = Counter((row["source"], row["likeliest"]) for row in csv.DictReader(ours))
        return (cells & Counter((row[0], row[3]) for row in csv.reader(peer))).total() / cells.total()


def main(smears: Path, rounds: int, scratch: Path) -> None:
    # The peer is forked from this process, which OpenCV's threads do not survive.
    cv2.setNumThreads(0)
    for network in NETWORKS:
        leukos("export", "built-in", "--network", network, "-o", scratch / f"{network}.onnx")
    fields = pictures_in(smears / "bccd/fields", "*.jpg")
    for index, (photo, _) in enumerate(outlines.through_an_eyepiece(list(map(outlines.read_field, fields)))):
        cv2.imwrite(f"{scratch}/phone{index}.jpg", photo)
    pbc = pictures_in(smears / "pbc")
    tasks = [
        ("`analyze`, BCCD fields, 640×480", fields, False),
        ("`analyze`, a tenth of them", fields[::10], False),
        ("`analyze`, simulated phone photos, 12 megapixels", pictures_in(scratch, "*.jpg"), False),
        ("`classify`, PBC, 360×363", pbc, True),
        ("`classify`, a tenth of them", pbc[::10], True),
        ("`classify`, one of them", pbc[:1], True),
        ("`classify`, Raabin-WBC, 575×575", pictures_in(smears / "raabin"), True),
        ("`classify`, JTSC, 120×120", pictures_in(smears / "jtsc/crops", "*/*"), True),
    ]
    rows = [["task", "pictures", "Leukos", "the peer", "ratio (lowest–highest)", "same class", "our peak memory"]]
    for name, files, crop in tasks:
        turns = [(*time_ours(files, crop, scratch), time_peer(files, crop, scratch)) for _ in range(rounds)]
        ours, memory, theirs = map(statistics.median, zip(*turns, strict=True))
        ratios = [peer / own for own, _, peer in turns]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        figures = [f"{ours:.3g} s", f"{theirs:.3g} s", ratio, f"{agreement(scratch):.1%}", f"{memory:.0f} MB"]
        rows.append([name, f"{len(files):,}", *figures])
    print_table("From files to table", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("smears", type=Path, help="the folder with bccd, jtsc, pbc and raabin")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.smears, arguments.rounds, Path(folder))
