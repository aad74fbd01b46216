"""Trains the built-in model, and measures its recipe with whole laboratories left out.

Prints Markdown tables. Finished models are kept in the work folder, so the command can be repeated.
"""

import argparse
import csv
import io
import json
import random
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import outlines
from laboratories import bccd_is_held_out, pictures_in, write, write_tables
from programs import ROOT, build, leukos, print_table

NORMAL = ["neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil"]
# What each model learns from. The last two only serve as measures.
RECIPES = {
    "built-in": "raabin.csv pbc.csv --fields bccd-fields.csv",
    "raabin": "raabin.csv --segmenter new",
    "pbc": "pbc.csv --epochs 6",
}
ADAPTED_ON = 100
ADAPTED_DRAWS = 3
BLAST_GROWTH = 1.6
# From blue, green and red optical density to the same.
RESTAINING = np.array([[0.7, 0.1, 0.0], [-0.15, 0.5, 0.05], [0.0, 0.1, 0.6]])


def trained(name: str, work: Path) -> Path:
    model = work / f"{name}.safetensors"
    if not model.exists():
        leukos(
            "train",
            *(work / word if ".csv" in word else word for word in RECIPES[name].split()),
            "-o",
            model,
            quiet=False,
        )
    return model


def evaluate(model: Path | str, cells: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        leukos("evaluate", cells, "--model", model, "-o", f"{folder}/results.json")
        return dict(json.loads(Path(folder, "results.json").read_text(encoding="utf-8"))[0])


def classify(model: Path | str, pictures: list[Path]) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(leukos("classify", *pictures, "--model", model))))


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def accuracy_row(results: dict[str, Any]) -> list[str]:
    """Over the five normal classes, though the model may answer with any that it knows."""
    classes = results["classes"][: len(NORMAL)]
    counts, recalls = ([result[key] or 0 for result in classes] for key in ("images", "recall"))
    named = sum(sum(result["named_as"][:-1]) for result in classes)
    right = sum(result["named_as"][index] for index, result in enumerate(classes))
    shares = [np.average(recalls, weights=counts), np.mean(recalls), named / sum(counts), right / named]
    by_class = [f"{100 * recall:.0f} ({count:,})" for recall, count in zip(recalls, counts, strict=True)]
    return [*(percent(float(share)) for share in shares), *by_class]


def calibration_error(model: Path | str, pictures: list[Path]) -> float:
    """The gap between confidence and accuracy, as a mean over ten bins of confidence."""
    gaps, rows = np.zeros(11), [row for row in classify(model, pictures) if row["confidence"]]
    for row in rows:
        right = Path(row["source"]).parent.name.lower().replace("ig", "immature_granulocyte") == row["likeliest"]
        gaps[int(10 * float(row["confidence"]))] += float(row["confidence"]) - right
    return float(np.abs(gaps).sum() / len(rows))


def listed(table: Path) -> list[Path]:
    with table.open(encoding="utf-8") as rows:
        return [Path(row["path"]) for row in csv.DictReader(rows)]


def doubled(picture: outlines.Picture, width: float) -> outlines.Picture:
    """The cell twice, overlapping by a quarter."""
    shifts = [np.roll(picture, round(way * 0.375 * width), axis=1) for way in (-1, 1)]
    return np.hstack([shifts[0][:, : picture.shape[1] // 2], shifts[1][:, picture.shape[1] // 2 :]])


def enlarged(model: Path | str, pictures: list[Path]) -> list[dict[str, str]]:
    """Each cell as large among its red cells as a blast, by another method than training's."""
    with tempfile.TemporaryDirectory() as masks, tempfile.TemporaryDirectory() as folder:
        leukos("segment", *pictures, "--crops", "-o", masks)
        for path in pictures:
            picture, mask = outlines.read_picture(path), outlines.read_picture(f"{masks}/{path.stem}.png") > 0
            y, x, _ = np.argwhere(mask).mean(axis=0)
            zoom, size = cv2.getRotationMatrix2D((x, y), 0, BLAST_GROWTH), picture.shape[1::-1]
            cell, cover = (cv2.warpAffine(layer.astype(np.float32), zoom, size) for layer in (picture, mask))
            cv2.imwrite(f"{folder}/{path.stem}.png", (cover * cell + (1 - cover) * picture).astype(np.uint8))
        return classify(model, [Path(folder)])


def on_video(picture: outlines.Picture, width: float) -> outlines.Picture:
    """In a bluer stain and through a poor camera, by another method than training's."""
    density = -np.log((picture + 4.0) / (np.percentile(picture, 95, axis=(0, 1)) + 4))
    light = cv2.GaussianBlur(200 * np.exp(-density @ RESTAINING).astype(np.float32), (0, 0), 0.02 * width)
    colours = cv2.cvtColor(light, cv2.COLOR_BGR2YCrCb)
    colours[..., 1:] = cv2.GaussianBlur(colours[..., 1:], (0, 0), 0.035 * width, sigmaY=0.01 * width)
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_YCrCb2BGR).clip(0, 255), np.uint8)


def spoiled(
    model: Path | str, pictures: list[Path], spoil: Callable[[outlines.Picture, float], Any]
) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        for row in classify(model, pictures):
            width = float(row["cell_diameter_px"] or 0)
            if width:
                cv2.imwrite(f"{folder}/{row['id']}.png", spoil(outlines.read_picture(row["source"]), width))
        return classify(model, [Path(folder)])


def before_and_after(
    model: Path | str, own: list[Path], pictures: list[Path], work: Path, seed: int = 0
) -> list[dict[str, Any]]:
    """Of adapting on `own`, among the other pictures."""
    for name, cells in [("own", own), ("rest", [cell for cell in pictures if cell not in own])]:
        write(work / f"{name}.csv", ("path", "label"), [(cell, cell.parent.name) for cell in cells])
    leukos("train", work / "own.csv", "--from", model, "--seed", seed, "-o", work / "adapted.safetensors")
    return [evaluate(used, work / "rest.csv") for used in (model, work / "adapted.safetensors")]


def unshown_row(model: Path | str, cells: Path, withheld: str, work: Path) -> list[str]:
    """Before and after adapting on the normal classes but one, among the other cells."""
    pictures = pictures_in(cells, "*/[!.]*")
    shown = [picture for picture in pictures if picture.parent.name in set(NORMAL) - {withheld}]
    own = random.Random(0).sample(shown, ADAPTED_ON)
    columns = []
    for results in before_and_after(model, own, pictures, work):
        of_class = results["classes"][NORMAL.index(withheld)]
        right, unnamed = (of_class["named_as"][name] / of_class["images"] for name in (NORMAL.index(withheld), -1))
        shares = [of_class["recall"], right, abs(1 - right - unnamed), results["abnormal_named_normal"]]
        columns.append([*map(percent, shares), accuracy_row(results)[2]])
    return [" → ".join(filter(None, pair)) for pair in zip(*columns, strict=True)]


def adaptation_row(model: Path | str, pictures: list[Path], work: Path, seed: int) -> list[float]:
    """Errors before and after, among the cells that were not adapted on."""
    own = random.Random(seed).sample(pictures, len(pictures))[:ADAPTED_ON]
    return [1 - results["accuracy"] for results in before_and_after(model, own, pictures, work, seed)]


def measure(smears: Path, pbc: Path, work: Path, parts: list[str]) -> None:
    built_in, raabin = "built-in", trained("raabin", work)
    bccd, jtsc, cellavision = (smears / name / "crops" for name in ("bccd", "jtsc", "cellavision"))
    if "accuracy" in parts:
        tests: list[tuple[str, Path | str, str, Path]] = [
            ("built-in", built_in, "Raabin, held out", work / "raabin-test.csv"),
            ("built-in", built_in, "PBC, held out", work / "pbc-test.csv"),
            ("built-in", built_in, "BCCD, seen by the segmenter", bccd),
            ("built-in", built_in, "JTSC", jtsc),
            ("built-in", built_in, "CellaVision", cellavision),
            *(("Raabin", raabin, name, cells) for name, cells in [("PBC", pbc), ("BCCD", bccd), ("JTSC", jtsc)]),
            ("PBC", trained("pbc", work), "Raabin, held out", work / "raabin-test.csv"),
        ]
        rows = [["model", "tested on", "accuracy", "balanced", "named", "right when named", *NORMAL]]
        print_table(
            "Accuracy", rows + [[name, of, *accuracy_row(evaluate(model, cells))] for name, model, of, cells in tests]
        )
        others = evaluate(built_in, work / "pbc-test.csv")["classes"][len(NORMAL) :]
        print(
            "\nRecall on held-out PBC:",
            ", ".join(f"{other['class']} {percent(other['recall'])} ({other['images']})" for other in others),
        )
        own = listed(work / "raabin-test.csv") + listed(work / "pbc-test.csv")
        sets = {"held out": own} | {cells.parent.name: pictures_in(cells, "*/*") for cells in (bccd, jtsc, cellavision)}
        print(
            "Calibration error:",
            ", ".join(f"{name} {percent(calibration_error(built_in, cells))}" for name, cells in sets.items()),
        )
    if "screening" in parts:
        elsewhere, rare = pictures_in(jtsc, "*/*") + pictures_in(cellavision, "*/*"), ("ig", "erythroblast")
        precursors = [cell for cell in listed(work / "pbc-test.csv") if cell.parent.name in rare]
        answers = {
            "built-in, held-out PBC's immature granulocytes and erythroblasts": classify(built_in, precursors),
            "built-in, the same in another stain and camera (simulated)": spoiled(built_in, precursors, on_video),
            "built-in, JTSC and CellaVision blurred (simulated)": spoiled(
                built_in, elsewhere, lambda picture, width: cv2.GaussianBlur(picture, (0, 0), 0.08 * width)
            ),
            "built-in, JTSC and CellaVision doubled (simulated)": spoiled(built_in, elsewhere, doubled),
            "built-in, held-out PBC's lymphocytes enlarged (simulated)": enlarged(
                built_in, [cell for cell in listed(work / "pbc-test.csv") if cell.parent.name == "lymphocyte"]
            ),
        } | {
            f"Raabin, PBC's {name}": classify(raabin, pictures_in(pbc / name, "*.jpg")) for name in (*rare, "platelet")
        }
        rows = [
            [name, f"{len(cells):,}", percent(np.mean([cell["class"] in NORMAL for cell in cells]).item())]
            for name, cells in answers.items()
        ]
        print_table("Abnormal cells", [["model and cells", "cells", "given a normal name"], *rows])
    if "outlines" in parts:
        fields = [field for field in pictures_in(smears / "bccd/fields", "*.jpg") if bccd_is_held_out(field)]
        print_table("Detection", outlines.detection_rows(built_in, fields))
        rows = [["pictures", "paper's nucleus", "nucleus", "cell", "nucleus, `--crops`", "cell, `--crops`"]]
        for name, pictures in [
            ("jtsc", pictures_in(jtsc, "*/*")),
            ("cellavision", pictures_in(cellavision, "*/*")),
            ("bccd", fields),
        ]:
            paper, learned, central = (
                outlines.dice(pictures, smears / name / "masks", *options)
                for options in (["--method", "paper"], [], ["--crops"])
            )
            rows.append([name, *(f"{score:.3f}" for score in (paper[0], *learned, *central))])
        print_table("Mean Dice", rows)
    if "adapting" in parts:
        laboratories: list[tuple[str, Path | str, list[Path]]] = [
            ("built-in, to JTSC", built_in, pictures_in(jtsc, "*/*")),
            ("Raabin, to BCCD", raabin, pictures_in(bccd)),
            (
                "Raabin, to PBC",
                raabin,
                [cell for name in NORMAL for cell in pictures_in(pbc / name, "[!.]*.jpg")[:400]],
            ),
        ]
        rows = []
        for name, model, pictures in laboratories:
            draws = [adaptation_row(model, pictures, work, seed) for seed in range(ADAPTED_DRAWS)]
            rows.append([name, *map(percent, np.mean(draws, axis=0))])
        print_table("Adapting on 100 cells", [["model and laboratory", "errors before", "after"], *rows])
    if "unshown" in parts:
        cases: list[tuple[str, Path | str, Path, str]] = [
            ("built-in, to JTSC", built_in, jtsc, "eosinophil"),
            ("built-in, to JTSC", built_in, jtsc, "monocyte"),
            ("Raabin, to a sample of PBC", raabin, smears / "pbc", "basophil"),
        ]
        rows = [
            ["model and laboratory", "without", "recall", "named rightly", "wrongly", "abnormal named", "all named"]
        ]
        rows += [[name, withheld, *unshown_row(model, cells, withheld, work)] for name, model, cells, withheld in cases]
        print_table("Adapting without a class", rows)


if __name__ == "__main__":
    all_parts = ["accuracy", "screening", "outlines", "adapting", "unshown"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["train", "measure"], help="train replaces the weights that are built in")
    parser.add_argument("raabin", type=Path, help="Raabin-WBC's Train folder")
    parser.add_argument("pbc", type=Path, help="PBC's class folders")
    parser.add_argument("smears", type=Path, help="the folder with bccd, and for measuring jtsc and cellavision")
    parser.add_argument("--work", type=Path, default=Path("target/built-in"), help="where tables and models are kept")
    parser.add_argument("--parts", nargs="+", choices=all_parts, default=all_parts)
    arguments = parser.parse_args()
    build()
    write_tables(arguments.raabin, arguments.pbc, arguments.smears / "bccd", arguments.work)
    if arguments.task == "train":
        shutil.copy(trained("built-in", arguments.work), ROOT / "crates/leukos/models")
    else:
        measure(arguments.smears, arguments.pbc, arguments.work, arguments.parts)
