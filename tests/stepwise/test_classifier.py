import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2_contingency
from sklearn.metrics import balanced_accuracy_score

from pyimp.stepwise import SCEClassifier
from tests.stepwise.support import assert_same_cuts


def clusters(n, d, n_classes, gap, seed):
    """Return classes that are shifted from the first along one feature each, taken in turn."""
    y = np.arange(n) % n_classes
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[np.arange(n), (y - 1) % d] += gap * ((y + d - 1) // d)
    return X, y


def classifier(**options):
    return SCEClassifier(**{"n_estimators": 30, "random_state": 0} | options)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_defaults_separate_distinct_classes_from_twenty_rows(d, n_classes):
    test = clusters(300, d, n_classes, 8, 99)
    models = [SCEClassifier(random_state=seed).fit(*clusters(20, d, n_classes, 8, seed)) for seed in range(4)]

    assert np.mean([model.score(*test) for model in models]) > 0.97


@pytest.mark.parametrize("d", [2, 3])
def test_defaults_find_an_interaction_of_two_features(d):
    X = np.random.default_rng(0).uniform(-1, 1, (700, d))
    y = X[:, 0] * X[:, 1] > 0

    assert SCEClassifier(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


def test_one_minus_lambda_is_chi_square_over_n():
    X, y = clusters(90, 1, 3, 1, 0)
    model = classifier(n_estimators=1).fit(X, y)
    rows, root = model.bootstrap(0), model.node_table().iloc[0]
    table = [np.bincount(y[rows][(X[rows, 0] <= root["threshold"]) == side], minlength=3) for side in (0, 1)]

    assert 1 - root["wilks"] == pytest.approx(chi2_contingency(table).statistic / 90)


@pytest.mark.parametrize("names", [["z", "m", "a"], [7, -1, 3], ["2", "10", "1"], [2.0, 0.0, 1.0]])
def test_the_names_of_the_classes_change_nothing(names):
    (X, y), (new, _) = clusters(60, 3, 3, 1.5, 0), clusters(200, 3, 3, 1.5, 1)
    names = np.array(names)
    coded = classifier(class_weight={0: 3}).fit(X, y)
    named = classifier(class_weight={names[0].item(): 3}).fit(X, names[y])

    assert_array_equal(named.predict(new), names[coded.predict(new)])
    assert_array_equal(named.predict_proba(new), coded.predict_proba(new)[:, names.argsort()])
    assert_array_equal(named.feature_importances_, coded.feature_importances_)


def test_a_tie_goes_to_the_class_seen_first_whatever_its_name():
    for labels in (["a", "b"], ["b", "a"]):
        model = classifier().fit(np.zeros((10, 1)), labels * 5)
        model.trees_.nodes.value[:] = 0.5

        assert model.predict([[0]]).tolist() == labels[:1]


def test_probabilities_are_the_tree_sum_and_add_up_to_one():
    X, y = clusters(80, 3, 4, 2, 0)
    model = classifier(class_weight="balanced").fit(X[3:], y[3:])
    probabilities = model.predict_proba(X)

    assert_allclose(probabilities, model.tree_sum().predict(X), rtol=1e-14)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 <= probabilities.min() <= probabilities.max() <= 1
    assert np.nanmax(np.abs(model.oob_decision_function_.sum(axis=1) - 1)) < 1e-12


def test_class_weights_bring_out_a_rare_class_without_moving_cuts():
    rng = np.random.default_rng(0)
    y = rng.random(4400) < 0.08
    X = rng.normal(size=(4400, 2)) + 1.2 * y[:, None]
    plain, balanced = (classifier(class_weight=weight).fit(X[:400], y[:400]) for weight in (None, "balanced"))
    without, weighted = (
        balanced_accuracy_score(y[400:], model.predict(X[400:])) for model in (plain, balanced)
    )

    assert weighted > without + 0.04
    assert_same_cuts(balanced, plain)


def test_a_class_of_one_row_and_more_classes_than_min_samples_are_handled():
    X, y = clusters(96, 2, 12, 10, 0)
    y[0] = 12

    assert classifier().fit(X, y).score(X[1:], y[1:]) > 0.95


@pytest.mark.parametrize("weight", ["even", {"cat": 2}, {0: 0}, {0: -1}])
def test_bad_class_weights_are_refused(weight):
    with pytest.raises(ValueError, match="class_weight"):
        classifier(class_weight=weight).fit(*clusters(20, 2, 2, 3, 0))
