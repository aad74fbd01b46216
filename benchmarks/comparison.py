"""The second paper's comparison: train on Raabin-WBC, then test on unseen films and other laboratories.

Prints Markdown tables. Finished models are kept in the work folder, so the command can be repeated.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

import raabin
from programs import LEUKOS, build, print_table

SMALL = ["roc-cnn", "rgb-cnn"]
PRETRAINED = ["mobilenet-v2", "resnet18", "vgg16", "mnasnet", "resnext50"]
PRETRAINED_EPOCHS = 4

Evaluation = dict[str, Any]


def parameter_count(model: Path) -> int:
    with model.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    trained = [entry for name, entry in header.items() if name != "__metadata__" and ".running_" not in name]
    return sum(
        (entry["data_offsets"][1] - entry["data_offsets"][0]) // 4 for entry in trained if entry["dtype"] == "F32"
    )


def run(architecture: str, fold: Path, seed: int, others: list[Path], options: list[str]) -> list[Evaluation] | None:
    """Unseen films, basophils, then each other laboratory. None if the model could not be trained."""
    model = fold / f"{architecture}.safetensors"
    budget = ["train.csv"] if architecture in SMALL else ["train-small.csv", "--epochs", str(PRETRAINED_EPOCHS)]
    train = [
        str(LEUKOS),
        "train",
        *budget,
        "--arch",
        architecture,
        "--group",
        "film",
        "--seed",
        str(seed),
        "-o",
        str(model),
    ]
    if not model.exists() and subprocess.run([*train, *options], cwd=fold, check=False).returncode:
        return None
    results = model.with_suffix(".json")
    sets = [fold / "films.csv", fold / "basophils.csv", *others]
    subprocess.run([LEUKOS, "evaluate", "--quiet", "--model", model, *sets, "-o", results], check=True)
    return list(json.loads(results.read_text(encoding="utf-8")))


def accuracy(runs: list[Evaluation], *, same_cells: bool) -> str:
    """The mean with its exact 95% interval. Testing the same cells again does not narrow it."""
    repeats = len(runs) if same_cells else 1
    images = sum(run["images"] for run in runs) // repeats
    correct = sum(run["accuracy"] * run["images"] for run in runs) / repeats
    interval = binomtest(round(correct), images).proportion_ci()
    return f"{100 * correct / images:.1f} ({100 * interval.low:.1f}–{100 * interval.high:.1f})"


def balanced(runs: list[Evaluation]) -> str:
    values = [100 * run["balanced_accuracy"] for run in runs]
    spread = f" [{min(values):.1f}–{max(values):.1f}]" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raabin", type=Path, help="Raabin-WBC's Train folder")
    parser.add_argument("others", nargs="*", metavar="NAME=FOLDER", help="other laboratories' class folders")
    parser.add_argument("--work", type=Path, default=Path("target/comparison"), help="where models are kept")
    parser.add_argument("--rows", nargs="+", default=SMALL + PRETRAINED, choices=SMALL + PRETRAINED)
    parser.add_argument("--exact-gradients", action="store_true", help="passed on to leukos train")
    arguments = parser.parse_args()
    others = dict(other.split("=", 1) for other in arguments.others)
    build()
    folds = raabin.write_folds(arguments.raabin, arguments.work.resolve())
    options = ["--exact-gradients"] if arguments.exact_gradients else []

    accuracies = [["network", "parameters", "Raabin films", "Raabin basophils", *others]]
    balances, by_fold = [["network", "Raabin films", *others]], [["network", "fold 0", "fold 1", "fold 2"]]
    for architecture in arguments.rows:
        used = folds if architecture in SMALL else folds[:1]
        folders = [Path(folder) for folder in others.values()]
        runs = [result for seed, fold in enumerate(used) if (result := run(architecture, fold, seed, folders, options))]
        if len(runs) < len(used):
            print(f"{architecture} is not measured", file=sys.stderr)
            accuracies.append([f"`{architecture}`", "", "not measured", *[""] * (len(others) + 1)])
            continue
        films, basophils, *elsewhere = map(list, zip(*runs, strict=True))
        size = f"{parameter_count(used[0] / f'{architecture}.safetensors') / 1e6:.2f} M"
        at_home = [accuracy(cells, same_cells=False) for cells in (films, basophils)]
        accuracies.append([f"`{architecture}`", size, *at_home, *(accuracy(lab, same_cells=True) for lab in elsewhere)])
        balances.append([f"`{architecture}`", *map(balanced, [films, *elsewhere])])
        by_fold.append([f"`{architecture}`", *(accuracy([fold], same_cells=False) for fold in films)])
    print_table("Accuracy in percent (95% interval)", accuracies)
    print_table("Balanced accuracy in percent [lowest–highest of the runs]", balances)
    print_table("Accuracy on each fold's unseen films", by_fold)


if __name__ == "__main__":
    main()
