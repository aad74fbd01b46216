import os
import shutil

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import leukos.dask
from leukos import SomDetector

ROWS = np.random.default_rng(1).gamma(4, size=(6000, 4)).astype(np.float32)


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_the_map_equals_one_processs_though_a_worker_dies(tmp_path):
    def fragile(block):
        """The worker that reads the twentieth block, a few epochs in, dies."""
        with (tmp_path / "reads").open("ab", buffering=0) as reads:
            reads.write(b".")
            if reads.tell() == 20:
                (tmp_path / "died").touch()
                os._exit(1)
        return block

    rows = da.from_array(ROWS, chunks=(1300, 3)).rechunk({1: -1}).map_blocks(fragile, meta=ROWS[:0])
    spread = leukos.dask.fit(SomDetector(epochs=8), rows)
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(spread.weights_, SomDetector(algorithm="batch", epochs=8).fit(ROWS).weights_, rtol=1e-5)
    assert 0.003 < (spread.predict(np.random.default_rng(2).gamma(4, size=(20_000, 4))) == -1).mean() < 0.025
    assert (leukos.dask.score(spread, rows).outlier_score.compute() == -spread.score_samples(ROWS)).all()


def test_files_are_measured_fitted_on_and_scored(capture, tmp_path):
    for name in ["a/cells.npz", "b/cells.npz"]:
        (tmp_path / name).parent.mkdir()
        shutil.copy(capture, tmp_path / name)
    expected = leukos.measure(tmp_path).drop(columns="id")
    (tmp_path / "cut.npz").write_bytes(b"PK")
    cells = leukos.dask.measure(tmp_path).persist()
    pd.testing.assert_frame_equal(cells.compute().reset_index(drop=True), expected, check_dtype=False)
    detector = leukos.dask.fit(SomDetector(epochs=3), cells[cells.expert_gate])
    scored = leukos.dask.score(detector, cells).compute()
    assert scored.outlier.tolist() == (detector.predict(expected) == -1).tolist()
    assert leukos.dask.score(detector, dd.from_pandas(expected[:0])).compute().empty


def test_pictures_are_classified(data):
    files = sorted((data / "smear/jtsc/crops").glob("*/*"))[::40]
    found = leukos.dask.classify(files, files_per_task=3).compute()
    columns = ["sample", "source", "class", "confidence"]
    assert found[columns].to_numpy().tolist() == leukos.classify(files)[columns].to_numpy().tolist()
