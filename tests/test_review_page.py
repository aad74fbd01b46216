import contextlib
import re
import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import leukos
from conftest import command
from serving import Server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def tabs(browser):
    """Opens tabs, none of which may raise an error or ask anything but its server."""
    context, faults = browser.new_context(viewport={"width": 1400, "height": 900}), []

    def open_tab(server):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda request: request.url.startswith((server.address, "blob:")) or faults.append(request.url)
        )
        page.goto(server.address)
        expect(page.locator("#total")).to_contain_text("cell")
        return page

    yield open_tab
    context.close()
    assert not faults


def tile(page, position):
    return page.locator(f".tile[aria-posinset='{position}']")


def id_of(page, position):
    return int(tile(page, position).get_attribute("id").removeprefix("cell-"))


def after(page, name):
    return (
        page.locator("#differential tr", has=page.get_by_role("rowheader", name=name, exact=True)).locator("td").nth(1)
    )


def drag(page, selector, *points):
    box = page.locator(selector).bounding_box()
    for index, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if index == 0:
            page.mouse.down()
    page.mouse.up()


def test_open_lasso_relabel_undo_reload_export_and_retrain(tabs, smear_run, tmp_path):
    cells = smear_run.cells
    # The left half of the built-in map's 16 columns of 12.
    region = cells[cells.node // 12 < 8]
    with Server(smear_run) as server:
        page = tabs(server)
        assert id_of(page, 1) == (cells.confidence - cells.outlier).idxmin()
        drag(page, "#map", (0.005, 0.01), (0.497, 0.01), (0.497, 0.99), (0.005, 0.99))
        expect(page.locator("#total")).to_have_text(f"{len(region)} cells on 96 nodes, {len(region)} selected")
        page.keyboard.press("n")
        page.get_by_label("A new class").fill("Hairy cell")
        page.keyboard.press("Enter")
        expect(after(page, "hairy cell")).to_have_text(str((~region.at_edge).sum()))
        page.keyboard.press("Control+z")
        expect(after(page, "hairy cell")).to_have_count(0)
        assert smear_run.cells.reviewed_class.equals(cells["class"].rename("reviewed_class"))
        page.reload()
        page.get_by_role("button", name="Redo").click()
        expect(after(page, "hairy cell")).to_have_text(str((~region.at_edge).sum()))

        tile(page, 1).click()
        expect(page.locator("#details")).to_contain_text(cells.source[id_of(page, 1)])
        expect(page.locator(".field img")).to_have_js_property("naturalWidth", 640)
        page.get_by_label("Nucleus").check()
        expect(tile(page, 1).locator("img")).to_have_attribute("src", re.compile("nucleus=true"))
        page.get_by_role("button", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Table of cells").click()
        exported = pd.read_csv(download.value.path())
        assert exported.id[exported.reviewed_class == "hairy_cell"].tolist() == region.id.tolist()
        page.emulate_media(media="print")
        expect(page.locator("#differential")).to_be_visible()
        expect(page.locator("#gallery")).to_be_hidden()

    command("train", smear_run, "--from", "built-in", "--epochs", 3, "--learning-rate", 3e-4, "-o", tmp_path / "model")
    again = leukos.analyze(cells.source.unique(), tmp_path / "again", model=tmp_path / "model").cells
    learned = again.merge(exported[~exported.at_edge], on="source").query("abs(x_x - x_y) < 1")
    assert ((learned.likeliest_x == "hairy_cell") == (learned.reviewed_class_y == "hairy_cell")).mean() > 0.8


def test_the_keyboard_alone_selects_labels_and_reaches_the_end(tabs, phase_run):
    with Server(phase_run) as server:
        page = tabs(server)
        first = [id_of(page, position) for position in range(1, 6)]
        for key in ["ArrowRight", "x", "x", "Shift+ArrowRight", "Shift+ArrowRight", "2", "End"]:
            page.keyboard.press(key)
        expect(tile(page, 600)).to_have_attribute("aria-selected", "true")
        assert phase_run.cells.reviewed_class[first].tolist() == ["rejected"] * 2 + ["flagged"] * 3
        assert page.locator(".tile").count() < 150
        page.get_by_label("Part of the file's name").fill("no such file")
        page.keyboard.press("Enter")
        expect(page.locator("#empty")).to_be_visible()


def test_dragging_the_threshold_moves_the_count_and_shows_both_sides(tabs, phase_run):
    with Server(phase_run) as server:
        page = tabs(server)
        drag(page, "#histogram", (0.5, 0.5), (0.2, 0.5))
        expect(page.locator("#saved")).to_contain_text("Saved: threshold")
        scores, threshold = phase_run.cells.outlier_score, phase_run.summary["review"]["threshold"]
        expect(after(page, "flagged")).to_have_text(str((scores > threshold).sum()))
        for side, nearest in [
            ("above", scores[scores > threshold].idxmin()),
            ("below", scores[scores <= threshold].idxmax()),
        ]:
            expect(page.locator(f"#{side} img").first).to_have_attribute("alt", f"Cell {nearest}")


def test_two_tabs_undo_only_their_own_work(tabs, phase_run):
    with Server(phase_run) as server:
        one, two = tabs(server), tabs(server)
        shared, own = id_of(one, 1), id_of(one, 2)
        earlier = phase_run.cells.reviewed_class[own]
        tile(one, 1).click()
        tile(one, 2).click(modifiers=["Control"])
        one.keyboard.press("x")
        expect(after(two, "rejected")).to_have_text("2")
        expect(two.get_by_role("button", name="Undo")).to_be_disabled()
        tile(two, 1).click()
        two.keyboard.press("1")
        expect(two.locator("#saved")).to_contain_text("Saved")
        one.keyboard.press("Control+z")
        expect(one.locator("#saved")).to_contain_text("undo")
        assert phase_run.cells.reviewed_class[[shared, own]].tolist() == ["accepted", earlier]
        assert phase_run.summary["review"]["corrected_cells"] == 1


def test_a_failed_save_is_shown_and_changes_nothing(tabs, phase_run):
    with Server(phase_run) as server:
        page = tabs(server)
        tile(page, 1).click()
        with contextlib.closing(sqlite3.connect(phase_run.folder / "run.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            page.keyboard.press("x")
            expect(page.get_by_role("alert")).to_contain_text("was not saved. cannot use the run's database")
        expect(after(page, "rejected")).to_have_text("0")
        page.keyboard.press("x")
        expect(after(page, "rejected")).to_have_text("1")
        expect(page.get_by_role("alert")).to_be_hidden()
    page.keyboard.press("x")
    expect(page.locator("#saved")).to_have_text("Not saved")


def test_names_like_markup_stay_text(tabs, phase_run):
    with Server(phase_run) as server:
        server.label("<i>a</i>", list(range(600)))
        page = tabs(server)
        tile(page, 1).click()
        expect(page.locator("#details")).to_contain_text("<img src=x>=1+1.npz")
        expect(after(page, "<i>a</i>")).to_have_text("600")
        assert page.locator("img[src=x], i:has-text('a')").count() == 0
    command("report", phase_run)
    page.set_content((phase_run.folder / "report.html").read_text())
    expect(page.locator("h1")).to_have_text("<img src=x>=1+1")
    assert page.locator("img[src=x], i:has-text('a')").count() == 0 and "<i>a</i>" in page.inner_text("body")


def test_a_run_without_cells_says_so(tabs, tmp_path):
    run = leukos.analyze(np.zeros((40, 40)), tmp_path / "run", pixel_size=0.3, wavelength=500)
    with Server(run) as server:
        expect(tabs(server).locator("#empty")).to_contain_text("found no cells")
