import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier

import pyimp

ALL = ["PLR", "SVM", "RF", "NN", "RDA", "GBM", "SCE"]
SMALL_GRIDS = {"alpha": 0.5, "ntree": 50, "size": 2, "decay": 0.1, "nrounds": 20, "max_depth": 2, "eta": 0.3}


@pytest.fixture(scope="module")
def all_methods(run):
    return run(method=ALL, parameters=SMALL_GRIDS, nrep=3)


def test_every_method_finds_the_classes(all_methods):
    accuracy = all_methods.measures.groupby("method")["acc"].mean()

    assert set(accuracy.index) == set(ALL)
    assert accuracy.min() > 0.75


def test_results_do_not_depend_on_n_jobs(run, all_methods):
    parallel = run(method=ALL, parameters=SMALL_GRIDS, nrep=3, n_jobs=2)

    for table in ("measures", "tuning", "congruence"):
        assert_frame_equal(getattr(parallel, table), getattr(all_methods, table), check_exact=True)


def test_a_method_and_an_nfac_do_not_depend_on_the_others_in_the_run(run, all_methods):
    other = run(method="RF", parameters=SMALL_GRIDS, nrep=3, nfac=[2, 1]).predictions

    assert_array_equal(
        other.query("nfac == 2")["predicted"], all_methods.predictions.query("method == 'RF'")["predicted"]
    )


def test_nothing_is_fitted_on_test_rows(run, data):
    z = np.random.default_rng(0).normal(size=80)
    options = {
        "splits": [(range(60), range(60, 80))],
        "method": ALL,
        "parameters": SMALL_GRIDS,
        "preprocess": [pyimp.Center(), pyimp.Screen("A", keep=4)],
    }
    X, y, other_z = data.X.copy(), data.y.copy(), z.copy()
    X[61:], y[60:], other_z[61:] = 100 * X[61:] + 7, 1 - y[60:], 1e3

    clean, spoilt = run(z=z, **options), run(X, y, other_z, **options)

    assert_frame_equal(clean.tuning, spoilt.tuning, check_exact=True)
    ours, theirs = clean.replications[0].features[2], spoilt.replications[0].features[2]
    assert_array_equal(ours.train, theirs.train)
    assert_allclose(ours.test[0], theirs.test[0], rtol=1e-12)


def test_the_callers_data_and_global_random_state_are_untouched(run, data):
    def vandal(X):
        X *= 2
        return X

    X, before = data.X.copy(), (np.random.get_state()[1:3], random.getstate())  # noqa: NPY002

    pyimp.pficpfa(
        run(X, preprocess=vandal, method=["RF", ExtraTreesClassifier(5)], parameters=SMALL_GRIDS, nrep=2)
    )

    assert_array_equal(X, data.X)
    np.testing.assert_equal((np.random.get_state()[1:3], random.getstate()), before)  # noqa: NPY002


def test_signs_are_aligned_as_well_as_order(run, data):
    # Random starts in R's way leave the signs as they fall.
    result = run(r_compatible=True, nrep=8)
    alignment = result.alignment[2]
    scores = [
        alignment.apply(r, "samples", each.sample_weights(2, 80))
        for r, each in enumerate(result.replications)
    ]

    assert (alignment.signs["A"] < 0).any()
    assert set(result.congruence["mode"]) == {"A", "B"}
    assert result.congruence["congruence"].min() > 0.99
    assert all(np.corrcoef(each[:, r], scores[0][:, r])[0, 1] > 0.99 for each in scores for r in (0, 1))
    assert result.weights().groupby(["mode", "level", "component"])["weight"].std().max() < 0.1


def test_class_weights_follow_the_prior_or_are_as_given(run):
    y = np.repeat(["a", "b"], [60, 20])

    def weights(**options):
        return run(y=y, nrep=1, **options).replications[0].class_weights

    assert_allclose(weights(), [0.625 / 0.75, 0.625 / 0.25])
    assert_allclose(weights(prior={"b": 0.8, "a": 0.2}), [0.35 / 0.2, 0.35 / 0.8])
    assert_allclose(weights(class_weight={"b": 5}), [1, 5])
    assert_allclose(weights(class_weight="none"), [1, 1])


def test_class_weight_reaches_every_method(run):
    result = run(method=ALL, parameters=SMALL_GRIDS, class_weight={0: 1, 1: 7}, nrep=1)

    for classifier in result.replications[0].classifiers[2].values():
        assert classifier.estimator.class_weight == dict(enumerate(np.array([1, 7])[classifier.order]))


def test_renaming_the_classes_changes_no_prediction(run):
    """With weak features, shrinking RDA to a tie would win the tuning if ties went to the common class."""
    codes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [60, 10, 10]))
    names = np.array(["z", "a", "m"])

    plain, renamed = (run(y=y, method=ALL, parameters=SMALL_GRIDS, nrep=2) for y in (codes, names[codes]))

    assert_array_equal(names[plain.predictions["predicted"]], renamed.predictions["predicted"])
    assert_frame_equal(*(pyimp.pficpfa(each, random_state=0).test() for each in (plain, renamed)))


def test_positive_chooses_the_class_that_the_rates_are_about(run):
    assert_allclose(run(positive=0).measures["tpr"], run().measures["tnr"])


def test_covariates_are_features_with_names_and_may_be_constant(run, data):
    y = np.random.default_rng(1).permutation(data.y)
    z = pd.DataFrame({"dose (mg)": pd.array(y * 10, dtype="Int64"), "site": 0.1})

    result = run(y=y, z=z, method=["RDA", "RF"], parameters={"ntree": 50})
    importance = pyimp.pficpfa(result, random_state=0).test().groupby("name")["importance"].mean()

    assert result.measures["acc"].min() > 0.9
    assert importance.idxmax() == "dose (mg)"
    assert importance["site"] == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_a_covariate_do_not_matter(run, unit):
    z = np.random.default_rng(0).normal(size=80)

    plain, scaled = (run(z=each, nrep=1).replications[0].features[2].test for each in (z, z * unit))

    assert_allclose(scaled, plain, atol=1e-12)


def test_one_component_and_three_classes_are_an_ordinary_fit():
    data = pyimp.simcpfa(nfac=1, nclass=3, corresp=0.85, smethod="eigende", random_state=0)

    assert pyimp.cpfa(data.X, data.y, nfac=1, method="PLR", nrep=2).measures["acc"].mean() > 0.65


def test_a_scikit_learn_classifier_is_tuned_as_grid_search_would(run, data):
    grid = {"n_neighbors": [1, 5, 15]}
    replication = run(method={"kNN": (KNeighborsClassifier(), grid)}, nrep=1).replications[0]
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=PredefinedSplit(replication.folds))
    search.fit(replication.features[2].train, data.y[replication.train])

    ours = replication.classifiers[2]["kNN"]
    assert_allclose(1 - ours.grid["cv_error"], search.cv_results_["mean_test_score"])
    assert ours.estimator.n_neighbors == search.best_params_["n_neighbors"]


def test_a_classifier_without_probabilities_gives_importance(run):
    assert pyimp.pficpfa(run(method=RidgeClassifier()), random_state=0).test()["importance"].max() > 0.25


def test_a_classifiers_own_class_weights_keep_their_labels(run, data):
    result = run(y=data.y + 1, method=LogisticRegression(class_weight={1: 1e4, 2: 1}), nrep=2)

    assert (result.predictions["predicted"] == 1).mean() > 0.65


def test_the_summary_sets_accuracy_beside_the_majority_rate(run):
    result = run(y=np.repeat(["common", "rare"], [60, 20]))
    row = result.summary().set_index("metric").loc["acc"]

    assert row["majority"] == 0.75
    balanced = balanced_accuracy_score(result.predictions["truth"], result.predictions["predicted"])
    assert float(repr(result).split()[-1]) == pytest.approx(balanced, abs=5e-4)
    assert_allclose(
        row[["mean", "median", "sd"]].astype(float), result.measures["acc"].agg(["mean", "median", "std"])
    )
    assert all(word in repr(result) for word in ("common (60)", "rare is positive", "majority", "0.75"))


@pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")
def test_diagnostics_point_to_the_true_number_of_components(run):
    table = run(nfac=[1, 2, 4], nrep=3).diagnostics().set_index("nfac")

    assert table["r2"].is_monotonic_increasing
    assert table.loc[2, "gcv"] < table.loc[1, "gcv"] / 2
    assert table.loc[2, "core_consistency"] > 99 > table.loc[4, "core_consistency"]
    assert table.loc[2, "congruence A"] > 0.999 > table.loc[4, "congruence A"]


def test_fits_that_stop_early_give_one_warning(run):
    with pytest.warns(pyimp.FitWarning, match="5 of 5 fits did not converge") as caught:
        result = run(maxit=1, ctol=0, r_compatible=True)

    assert sum("converge" in str(each.message) for each in caught) == 1
    assert result.diagnostics()["unconverged"].tolist() == [5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [0, 1] * 30}, "80 samples but y has 60"),
        ({"X": np.ones((6, 5, 80))}, "sample_axis=-1"),
        ({"X": np.full((80, 6, 5), np.inf)}, "(?i)infinit"),
        ({"y": ["a"] * 80}, "one class only, 'a'"),
        ({"y": ["a"] * 78 + ["b"] * 2}, "Class 'b' of y has 2"),
        ({"y": [0, 1] * 39 + [1, None]}, "y is missing"),
        ({"y": "status"}, "names no column"),
        ({"groups": [0, 1] * 40}, "lies in 2 of the groups"),
        ({"z": pd.DataFrame({"sex": ["f", "m"] * 40})}, "z column 'sex' is not numeric"),
        ({"nfac": 31}, "nfac=31 is more than"),
        ({"y": 3}, "one entry for each row; got 3"),
        ({"nfac": 0}, "nfac must be"),
        ({"model": "tucker"}, "model must be one of"),
        ({"method": "LDA"}, "got 'LDA'"),
        ({"method": ["RDA", "rda"]}, "distinct"),
        ({"method": KNeighborsClassifier}, "method takes"),
        ({"method": (KNeighborsClassifier(), {"k": [1]})}, "'k'"),
        ({"parameters": {"trees": 5}}, "got 'trees'"),
        ({"parameters": {"size": 0}}, "size must be"),
        ({"const": {"samples": "smooth"}}, "smooth"),
        ({"const": {"D": "nonneg"}}, "'D'"),
        ({"const": ["nonneg"] * 3, "model": "pca"}, "does not apply"),
        ({"prior": [0.5, 0.6]}, "summing to 1"),
        ({"prior": [0.5, 0.5], "class_weight": "none"}, "Give one of them"),
        ({"class_weight": {"yes": 2}}, "unknown key.*'yes'"),
        ({"sample_axis": 3}, "sample_axis must be"),
        ({"preprocess": "center"}, "preprocess takes"),
        ({"align": "no"}, "align must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_input_is_refused_before_any_fitting(run, monkeypatch, options, message):
    monkeypatch.setattr(pyimp.Parafac, "fit", lambda *_: pytest.fail("fitting began"))

    with pytest.raises(ValueError, match=message):
        run(**options)


def test_an_unknown_option_is_refused(run):
    with pytest.raises(TypeError, match="cmode"):
        run(cmode=3)
