import doctest
import multiprocessing
import pickle
import signal
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import leukos.detector
from conftest import command, table
from leukos import SomDetector
from leukos.errors import InputError, SettingError

ROWS = np.random.default_rng(0).normal(size=(2000, 5)).astype(np.float32)


def test_scikit_learns_checks_and_the_example_pass():
    check_estimator(SomDetector())
    assert doctest.testmod(leukos.detector) == (0, 3)


def test_it_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), SomDetector(scaling="none"))
    search = GridSearchCV(pipeline, {"somdetector__shape": [(2, 2), (9, 8)]}, cv=3).fit(ROWS)
    assert search.best_params_ == {"somdetector__shape": (9, 8)}
    assert search.predict([[0] * 5, [9] * 5]).tolist() == [1, -1]


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine", "chebyshev"])
def test_errors_equal_scipys_on_the_weights(distance):
    detector = SomDetector("paper", shape=(30, 17), scaling="none", distance=distance).fit(ROWS)
    distances = cdist(ROWS, detector.weights_.reshape(-1, 5), distance.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(detector.quantization_errors(ROWS), distances.min(axis=1), atol=1e-5)
    assert (detector.nodes(ROWS) == distances.argmin(axis=1)).all()
    assert (detector.hits_.ravel() == np.bincount(distances.argmin(axis=1), minlength=510)).all()


def test_files_and_results_are_the_commands(capture, tmp_path):
    command("measure", capture, "-o", tmp_path / "cells.csv")
    command("som", "fit", tmp_path / "cells.csv", "-o", tmp_path / "theirs")
    expected, cells = table("som", "score", tmp_path / "theirs", tmp_path / "cells.csv"), leukos.measure(capture)
    fitted = SomDetector().fit(cells)
    fitted.save(tmp_path / "ours")
    assert table("som", "score", tmp_path / "ours", tmp_path / "cells.csv").equals(expected)
    for detector in [fitted, SomDetector.load(tmp_path / "theirs"), pickle.loads(pickle.dumps(fitted))]:
        assert (detector.score_samples(cells[cells.columns[::-1]]) == -expected.outlier_score.astype("f4")).all()
        assert detector.screen(cells).reason.fillna("").tolist() == expected.reason.fillna("").tolist()
    assert "x" not in fitted.feature_names_in_
    with pytest.raises(InputError, match="no column named energy"):
        fitted.predict(cells.drop(columns="energy"))
    with pytest.raises(InputError, match=r"0\.2 µm pixels"):
        fitted.predict(cells.assign(pixel_size_um=0.2))


def test_any_layout_gives_the_same_and_float32_is_not_copied():
    detector = SomDetector().fit(ROWS)
    for rows in [
        ROWS.astype(float),
        np.asfortranarray(ROWS),
        ROWS.astype(">f4"),
        ROWS.repeat(2, axis=1)[:, ::2],
        ROWS.tolist(),
        pd.DataFrame(ROWS),
    ]:
        assert (detector.score_samples(rows) == detector.score_samples(ROWS)).all()
    assert detector.predict(np.ma.masked_all((1, 5))).tolist() == [-1]
    many = np.tile(ROWS, (200, 1))
    tracemalloc.start()
    detector.quantization_errors(many)
    assert tracemalloc.get_traced_memory()[1] < many.nbytes / 4
    tracemalloc.stop()


def test_labels_clusters_and_the_plot(tmp_path):
    rows, labels = ROWS + 12 * (np.arange(2000) % 2)[:, None], ["<b>even", "odd"] * 1000
    detector = SomDetector(scaling="standard").fit(rows, labels=labels)
    assert detector.node_labels_.ravel()[detector.nodes(rows)].tolist() == labels
    assert len(set(zip(detector.clusters(2).ravel()[detector.nodes(rows)], labels, strict=True))) == 2
    svg = detector.plot(rows, labels, tmp_path / "map.png")._repr_svg_()
    assert "odd" in svg and "<b>" not in svg and (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SettingError, match="none, minmax, standard, whiten"):
        SomDetector(scaling="log").fit(ROWS)


def test_a_long_fit_lets_other_threads_run_and_answers_ctrl_c():
    # The timer is a Python thread, so it can only fire if the GIL is free.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        SomDetector("paper", shape=(200, 200), epochs=100_000).fit(ROWS)
    assert time.monotonic() - start < 20


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_process_can_work_after_its_parent_has(method):
    detector = SomDetector().fit(ROWS)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert (pool.apply_async(detector.score_samples, [ROWS]).get(60) == detector.score_samples(ROWS)).all()
