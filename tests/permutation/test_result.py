"""Tables, text and figures of a result."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

from pyimp.permutation import permutation_importance
from tests.permutation.support import classification, regression

NAMES = ["_first", "cost in $ or $", "<b>", "last"]


@pytest.fixture(scope="module")
def result():
    X, y = classification(n_classes=3)
    frame, labels = pd.DataFrame(X[:, ::-1], columns=NAMES), np.array(["$a", "_b", "c"])[y]
    model = LogisticRegression().fit(frame, labels)
    return permutation_importance(model, frame, labels, loss=["classiferror", "f1_macro"], random_state=0)


def test_the_table_is_in_column_order_and_its_sd_divides_by_repeats_less_one(result):
    table = result["classiferror"].to_frame()
    assert table.columns.tolist() == ["name", "importance", "sd"]
    assert table.name.tolist() == NAMES
    assert_allclose(table.sd, result.importances.std(axis=1, ddof=1))
    assert result.to_frame().loss.tolist() == ["classiferror"] * 4 + ["f1_macro"] * 4


def test_the_table_by_class_adds_up(result):
    table = result.to_frame(by_class=True)
    assert table["class"].tolist() == ["$a", "_b", "c"] * 4
    assert_allclose(table.groupby("name", sort=False).importance.sum(), result.importances.mean(axis=1))


def test_one_shuffle_has_no_sd_and_a_regression_no_classes():
    X, y = regression()
    result = permutation_importance(LinearRegression().fit(X, y), X, y, n_repeats=1)
    assert result.to_frame().sd.isna().all()
    assert result.per_class is None
    assert len(result.plot().axes[0].patches) == 4
    with pytest.raises(ValueError, match="needs a classifier"):
        result.plot(by_class=True)


def test_the_report_leads_with_the_largest_and_escapes_labels(result):
    assert repr(result).splitlines()[5].split()[0] == "last"
    assert "&lt;b&gt;" in result._repr_html_()


def test_bars_are_sorted_and_stacks_hold_every_class(result):
    figure, ax = plt.subplots()
    assert result.plot(max_features=3, ax=ax) is figure
    assert_allclose([bar.get_width() for bar in ax.patches], np.sort(result.importances.mean(axis=1))[:0:-1])
    stacked = result.plot(by_class=True)
    stacked.canvas.draw()
    assert sum(bar.get_width() for bar in stacked.axes[0].patches) == pytest.approx(
        result.importances.mean(1).sum()
    )
