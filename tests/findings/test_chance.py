import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.svm import LinearSVC

import pyimp
from benchmarks.findings_level import LINEAR, SMALL, chance_rates, noise
from pyimp._input.options import random_source
from pyimp.workflow.findings import _chance
from tests.support import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")
ONE = SMALL | {"nfac": 2, "method": "RDA"}


def test_a_real_effect_gets_the_least_p_value_from_one_replication_a_shuffle(study):
    X, _, result = study

    test = pyimp.chance_test(result, X, n_permutations=39, random_state=0)

    assert test.p_value == 1 / 40
    assert test.observed == pytest.approx(result.selected["auc"].mean())
    assert np.isfinite(test.null).sum() < 1.5 * 39
    assert test.to_frame()["null_mean"][0] == pytest.approx(0.5, abs=0.08)


def test_stopping_early_gives_the_count_of_the_full_test_whatever_the_workers():
    X, y, _ = noise(np.random.default_rng(3), "classes")
    result = pyimp.cpfa(X, y, **ONE)

    early = pyimp.chance_test(result, X, n_permutations=59, random_state=0, n_jobs=2)
    full = pyimp.chance_test(result, X, n_permutations=59, random_state=0, stop_early=False)

    reached, ran = np.flatnonzero(full.null.mean(axis=1) >= full.observed - 1e-12), np.isfinite(early.null)
    assert full.p_value == (1 + len(reached)) / 60
    assert early.p_value == 10 / (reached[9] + 1) > 0.1
    assert_array_equal(early.null[ran], full.null[: len(ran)][ran])


@pytest.mark.parametrize("options", [{"model": "npls"}, {"preprocess": pyimp.Screen(keep=3)}])
def test_what_sees_the_response_is_fitted_again_for_each_shuffle(options, monkeypatch):
    X, y, _ = noise(np.random.default_rng(0), "classes")
    result, seen = pyimp.cpfa(X, y, **ONE | options), set()
    kind, name = (pyimp.NPLS, "_fit") if "model" in options else (pyimp.Screen, "_learn")
    fit = getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda self, X, y: seen.add(y.tobytes()) or fit(self, X, y))

    pyimp.chance_test(result, X, n_permutations=2, random_state=0)

    assert len(seen) == 2 * 3 * (1 + 3)  # Shuffles, replications, and the whole training set with its folds.


def test_noise_in_groups_is_not_rejected():
    rejected, auc = chance_rates(8, "groups", nfac=2, method="RDA")

    assert rejected <= 1 / 8
    assert auc == pytest.approx(0.5, abs=0.15)


def test_shuffles_keep_groups_whole_and_time_in_order():
    groups, source = np.array([2, 0, 0, 1, 2, 1, 3, 3, 3, 4, 4, 4]), random_source(0)
    between, within, numbers = groups % 2, np.arange(12), np.arange(12.0)

    def draws(y, groups, in_order=False):
        return [_chance._shuffler(y, groups, in_order)[1](source) for _ in range(20)]

    def by_group(y):
        return sorted(map(sorted, pd.Series(y).groupby(groups).agg(set)))

    for y in (between, within):
        assert all(by_group(each) == by_group(y) for each in draws(y, groups))
        assert len({tuple(each) for each in draws(y, groups)}) > 5
    assert all((np.diff(each) % 12 == 1).all() for each in draws(numbers, within, True))


def test_numbers_and_methods_without_probabilities_have_their_own_measures(study):
    X, y, _ = study
    amounts = pyimp.cpfa(X, X[:, 0].sum("day").to_numpy(), **SMALL | LINEAR)
    votes = pyimp.cpfa(X, y, **ONE | {"method": LinearSVC()})

    q2, balanced = (pyimp.chance_test(each, X, n_permutations=4, random_state=0) for each in (amounts, votes))

    plain = [np.mean((amounts.y[test] - amounts.y[train].mean()) ** 2) for train, test in amounts.splits]
    assert_allclose(q2.observed, np.mean(plain - amounts.selected["rmse"] ** 2) / amounts.y.var())
    assert_allclose(balanced.observed, votes.selected["balanced_accuracy"].mean())
    assert q2.p_value == balanced.p_value == 0.2


def test_leaving_out_one_group_at_a_time_is_judged_by_accuracy():
    X, y, grouping = noise(np.random.default_rng(0), "groups")
    X += 4 * y[:, None, None]
    result = pyimp.cpfa(X, y, splits=LeaveOneGroupOut(), **ONE | grouping | {"nrep": None})

    test = pyimp.chance_test(result, X, n_permutations=20, random_state=0)

    assert (test.metric, test.observed, test.p_value) == ("acc", 1, 1 / 21)
    with pytest.raises(ValueError, match="one value of y"):
        pyimp.level_importance(result, X, "A")


def test_no_shuffle_is_scored_without_a_class_that_the_real_sets_have(monkeypatch):
    X, y = noise(np.random.default_rng(0), "classes")[0], np.repeat([0, 1, 2], [25, 20, 3])

    sets, score = [], _chance._score
    monkeypatch.setattr(_chance, "_score", lambda *given: sets.append(given[-2:]) or score(*given))

    pyimp.chance_test(pyimp.cpfa(X, y, **ONE), X, n_permutations=5, random_state=0)

    assert {len(set(y[ids])) for each, y in sets for ids in (each.train, each.test)} == {3}


@pytest.mark.parametrize(
    ("name", "steps", "is_real"),
    [
        ("shao2019_infant_gut", [pyimp.Screen(prevalence=0.05), pyimp.LogRatio(), pyimp.Center()], True),
        ("vanderploeg2024_oral", [pyimp.LogRatio(), pyimp.Center(), pyimp.Scale("A")], False),
    ],
)
def test_the_gut_is_more_than_chance_and_the_mouth_is_not(name, steps, is_real):
    data = dict(np.load(shared_file(f"data/multiway/{name}.npz")))
    result = pyimp.cpfa(data["X"], data["y"], nfac=1, method="RDA", preprocess=steps)

    p_value = pyimp.chance_test(result, data["X"], random_state=0).p_value

    assert p_value <= 0.02 if is_real else p_value > 0.05
