import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pyimp
from pyimp.plots.weights import weights_figure
from tests.findings.conftest import TAXA


def weights(index, smooth=False):
    values = np.random.default_rng(0).normal(size=(len(index), 2))
    table = pd.DataFrame(values.cumsum(axis=0) if smooth else values, index, [1, 2])
    table.iloc[37, 0] = 1.1 * table.abs().max(axis=None)
    return {"taxon": table}


def texts(labels):
    return [each.get_text() for each in labels]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("kind", ["heatmap", "lines", "bars"])
def test_the_strongest_of_many_levels_is_named_and_no_labels_overlap(kind, smooth):
    modes = weights([f"taxon {k}" for k in range(88)], smooth)

    figure = weights_figure(kind, modes, modes, modes)
    figure.draw_without_rendering()

    ax = figure.axes[0]
    is_line = kind == "lines" and smooth
    labels = ax.get_xticklabels() if is_line else ax.get_yticklabels()
    assert "taxon 37" in texts(labels)
    assert bool(ax.containers) == (kind != "heatmap" and not is_line)
    boxes = [each.get_window_extent() for each in labels]
    if is_line:  # Slanted labels need their anchors a line's height apart.
        assert np.diff([each.x1 for each in boxes]).min() > 20
    else:
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_a_heat_map_names_every_unordered_level_that_it_shows_and_keeps_ordered_ones_whole():
    names, scale = weights([f"taxon {k}" for k in range(88)]), weights(np.arange(88) / 2)

    cut, whole = (weights_figure("heatmap", each, each, each).axes[0] for each in (names, scale))

    assert_array_equal(cut.images[0].get_array(), names["taxon"].loc[texts(cut.get_yticklabels())])
    assert "top 40 of 88" in cut.get_title()
    assert_array_equal(whole.images[0].get_array(), scale["taxon"])


def test_a_decomposition_keeps_and_accepts_names_and_labels(study):
    X = study[0]
    kept, plain = (pyimp.Parafac(1, random_state=0).fit(each) for each in (X, X.to_numpy()))

    given = plain.weight_tables({"taxon": TAXA, "day": [1, 7, 21]})

    for mode, table in kept.weight_tables().items():
        pd.testing.assert_frame_equal(table, given[mode])
    assert texts(kept.plot().axes[0].get_yticklabels())[1:] == TAXA[1:]
    pca = pyimp.PCA(1).fit(X[:, :, :2])
    assert pca.weight_tables()["taxon x day"].index[9] == f"{TAXA[1]}, 7"
    with pytest.raises(ValueError, match="2 labels, but mode B has 3"):
        plain.plot(modes={"taxon": None, "day": [1, 7]})


def test_levels_and_cells_are_drawn_under_the_users_labels(study):
    X, _, result = study
    bars = pyimp.level_importance(result, X, "taxon", random_state=0).plot(max_features=2)
    cells = pyimp.cell_effects(result, X).plot()

    for figure in (bars, cells):
        figure.draw_without_rendering()
        assert {r"\$a^\$", TAXA[1]} <= set(texts(figure.axes[0].get_yticklabels()))
    assert len({each.get_facecolor() for each in bars.axes[0].patches}) == 2
