"""Takes the manual's screenshots of the demo's review. Needs the package and Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

COMMAND = [sys.executable, "-m", "leukos", "--quiet"]
IMAGES = Path(__file__).parents[1] / "docs/images"


def save(page: Page, name: str) -> None:
    page.wait_for_load_state("networkidle")
    page.wait_for_timeout(1500)
    page.screenshot(path=IMAGES / name, quality=88)


def walk_through(page: Page) -> None:
    page.locator(".tile").nth(7).click()
    save(page, "review-cell.jpg")
    page.keyboard.press("Escape")
    for _ in range(2):
        page.click("#zoom-in")
    page.mouse.move(70, 140)
    page.mouse.down()
    for x, y in [(210, 140), (210, 270), (70, 270)]:
        page.mouse.move(x, y)
    page.mouse.up()
    save(page, "review-region.jpg")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([*COMMAND, "demo"], cwd=folder, check=True)
        review = [*COMMAND, "review", "leukos-demo", "--no-open"]
        with subprocess.Popen(review, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1400, "height": 820})
                page.goto(server.stdout.readline().strip())
                walk_through(page)
            finally:
                server.terminate()
