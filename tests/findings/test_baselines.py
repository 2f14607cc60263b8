import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.cross_decomposition import PLSRegression

import pyimp
from benchmarks.findings_level import LINEAR, SMALL
from pyimp.workflow.findings._baselines import _pls
from tests.multiway.data import with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")
ONE = SMALL | {"nfac": 1, "method": "RDA"}


def hidden(n=80):
    """Return data whose one large component has nothing to do with a number that a single cell holds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4, 3))
    amount = X[:, 0, 0] + rng.normal(0, 0.1, n)
    X[:, 1:] += rng.normal(0, 2, (n, 1, 1))
    return X, amount


def test_a_signal_that_the_components_miss_is_found_with_a_paired_interval():
    X, amount = hidden()
    result = pyimp.cpfa(X, np.where(amount > 0, "up", "down"), **ONE)

    found = pyimp.baselines(result, X)

    table, scores = found.to_frame("auc"), found.measures.pivot_table("auc", "replication", "model")
    gains = scores["forest"] - scores["components"]
    se = gains.std() * np.sqrt(1 / 3 + 16 / 64)
    assert_allclose(scores["components"], result.selected["auc"])
    assert (table["mean"][1:] > 0.9).all()
    assert table["mean"][0] < 0.7
    assert_allclose(table.loc[3, ["lower", "upper"]].tolist(), stats.t.interval(0.95, 2, gains.mean(), se))
    assert table["p_value"][3] == pytest.approx(2 * stats.t.sf(gains.mean() / se, 2))


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_numbers_are_predicted_around_gaps_and_in_any_unit(unit):
    X, amount = hidden()
    X[:, 1:] = with_gaps(X[:, 1:], 0.2)
    result = pyimp.cpfa(X * unit, amount / unit, family="gaussian", **ONE | LINEAR)

    table = pyimp.baselines(result, X * unit, n_jobs=2).to_frame("r2").set_index("model")

    assert table["mean"]["components"] < 0.2
    assert (table["mean"][["ridge", "PLS", "forest"]] > [0.95, 0.95, 0.5]).all()


def test_the_baselines_get_the_runs_preprocessing_and_covariates():
    X, amount = hidden()
    options = ONE | LINEAR | {"preprocess": lambda X: X[:, 1:]}

    blind, told = (pyimp.baselines(pyimp.cpfa(X, amount, z, **options), X) for z in (None, amount * 1e6))

    assert blind.to_frame("r2")["mean"].max() < 0.2
    assert told.to_frame("r2")["mean"][1] > 0.95


def test_ragged_slices_are_stretched():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = [
        np.linspace(-1, 1, rng.integers(5, 12))[:, None] * (2 * k - 1) + rng.normal(0, 0.3, (1, 3)) for k in y
    ]
    result = pyimp.cpfa(X, y, **ONE | {"model": "parafac2", "nstart": 1, "nrep": 1})

    table = pyimp.baselines(result, X).to_frame()

    assert table["mean"][1:].tolist() == [1, 1, 1]
    assert table["lower"].isna().all()


def test_the_path_of_pls_equals_a_fit_for_each_count():
    X, amount = hidden()
    rows = X.reshape(80, -1)

    path = list(_pls(rows[:60], amount[:60], rows[60:], None))

    assert_allclose(path[2], PLSRegression(3, scale=False).fit(rows[:60], amount[:60]).predict(rows[60:]))
