"""The programs of ours that the benchmarks call."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import safe_open

ROOT = Path(__file__).parents[1]
LEUKOS = Path(os.environ.get("LEUKOS", ROOT / "target/release/leukos"))


def build() -> None:
    """Builds nothing if LEUKOS names the command to measure."""
    if "LEUKOS" not in os.environ:
        subprocess.run(
            ["cargo", "build", "--quiet", "--release", "--workspace", "--bins", "--examples"], cwd=ROOT, check=True
        )


def leukos(*arguments: object, quiet: bool = True) -> str:
    """Status 3 only says that some file was left out: PBC holds one that is no image."""
    command = [str(part) for part in (LEUKOS, *arguments, *["--quiet"] * quiet)]
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    if done.returncode != 3:
        done.check_returncode()
    return done.stdout


def print_table(title: str, rows: list[list[str]]) -> None:
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    print(f"\n{title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows), flush=True)


def harness(*arguments: object) -> str:
    command = [str(part) for part in (LEUKOS.parent / "examples/leukos-harness", *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def model_card(model: Path) -> dict[str, Any]:
    with safe_open(model, "numpy") as file:
        return dict(json.loads(file.metadata()["leukos_model"]))


def seconds(work: Callable[[], object], rounds: int) -> float:
    """The median."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(rounds))


def measured(*command: object) -> tuple[float, float, str]:
    """A program's seconds, its peak memory in MB, and what it prints."""
    with tempfile.NamedTemporaryFile() as memory:
        line = list(map(str, ["time", "--format=%M", f"--output={memory.name}", *command]))
        start = time.perf_counter()
        printed = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout
        return time.perf_counter() - start, int(memory.read()) / 1024, printed


def timed(*arguments: object) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB."""
    return measured(LEUKOS, "--quiet", *arguments)[:2]
