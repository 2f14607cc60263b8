import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import pyimp
from benchmarks.findings_level import LINEAR, SMALL
from tests.findings.conftest import TAXA

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


class Read(HTMLParser):
    """What a browser would find in a page."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_says_each_finding_stands_alone_and_keeps_labels_as_text(study, tmp_path):
    X, y, _ = study
    X, y = X.rename(taxon="<i>taxon</i>").copy(), np.where(y == "ill", '<u a="1">ill', "wéll $x^$")
    X[5, 2:] *= 5
    result = pyimp.cpfa(X, y, preprocess=pyimp.Center(), **SMALL)

    page = Read(pyimp.report(result, X, tmp_path / "page.html", title="</title><s>", n_permutations=19))

    assert page.tags.isdisjoint({"b", "i", "u", "s", "script", "link"})
    assert all(each.startswith(("data:image/png", "#")) for each in page.links)
    for words in [
        f"the accuracy was {result.selected['acc'].mean():.3g}",
        "This is more than chance (p = 0.05): none of 19",
        "Of the 8 levels of <i>taxon</i>, 2 matter",
        f'{TAXA[0]}, higher in class <u a="1">ill',
        f"{TAXA[1]}, higher in class wéll $x^$",
        "should be checked: s5 (",
        "PLS-DA",
        "Center(mode='samples')",
        f"pyimp {pyimp.__version__}",
        f"scikit-learn {sklearn.__version__}",
    ]:
        assert words in page.text
    assert "had to be left out" not in page.text
    assert re.search(r"rest on component \d, higher in class", page.text)
    assert not plt.get_fignums()


def test_wavelengths_are_named_in_bands_and_one_replication_says_what_it_cannot(tmp_path):
    rng, waves = np.random.default_rng(0), np.arange(60) * 5 + 300
    X = gaussian_filter1d(rng.normal(size=(150, 60)), 1.5, axis=1)
    amount, X = -X[:, 30:33].sum(axis=1), xr.DataArray(X, {"nm": waves}, ["sample", "nm"])
    result = pyimp.cpfa(X, amount, **SMALL | LINEAR | {"model": "npls", "nfac": 3, "nrep": 1, "ratio": 0.5})

    text = Read(pyimp.report(result, X, str(tmp_path / "page.html"), n_permutations=0)).text

    assert "Of the 20 bands of nm" in text
    assert "tests: 450 to 460" in text
    assert "falling with the response" in text
    assert "One replication cannot tell" in text
    assert "chance" not in text


def test_a_result_of_version_1_says_what_it_lacks(tmp_path):
    models, inputs, _ = pyimp.load(Path(__file__).parents[1] / "storage" / "version_1.pyimp")
    result, X = models["cpfa"], inputs["cube"].X

    text = Read(pyimp.report(result, X, tmp_path / "page.html")).text

    assert "The test had to be left out. pyimp 0.1.0 saved this result without its options" in text
    assert "pyimp 0.1.0 did not save groups" in text
    with pytest.raises(ValueError, match="without its options"):
        pyimp.chance_test(result, X)
    with pytest.raises(ValueError, match="not the data"):
        pyimp.baselines(result, X[::-1])


@pytest.mark.parametrize("name", ["level_importance", "cell_effects", "chance_test", "baselines", "report"])
def test_other_data_than_the_runs_is_refused(study, name, tmp_path):
    X, _, result = study
    more = {"level_importance": ["A"], "report": [tmp_path / "page.html"]}.get(name, [])
    function, plain, edited = getattr(pyimp, name), X.to_numpy(), X.copy()
    edited[np.setdiff1d(range(80), np.concatenate([test for _, test in result.splits]))[0], 3, 1] += 0.1

    for other in (plain[::-1], plain * 2, plain[:, :7], edited):
        with pytest.raises(ValueError, match="not the data that cpfa was given"):
            function(result, other, *more)
    with pytest.raises(ValueError, match="79 samples"):
        function(result, plain[1:], *more)
    with pytest.raises(TypeError, match="what cpfa returns"):
        function(result.measures, X, *more)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "no/such/folder.html"}, "folder that exists"),
        ({"blocks": ["a"]}, "must map modes"),
        ({"blocks": {"taxon": ["a"]}}, "1 entries for 8 levels"),
        ({"nfac": 5}, "nfac must be one of"),
        ({"n_permutations": -1}, "at least 0"),
    ],
)
def test_faulty_options_are_refused_before_anything_is_written(study, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pyimp.report(study[2], study[0], **{"path": tmp_path / "page.html"} | options)
    assert not list(tmp_path.iterdir())
