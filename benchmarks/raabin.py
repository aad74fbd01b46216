"""Cuts Raabin-WBC's Train folder into three folds by film, so that each film is tested once.

The basophils all come from one patient. They are dealt out at random, and tested apart.
"""

import csv
import random
from collections import Counter
from pathlib import Path

FOLDS = 3
# The same cells were photographed under each of these prefixes.
SAME_FILM = {"95-8-12-4": "95-5-10-1", "95-9-4-4": "95-5-10-1", "95-9-4-3": "95-5-11-1", "95-5-5-1": "95-5-4-1"}
BASOPHIL_PATIENT = "basophil patient"
SMALL_PER_CLASS = 160


def film_of(picture: Path) -> str:
    if picture.parent.name.lower().startswith("baso"):
        return BASOPHIL_PATIENT
    prefix = picture.name.split("_")[0]
    return SAME_FILM.get(prefix, prefix)


def write_table(path: Path, pictures: list[Path]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as table:
        rows = [(picture, picture.parent.name, film_of(picture)) for picture in sorted(pictures)]
        csv.writer(table).writerows([("path", "label", "film"), *rows])


def few_of_each_class(pictures: list[Path], count: int) -> list[Path]:
    shuffled = random.Random(0).sample(sorted(pictures), len(pictures))
    classes = sorted({picture.parent for picture in pictures})
    return [picture for folder in classes for picture in [p for p in shuffled if p.parent == folder][:count]]


def write_folds(raabin: Path, output: Path) -> list[Path]:
    """Returns each fold's folder, with train.csv, train-small.csv, films.csv and basophils.csv."""
    pictures = sorted(raabin.resolve().glob("*/*.jpg"))
    if not pictures:
        raise SystemExit(f"{raabin} holds no class folders of .jpg files")
    basophils = [picture for picture in pictures if film_of(picture) == BASOPHIL_PATIENT]
    random.Random(0).shuffle(basophils)
    # Each film, from the largest down, goes to the fold with the fewest cells so far.
    tested: list[list[Path]] = [[] for _ in range(FOLDS)]
    for film, _ in Counter(map(film_of, pictures)).most_common():
        if film != BASOPHIL_PATIENT:
            min(tested, key=len).extend(picture for picture in pictures if film_of(picture) == film)
    folders = [output / f"fold{fold}" for fold in range(FOLDS)]
    for fold, folder in enumerate(folders):
        learned = sorted(set(pictures).difference(tested[fold], basophils[fold::FOLDS]))
        write_table(folder / "train.csv", learned)
        write_table(folder / "train-small.csv", few_of_each_class(learned, SMALL_PER_CLASS))
        write_table(folder / "films.csv", tested[fold])
        write_table(folder / "basophils.csv", basophils[fold::FOLDS])
    return folders
