import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import pyimp


def test_tunecpfa_is_one_replication_of_cpfa(run, data):
    replication = run(splits=[(range(60), range(60, 80))], seeds=[3]).replications[0]

    tuned = pyimp.tunecpfa(data.X[:60], data.y[:60], nfac=2, nfolds=4, method="RDA", nstart=3, random_state=3)

    assert_array_equal(tuned.fit.folds, replication.folds)
    assert_allclose(tuned.transform(data.X[60:]), replication.features[2].test)


def test_prediction_takes_the_training_layout(data):
    columns = data.X.reshape(80, -1).T
    tuned = pyimp.tunecpfa(columns, data.y, model="pca", nfac=2, method="RDA", sample_axis=1, random_state=0)

    assert (tuned.predict(columns) == data.y).mean() > 0.8
    assert tuned.predict(columns[:, :1]).shape == (1,)
    assert "rda_alpha=" in repr(tuned)


def test_the_classifier_keeps_the_best_model_and_the_users_labels(data):
    y = np.array(["well", "ill"])[data.y]
    model = pyimp.CPFAClassifier(nfac=[1, 2], method=["RDA", "PLR"], random_state=0).fit(data.X, y)
    tuning = model.tuned_.tuning.set_index(["nfac", "method"])["cv_error"]

    assert tuning[model.nfac_, model.method_] == pytest.approx(tuning.min(), abs=1e-12)
    assert model.classes_.tolist() == ["ill", "well"]
    assert_array_equal(model.predict(data.X), model.classes_[model.predict_proba(data.X).argmax(axis=1)])
    assert model.score(data.X, y) > 0.85


def test_the_threshold_applies_to_the_second_class(data):
    model = pyimp.CPFAClassifier(nfac=2, method="RDA", threshold=0.7, random_state=0).fit(data.X, data.y)

    assert_array_equal(model.predict(data.X), model.predict_proba(data.X)[:, 1] > 0.7)
    with pytest.raises(NotFittedError):
        pyimp.CPFAClassifier().predict(data.X)


def test_the_classifier_works_in_pipelines_and_searches(data):
    pipeline = make_pipeline(pyimp.Center(), pyimp.CPFAClassifier(method="RDA", random_state=0))

    search = GridSearchCV(pipeline, {"cpfaclassifier__nfac": [1, 2]}, cv=3, scoring="roc_auc").fit(
        data.X, data.y
    )

    assert search.best_score_ > 0.9


def test_ragged_slices_cross_validate():
    data = pyimp.simcpfa(
        (2, 6, 60), model="parafac2", corresp=[0.75, 0.2], technical={"distE": {"sd": 0.1}}, random_state=1
    )
    model = pyimp.CPFAClassifier(model="parafac2", nfac=2, method="RDA", random_state=0)

    assert cross_val_score(model, data.X, data.y, cv=3).mean() > 0.75
