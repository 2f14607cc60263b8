import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.text import Text
from numpy.testing import assert_allclose

import pyimp
from pyimp.plots.figure import literals

AWKWARD = [r"$\bad{$", "_under", "<b>&", "US$ 5 or US$ 6", "plain", "x" * 80]


@pytest.fixture(scope="module")
def labelled(run, data):
    cube = xr.DataArray(
        data.X, dims=["id", "$gene$", "day"], coords={"$gene$": AWKWARD, "day": [0, 1, 3, 7, 14]}
    )
    z = pd.DataFrame({AWKWARD[0]: np.arange(80) % 3, AWKWARD[2]: np.arange(80) % 5})
    return run(
        cube, np.array(AWKWARD[2:4])[data.y], z, nfac=[1, 2], nrep=3, method={"_$a$": "RDA", "SCE": "SCE"}
    )


@pytest.mark.parametrize(
    ("draw", "label"),
    [
        (lambda result: result.plot(["acc", "ppv"]), r"_\$a\$"),
        (lambda result: result.plot_predictions(), "<b>&"),
        (lambda result: result.plot_scores(), "US\\$ 5 or\nUS\\$ 6"),
        (lambda result: pyimp.pficpfa(result).plot("err"), r"_\$a\$"),
        (lambda result: pyimp.wilks_importance(result).plot(), r"\$\bad{\$"),
        (lambda result: pyimp.plotcpfa(result).figure, r"US\$ 5 or US\$ 6"),
        (lambda result: pyimp.plotcpfa(result, kind="lines").figure, "_under"),
    ],
)
def test_users_text_stays_text_in_figures(labelled, draw, label):
    with mpl.rc_context({"text.usetex": True}):
        figure = draw(labelled)
    figure.savefig(io.BytesIO())

    assert label in [text.get_text() for text in figure.findobj(Text)]


def test_long_labels_stay_distinct():
    ends, middles = ([f"{'a' * 40}{digit}{'z' * tail}" for digit in "12"] for tail in (25, 40))

    assert len(set(literals(ends + middles))) == 4
    assert all(len(each) < 68 for each in literals(ends))


def test_results_print_in_one_screen_and_escape_html(labelled):
    for shown in (labelled, pyimp.pficpfa(labelled), pyimp.wilks_importance(labelled)):
        assert len(repr(shown).splitlines()) <= 30
        assert "&lt;b&gt;&amp;" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()


def test_the_refitted_weights_match_the_replications_in_order_and_sign(result, data):
    averaged, refitted = pyimp.plotcpfa(result).weights, pyimp.plotcpfa(result, data.X).weights

    for mode in "AB":
        assert_allclose(refitted[mode], averaged[mode], atol=0.03)
        assert not refitted[mode].equals(averaged[mode])


@pytest.mark.parametrize("kind", ["heatmap", "lines"])
def test_a_refitted_component_that_the_replications_lack_has_no_number(run, data, kind):
    """The test samples hold a pattern so strong that it displaces a component from the refit."""
    X = data.X.copy()
    X[60:] += 30 * np.einsum("k,i,j->kij", *map(np.random.default_rng(0).standard_normal, (20, 6, 5)))
    result = run(X, splits=[(range(60), range(60, 80))])

    with pytest.warns(pyimp.FitWarning, match="nothing like component"):
        drawn = pyimp.plotcpfa(result, X, kind=kind)

    own = pyimp.plotcpfa(result).weights["A"]
    assert "new a" in drawn.weights["A"]
    assert "new a" in [text.get_text() for text in drawn.figure.findobj(Text)]
    for number in set(drawn.weights["A"]) & {1, 2}:
        assert own[number] @ drawn.weights["A"][number] / 6 > 0.9


def test_the_bands_around_the_weights_are_their_intervals(result):
    band = pyimp.plotcpfa(result, kind="lines").figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    table = result.weight_intervals().query("mode == 'A' and component == 1")

    assert_allclose(np.unique(band), np.unique(table[["lower", "upper"]]))


def test_rescaling_and_resigning_leave_the_model_as_it_is(result):
    before = pyimp.plotcpfa(result).weights

    after = pyimp.plotcpfa(
        result,
        scale_remode="A",
        newscales=[2, 3],
        scale_abmode="B",
        sign_remode="B",
        newsigns=-1,
        sign_abmode="A",
    ).weights

    assert_allclose(np.sqrt((after["A"] ** 2).mean()), [2, 3])
    assert (after["B"].sum() < 0).all()
    assert_allclose(after["A"] @ after["B"].T, before["A"] @ before["B"].T)
