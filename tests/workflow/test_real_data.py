"""What the workflow must achieve on real and realistic data."""

import numpy as np
import pandas as pd
import pytest
from tensorly.datasets import load_covid19_serology

import pyimp
from tests.support import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


def test_all_five_serology_classes_are_scored():
    serology = load_covid19_serology()

    result = pyimp.cpfa(serology.tensor, serology.ticks[0], nfac=2, method="RDA")

    assert len(result.classes) == 5
    assert result.measures["tpr"].mean() > 0.3


def test_parafac2_tells_the_speakers_of_the_vowels_apart():
    table = pd.read_csv(shared_file("data/multiway/japanese_vowels.csv"))
    X = pyimp.LongTable(table, sample="utterance", modes="frame", value=table.filter(like="lpc").columns)

    result = pyimp.cpfa(X, "speaker", model="parafac2", nfac=3, method=["PLR", "RDA"], nrep=2)

    assert result.measures.groupby("method")["acc"].mean().min() >= 0.75


def test_the_infant_gut_shows_delivery_mode_and_nothing_with_shuffled_labels():
    gut = np.load(shared_file("data/multiway/shao2019_infant_gut.npz"))
    steps = [
        pyimp.Screen("A", prevalence=0.02),
        pyimp.LogRatio("A"),
        pyimp.Screen("A", keep=30),
        pyimp.Center(),
    ]

    def accuracy(y, nrep=3):
        result = pyimp.cpfa(gut["X"], y, nfac=2, nrep=nrep, nfolds=5, method="PLR", preprocess=steps)
        return result.measures["acc"].mean()

    assert accuracy(gut["y"], nrep=10) >= 0.75
    shuffled = [accuracy(np.random.default_rng(seed).permutation(gut["y"])) for seed in range(3)]
    assert np.mean(shuffled) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("model", ["parafac", "parafac2", "pca"])
def test_losing_a_fifth_of_the_cells_costs_little_accuracy(model):
    """The accuracy on one data set has a standard error near 0.03, so five are averaged."""

    def accuracies(seed):
        options = {"model": model.replace("pca", "parafac"), "corresp": 0.6, "corrpred": 0.3}
        data = pyimp.simcpfa((12, 10, 150), pf2num=12, random_state=seed, **options)
        X = np.array(data.X)
        gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
        results = [pyimp.cpfa(each, data.y, model=model, nfac=2, method="RDA") for each in (X, gappy)]
        return [result.measures["acc"].mean() for result in results]

    full, reduced = np.mean([accuracies(seed) for seed in range(5)], axis=0)

    assert full > 0.75
    assert reduced >= full - 0.05


def test_the_four_way_parafac2_example_of_r_runs():
    from benchmarks.workflow import HELP_PAGE_OPTIONS, help_page_data

    data = help_page_data()

    result = pyimp.cpfa(data.X, data.y, **HELP_PAGE_OPTIONS)
    table = pyimp.pficpfa(result, nshuffles=5, random_state=0).to_frame()

    assert len(table) == 3 * 6 * 14
    assert result.measures["acc"].mean() > 0.5
    assert result.congruence["congruence"].min() > 0.99


def test_the_steps_that_the_printout_names_for_the_raw_gut_counts_help():
    gut = np.load(shared_file("data/multiway/shao2019_infant_gut.npz"))
    options = {"method": "RDA", "nstart": 1, "nfolds": 3}
    steps = [pyimp.Screen("A", prevalence=0.05), pyimp.LogRatio("A"), pyimp.Center()]

    raw = pyimp.cpfa(gut["X"], gut["y"], nfac=1, nrep=2, **options)
    advised = pyimp.cpfa(gut["X"], gut["y"], preprocess=steps, **options)

    assert 'preprocess=[Screen("A", prevalence=0.05), LogRatio("A"), Center()]' in repr(raw)
    assert "Try" not in repr(advised)
    assert advised.selected["acc"].mean() > max(raw.selected["acc"].mean(), 0.7)
