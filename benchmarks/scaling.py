"""Each command's time and peak memory on a small, a usual and a ten times larger input."""

import argparse
import itertools
import tempfile
from pathlib import Path

from programs import build, print_table, timed

# Simulated objects, and photos.
SIZES = [(100, 1), (3000, 36), (30_000, 360)]
LINES = [
    "simulate -o {}/capture.tif --cells {cells} --seed 77",
    "measure {}/capture.tif -o {}/cells.csv",
    "som fit {}/cells.csv -o {}/map",
    "som score {}/map {}/cells.csv -o {}/scored.csv",
    "som plot {}/map {}/cells.csv -o {}/map.png",
    "analyze {}/capture.tif -o {}/run",
    "report {}/run",
    *(f"export {{}}/run -o {{}}/out.{ending}" for ending in ["fcs", "geojson", "json", "h5"]),
    "export {}/run -o {}/folders",
    "export {}/run --format masks -o {}/labels",
    "analyze {}/photos -o {}/smears",
    "export {}/smears -o {}/crops",
    "segment {}/photos -o {}/masks",
    "classify {}/crops -o {}/classes.csv",
    "analyze {}/crops --crops -o {}/dataset",
]


def column(cells: int, photos: list[Path]) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "photos").mkdir()
        for index, photo in enumerate(photos):
            Path(folder, "photos", f"{index}{photo.suffix}").write_bytes(photo.read_bytes())
        return [timed(*(word.format(folder, cells=cells) for word in line.split())) for line in LINES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", type=Path, help="a folder of JPEG photos of stained films")
    fields = sorted(parser.parse_args().fields.glob("*.jpg"))
    build()
    columns = [column(cells, list(itertools.islice(itertools.cycle(fields), photos))) for cells, photos in SIZES]
    rows = [
        [
            f"`{line.replace('{}/', '').split(' --cells')[0]}`",
            *(f"{taken:.2f} s, {peak:.0f} MB" for taken, peak in results),
            f"{results[2][0] / results[1][0]:.1f}",
        ]
        for line, *results in zip(LINES, *columns, strict=True)
    ]
    print_table("Scaling", [["command", "small", "usual", "ten times", "ratio of times"], *rows])
