"""The test refuses rows that a model is known to have been fitted on, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble, svm, tree
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyimp import SCEClassifier, permutation_importance

catboost, lightgbm, xgboost = map(pytest.importorskip, ["catboost", "lightgbm", "xgboost"])

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(600, 4)), RNG.random(600) < 0.3
TRAIN, NEW, MIXED = np.arange(300), np.arange(300, 600), RNG.permutation(300)


def in_sample(model, rows, data=X, **options):
    return permutation_importance(model, data[rows], Y[rows], n_repeats=1, features=[0], **options).in_sample


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "known"),
    [
        (tree.DecisionTreeClassifier(random_state=0), [MIXED, MIXED[:150], np.arange(600)]),
        (ensemble.RandomForestClassifier(10, random_state=0), [MIXED, np.arange(600)]),
        (ensemble.RandomForestClassifier(10, max_depth=3, random_state=0), [TRAIN]),
        (
            make_pipeline(StandardScaler(), ensemble.ExtraTreesClassifier(5, random_state=0)),
            [MIXED, MIXED[:150]],
        ),
        (ensemble.GradientBoostingClassifier(n_estimators=10), [MIXED]),
        (ensemble.HistGradientBoostingClassifier(max_iter=10), [MIXED]),
        (lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1), [MIXED]),
        (xgboost.XGBClassifier(n_estimators=5, n_jobs=1), [MIXED]),
        (catboost.CatBoostClassifier(10, verbose=0, thread_count=1, allow_writing_files=False), [MIXED]),
        (make_pipeline(StandardScaler(), svm.SVC()), [MIXED, np.arange(270, 600)]),
        (KNeighborsClassifier(), [MIXED[:20], np.arange(270, 600)]),
        (GaussianProcessClassifier(optimizer=None), [MIXED[:20]]),
        (SCEClassifier(n_estimators=3, random_state=0), [MIXED[:20], np.arange(270, 600)]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_model_gives_its_training_rows_away(model, known):
    model.fit(X[TRAIN], Y[TRAIN])
    assert all(in_sample(model, rows) for rows in known)
    assert not any(in_sample(model, rows) for rows in (NEW, NEW[:10], NEW[:2], np.tile(NEW, 3)))


def test_rows_that_overlap_the_training_rows_given_are_refused():
    model, frame = LogisticRegression().fit(X[TRAIN], Y[TRAIN]), pd.DataFrame(X)
    with pytest.raises(ValueError, match="held-out"):
        permutation_importance(
            model, X[280:], Y[280:], conditional=True, X_train=frame[:300].astype("float32")
        ).test()
    assert in_sample(model, MIXED, sparse.csr_array(X), X_train=X[TRAIN])
    assert not in_sample(model, np.arange(299, 600), X_train=X[TRAIN])


@pytest.mark.parametrize("n_values", [2, 3, 5, 8])
def test_rows_that_coincide_by_chance_are_new(n_values):
    for seed in range(10):
        data = np.random.default_rng(seed).integers(n_values, size=(600, 4))
        model = ensemble.RandomForestClassifier(8, random_state=seed).fit(data[TRAIN], Y[TRAIN])
        assert not in_sample(model, NEW, data, X_train=data[TRAIN])
        assert in_sample(model, TRAIN, data, X_train=data[TRAIN])
