import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import leukos

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "leukos"]


def command(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def table(*arguments):
    return pd.read_csv(io.StringIO(command(*arguments).stdout))


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Where LEUKOS_DATA names it, it must be there."""
    folder = Path(os.environ.get("LEUKOS_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir() and "LEUKOS_DATA" not in os.environ:
        pytest.skip("no real data")
    return folder.resolve()


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("capture") / "<img src=x>=1+1.npz"
    leukos.simulate(path, cells=600, faults=0.1)
    return path


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Analyses each input once, and gives every test a copy of its own."""
    made = {}

    def copy_of(source, **options):
        if source not in made:
            made[source] = leukos.analyze(source, tmp_path_factory.mktemp("made") / "run", **options)
        return leukos.Run(shutil.copytree(made[source], tmp_path_factory.mktemp("copy") / "run"))

    return copy_of


@pytest.fixture
def phase_run(runs, capture):
    return runs(capture)


@pytest.fixture(scope="session")
def fields(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    for field in sorted((data / "smear/bccd/fields").glob("*.jpg"))[:40]:
        shutil.copy(field, folder)
    return folder


@pytest.fixture
def smear_run(runs, fields):
    return runs(fields)
