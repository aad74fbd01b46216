"""Repeats the first paper's experiment at its size on simulated captures, and draws its four figures.

With the folder of real data it adds the labelled flow-cytometer table, and captures of the real HL60 field.
"""

import argparse
import io
import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import hl60
from programs import build, leukos, print_table

INLIERS, UNFILTERED, PIECE = 82_056, 447_541, 20_000
OUTLIERS = {"defocus_7.5": 352, "defocus_15": 803, "noise": 7_749, "border": 1_232}
DETECTORS = {"the paper's": ["--preset", "paper", "--shape", "65x22"], "default": []}
SCORES = [0, 1, 2, 4, 10, 30, np.inf]


def labelled(capture: Path) -> pd.DataFrame:
    """The measured objects, each with the ground truth's nearest label within 5 µm."""
    cells = pd.read_csv(io.StringIO(leukos("measure", capture)))
    truth = pd.read_csv(capture.with_suffix(".truth.csv"), dtype={"label": str})
    pairs = cells.merge(truth[["frame", "x", "y", "label"]], on="frame", suffixes=("", "_true"))
    pairs["apart"] = np.hypot(pairs.x - pairs.x_true, pairs.y - pairs.y_true) * pairs.pixel_size_um
    return pairs[pairs.apart < 5].sort_values("apart").drop_duplicates("id")[[*cells.columns, "label"]]


def simulated(capture: Path, cells: int, seed: int, *options: object) -> pd.DataFrame:
    """In pieces, since the unfiltered set would fill 18 GB. The last piece stays in `capture`."""
    pieces = []
    for first in reversed(range(0, cells, PIECE)):
        leukos("simulate", "-o", capture, "--cells", min(PIECE, cells - first), "--seed", seed + first, *options)
        pieces.append(labelled(capture))
    return pd.concat(pieces)


def scored(detector: Path, cells: pd.DataFrame) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        cells.to_csv(f"{folder}/cells.csv", index=False)
        return pd.read_csv(io.StringIO(leukos("som", "score", detector, f"{folder}/cells.csv")), dtype={"label": str})


def fitted(reference: pd.DataFrame, detector: Path, *options: object) -> Path:
    reference.to_csv(detector.with_suffix(".csv"), index=False)
    leukos("som", "fit", detector.with_suffix(".csv"), "-o", detector, *options)
    detector.with_suffix(".csv").unlink()
    return detector


def flag_rates(detectors: dict[str, Path], sets: dict[str, pd.DataFrame]) -> list[list[str]]:
    rows = [["percent flagged", "objects", *detectors, "expert gate"]]
    for name, cells in sets.items():
        rates = [
            *(scored(detector, cells).outlier.mean() for detector in detectors.values()),
            1 - cells.expert_gate.mean(),
        ]
        rows.append([name, f"{len(cells):,}", *(f"{100 * rate:.2f}" for rate in rates)])
    return rows


def draw_errors(detector: Path, sets: dict[str, pd.DataFrame], path: Path) -> None:
    figure, panels = plt.subplots(len(sets), sharex=True, figsize=(7, 6), layout="constrained")
    for panel, (name, cells) in zip(panels, sets.items(), strict=True):
        scores = scored(detector, cells).outlier_score.clip(0.05, 100)
        panel.hist(
            [scores[scores <= 1], scores[scores > 1]],
            np.geomspace(0.05, 100, 131),
            stacked=True,
            color=["#0072b2", "#d55e00"],
        )
        panel.set(xscale="log", ylabel="objects", title=f"{name} (simulated): {(scores > 1).mean():.2%} flagged")
    panels[-1].set_xlabel("error over the threshold")
    figure.savefig(path, dpi=110)


def draw_examples(detector: Path, cells: pd.DataFrame, capture: Path, path: Path) -> None:
    cells, frames = scored(detector, cells), np.load(capture)["phase"]
    spans = cells.groupby(pd.cut(cells.outlier_score, SCORES), observed=True)
    figure, panels = plt.subplots(len(spans), 10, figsize=(10, 1.3 * len(spans)), layout="constrained", squeeze=False)
    for row, (span, within) in zip(panels, spans, strict=True):
        for panel in row:
            panel.axis("off")
        row[0].set_title(f"over {span.left:g} times the threshold", loc="left", fontsize=9)
        for panel, cell in zip(row, within.sample(frac=1, random_state=0).itertuples(), strict=False):
            patch = np.pad(frames[cell.frame], 32)[round(cell.y) :, round(cell.x) :][:64, :64]
            panel.imshow(patch, cmap="magma", vmin=-1, vmax=5)
    figure.savefig(path, dpi=110)


def experiment(output: Path, scratch: Path) -> None:
    capture = scratch / "capture.npz"
    good = simulated(capture, INLIERS + INLIERS // 10, 0, "--faults", 0, "--balanced").query("expert_gate")
    inliers = good.groupby("label").head(INLIERS // 4)
    kinds = {
        kind: simulated(capture, count, 1 + seed, "--faults", 1, "--kinds", kind)
        for seed, (kind, count) in enumerate((OUTLIERS | {"doublet": 1000}).items())
    }
    outliers, fresh = pd.concat(kinds[kind] for kind in OUTLIERS), simulated(capture, PIECE, 7, "--faults", 0)
    unfiltered = simulated(capture, UNFILTERED, 9, "--faults", 0.4)
    detectors = {
        name: fitted(inliers, output / f"{'paper' if options else 'default'}.safetensors", "--label", "label", *options)
        for name, options in DETECTORS.items()
    }
    sets = {"new good cells": fresh, **kinds, "the paper's mix": outliers, "unfiltered, 40% faulty": unfiltered}
    print_table(f"Simulated captures, fitted on {len(inliers):,} inliers", flag_rates(detectors, sets))

    outliers.to_csv(scratch / "outliers.csv", index=False)
    last_piece = labelled(capture)
    for detector in detectors.values():
        figures = [output / f"{detector.stem}-figure-{number}.png" for number in range(1, 5)]
        draw_errors(detector, {"unfiltered": unfiltered, "inliers": inliers, "outliers": outliers}, figures[0])
        draw_examples(detector, last_piece, capture, figures[1])
        leukos("som", "plot", detector, "-o", figures[2])
        leukos("som", "plot", detector, scratch / "outliers.csv", "-o", figures[3])


def propagated(series: Path, scratch: Path) -> None:
    generator, capture = hl60.Generator(series, seed=1), scratch / "hl60.npz"

    def measured(kinds: list[str], cells: int) -> pd.DataFrame:
        generator.write(capture, kinds, cells)
        return labelled(capture)

    reference = measured(["good"], 4800)
    detectors = {
        name: fitted(reference, scratch / f"{index}.som", *options[:2])
        for index, (name, options) in enumerate(DETECTORS.items())
    }
    sets = {
        kind: measured([kind], 2400 if kind == "good" else 600)
        for kind in ["good", "7.5", "-7.5", "15", "-15", "noise", "border", "doublet"]
    }
    print_table("The real HL60 field, propagated (simulated captures)", flag_rates(detectors, sets))

    rows = [["no reference", "defocused flagged", "good flagged", "capture reported"]]
    for name, kinds in [
        ("a third at 15 µm", ["good", "good", "15"]),
        ("all at 15 µm", ["15"]),
        ("all at -15 µm", ["-15"]),
        ("none", ["good"]),
    ]:
        generator.write(capture, kinds, 1200)
        leukos("analyze", capture, "--labels", capture.with_suffix(".truth.csv"), "-o", scratch / "run")
        cells = pd.read_csv(scratch / "run/cells.csv", dtype={"label": str})
        shares = [part.outlier.eq(True).mean() for part in (cells[cells.label != "good"], cells[cells.label == "good"])]
        source = json.loads((scratch / "run/summary.json").read_text(encoding="utf-8"))["sources"][0]
        rows.append(
            [
                name,
                *("" if np.isnan(share) else f"{share:.1%}" for share in shares),
                str(source["out_of_focus"]).lower(),
            ]
        )
    print_table("The focus test on the same field", rows)


def cytometer(table: Path, scratch: Path) -> None:
    """Each fifth of the white cells is scored, with all other objects, by a map of the other four fifths."""
    objects = pd.read_csv(table).rename(columns={"Labels": "label"})
    objects["label"] = objects.label.str.removeprefix("b'").str.removesuffix("'")
    white, others = objects[objects.label == "wbc"].sample(frac=1, random_state=0), objects[objects.label != "wbc"]
    rows = [["detector", "ROC-AUC", "percent flagged, of each label"]]
    for name, options in DETECTORS.items():
        folds = [white.iloc[fold::5] for fold in range(5)]
        results = pd.concat(
            scored(fitted(white.drop(held.index), scratch / "flow.som", *options[:2]), pd.concat([held, others]))
            for held in folds
        )
        flagged = ", ".join(
            f"{label} {100 * part.outlier.mean():.0f} ({(objects.label == label).sum()})"
            for label, part in results.groupby("label")
        )
        rows.append([name, f"{roc_auc_score(results.label != 'wbc', results.outlier_score):.3f}", flagged])
    print_table("The flow cytometer's table (real)", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the figures and detectors")
    parser.add_argument("--data", type=Path, help="the folder of real data")
    arguments = parser.parse_args()
    build()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        if arguments.data:
            cytometer(arguments.data / "tables/flow-phase-features/training_data_base.csv", Path(name))
            propagated(arguments.data / "phase/hl60/series.h5", Path(name))
        experiment(arguments.output, Path(name))
