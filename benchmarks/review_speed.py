"""The review page in headless Chromium, on simulated runs of 4,500 and 450,000 cells.

The large run is one capture under a hundred names. Times run until the page shows the result, and are medians of five.
"""

import argparse
import functools
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from programs import LEUKOS, build, leukos, print_table

# Resolves at the first frame in which the text has changed and the tiles in sight have their pictures.
SETTLED = """([selector, before]) => new Promise(function look(done) {
  const pictures = [...document.querySelectorAll('.tile img')], text = document.querySelector(selector)?.textContent;
  if (text && text !== before && pictures.length && pictures.every(picture => picture.complete)) done();
  else requestAnimationFrame(() => look(done));
})"""
SCROLL = """async () => {
  const view = document.querySelector('#gallery'), times = [];
  for (let frame = 0; frame < 180; frame++) {
    view.scrollTop += 40;
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, frame) => time - times[frame]).sort((a, b) => a - b)[170];
}"""


def lasso(page: Page) -> None:
    page.mouse.move(30, 110)
    page.mouse.down()
    for point in [(220, 110), (220, 430), (30, 430)]:
        page.mouse.move(*point)
    page.mouse.up()


def one_visit(page: Page, run: Path, times: dict[str, list[float]]) -> float:
    """Returns the server's peak memory in MB."""

    def step(name: str, selector: str, act: Callable[[], object]) -> None:
        before, start = page.text_content(selector), time.perf_counter()
        act()
        page.evaluate(SETTLED, [selector, before])
        times[name].append(1000 * (time.perf_counter() - start))

    start = time.perf_counter()
    with subprocess.Popen([LEUKOS, "review", run, "--quiet"], stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(iter(server.stdout or [])).strip())
            page.evaluate(SETTLED, ["#total", ""])
            times["from the command to the first view"].append(1000 * (time.perf_counter() - start))
            press = page.keyboard.press
            step("lasso half the map", "#total", lambda: lasso(page))
            step("reject that region", "#differential", lambda: press("x"))
            step("undo it", "#differential", lambda: press("Control+z"))
            step("click a cell", "#details", lambda: page.mouse.click(600, 300))
            step("reject that cell", "#differential", lambda: press("x"))
            step("undo that", "#differential", lambda: press("Control+z"))
            step("move the threshold", "#differential", lambda: page.click("#histogram", position={"x": 60, "y": 60}))
            step("undo the threshold", "#differential", lambda: press("Control+z"))
            step("filter by class", "#total", lambda: page.select_option("#class", "accepted"))
            step("change the order", "#tiles", lambda: page.select_option("#order", "typical"))
            step("colour by a feature", "#legend", lambda: page.select_option("#colour", ".area_um2"))
            step(
                "jump to the end",
                "#tiles",
                functools.partial(page.evaluate, "() => { document.querySelector('#gallery').scrollTop = 1e9 }"),
            )
            page.click("#reset")
            times["a frame while scrolling, 95th percentile"].append(page.evaluate(SCROLL))
            return int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        finally:
            page.goto("about:blank")
            server.kill()


def visits(run: Path, count: int) -> tuple[dict[str, float], float]:
    """Each step's median in milliseconds, and the server's peak memory."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, times = browser.new_page(viewport={"width": 1500, "height": 900}), defaultdict[str, list[float]](list)
        peak = max(one_visit(page, run, times) for _ in range(count))
    return {name: statistics.median(taken) for name, taken in times.items()}, peak


def main(scratch: Path) -> None:
    small, large = scratch / "small", scratch / "large"
    if not (large / "run.sqlite").exists():
        leukos("simulate", "-o", scratch / "captures/0.tif", "--cells", 4500)
        leukos("analyze", scratch / "captures/0.tif", "-o", small)
        for copy in range(1, 100):
            (scratch / f"captures/{copy}.tif").hardlink_to(scratch / "captures/0.tif")
        leukos("analyze", scratch / "captures", "--sample-by", "all", "-o", large)
    (few, _), (many, _) = visits(small, 5), visits(large, 5)
    rows = [[name, f"{few[name]:.0f}", f"{many[name]:.0f}", f"{many[name] / few[name]:.1f}"] for name in few]
    print_table("Milliseconds", [["step", "4,500 cells", "450,000 cells", "ratio"], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="keep the runs here, for the next time")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.work or Path(folder))
