import contextlib
import http.client
import itertools
import json
import shutil
import signal
import sqlite3
import threading

import pandas as pd
import pytest
from PIL import Image

import leukos
from conftest import command, table
from serving import Server


def test_only_the_printed_address_gets_in_and_only_to_the_run(phase_run):
    with Server(phase_run) as server:
        assert server.parts.hostname == "127.0.0.1"
        own, change = server.parts.netloc, {"action": "label", "class": "x", "cells": [0]}
        assert server.request("", Origin=f"http://{own}")[0] == 200
        for path in ["/", "/api/overview", "/thumbnail/0", f"{server.parts.path[:-2]}/api/overview"]:
            assert server.request(path)[0] == 403
        for headers in [
            {"Host": f"lab.example:{server.parts.port}"},
            {"Origin": "http://lab.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
        ]:
            assert server.request("api/correct", change, **headers)[0] == 403
        for path in ["run.sqlite", "../run.sqlite", "export/..%2Frun.sqlite", "field/600", "thumbnail/-1"]:
            assert 400 <= server.request(path)[0] < 500
        for wrong in [
            {"cells": [600]},
            {"class": " "},
            {"class": "a\nb"},
            {"action": "undo", "of": 1},
            {"action": "threshold", "score": 0},
        ]:
            assert server.request("api/correct", change | wrong)[0] == 422
    assert "review" not in phase_run.summary


def test_a_kill_loses_nothing_that_was_answered(phase_run):
    saved, ids = [], itertools.count()
    for delay in [0.03, 0.05, 0.08, 0.11, 0.02]:
        with Server(phase_run) as server, contextlib.suppress(OSError, http.client.HTTPException):
            threading.Timer(delay, server.process.kill).start()
            for number in ids:
                server.label(f"class_{number // 600}", [number % 600])
                saved.append(number)
    phase_run.export(phase_run.folder / "record.csv", "corrections")
    record = pd.read_csv(phase_run.folder / "record.csv")
    assert len(saved) > 5 and {(f"class_{number // 600}", number % 600) for number in saved} <= set(
        zip(record.value, record.id, strict=True)
    )
    assert set(record.author) == {"tester"} and pd.to_datetime(record.time).is_monotonic_increasing
    with (
        contextlib.closing(sqlite3.connect(phase_run.folder / "run.sqlite")) as database,
        pytest.raises(sqlite3.IntegrityError),
    ):
        database.execute("DELETE FROM corrections")


def test_corrections_reach_the_views_and_survive_a_new_analysis(capture, phase_run, tmp_path):
    before = phase_run.cells
    with Server(phase_run) as server, Server(phase_run) as second:
        server.label("monocyte", [5, 9])
        second.label("rejected", [9, 599])
        assert json.loads(server.request("api/cell/9")[1])["class"] == "rejected"
        assert "open in another" in command("analyze", capture, "-o", phase_run, status=1).stderr
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
    assert pd.read_csv(phase_run.folder / "cells.csv").reviewed_class[[5, 9, 599]].tolist() == [
        "monocyte",
        "rejected",
        "rejected",
    ]
    assert "tester labelled or rejected 3 cells" in (phase_run.folder / "report.html").read_text()
    assert phase_run.cells.drop(columns="reviewed_class").equals(before.drop(columns="reviewed_class"))

    leukos.simulate(tmp_path / "other.tif", cells=100, faults=0)
    assert "no correction is lost" in command("analyze", tmp_path / "other.tif", "-o", phase_run, status=1).stderr
    command("analyze", tmp_path / "other.tif", capture, "-o", phase_run)
    assert phase_run.cells.reviewed_class[[105, 109, 699]].tolist() == ["monocyte", "rejected", "rejected"]
    assert phase_run.summary["review"]["corrected_cells"] == 3


def test_a_reviewed_run_is_a_reference_of_the_cells_that_it_kept(phase_run, tmp_path):
    cells = phase_run.cells
    small = cells.index[cells.equivalent_diameter_um < 8]
    with Server(phase_run) as server:
        server.label("rejected", small.tolist())
    command("som", "fit", phase_run, "-o", tmp_path / "map")
    assert leukos.SomDetector.load(tmp_path / "map").hits_.sum() == (phase_run.cells.reviewed_class == "accepted").sum()
    smallest = (cells.equivalent_diameter_um < 7) & ~cells.outlier
    assert table("som", "score", tmp_path / "map", phase_run.folder / "cells.csv").outlier[smallest].mean() > 0.9


def test_a_data_set_keeps_its_labels_and_shows_wrong_ones_and_copies(data, tmp_path):
    cells = tmp_path / "cells"
    for name, source in [("Neutrophils", "neutrophil"), ("lymph", "lymphocyte"), ("My Blasts", "ig")]:
        (cells / name).mkdir(parents=True)
        for index, file in enumerate(sorted((data / "smear/pbc" / source).glob("[!.]*.jpg"))[:15]):
            shutil.copy(file, cells / name / f"{index}.jpg")
    shutil.move(cells / "Neutrophils/0.jpg", cells / "lymph/wrong.jpg")
    Image.open(cells / "lymph/1.jpg").transpose(Image.Transpose.ROTATE_90).save(cells / "lymph/turned.jpg", quality=70)
    Image.open(cells / "Neutrophils/2.jpg").resize((270, 272)).save(cells / "My Blasts/smaller.png")
    run = leukos.analyze(cells, tmp_path / "run", crops=True)
    names = run.cells.source.str.removeprefix(f"{cells}/")
    with Server(run) as server:
        wrong, copies = (
            names[json.loads(server.request("api/ids", {"filter": {"show": show}, "from": 0, "to": 99})[1])].tolist()
            for show in ("mislabelled", "duplicates")
        )
    assert wrong == ["lymph/wrong.jpg"]
    assert sorted(copies) == ["My Blasts/smaller.png", "Neutrophils/2.jpg", "lymph/1.jpg", "lymph/turned.jpg"]
    run.export(tmp_path / "clean")
    assert {folder.name: len(list(folder.iterdir())) for folder in (tmp_path / "clean").glob("*/")} == {
        "lymphocyte": 16,
        "my_blasts": 15,
        "neutrophil": 13,
    }
    assert pd.read_csv(tmp_path / "clean/left-out.csv").why.value_counts().to_dict() == {
        "duplicate with another class": 2,
        "duplicate": 1,
    }
