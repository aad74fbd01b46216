"""Splits Raabin-WBC's Train folder by film into train.csv, test.csv and basophils.csv.

Every fourth film, in the order of their names, is held out. The basophils all come from one
patient, so a random quarter of them is held out in a table of its own.
"""

import argparse
import csv
import random
from pathlib import Path

# The same cells were photographed under each of these prefixes.
SAME_FILM = {"95-8-12-4": "95-5-10-1", "95-9-4-4": "95-5-10-1", "95-9-4-3": "95-5-11-1", "95-5-5-1": "95-5-4-1"}
BASOPHIL_PATIENT = "basophil patient"


def film_of(picture: Path) -> str:
    if picture.parent.name.lower().startswith("baso"):
        return BASOPHIL_PATIENT
    prefix = picture.name.split("_")[0]
    return SAME_FILM.get(prefix, prefix)


def split(raabin: Path, output: Path) -> None:
    pictures = sorted(raabin.resolve().glob("*/*.jpg"))
    if not pictures:
        raise SystemExit(f"{raabin} holds no class folders of .jpg files")
    held_out = sorted({film_of(picture) for picture in pictures} - {BASOPHIL_PATIENT})[3::4]
    basophils = [picture for picture in pictures if film_of(picture) == BASOPHIL_PATIENT]
    tables = {
        "test": [picture for picture in pictures if film_of(picture) in held_out],
        "basophils": sorted(random.Random(0).sample(basophils, len(basophils) // 4)),
    }
    tables["train"] = sorted(set(pictures).difference(*tables.values()))
    output.mkdir(parents=True, exist_ok=True)
    for name, members in tables.items():
        with (output / f"{name}.csv").open("w", newline="", encoding="utf-8") as table:
            rows = [(picture, picture.parent.name, film_of(picture)) for picture in members]
            csv.writer(table).writerows([("path", "label", "film"), *rows])
        print(f"{name}.csv: {len(members)} cells from {len(set(map(film_of, members)))} films")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raabin", type=Path, help="the folder of class folders")
    parser.add_argument("output", type=Path, help="the folder for the tables")
    arguments = parser.parse_args()
    split(arguments.raabin, arguments.output)
