"""pyimp's classifiers beside the R packages that cpfa calls, run live."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyimp.classifiers import NN, PLR, RDA, RF, SVM
from r_bridge._report import IN_DISTRIBUTION, among
from tests.r_bridge.support import in_r, need


@pytest.fixture(params=[2, 3], ids=["binary", "three classes"])
def rows(request):
    rng = np.random.default_rng(request.param)
    y = np.arange(150) % request.param
    X = rng.normal(size=(150, 3)) + np.outer(y, [1.2, -0.6, 0])
    return {"X": X[:90], "y": y[:90], "new": X[90:], "k": request.param}


def probabilities(model, rows):
    return model.fit(rows["X"], rows["y"]).predict_proba(rows["new"])


def test_plr_equals_glmnet(rows):
    need("glmnet")
    code = """
        fit <- glmnet::glmnet(X, factor(y), if (k > 2) "multinomial" else "binomial", alpha = 0.5,
                              lambda = 0.03, standardize = FALSE)
        matrix(predict(fit, new, type = "response"), nrow(new))
    """
    theirs = in_r(code, **rows)

    assert_allclose(
        probabilities(PLR(alpha=0.5, lambda_=0.03), rows)[:, -theirs.shape[1] :], theirs, atol=1e-3
    )


def test_rda_equals_rda(rows):
    need("rda")
    code = """
        fit <- rda::rda(t(X), y, prior = rep(1 / k, k), alpha = 0.4, delta = 0.2)
        predict(fit, x = t(X), y = y, xnew = t(new), type = "posterior")
    """
    assert_allclose(probabilities(RDA(alpha=0.4, delta=0.2), rows), in_r(code, **rows), atol=1e-10)


RANDOM = {
    "e1071": (
        lambda seed: SVM(gamma=0.3, cost=2, random_state=seed),
        """fit <- e1071::svm(X, factor(y), gamma = 0.3, cost = 2, scale = FALSE, probability = TRUE)
           attr(predict(fit, new, probability = TRUE), "probabilities")""",
    ),
    "randomForest": (
        lambda seed: RF(ntree=200, nodesize=1, random_state=seed),
        """fit <- randomForest::randomForest(X, factor(y), ntree = 200, nodesize = 1)
           predict(fit, new, type = "prob")""",
    ),
    "nnet": (
        lambda seed: NN(size=3, decay=0.3, random_state=seed),
        """fit <- nnet::nnet(X, diag(k)[y + 1, ], size = 3, decay = 0.3, trace = FALSE)
           proportions(predict(fit, new), 1)""",
    ),
}


@pytest.mark.parametrize("package", RANDOM)
def test_the_random_methods_agree_in_distribution(package, rows):
    need(package)
    model, code = RANDOM[package]
    ours = np.array([probabilities(model(seed), rows) for seed in range(20)])
    theirs = np.array([in_r(f"set.seed(seed); {code}", seed=seed, **rows) for seed in range(20)])
    distances = np.abs(ours - ours.mean(axis=0)).mean(axis=(1, 2))

    assert (
        among("", "", distances, np.abs(theirs[0] - ours.mean(axis=0)).mean(), 0.01).verdict
        == IN_DISTRIBUTION
    )
    assert np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).mean() < 0.01


def test_only_rs_forest_leans_to_the_first_class_in_tied_leaves():
    need("randomForest")
    X, y = np.random.default_rng(2).normal(size=(40, 1)), np.arange(40) % 2
    code = """
        set.seed(1)
        fit <- randomForest::randomForest(X, factor(y), ntree = 10000, nodesize = 8)
        mean(predict(fit, X, type = "prob")[, 1])
    """
    forest = RF(ntree=10000, nodesize=8, random_state=0)

    ours = sum(forest.fit(X, labels).predict_proba(X)[:, 0].mean() for labels in (y, 1 - y))
    theirs = sum(in_r(code, X=X, y=labels) for labels in (y, 1 - y))

    assert ours == pytest.approx(1, abs=0.006)
    assert theirs > 1.006
