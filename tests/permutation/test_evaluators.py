"""Each fast evaluator equals the plain one on the same shuffles."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

from pyimp.classifiers import GBM, RF
from pyimp.permutation import permutation_importance
from pyimp.stepwise import SCA, SCE, SCEClassifier
from tests.permutation.support import assert_equals_plain, awkward, by_definition, classification, regression

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

FEW = {"n_estimators": 8, "random_state": 0}
XGB, LGBM = FEW | {"max_depth": 4, "n_jobs": 1}, FEW | {"num_leaves": 12, "verbose": -1, "n_jobs": 1}
NETWORK = {"hidden_layer_sizes": 9, "learning_rate_init": 0.1, "tol": 0.1, "random_state": 0}


def data_for(model, n_classes):
    X, y = classification(400, n_classes=n_classes) if is_classifier(model) else regression(400)
    return X, y if is_classifier(model) else np.exp(y / 5)


TAKING_GAPS = [
    (tree.DecisionTreeClassifier(random_state=0), 3),
    (tree.ExtraTreeRegressor(random_state=0), 0),
    (ensemble.RandomForestRegressor(**FEW), 0),
    (ensemble.RandomForestClassifier(n_estimators=10, random_state=0), 2),
    (ensemble.ExtraTreesClassifier(**FEW, min_samples_leaf=3, class_weight="balanced"), 3),
    (ensemble.HistGradientBoostingClassifier(max_iter=8), 2),
    (ensemble.HistGradientBoostingClassifier(max_iter=8), 3),
    (ensemble.HistGradientBoostingRegressor(max_iter=8, loss="poisson"), 0),
    (ensemble.HistGradientBoostingRegressor(max_iter=30, early_stopping=True, n_iter_no_change=1), 0),
    (xgboost.XGBRegressor(**XGB), 0),
    (xgboost.XGBRegressor(**XGB, objective="reg:gamma"), 0),
    (xgboost.XGBRegressor(**XGB, tree_method="exact", gamma=0.5), 0),
    (xgboost.XGBClassifier(**XGB), 2),
    (xgboost.XGBClassifier(**XGB, num_parallel_tree=2, subsample=0.7), 3),
    (xgboost.XGBRFRegressor(**XGB), 0),
    (lightgbm.LGBMRegressor(**LGBM), 0),
    (lightgbm.LGBMRegressor(**LGBM, objective="poisson"), 0),
    (lightgbm.LGBMRegressor(**LGBM, boosting_type="rf", subsample=0.7, subsample_freq=1), 0),
    (lightgbm.LGBMClassifier(**LGBM, boosting_type="dart"), 2),
    (lightgbm.LGBMClassifier(**LGBM, min_split_gain=60), 3),
]


@pytest.mark.parametrize(("model", "n_classes"), TAKING_GAPS, ids=lambda value: type(value).__name__)
def test_trees_agree_on_ties_float32_and_gaps(model, n_classes):
    X, y = data_for(model, n_classes)
    model.fit(awkward(X, 0), y)
    atol = 1e-6 if isinstance(model, xgboost.XGBModel) else 1e-10  # XGBoost sums in float32.
    assert_equals_plain(model, awkward(X, 1), y, "trees", atol=atol)


@pytest.mark.parametrize(
    ("model", "n_classes", "evaluator"),
    [
        (ensemble.GradientBoostingRegressor(**FEW, loss="huber"), 0, "trees"),
        (ensemble.GradientBoostingClassifier(**FEW), 2, "trees"),
        (ensemble.GradientBoostingClassifier(**FEW, init="zero"), 3, "trees"),
        (GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [2, 4]}, cv=2), 0, "trees"),
        (RF(ntree=10, random_state=0), 3, "trees"),
        (GBM(nrounds=8, random_state=0), 2, "trees"),
        (GBM(nrounds=8, random_state=0), 3, "trees"),
        (SCA(), 0, "trees"),
        (SCE(n_estimators=5, random_state=0), 0, "trees"),
        (SCEClassifier(n_estimators=4, random_state=0), 3, "trees"),
        (linear_model.LinearRegression(), 0, "linear"),
        (linear_model.Lasso(0.01, fit_intercept=False), 0, "linear"),
        (linear_model.GammaRegressor(), 0, "linear"),
        (linear_model.TweedieRegressor(), 0, "linear"),
        (linear_model.LogisticRegression(), 2, "linear"),
        (linear_model.LogisticRegression(), 3, "linear"),
        (linear_model.RidgeClassifier(), 2, "linear"),
        (LinearDiscriminantAnalysis(), 3, "linear"),
        (svm.LinearSVC(), 3, "linear"),
        (make_pipeline(StandardScaler(), linear_model.LogisticRegression()), 2, "linear"),
        (make_pipeline(StandardScaler(with_mean=False), linear_model.Ridge()), 0, "linear"),
        (
            make_pipeline(StandardScaler(), PCA(3, whiten=True), linear_model.LogisticRegression()),
            3,
            "linear",
        ),
        (make_pipeline(PCA(3), StandardScaler(with_std=False), linear_model.Ridge()), 0, "linear"),
        (make_pipeline(SplineTransformer(9), linear_model.LogisticRegression()), 3, "linear"),
        (svm.SVR(), 0, "kernel"),
        (svm.SVC(), 2, "kernel"),
        (svm.NuSVC(nu=0.3, gamma=2), 4, "kernel"),
        (make_pipeline(MinMaxScaler(), svm.SVC()), 3, "kernel"),
        (KNeighborsRegressor(150), 0, "neighbours"),
        (make_pipeline(StandardScaler(), KNeighborsClassifier(1)), 2, "neighbours"),
        (KNeighborsRegressor(p=1), 0, "stacked"),
        (MLPRegressor(**NETWORK), 0, "network"),
        (MLPClassifier(**NETWORK), 2, "network"),
        (MLPClassifier(**NETWORK), 3, "network"),
        (make_pipeline(SplineTransformer(), linear_model.Ridge()), 0, "linear"),
        (
            make_pipeline(StandardScaler(), SelectKBest(k=2), ensemble.RandomForestClassifier(**FEW)),
            3,
            "trees",
        ),
        (make_pipeline(PolynomialFeatures(), linear_model.Ridge()), 0, "stacked"),
        (make_pipeline(Normalizer(), tree.DecisionTreeRegressor(random_state=0)), 0, "stacked"),
        (svm.SVC(kernel="poly"), 2, "stacked"),
        (MLPRegressor(**NETWORK, activation="tanh"), 0, "stacked"),
        (ensemble.GradientBoostingRegressor(**FEW, init=linear_model.Ridge()), 0, "stacked"),
        (ensemble.GradientBoostingClassifier(**FEW, loss="exponential"), 2, "stacked"),
        (ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[3]), 0, "trees"),
        (linear_model.SGDClassifier("modified_huber", random_state=0), 3, "stacked"),
        (linear_model.RANSACRegressor(random_state=0), 0, "stacked"),
        (xgboost.XGBRegressor(**XGB, booster="dart", rate_drop=0.3), 0, "stacked"),
        (xgboost.XGBRegressor(**XGB, missing=0), 0, "stacked"),
        (lightgbm.LGBMRegressor(**LGBM, linear_tree=True), 0, "stacked"),
        (lightgbm.LGBMRegressor(**LGBM, zero_as_missing=True), 0, "stacked"),
        (lightgbm.LGBMRegressor(**LGBM, reg_sqrt=True), 0, "stacked"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_models_take_the_evaluator_that_knows_them_exactly(model, n_classes, evaluator):
    X, y = data_for(model, n_classes)
    X[:, 3] = X[:, 3].round() % 3
    assert_equals_plain(model.fit(X[::2], y[::2]), X, y, evaluator, prior="empirical" if n_classes else None)


@pytest.mark.parametrize("parent", [ensemble.RandomForestRegressor, linear_model.Ridge, SCA])
def test_a_subclass_takes_the_plain_path(parent):
    X, y = regression(60)
    subclass = type(parent.__name__, (parent,), {})
    assert permutation_importance(subclass().fit(X, y), X, y).evaluator == "stacked"


@pytest.mark.parametrize("model", [ensemble.RandomForestRegressor(**FEW), linear_model.Ridge(), SCA()])
def test_several_responses_agree(model):
    X, y = regression()
    Y = np.column_stack([y, X[:, 3] + X[:, 2] ** 2])
    assert_equals_plain(model.fit(X, Y), X, Y, "linear" if hasattr(model, "coef_") else "trees", n_repeats=35)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    "held",
    [
        np.asarray,
        np.float32,
        lambda X: X + 1e3,
        lambda X: pd.DataFrame((40 * X).astype(int)).add_prefix("x"),
    ],
)
def test_neighbours_agree_on_equal_distances_and_equal_rows(held, kind, weights, algorithm):
    model = kind(4, weights=weights, algorithm=algorithm)
    X, y = data_for(model, 3)
    X = held(np.vstack([X[:200], X[200:].round()]))
    assert_equals_plain(model.fit(X[::3], y[::3]), X, y, "neighbours", atol=1e-7, n_repeats=3)


@pytest.mark.parametrize("held", [np.sign, lambda X: X + 1e7])
def test_neighbours_that_ties_or_rounding_decide_are_left_to_the_model(held):
    X, y = regression()
    assert_equals_plain(KNeighborsRegressor().fit(held(X), y), held(X), y, "stacked")


def test_neighbours_agree_on_several_responses_and_a_wide_group():
    X, y = regression(100, 40)
    model = KNeighborsRegressor().fit(X[:50], np.column_stack([y, X[:, 3]])[:50])
    assert_equals_plain(model, X, np.column_stack([y, X[:, 3]]), "neighbours", feature_groups=[range(35)])


def test_early_stopping_drops_the_later_rounds():
    X, y = regression(400)
    stop = {"n_estimators": 60, "learning_rate": 1, "early_stopping_rounds": 3}
    first = xgboost.XGBRegressor(**XGB | stop).fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=0)
    assert first.best_iteration + 1 < first.get_booster().num_boosted_rounds()
    assert_equals_plain(first, X, y, "trees", atol=1e-5)
    train, valid = lightgbm.Dataset(X[:200], y[:200]), lightgbm.Dataset(X[200:], y[200:])
    settings = {"learning_rate": 1, "early_stopping_rounds": 3, "verbose": -1, "num_threads": 1}
    second = lightgbm.train(settings, train, valid_sets=[valid], keep_training_booster=True)
    assert second.best_iteration < second.current_iteration()
    assert_equals_plain(second, X, y, "trees")


def test_a_native_xgboost_booster_is_read_as_a_classifier():
    X, y = classification(400)
    model = xgboost.XGBClassifier(**XGB).fit(X, y)
    native, wrapped = (
        permutation_importance(each, X, y, random_state=0) for each in (model.get_booster(), model)
    )
    assert native.evaluator == "trees"
    assert_allclose(native.per_class, wrapped.per_class)


def test_histogram_boosting_with_another_layout_takes_the_plain_path():
    X, y = regression()
    model = ensemble.HistGradientBoostingRegressor(max_iter=5).fit(X, y)
    predict = model.predict
    model.predict = lambda X: 2 * predict(X)
    assert_equals_plain(model, X, y, "stacked")


def test_a_few_rows_are_not_worth_a_conversion():
    X, y = regression()
    assert permutation_importance(xgboost.XGBRegressor(**XGB).fit(X, y), X[:9], y[:9]).evaluator == "stacked"


@pytest.mark.parametrize(
    "model", [ensemble.RandomForestClassifier(10), ensemble.HistGradientBoostingClassifier(max_iter=8)]
)
def test_equal_scores_stay_tied_for_the_area_under_the_curve(model):
    X, y = classification()
    assert_equals_plain(model.fit(X[:80], y[:80]), X, y, "trees", loss="roc_auc", n_repeats=2)


@pytest.mark.parametrize(("model", "evaluator"), [(linear_model.Ridge(), "linear"), (SCA(), "trees")])
def test_conditional_values_agree(model, evaluator):
    X, y = regression()
    X_train, y_train = regression(seed=1)
    assert_equals_plain(model.fit(X_train, y_train), X, y, evaluator, conditional=True, X_train=X_train)


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(
    ("final", "evaluator"),
    [
        (ensemble.RandomForestRegressor(**FEW), "trees"),
        (ensemble.HistGradientBoostingRegressor(max_iter=8), "trees"),
        (linear_model.Ridge(), "linear"),
        (svm.SVR(), "kernel"),
        (KNeighborsRegressor(weights="distance"), "neighbours"),
    ],
)
def test_steps_that_treat_each_column_apart_run_once(final, evaluator, conditional):
    X, y = regression(1200, 5)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(
        a=np.where(X[:, 3] > 1, np.nan, X[:, 0]),
        b=np.array(["low", "mid", "high"])[np.digitize(X[:, 1], [-1, 1])],
        c=pd.Categorical(np.where(np.arange(1200) % 599 == 2, "rare", np.where(X[:, 2] > 0, "u", "v"))),
    )
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = make_column_transformer(
        (OneHotEncoder(), ["c"]), (numbers, ["a", "e"]), (OrdinalEncoder(), ["b"])
    )
    model = make_pipeline(steps, final).fit(frame[600:], y[600:])
    options = {"conditional": True, "X_train": frame[600:]} if conditional else {}
    assert_equals_plain(model, frame[:600], y[:600], evaluator, n_repeats=3, **options)


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(
    ("final", "evaluator"),
    [(linear_model.LogisticRegression(), "linear"), (tree.DecisionTreeClassifier(random_state=0), "trees")],
)
def test_many_dummies_agree_even_those_that_only_training_rows_have(final, evaluator, conditional):
    X, y = classification(600, n_classes=3)
    X[:, 0], X[:, 1] = (30 * X[:, 0]).round(), np.where(X[:, 3] > 1, np.nan, X[:, 1].round())
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0, 1]), ("passthrough", [2]))
    model = make_pipeline(steps, final).fit(X[300:], y[300:])
    options = {"conditional": True, "X_train": X[300:]} if conditional else {}
    assert_equals_plain(model, X[:300], y[:300], evaluator, n_repeats=3, **options)


def test_sparse_rows_and_statsmodels_get_the_column_update():
    X, y = regression()
    assert_equals_plain(linear_model.Ridge().fit(X, y), sparse.csr_array(X * (X > 0)), y, "linear")
    assert_equals_plain(sm.OLS(y, X).fit(), X, y, "linear")
    logit = sm.Logit(1 * (y > 0), X).fit(disp=0)
    assert_equals_plain(logit, X, 1 * (y > 0), "linear", loss=["classiferror", "neg_log_loss"])


@given(st.integers(2, 300), st.integers(1, 70), st.integers(1, 12))
def test_a_tree_matches_the_definition_at_any_size(n_rows, n_repeats, depth):
    X, y = regression(n_rows, 3)
    model = tree.DecisionTreeRegressor(max_depth=depth, random_state=0).fit(X, y)
    result = permutation_importance(model, X, y, n_repeats=n_repeats, random_state=0)
    expected = by_definition(lambda X: np.mean((model.predict(X) - y) ** 2), X, n_repeats)
    assert_allclose(result.importances, expected, atol=1e-10)


@pytest.mark.parametrize("loss", ["mse", "neg_median_absolute_error"])
@pytest.mark.parametrize("model", [linear_model.Ridge(), tree.DecisionTreeRegressor(max_depth=5), svm.SVR()])
def test_rows_cut_into_blocks_match_the_definition(model, loss):
    X, y = regression(9000, 3)
    model.fit(X[:10], y[:10])
    average = (lambda errors: np.mean(errors**2)) if loss == "mse" else np.median
    expected = by_definition(lambda X: average(np.abs(model.predict(X) - y)), X, 5)
    result = permutation_importance(model, X, y, loss=loss, n_repeats=5, random_state=0)
    assert_allclose(result.importances, expected, atol=1e-10)
