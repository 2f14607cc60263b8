"""Each default, set back to R's on its own. None of this needs R."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import pyimp
from pyimp.workflow import CPFARules
from r_bridge import _defaults
from r_bridge._compare_cpfa import _split_keywords
from r_bridge._suite import simulate_samples


def moves(X, y, **keywords):
    options, shuffling = _split_keywords({"method": "RDA", "nrep": 3, "nfolds": 3, "nstart": 2} | keywords)
    table = _defaults.each_cpfa_default((X, y, None), options | {"r_compatible": False}, shuffling)
    return table.set_index(["setting", "kind"])


def test_every_rule_of_the_workflow_can_be_undone():
    assert set(_defaults._CPFA_RULES) == {each.name for each in fields(CPFARules)} - {"r_stream"}


def test_the_conditional_sampler_moves_the_importance_and_not_the_accuracy():
    table = moves(*simulate_samples((60, 6, 5)), nfac=2, type="conditional")

    change = table.loc["conditional shuffles take real values", "change"]
    assert change["accuracy"] == 0
    assert change["top importance"] != 0
    assert "nfac is chosen from 1 to 4" not in table.index


def test_free_signs_cost_parafac2_its_accuracy():
    table = moves(*simulate_samples((72, 7, 6), ragged=True), model="parafac2", nfac=2)

    assert table.loc[("sample weights are non-negative", "accuracy"), "change"] > 0.1


def test_a_stepwise_default_is_undone_by_its_own_option():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((120, 4)), columns=list("abcd"))
    y = X["a"] + rng.normal(0, 0.2, 120)
    default, undone = (pyimp.SCE(n_estimators=30, min_samples=n, random_state=1).fit(X, y) for n in (None, 5))
    weights = default.weights_.copy()

    table = _defaults.each_stepwise_default(default, X, y).set_index(["setting", "kind"])

    gaps = np.abs(default.feature_importances_ - undone.feature_importances_)
    assert abs(table.loc[("min_samples is 3", "importance"), "change"]) == pytest.approx(gaps.max())
    assert table.loc["trees are weighted by rank", "change"].all()
    assert "blocks of time are drawn together" not in table.index
    assert (default.weights_ == weights).all()
