"""Each guide shows what its code gives today. `python docs/refresh.py` brings it up to date."""

import ast
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks import publish
from docs.refresh import CELL, GUIDES, run_page
from tests.r_bridge.support import need

ROOT = Path(__file__).parent.parent
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")

pytestmark = pytest.mark.filterwarnings("default")


def code_of(page):
    return "".join(cell["code"] for cell in CELL.finditer(page.read_text("utf-8")))


def outputs(text):
    """Return each block's words and numbers, sorted, since rounding may swap rows that nearly tie."""
    printed = [cell["printed"] or "" for cell in CELL.finditer(text)]
    return [
        (sorted(NUMBER.sub(" ", each).split()), sorted(map(float, NUMBER.findall(each)))) for each in printed
    ]


def outline(image):
    """Shrink a figure until fonts and rounding no longer show."""
    return np.asarray(image.convert("RGB").resize((12, 12), Image.Resampling.BOX)) / 255


def check_page(page):
    run = run_page(page)
    for (words, numbers), shown in zip(outputs(run.text), outputs(page.read_text("utf-8")), strict=True):
        assert words == shown[0]
        # Another CPU may turn a prediction that lies on the boundary.
        assert numbers == pytest.approx(shown[1], rel=0.05, abs=0.02)
    for path, image in run.figures.items():
        with Image.open(path) as saved:
            assert np.abs(outline(image) - outline(saved)).max() < 0.15, path


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_the_guide_shows_what_its_code_gives(page):
    if "import r_bridge" in code_of(page):
        need("cpfa", "SCE")
    check_page(page)


@pytest.mark.parametrize(
    "tail", ["", "\n```text\nmean 0.6\n```\n", "\n```text\nmedian 0.5\n```\n"], ids=["none", "number", "word"]
)
def test_stale_output_is_caught_and_refreshed(tail, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f'```python\nprint("mean", 1 / 2)\n```\n{tail}\nProse.\n')

    with pytest.raises(AssertionError):
        check_page(page)
    assert run_page(page).text.endswith("```\n\n```text\nmean 0.5\n```\n\nProse.\n")


def test_the_quick_start_script_is_the_start_of_its_guide():
    script = ast.parse((ROOT / "vignettes/quickstart.py").read_text()).body[1:]
    guide = ast.parse(code_of(ROOT / "docs/quickstart.md")).body

    assert list(map(ast.dump, script)) == list(map(ast.dump, guide[: len(script)]))
    assert "pyimp.report" in ast.unparse(script[-1])


def test_the_readme_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("readme.py").write_text(code_of(ROOT / "README.md"))

    assert "pyimp" in runpy.run_path("readme.py")


def test_the_tables_of_speed_are_the_recorded_rows():
    page = publish.PAGE.read_text("utf-8")

    assert publish.with_tables(page, publish.recorded()) == page
    assert page.count("| job |") == page.count("<!-- rows:")
