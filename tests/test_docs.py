"""The Python blocks of each page run, top to bottom, and so does the quick start."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The page on comparing with R needs R, so the tests of r_bridge run it.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text()) and "import r_bridge" not in page.read_text()
]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text("\n".join(BLOCK.findall(page.read_text())))

    assert "pyimp" in runpy.run_path("page.py")


def test_the_quick_start_prints_its_tables_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    found = runpy.run_path(str(ROOT / "vignettes" / "quickstart.py"))

    assert "Mild (7)" in capsys.readouterr().out
    assert found["tests"].query("name == 'component 1'")["p_adjusted"].max() < 0.05
    assert Path("quickstart.png").stat().st_size > 0
