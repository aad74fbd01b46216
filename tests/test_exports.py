"""Each export, opened by a reader that is not ours."""

import json

import flowio
import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from pycocotools.coco import COCO

import leukos
from conftest import command
from serving import Server

ODD = "=a|../<b>"


@pytest.fixture(params=["phase_run", "smear_run"])
def run(request):
    run = request.getfixturevalue(request.param)
    with Server(run) as server:
        server.label("rejected", [1])
        server.label(ODD, run.cells.id[~run.cells.at_edge][2:4].tolist())
    return run


def label_images(run, folder):
    """Each cell's page of labels."""
    run.export(folder, "masks")
    stacks = {path.stem: tifffile.imread(path) for path in folder.iterdir()}
    for cell in run.cells.itertuples():
        stack = stacks[cell.source.rsplit("/", 1)[1].rsplit(".", 1)[0]]
        yield cell, stack.reshape(-1, *stack.shape[-2:])[cell.frame]


def test_tables_hold_every_cell_and_keep_formulas_as_text(run, tmp_path):
    cells = run.cells
    command("export", run, "-o", tmp_path / "cells.csv")
    assert (
        pd.read_csv(tmp_path / "cells.csv").reviewed_class.tolist()
        == cells.reviewed_class.replace(ODD, f"'{ODD}").tolist()
    )
    run.export(tmp_path / "cells.fcs")
    flow = flowio.FlowData(str(tmp_path / "cells.fcs"))
    events = pd.DataFrame(np.reshape(flow.events, (-1, flow.channel_count)), columns=flow.pnn_labels)
    assert flow.version == "3.1" and (events[["id", "x", "outlier_score"]] == cells[["id", "x", "outlier_score"]]).all(
        axis=None
    )
    assert [flow.text[f"leukos_class_{code:.0f}"] for code in events.reviewed_class] == cells.reviewed_class.tolist()
    assert (events.max() < flow.pnr_values).all()


def test_masks_geojson_and_coco_agree_with_each_other_and_the_table(run, tmp_path):
    run.export(tmp_path / "cells.geojson")
    run.export(tmp_path / "coco.json")
    features, coco = json.loads((tmp_path / "cells.geojson").read_text())["features"], COCO(tmp_path / "coco.json")
    for (cell, labels), feature in zip(label_images(run, tmp_path / "masks"), features, strict=True):
        outline, mask = shapely.geometry.shape(feature["geometry"]), labels == cell.id + 1
        assert outline.is_valid and feature["properties"]["classification"]["name"] == cell.reviewed_class
        assert feature["geometry"].get("plane", {"t": 0})["t"] == cell.frame
        if "nucleusGeometry" in feature:
            nucleus = shapely.geometry.shape(feature["nucleusGeometry"])
            assert (
                nucleus.is_valid
                and outline.covers(nucleus)
                and nucleus.area == pytest.approx(cell.nucleus_area_px, rel=0.06)
            )
        if cell.reviewed_class == "rejected":
            assert not mask.any() and cell.id + 1 not in coco.anns
        elif not cell.at_edge and cell.id % 5 == 0:
            rows, columns = np.nonzero(mask)
            assert (columns.mean(), rows.mean()) == pytest.approx((cell.x, cell.y), abs=0.6)
            assert shapely.contains_xy(outline, columns + 0.5, rows + 0.5).all() and outline.area < 1.02 * mask.sum()
            annotation = coco.anns[cell.id + 1]
            assert (coco.annToMask(annotation) != mask).sum() < 0.02 * mask.sum()
            assert coco.cats[annotation["category_id"]]["name"] == cell.reviewed_class


def test_the_cleaned_data_and_its_list_account_for_every_cell(run, tmp_path):
    cells = run.cells
    kept = cells[~cells.at_edge & ~cells.reviewed_class.isin(["rejected", "flagged", "unidentified"])]
    for name in ["clean", "a.h5", "b.npz", "c.npy"]:
        run.export(tmp_path / name)
    for listed in ["clean/left-out.csv", "a.left-out.csv"]:
        assert sorted([*pd.read_csv(tmp_path / listed).id, *kept.id]) == cells.id.tolist()
    stack, files = np.load(tmp_path / "c.npy"), sorted((tmp_path / "clean").glob("*/*"))
    with h5py.File(tmp_path / "a.h5") as hdf5, np.load(tmp_path / "b.npz") as npz:
        assert set(hdf5) == set(npz) and all(np.array_equal(hdf5[name][()], npz[name]) for name in npz)
        assert (
            hdf5["label"].asstr()[()].tolist() == kept.reviewed_class.tolist()
            and npz["id"].tolist() == kept.id.tolist()
        )
    assert len(files) == len(stack) == len(kept) and "_a_____b_" in {file.parent.name for file in files}
    if stack.ndim == 3:
        np.testing.assert_allclose(stack.max(axis=(1, 2)) * 0.53 / (2 * np.pi), kept.optical_height_max_um, rtol=1e-5)
        again = leukos.measure(tmp_path / "clean", background="none")
        assert sorted(again.area_um2) == pytest.approx(sorted(kept.area_um2))
    else:
        assert min(Image.open(file).width for file in files) > 100
        assert leukos.evaluate(tmp_path / "clean").accuracy.item() > 0.85
    assert "in the way" in command("export", run, "-o", tmp_path / "clean", status=1).stderr


def test_a_run_without_cells_gives_valid_empty_exports(tmp_path):
    run = leukos.analyze(np.zeros((40, 40)), tmp_path / "run", pixel_size=0.3, wavelength=500)
    for name in ["a.csv", "a.fcs", "a.geojson", "a.json", "a.h5", "a.npy"]:
        run.export(tmp_path / name)
    assert pd.read_csv(tmp_path / "a.csv").empty and flowio.FlowData(str(tmp_path / "a.fcs")).event_count == 0
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == [] and not COCO(tmp_path / "a.json").anns
    with h5py.File(tmp_path / "a.h5") as hdf5:
        assert len(hdf5["phase"]) == len(np.load(tmp_path / "a.npy")) == 0
