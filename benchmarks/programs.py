"""The programs of ours that the benchmarks call."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
LEUKOS = Path(os.environ.get("LEUKOS", ROOT / "target/release/leukos"))


def build() -> None:
    """Builds nothing if LEUKOS names the command to measure."""
    if "LEUKOS" not in os.environ:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--workspace"], cwd=ROOT, check=True)


def harness(*arguments: object) -> str:
    command = [str(part) for part in (LEUKOS.with_name("leukos-harness"), *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
