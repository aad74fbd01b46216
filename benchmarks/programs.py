"""The programs of ours that the benchmarks call."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from safetensors import safe_open

ROOT = Path(__file__).parents[1]
LEUKOS = Path(os.environ.get("LEUKOS", ROOT / "target/release/leukos"))


def build() -> None:
    """Builds nothing if LEUKOS names the command to measure."""
    if "LEUKOS" not in os.environ:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--workspace"], cwd=ROOT, check=True)


def harness(*arguments: object) -> str:
    command = [str(part) for part in (LEUKOS.with_name("leukos-harness"), *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def model_card(model: Path) -> dict[str, Any]:
    with safe_open(model, "numpy") as file:
        return dict(json.loads(file.metadata()["leukos_model"]))
