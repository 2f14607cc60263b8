import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold

from pyimp._input.options import random_source
from pyimp.workflow._splits import Splitter


@given(st.lists(st.integers(3, 40), min_size=2, max_size=6), st.floats(0.3, 0.85), st.integers(0, 99))
def test_every_class_is_in_both_sets_and_in_every_folds_training_rows(sizes, ratio, seed):
    y, source = np.repeat(np.arange(len(sizes)), sizes), random_source(seed)
    splitter = Splitter(y, np.arange(len(y)), stratify=True)
    if math.ceil(len(y) * ratio) == len(y):
        return

    train, test = splitter.split(ratio, source)
    folds = splitter.folds(train, 3, source)

    assert_array_equal(np.sort(np.r_[train, test]), np.arange(len(y)))
    assert set(y[test]) == set(y)
    assert all(set(y[train][folds != fold]) == set(y) for fold in range(3))
    assert np.ptp(np.bincount(folds)) <= 1


def test_splits_keep_the_class_shares_and_the_ratio(run):
    y = np.repeat(["a", "b", "c"], [50, 20, 10])

    for train, test in run(y=y).splits:
        assert len(train) == 64
        assert np.unique(y[test], return_counts=True)[1].tolist() == [10, 4, 2]


def test_splits_do_not_depend_on_what_the_classes_are_called(run, data):
    for ours, renamed in zip(
        run().replications, run(y=np.array(["z", "a"])[data.y]).replications, strict=True
    ):
        assert_array_equal(ours.test, renamed.test)
        assert_array_equal(ours.folds, renamed.folds)


@pytest.mark.parametrize("options", [{}, {"r_compatible": True}, {"splits": GroupKFold(3)}])
def test_groups_stay_whole_in_splits_and_folds(run, options):
    groups = np.array([f"patient {i % 23}" for i in range(80)])

    for each in run(groups=groups, **options).replications:
        assert not set(groups[each.train]) & set(groups[each.test])
        assert all(len(set(each.folds[groups[each.train] == group])) == 1 for group in groups[each.train])


def test_a_class_of_three_works_with_ten_folds_in_every_method(run, data):
    y = np.r_[[2, 2, 2], data.y[3:]]
    grids = {"ntree": 50, "size": 2, "nrounds": 20, "max.depth": 2}

    result = run(
        y=y, nfolds=10, nrep=2, method=["PLR", "SVM", "RF", "NN", "RDA", "GBM", "SCE"], parameters=grids
    )

    assert result.measures["tpr"].notna().all()
    assert result.measures["acc"].mean() > 0.6


def test_one_test_sample_and_leave_one_out_folds_work(run):
    result = run(splits=[(range(20), [20])], nfolds=20, method=["SVM", "RDA", "PLR"])

    assert result.predictions["sample"].tolist() == [20, 20, 20]


def test_one_fold_label_for_each_sample_serves_every_replication(run):
    foldid = np.array(list("abcd") * 20)

    for each in run(foldid=foldid).replications:
        assert_array_equal(each.folds, each.train % 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": [(range(50), range(49, 80))]}, "sample 49 in both"),
        ({"splits": [(range(50), [80])]}, "from 0 to 79"),
        ({"splits": [([0, 0, *range(1, 50)], [60])]}, "twice"),
        ({"splits": [(range(50), [])]}, "no test samples"),
        ({"splits": [(range(50), [60])], "groups": np.arange(80) % 20}, "Keep groups whole"),
        ({"splits": [(range(50), [60])], "nrep": 2}, "different numbers of replications"),
        ({"foldid": np.arange(80) % 3, "groups": np.arange(80) // 4}, "Keep groups whole"),
        ({"foldid": [np.zeros(64)] * 5}, "one fold only"),
        ({"foldid": [[0, 1]] * 5}, "each of the 64 training"),
        ({"ratio": 0.999}, "no test samples"),
        ({"nfolds": 65}, "exceeds the 64 training samples"),
        ({"seeds": [1, 1]}, "distinct seeds"),
    ],
)
def test_splits_that_would_leak_or_fail_are_refused(run, options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)
