"""R's models under permutation_importance."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import pyimp
import r_bridge
from r_bridge import RError, evaluate, to_python, wrap_model
from tests.r_bridge.support import in_r, need
from tests.r_bridge.test_session import ODD_NAMES

MODELS = {
    "glmnet": "glmnet::cv.glmnet(as.matrix(X), y, family = family, nfolds = 3)",
    "e1071": "e1071::svm(y ~ ., cbind(X, y), probability = is.factor(y))",
    "e1071 from a matrix": "e1071::svm(as.matrix(X), y)",
    "randomForest": "randomForest::randomForest(X, y, ntree = 51)",
    "nnet": "nnet::nnet(y ~ ., cbind(X, y), size = 3, decay = 0.1, linout = !is.factor(y), trace = FALSE)",
}

CASES = Path(r_bridge.__file__).parent / "pyimpr" / "tests" / "testthat" / "fixtures" / "models.R"
PACKAGES = dict(re.findall(r'^  `?([\w. ]+)`? = case\(\s*"(\w+)"', CASES.read_text(), re.MULTILINE))


def data(n_classes=0, n=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["noise", "signal", "other"])
    y = 2 * X["signal"] + rng.normal(0, 0.3, n)
    return X, pd.qcut(y, n_classes, ["low", "high", "mid"][:n_classes]).cat.as_unordered() if n_classes else y


def importance(model, X, y, **options):
    table = pyimp.permutation_importance(model, X, y, n_repeats=3, random_state=0, **options).to_frame()
    return table.set_index("name")["importance"]


@pytest.mark.parametrize(("n_classes", "family"), [(0, "gaussian"), (2, "binomial"), (3, "multinomial")])
@pytest.mark.parametrize("name", MODELS)
def test_each_package_predicts_well_and_shows_the_signal(name, n_classes, family):
    need(name.split()[0])
    X, y = data(n_classes)
    model = wrap_model(evaluate(f"set.seed(1); {MODELS[name]}", X=X, y=y, family=family))
    predicted, found = model.predict(X), importance(model, X, y)

    assert (np.mean(predicted == y) if n_classes else np.corrcoef(predicted, y)[0, 1]) > 0.85
    assert found["signal"] > 4 * found.drop("signal").abs().max()
    assert model.predict(X[:1]).tolist() == pytest.approx(predicted[:1].tolist())


def test_lm_with_odd_names_gives_the_importance_of_least_squares(r):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(60, len(ODD_NAMES))), columns=ODD_NAMES)
    y = X @ np.arange(len(ODD_NAMES)) + rng.normal(size=60)
    model = wrap_model(evaluate("lm(y ~ ., cbind(X, y))", X=X, y=y))

    assert model.column_labels_ == ODD_NAMES
    assert_allclose(importance(model, X, y), importance(LinearRegression().fit(X, y), X, y), rtol=1e-8)
    assert_allclose(model.predict(X.iloc[:, ::-1].assign(extra="x")), model.predict(X.to_numpy()))


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["yes", "no"]])
def test_a_binomial_glm_is_a_classifier_of_the_users_labels(r, labels):
    X, y = data()
    y = pd.Series(np.array(labels)[(y + 2 * X["noise"] ** 3 > 0).astype(int)])
    fit = evaluate("if (is.character(y)) y <- factor(y); glm(y ~ signal, binomial, cbind(X, y))", X=X, y=y)
    model = wrap_model(fit)

    assert model.classes_.tolist() == sorted(labels)
    assert_allclose(model.predict_proba(X)[:, 1], in_r("fitted(fit)", fit=fit))
    assert importance(model, X, y)["signal"] > 0.05


@pytest.mark.parametrize(
    ("package", "code"),
    [
        ("stats", "lm(y ~ ., d)"),
        ("randomForest", "randomForest::randomForest(d[1:2], d$y, ntree = 20)"),
        ("e1071", "e1071::svm(y ~ ., d)"),
        ("nnet", "nnet::nnet(y ~ ., d, size = 2, linout = TRUE, trace = FALSE)"),
    ],
)
def test_factors_take_the_models_levels(package, code):
    need(package)
    X = data()[0][["noise"]].assign(site=pd.Categorical(np.resize(["z", "a", "m"], 150), ["z", "m", "a"]))
    y = X["site"].cat.codes * 1.5 + X["noise"] / 10
    fit = evaluate(f"set.seed(1); {code}", d=X.assign(y=y))
    model, some = wrap_model(fit), (X["site"] != "m").to_numpy()

    assert_allclose(
        model.predict(X.astype({"site": str})[some]), in_r("c(predict(fit, X))", fit=fit, X=X)[some]
    )
    assert importance(model, X, y).idxmax() == "site"
    with pytest.raises(RError, match="holds new"):
        model.predict(X.assign(site="new"))


def test_rows_that_r_drops_come_back_as_nan():
    need("e1071")
    X, y = data()
    model = wrap_model(evaluate("e1071::svm(y ~ ., cbind(X, y))", X=X, y=y))
    gappy = X.assign(signal=X["signal"].mask(X.index == 3))

    assert_allclose(model.predict(gappy), np.where(X.index == 3, np.nan, model.predict(X)))


def test_any_other_class_with_predict_works_from_a_file_in_threads_and_pickled(r, tmp_path):
    X, y = data()
    path = tmp_path / 'my "model".rds'
    evaluate(
        "k <- 2; saveRDS(ppr(y ~ noise + I(signal * k), data = cbind(X, y), nterms = 1), path)",
        X=X,
        y=y,
        path=str(path),
    )
    model = wrap_model(path)

    assert model.column_labels_ == ["noise", "signal"]
    assert_array_equal(importance(model, X, y, n_jobs=2), importance(model, X, y))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_what_cannot_predict_is_refused(r, tmp_path):
    with pytest.raises(RError, match="no predict method"):
        wrap_model(evaluate("list(1)"))
    with pytest.raises(FileNotFoundError, match="saveRDS"):
        wrap_model(tmp_path / "absent.rds")
    with pytest.raises(TypeError, match="rpy2 object"):
        wrap_model(LinearRegression())


def test_a_glmnet_path_needs_one_lambda():
    need("glmnet")
    X, y = data()
    path = evaluate("glmnet::glmnet(X, y)", X=X.to_numpy(), y=y)

    with pytest.raises(RError, match="Choose one lambda"):
        wrap_model(path)
    assert importance(wrap_model(path, s=0.1), X, y).idxmax() == "signal"


@pytest.fixture(scope="module")
def cases(r):
    home = evaluate("home <- new.env(parent = globalenv()); sys.source(path, home); home", path=str(CASES))
    assert in_r("names(home$cases)", home=home).tolist() == list(PACKAGES)
    return home


@pytest.mark.parametrize("name", PACKAGES)
def test_a_model_is_judged_by_its_own_predictions_as_in_pyimpr(cases, name):
    need(PACKAGES[name])
    case = evaluate("home$cases[[name]]", home=cases, name=name)
    known = {"home": cases, "case": case, "fit": evaluate("case$fit()", case=case)}
    expected = in_r("as.list(home$own_loss(case, fit, home$test))", **known)
    X = in_r("if (case$takes == 'matrix') home$test[home$inputs_of(case)] else home$test", **known)
    y = in_r("y <- case$y(fit, home$test); if (is.factor(y)) paste(y) else unclass(y)", **known)
    model = wrap_model(known["fit"], **(in_r("case$arguments", **known) or {}))
    X = X.astype(dict.fromkeys(X.select_dtypes("category"), str)).iloc[:, ::-1]

    result = pyimp.permutation_importance(model, X, y, loss=list(expected), n_repeats=2, random_state=0)

    assert {name: each.baseline for name, each in result.losses.items()} == pytest.approx(expected)
    assert set(result.to_frame()["name"]) <= {"a", "b", "site"}


def test_the_raw_column_of_a_transformed_response_is_refused(r):
    table = data()[0].assign(price=lambda X: np.exp(X["signal"]))
    model = wrap_model(evaluate("lm(log(price) ~ signal, table)", table=table))

    with pytest.raises(ValueError, match="transforms price"):
        pyimp.permutation_importance(model, table, "price")


@pytest.mark.parametrize(
    "kind", ["as.Date(day)", "as.POSIXct(day, 'UTC')", "as.POSIXct(day, 'America/Lima')"]
)
def test_dates_in_any_form_reach_the_model_in_its_own_unit(r, kind):
    days = pd.Series(pd.date_range("2021-03-01", periods=40))
    table = evaluate(f"data.frame(day = {kind}, y = sqrt(1:40))", day=days.astype(str))
    fit = evaluate("lm(y ~ day, table)", table=table)
    model, back = wrap_model(fit), to_python(table)["day"]

    assert str(back[0]).startswith("2021-03-01")
    for form in (back, days, days.astype("datetime64[s]"), days.dt.date, days.astype(str)):
        assert_allclose(model.predict(pd.DataFrame({"day": form})), in_r("fitted(fit)", fit=fit))


def test_a_sparse_matrix_gives_what_the_dense_one_does():
    need("glmnet")
    X, y = data()
    dense = X.to_numpy() * (X.abs().to_numpy() > 0.7)
    model = wrap_model(evaluate("glmnet::glmnet(X, y, lambda = 0.01)", X=sparse.csr_array(dense), y=y))

    assert_array_equal(in_r("X", X=sparse.csr_array(dense)).toarray(), dense)
    assert_array_equal(in_r("Matrix::Matrix(c(1, 2, 2, 0), 2, sparse = TRUE)").toarray(), [[1, 2], [2, 0]])
    assert_allclose(importance(model, sparse.csr_array(dense), y), importance(model, dense, y))


@pytest.mark.parametrize("classifies", [False, True])
def test_out_of_bag_importance_agrees_with_randomforests(r, classifies):
    need("randomForest")
    X = np.random.default_rng(0).normal(size=(300, 5))
    y = 2 * X[:, 0] - X[:, 1] + X[:, 2] * X[:, 0] + X[:, 4]
    X, y = X[:, :4], 1.0 * (y > 0) if classifies else y
    code = """{
        set.seed(1)
        y <- if (classifies) factor(y) else c(y)
        fit <- randomForest::randomForest(X, y, mtry = 2, nodesize = 1, importance = TRUE)
        cbind(fit$importance[, 1 + 2 * classifies], as.matrix(fit$importanceSD)[, 1 + 2 * classifies])
    }"""
    theirs, error = np.asarray(in_r(code, X=X, y=y, classifies=classifies)).T
    forest = (RandomForestClassifier if classifies else RandomForestRegressor)(
        500, max_features=2, random_state=0
    )

    ours = pyimp.permutation_importance(forest, X, y, cv="oob", random_state=0).to_frame()

    # Both are means over 500 random trees, and all of pyimp's trees share the ten shuffles.
    assert np.all(abs(ours["importance"] - theirs) < 3.5 * np.sqrt(2 * error**2 + ours["sd"] ** 2 / 10))
