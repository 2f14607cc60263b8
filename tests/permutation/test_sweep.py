"""Every library's models, objectives and containers equal a plain loop over whole shuffled tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from pyimp.permutation import permutation_importance
from tests.permutation.support import by_definition, regression

catboost, lightgbm, xgboost = map(pytest.importorskip, ["catboost", "lightgbm", "xgboost"])
pl, pa, xr = map(pytest.importorskip, ["polars", "pyarrow", "xarray"])

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, SIGNAL = regression(600, 3)
RESPONSES = {
    "numbers": SIGNAL,
    "positive": np.exp(SIGNAL / 4),
    "far": 5e6 + SIGNAL,
    "rare counts": 1.0 * (SIGNAL > 3),
    "two": 1 * (SIGNAL > 0),
    "three": np.digitize(SIGNAL, [-1, 1]),
    "text": np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-1, 1])],
}
FEW = {"n_estimators": 8, "random_state": 0}
XGB, LGBM = FEW | {"max_depth": 3, "n_jobs": 1}, FEW | {"num_leaves": 6, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 8, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def assert_equals_loop(model, data, y, predict, probabilities=None, classes=None):
    """Check the default loss, and the log loss if there are `probabilities` of the `classes`."""
    is_number = classes is None
    losses = {"mse": lambda X: np.mean((predict(X) - y) ** 2)} if is_number else {}
    if not is_number:
        losses["classifcost"] = lambda X: np.mean(np.ravel(predict(X)) != y)
    if probabilities:
        is_true = y[:, None] == classes
        losses["neg_log_loss"] = lambda X: (
            -np.log(probabilities(X)[is_true].astype(float).clip(2**-52)).mean()
        )
    for name, loss in losses.items():
        asked = name if name == "neg_log_loss" else None
        result = permutation_importance(model, data, y, loss=asked, random_state=0)
        expected = by_definition(loss, X)
        assert result.loss == name
        assert_allclose(result.importances, expected, atol=2e-5 * np.abs(expected).max() + 1e-12)


ESTIMATORS = [
    *[(linear_model.Ridge(), kind) for kind in ("numbers", "far")],
    (linear_model.PoissonRegressor(), "rare counts"),
    (linear_model.TweedieRegressor(power=1.5, link="identity"), "positive"),
    (linear_model.LogisticRegression(C=1e6), "text"),
    (linear_model.SGDClassifier("log_loss", random_state=0), "three"),
    (OneVsRestClassifier(linear_model.LogisticRegression(C=1e6)), "three"),
    (FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.9), "two"),
    (CalibratedClassifierCV(svm.LinearSVC(), cv=2), "text"),
    (TransformedTargetRegressor(linear_model.Ridge(), func=np.log, inverse_func=np.exp), "positive"),
    (make_pipeline(StandardScaler(), PolynomialFeatures(), linear_model.Ridge()), "numbers"),
    (svm.SVC(), "text"),
    (neighbors.KNeighborsClassifier(4), "three"),
    (neural_network.MLPRegressor(hidden_layer_sizes=4, max_iter=20, random_state=0), "numbers"),
    (tree.DecisionTreeRegressor(criterion="poisson", max_depth=4), "positive"),
    *[(ensemble.RandomForestClassifier(**FEW, min_samples_leaf=leaf), "text") for leaf in (1, 3)],
    (ensemble.RandomForestRegressor(**FEW), "far"),
    (ensemble.AdaBoostClassifier(**FEW), "three"),
    (ensemble.GradientBoostingClassifier(**FEW, loss="exponential", learning_rate=3), "two"),
    (ensemble.GradientBoostingRegressor(**FEW, loss="quantile"), "numbers"),
    (ensemble.HistGradientBoostingRegressor(max_iter=8, loss="gamma"), "positive"),
    *[
        (xgboost.XGBRegressor(**XGB, objective=objective), "positive")
        for objective in ("reg:tweedie", "reg:squaredlogerror", "reg:absoluteerror", "count:poisson")
    ],
    (xgboost.XGBRegressor(**XGB), "far"),
    (xgboost.XGBRegressor(**XGB, objective="reg:logistic"), "rare counts"),
    (xgboost.XGBRegressor(booster="gblinear", n_estimators=4, n_jobs=1), "numbers"),
    (xgboost.XGBClassifier(**XGB, objective="multi:softmax"), "three"),
    *[
        (lightgbm.LGBMRegressor(**LGBM, objective=objective), "positive")
        for objective in ("gamma", "mape", "huber", "quantile")
    ],
    (lightgbm.LGBMRegressor(**LGBM, objective="cross_entropy"), "rare counts"),
    (lightgbm.LGBMClassifier(**LGBM, sigmoid=2), "two"),
    (lightgbm.LGBMClassifier(**LGBM, objective="multiclassova"), "text"),
    *[(catboost.CatBoostRegressor(**CAT, loss_function=name), "positive") for name in ("RMSE", "Poisson")],
    (catboost.CatBoostClassifier(**CAT), "two"),
    (catboost.CatBoostClassifier(**CAT, class_names=["mid", "low", "high"]), "text"),
]


@pytest.mark.parametrize(
    ("model", "kind"), ESTIMATORS, ids=lambda each: each if isinstance(each, str) else type(each).__name__
)
def test_estimators(model, kind):
    y = RESPONSES[kind]
    model.fit(X[::2], y[::2])
    classes = model.classes_ if kind in ("two", "three", "text") else None
    assert_equals_loop(model, X, y, model.predict, getattr(model, "predict_proba", None), classes)


def pair(second):
    return np.column_stack([1 - second, second])


@pytest.mark.parametrize(
    ("objective", "kind", "link"),
    [
        ("count:poisson", "rare counts", None),
        ("reg:logistic", "rare counts", None),
        ("binary:logistic", "two", lambda margin: pair(expit(margin))),
        ("binary:logitraw", "two", lambda margin: pair(expit(margin))),
        ("multi:softprob", "three", lambda margin: softmax(margin, axis=1)),
        ("multi:softmax", "three", lambda margin: softmax(margin, axis=1)),
    ],
)
@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_native_xgboost_is_read_by_its_objective(objective, kind, link, booster):
    y, settings = RESPONSES[kind], {"objective": objective, "booster": booster, "nthread": 1}
    model = xgboost.train(
        settings | {"num_class": 3} if kind == "three" else settings, xgboost.DMatrix(X, y), 3
    )

    def probabilities(X):
        return link(model.predict(xgboost.DMatrix(X), output_margin=True).astype(float))

    if link is None:
        assert_equals_loop(model, X, y, lambda X: model.predict(xgboost.DMatrix(X)))
    else:
        assert_equals_loop(
            model, X, y, lambda X: probabilities(X).argmax(axis=1), probabilities, np.unique(y)
        )


@pytest.mark.parametrize(
    ("objective", "kind"),
    [("poisson", "rare counts"), ("l2", "two"), ("binary", "two"), ("multiclass", "three")],
)
def test_native_lightgbm_is_read_by_its_objective(objective, kind):
    y, settings = RESPONSES[kind], {"objective": objective, "verbose": -1, "num_threads": 1, "num_leaves": 6}
    model = lightgbm.train(settings | {"num_class": 3 if kind == "three" else 1}, lightgbm.Dataset(X, y), 8)

    def probabilities(X):
        return model.predict(X) if kind == "three" else pair(model.predict(X))

    if objective in ("poisson", "l2"):
        assert_equals_loop(model, X, y, model.predict)
    else:
        assert_equals_loop(
            model, X, y, lambda X: probabilities(X).argmax(axis=1), probabilities, np.unique(y)
        )


FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
CONTAINERS = {
    "pandas": FRAME,
    "reordered": FRAME[["c", "a", "b"]].set_axis(np.arange(600)[::-1] // 2),
    "nullable": FRAME.astype("Float64"),
    "polars": pl.from_pandas(FRAME),
    "pyarrow": pa.Table.from_pandas(FRAME),
    "xarray": xr.DataArray(FRAME),
    "list": X.tolist(),
    "fortran": np.asfortranarray(X),
    "sparse": sparse.csc_array(X),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "model", [linear_model.Ridge(), ensemble.ExtraTreesRegressor(**FEW), svm.LinearSVR()]
)
def test_containers(model, container):
    model = clone(model).fit(FRAME, SIGNAL)
    assert_equals_loop(model, CONTAINERS[container], SIGNAL, model.predict)


def test_stored_zeros_stay_stored():
    rng = np.random.default_rng(0)
    dense = np.column_stack([rng.choice([0, 1, np.nan], 600), X[:, 1]])
    y, cells = 5 * np.isnan(dense[:, 0]) + dense[:, 1], np.nonzero(~np.isnan(dense))
    stored = sparse.csr_matrix((dense[cells], cells), dense.shape)
    model = xgboost.XGBRegressor(**XGB).fit(stored, y)
    expected = by_definition(lambda X: np.mean((model.predict(X) - y) ** 2), dense)
    assert_allclose(permutation_importance(model, stored, y, random_state=0).importances, expected, atol=1e-5)
