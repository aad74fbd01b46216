"""Cuts Raabin-WBC, PBC and BCCD into the tables that the built-in model learns from and is tested on."""

import csv
import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from raabin import BASOPHIL_PATIENT, film_of

# One in this many of Raabin's films, of its basophils and of PBC's pictures is held out.
HELD_OUT = 6
# Neighbouring fields of BCCD overlap, so they are held out in runs: every third run of this length.
BCCD_RUN = 20


def write(path: Path, header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([header, *rows])


def digest(picture: Path) -> int:
    """The same for copies of one picture, which must stay on one side."""
    return int.from_bytes(hashlib.sha256(picture.read_bytes()).digest()[:4], "big")


def bccd_is_held_out(picture: Path) -> bool:
    return int(picture.stem.split("_")[1]) // BCCD_RUN % 3 == 1


def pictures_in(folder: Path, pattern: str = "*/[!.]*.jpg") -> list[Path]:
    pictures = sorted(folder.resolve().glob(pattern))
    if not pictures:
        raise SystemExit(f"{folder} holds nothing like {pattern}")
    return pictures


def write_tables(raabin: Path, pbc: Path, bccd: Path, output: Path) -> None:
    """Writes <set>.csv and <set>-test.csv for raabin, pbc and bccd-fields."""
    output.mkdir(parents=True, exist_ok=True)
    cells = {"raabin": pictures_in(raabin), "pbc": pictures_in(pbc)}
    films = [film for film, _ in Counter(map(film_of, cells["raabin"])).most_common() if film != BASOPHIL_PATIENT]
    tested_films = films[HELD_OUT // 2 :: HELD_OUT]

    def is_held_out(name: str, picture: Path) -> bool:
        if name == "raabin" and film_of(picture) != BASOPHIL_PATIENT:
            return film_of(picture) in tested_films
        return digest(picture) % HELD_OUT == 0

    for suffix, held_out in (("", False), ("-test", True)):
        for name, pictures in cells.items():
            rows = [(picture, picture.parent.name) for picture in pictures if is_held_out(name, picture) == held_out]
            write(output / f"{name}{suffix}.csv", ("path", "label"), rows)
        fields = [field for field in pictures_in(bccd / "fields", "*.jpg") if bccd_is_held_out(field) == held_out]
        masked = [(field, field.parent.with_name("masks") / f"{field.stem}.png") for field in fields]
        write(output / f"bccd-fields{suffix}.csv", ("path", "mask"), masked)
