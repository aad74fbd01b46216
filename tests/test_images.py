import html
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import leukos
from conftest import ROOT, command, table
from leukos.errors import DamagedFileError, InputError, MissingFileError, SkippedFilesWarning

OPTICS = {"pixel_size": 0.345, "wavelength": 530}


def assert_same_numbers(found, expected):
    numeric = expected.select_dtypes(["number", "bool"]).dropna(axis=1, how="all").columns
    assert list(found.columns) == list(expected.columns)
    pd.testing.assert_frame_equal(found[numeric].astype("f4"), expected[numeric].astype("f4"), check_exact=True)


def test_measuring_paths_and_arrays_equals_the_command(capture):
    expected, frames = table("measure", capture), np.load(capture)["phase"]
    for found in [
        leukos.measure(capture),
        *(leukos.measure(given, **OPTICS) for given in (frames, np.asfortranarray(frames, float), list(frames))),
    ]:
        assert_same_numbers(found, expected)


def test_another_tools_masks_part_touching_objects_below_the_threshold():
    masks = np.zeros((30, 50), np.uint16)
    masks[5:16, 10:21], masks[5:26, 21:32] = 7, 300
    cells = leukos.measure(0.001 * masks, masks, pixel_size=0.5, wavelength=500, background="none")
    assert cells[["mask_label", "x", "y", "area_um2"]].to_numpy().tolist() == [[7, 15, 10, 25], [300, 26, 15, 50]]
    np.testing.assert_allclose(cells.optical_height_max_um, np.array([0.007, 0.3]) * 0.5 / (2 * np.pi), rtol=1e-6)
    for wrong in [masks.T, masks > 0, masks - 0.5]:
        with pytest.raises(InputError, match="masks"):
            leukos.measure(0.001 * masks, wrong, **OPTICS)


def test_errors_are_specific_and_say_what_the_command_says(capture, tmp_path):
    (tmp_path / "cut.npz").write_bytes(capture.read_bytes()[:5000])
    np.save(tmp_path / "bare.npy", np.zeros((9, 9)))
    for name, kind in [("cut.npz", DamagedFileError), ("gone.tif", MissingFileError), ("bare.npy", InputError)]:
        with pytest.raises(kind) as raised:
            leukos.measure(tmp_path / name)
        assert command("measure", tmp_path / name, status=1).stderr == f"error: {raised.value}\n"
    with pytest.warns(SkippedFilesWarning, match=r"cut\.npz"):
        assert len(leukos.measure([capture, tmp_path / "cut.npz"])) == 600
    with pytest.raises(InputError, match="phase_scale"):
        leukos.measure(np.zeros((9, 9), int), **OPTICS)


def test_a_run_from_an_array_opens_as_a_table_and_shows_its_report(capture, phase_run, tmp_path):
    run = leukos.analyze(np.load(capture)["phase"], tmp_path / "run", **OPTICS)
    assert_same_numbers(run.cells.drop(columns="reviewed_class"), pd.read_csv(phase_run.folder / "cells.csv"))
    assert (run.cells.reviewed_class == "flagged").sum() == run.summary["outliers"] > 0
    assert html.escape("<h2>Screening</h2>") in run._repr_html_()


def test_stained_cells_from_paths_and_arrays_equal_the_command(data, tmp_path):
    files = sorted((data / "smear/jtsc/crops").glob("*/*"))[::30]
    arrays, expected = [np.asarray(Image.open(file).convert("RGB")) for file in files], table("classify", *files)
    for given in [
        files,
        arrays,
        [array / 255 for array in arrays],
        [array.astype(np.uint16) * 257 for array in arrays],
    ]:
        found = leukos.classify(given)
        assert_same_numbers(found, expected)
        assert found["class"].tolist() == expected["class"].tolist()
    assert leukos.classify(np.stack(arrays[:1] * 3)).confidence.tolist() == [found.confidence[0]] * 3
    for method in ["learned", "paper"]:
        command("segment", files[0], "--method", method, "-o", tmp_path)
        assert (
            leukos.segment(arrays[0], method=method) == np.asarray(Image.open(tmp_path / f"{files[0].stem}.png"))
        ).all()
    embeddings = leukos.embed([*arrays, np.full((99, 99, 3), 240, np.uint8)])
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), [1] * len(files) + [np.nan], rtol=1e-5)
    assert leukos.evaluate(arrays, labels=expected.likeliest).accuracy.item() == 1
    assert leukos.analyze(arrays, tmp_path / "run", crops=True).differential["count"].sum() == len(files)


def example(name, *arguments):
    return subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_the_first_example_flags_its_faults(tmp_path):
    flagged = int(example("screen_phase_cells.py", tmp_path).split("default: ")[1].split()[0])
    assert 300 <= flagged < 320


def test_the_second_example_gains_by_adapting(data, tmp_path):
    lines = example("adapt_to_a_laboratory.py", data / "smear/jtsc/crops", tmp_path / "model").splitlines()
    before, after = (float(line.split()[1].rstrip("%")) for line in lines[-2:])
    assert after > before


def test_a_long_hdf5_capture_with_a_chunk_for_each_frame_gives_every_frame_once(tmp_path):
    rows, columns = np.indices((20, 20))
    frames = np.zeros((30_011, 20, 20), "f4")
    frames[::7] = 3 * np.sqrt(np.clip(1 - ((rows - 10) ** 2 + (columns - 10) ** 2) / 36, 0, 1))
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("phase", data=frames, chunks=(1, 20, 20))
    cells = leukos.measure(tmp_path / "long.h5", pixel_size=0.345, wavelength=530, background="none", features="paper")
    assert cells.frame.tolist() == list(range(0, 30_011, 7))
