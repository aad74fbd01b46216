"""Every feature through the command, Python and the review page, on a small, a usual and a ten times larger input.

Each has its time and peak memory and, where there is a peer, how many times longer that takes. The captures are
simulated, and the photos are mirrored and enlarged, so that no input is one that anything was tuned to.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2

import review_speed
from programs import build, leukos, measured, print_table, timed
from smear_peer import NETWORKS

# Simulated objects, and photos.
SIZES = {"small": (300, 6), "usual": (3000, 60), "ten times": (30_000, 600)}
# Each command, and its job in `package_jobs` and in `peer_jobs`. Later ones use what earlier ones write.
JOBS = [
    ("--version", "start", None),
    ("simulate -o {}/capture.tif --cells {cells} --seed 77", "simulate", None),
    ("measure {}/capture.tif --features paper -o {}/paper.csv", "measure_paper", "measure"),
    ("measure {}/capture.tif -o {}/cells.csv", "measure", "measure"),
    ("som fit {}/cells.csv -o {}/map", "fit", "fit"),
    ("som score {}/map {}/cells.csv -o {}/scored.csv", "score", "score"),
    ("som search {}/paper.csv -o {}/trials.csv", None, None),
    ("som plot {}/map {}/cells.csv -o {}/map.png", "plot", None),
    ("analyze {}/capture.tif -o {}/run", "analyze_capture", "measure"),
    ("report {}/run", None, None),
    ("export {}/run -o {}/out.geojson", "export", None),
    *((f"export {{}}/run -o {{}}/out.{ending}", None, None) for ending in ["fcs", "json", "h5"]),
    ("export {}/run -o {}/folders", None, None),
    ("export {}/run --format masks -o {}/labels", None, None),
    ("analyze {}/photos -o {}/smears", "analyze_photos", "analyze_photos"),
    ("export {}/smears -o {}/crops", None, None),
    ("segment {}/photos -o {}/masks", "segment", "analyze_photos"),
    ("classify {}/crops -o {}/classes.csv", "classify", "classify"),
    ("evaluate {}/crops", "evaluate", "classify"),
    ("analyze {}/crops --crops -o {}/dataset", None, None),
    ("train {}/crops --from built-in --epochs 1 -o {}/model", "train", None),
    ("export {}/model -o {}/model.onnx", None, None),
]
LONG_SECONDS = 5
# Seconds, MB, and the peer's seconds.
Result = tuple[float, float, float | None]


def quickest(timing: Callable[[], tuple[float, float]], output: Path | None = None) -> tuple[float, float]:
    """Of three tries, unless the first is long. A folder that one writes is removed before the next."""
    tries = [timing()]
    while len(tries) < 3 and tries[0][0] < LONG_SECONDS:
        if output:
            shutil.rmtree(output, ignore_errors=True)
        tries.append(timing())
    return min(tries)


def in_python(module: str, job: str, *arguments: object) -> tuple[float, float]:
    """Its seconds without the imports, and the whole process's peak memory."""
    _, peak, printed = measured(sys.executable, Path(__file__).with_name(f"{module}.py"), job, *arguments)
    return float(printed), peak


def prepare(folder: Path, fields: list[Path]) -> None:
    (folder / "photos").mkdir()
    for index, field in enumerate(fields):
        photo = cv2.resize(cv2.flip(cv2.imread(str(field)), index % 2), None, None, 1.3, 1.3)
        cv2.imwrite(f"{folder}/photos/{index}.jpg", photo)
    for network in NETWORKS:
        leukos("export", "built-in", "--network", network, "-o", folder / f"{network}.onnx")


def column(folder: Path, cells: int) -> dict[tuple[str, str], Result]:
    results: dict[tuple[str, str], Result] = {}
    peers: dict[str | None, float | None] = {None: None}
    for line, job, peer in JOBS:
        name = f"`{line.replace('{}/', '').split(' --cells')[0]}`"
        words = [word.format(folder, cells=cells) for word in line.split()]
        ours = quickest(partial(timed, *words), Path(words[-1]) if words[0] == "export" else None)
        if peer and peer not in peers:
            peers[peer] = quickest(partial(in_python, "peer_jobs", peer, folder))[0]
        results["The command", name] = (*ours, peers[peer])
        if job:
            results["Python", name] = (*quickest(partial(in_python, "package_jobs", job, folder, cells)), peers[peer])
    times, peak = review_speed.visits(folder / "run", 3)
    return results | {("The review page", step): (taken / 1000, peak, None) for step, taken in times.items()}


def shown(taken: float, peak: float, peer: float | None) -> str:
    return f"{taken:.3g} s, {peak:.0f} MB" + (f", {peer / taken:.1f}×" if peer else "")


def main(fields: list[Path]) -> None:
    rows: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for cells, photos in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), list(itertools.islice(itertools.cycle(fields), photos)))
            for key, result in column(Path(folder), cells).items():
                rows[key].append(result)
    for interface in dict.fromkeys(interface for interface, _ in rows):
        lines = [
            [name, *(shown(*result) for result in results), f"{results[2][0] / results[1][0]:.1f}"]
            for (of, name), results in rows.items()
            if of == interface
        ]
        print_table(interface, [["job", *SIZES, "growth"], *lines])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", type=Path, help="a folder of JPEG photos of stained films")
    arguments = parser.parse_args()
    build()
    main(sorted(arguments.fields.glob("*.jpg")))
