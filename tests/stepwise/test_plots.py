import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pyimp.stepwise import SCA, SCE, SCEClassifier, rfe_sce, wilks_importance
from tests.stepwise.support import Case, simulated

X, y = simulated(d=5)
FRAME = pd.DataFrame(X, columns=[r"$\cost_$", "_rain", "<b>snow</b>", "a very long name " * 6, "sun"])


def boxes(figure):
    figure.canvas.draw()
    return [text for text in figure.axes[0].texts if text.get_text()]


def test_a_whole_tree_has_a_box_for_each_node_and_an_arrow_for_each_link():
    figure = Case("sca_single").fit().plot_tree(max_depth=None)
    drawn = boxes(figure)
    styles = [text.arrow_patch.get_linestyle() for text in figure.axes[0].texts if not text.get_text()]

    assert len(drawn) == 50
    assert (len(styles), styles.count("--")) == (2 * 20 + 2 * 9, 2 * 9)
    extents = [text.get_window_extent() for text in drawn]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(extents, 2))


@pytest.mark.parametrize(
    ("model", "target", "count"),
    [
        (SCA(), y, 7),
        (SCA(), np.ones(120), 1),
        (SCEClassifier(node_features=4, random_state=0), (2 * y).astype(int), 7),
    ],
)
def test_a_drawing_stops_at_max_depth_and_keeps_names_as_text(model, target, count):
    assert len(boxes(model.fit(FRAME, target).plot_tree(max_depth=2))) == count


def test_a_drawing_says_where_gaps_go_if_training_had_any():
    x = np.arange(30.0)
    gappy, complete = (SCA().fit(each[:, None], x > 19) for each in (np.where(x < 5, np.nan, x), x))

    assert "or missing" in boxes(gappy.plot_tree())[0].get_text()
    assert "missing" not in boxes(complete.plot_tree())[0].get_text()


def test_importance_bars_are_ranked_and_carry_their_p_values():
    result = wilks_importance(
        SCE(n_estimators=10, random_state=0).fit(FRAME, y), n_permutations=9, random_state=0
    )
    _, ax = plt.subplots()

    assert result.plot(max_features=4, ax=ax) is ax.figure
    assert [bar.get_width() for bar in ax.patches] == sorted(result.importances, reverse=True)[:4]
    assert boxes(ax.figure)[0].get_text() == "p = 0.1"
    assert "<b>" not in result._repr_html_()


def test_elimination_curves_show_both_r2():
    result = rfe_sce(FRAME, y, FRAME, y, n_estimators=10, random_state=0)
    lines = result.plot().axes[0].lines

    assert [list(line.get_ydata()) for line in lines[:2]] == result.to_frame()[
        ["oob_r2", "test_r2"]
    ].T.to_numpy().tolist()
