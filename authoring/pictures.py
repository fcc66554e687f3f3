"""The README's pictures, and a PNG of each diagram, taken in Chromium.

Run: python -m authoring.pictures [mistake] [atlas] [book] [diagrams]
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image, PngImagePlugin
from playwright.sync_api import Page, sync_playwright

from authoring.editions import ROOT, fingerprint
from authoring.running import run
from course_tools.workshop.book.markup import output, python
from course_tools.workshop.export import export
from course_utils import visuals as show
from course_utils.models import load_model

_IMPORTS = "import torch\nfrom course_utils.exercises import check"
_ANSWER = """\
def split_heads(x, n_heads):
    batch, position, d_model = x.shape
    return x.reshape(batch, n_heads, position, d_model // n_heads)


split_heads = check(split_heads)"""


def mistake(page: Page) -> None:
    notebook = new_notebook(cells=[new_code_cell(_IMPORTS), new_code_cell(_ANSWER)])
    run(notebook, ROOT)
    card = "".join(map(output, notebook.cells[-1].outputs))
    page.set_content(f'<main style="font:15px sans-serif;padding:8px">{python(_ANSWER)}{card}')
    page.locator("main").screenshot(path=ROOT / "images/named_mistake.png")


def atlas(page: Page) -> None:
    text = "The hungry cat under the table waited. The hungry cat under the table"
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "atlas.html"
        show.atlas(load_model("gpt2"), text, head=(5, 5)).save(saved)
        page.goto(saved.as_uri())
        page.locator(".mha-token").nth(10).hover()
        page.locator(".mha-atlas").screenshot(path=ROOT / "images/atlas.png")


def book(page: Page) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder))
        page.set_viewport_size({"width": 1280, "height": 800})
        page.emulate_media(reduced_motion="reduce")  # so that the layer stays cut
        page.goto((Path(folder) / "index.html").as_uri())
        page.locator(".mha-thumb").first.wait_for()
        page.screenshot(path=ROOT / "images/book.png")


def diagrams(page: Page) -> None:
    """Draw each at twice its size, with a note of the SVG that it came from."""
    for svg in ROOT.glob("images/*.svg"):
        page.set_viewport_size({"width": 2000, "height": 1400})
        page.set_content(f"<style>body > svg {{ zoom: 2 }}</style>{svg.read_text('utf-8')}")
        image = Image.open(io.BytesIO(page.locator("body > svg").screenshot())).convert("RGB")
        (about := PngImagePlugin.PngInfo()).add_text("svg", fingerprint(svg))
        image.quantize().save(svg.with_suffix(".png"), pnginfo=about, optimize=True)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for take in (mistake, atlas, book, diagrams):
            if take.__name__ in sys.argv or len(sys.argv) == 1:
                take(browser.new_page(viewport={"width": 900, "height": 900}))
