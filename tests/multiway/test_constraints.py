import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_lsq_spline

from pyimp.multiway import Constraint, Parafac, Parafac2
from pyimp.multiway._constrained.codes import INGREDIENTS, ORDER_FREE_CODES
from pyimp.multiway._constrained.modes import Mode
from pyimp.multiway._sliced.stack import PROJECTION_CODES
from tests.multiway.data import model_of, parafac2_data, parafac_data, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


def assert_feasible(weights, parts, df=7):
    close, grid = 1e-8 * np.abs(weights).max(), np.linspace(0, 1, len(weights))
    steps = np.diff(weights, axis=0)
    assert np.isfinite(weights).all()
    assert "N" not in parts or weights.min() >= 0
    assert "M" not in parts or steps.min() >= -close
    assert "P" not in parts or np.abs(weights[0] - weights[-1]).max() <= close
    assert "U" not in parts or not (np.logical_or.accumulate(steps < -close) & (steps > close)).any()
    if "O" in parts:
        assert_allclose(np.triu(weights.T @ weights, 1), 0, atol=close * np.abs(weights).max())
    if "S" in parts:
        knots = np.pad(np.linspace(0, 1, df - 2 + (parts == "OSP")), 3, mode="edge")
        assert_allclose(make_lsq_spline(grid, weights, knots)(grid), weights, atol=close)


def nearest(constraint, rows, exact=True):
    rows = np.array(rows, dtype=float)
    mode = Mode("B", constraint, rows.shape[1], len(rows), exact)
    return mode.solve(np.eye(len(rows))[None], rows[None], rows[None])[0]


@pytest.mark.parametrize("code", INGREDIENTS)
@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from("AB"), st.sampled_from([0, 0.2]))
def test_every_solution_is_feasible_and_reports_its_own_error(code, seed, rank, mode, share):
    X = with_gaps(parafac_data(seed, (12, 10, 9), noise=0.5)[0], share)

    model = Parafac(rank, constraints={mode: code}, n_starts=2, max_iter=8, random_state=seed).fit(X)

    assert_feasible(model.weights_[mode], INGREDIENTS[code])
    assert_allclose(model.sse_, np.nansum((X - model_of(model.decomposition_.factors)) ** 2))


@pytest.mark.parametrize("code", INGREDIENTS)
def test_every_code_finds_a_fit_as_good_as_the_truth(code):
    rng, grid, centres = np.random.default_rng(1), np.linspace(0, 1, 16), np.array([[0.25], [0.5], [0.75]])
    rising, bumps = 1 / (1 + np.exp(12 * (centres - grid))), np.exp(-(((grid - centres) / 0.15) ** 2))
    A = nearest(Constraint(code), rising if "M" in INGREDIENTS[code] else bumps).T
    signal = model_of([rng.normal(size=(30, 3)), A, rng.normal(size=(8, 3))])
    noise = 0.2 * signal.std() * rng.normal(size=signal.shape)

    model = Parafac(3, constraints={"A": code}, n_starts=4, random_state=0).fit(signal + noise)

    assert model.converged_
    assert model.sse_ < (noise**2).sum()


@pytest.mark.parametrize("code", INGREDIENTS)
def test_a_zero_pattern_holds_under_every_code(code):
    structure = np.arange(12)[:, None] // 6 == [0, 1]
    X, _ = parafac_data(shape=(12, 12, 5), draw="uniform")

    model = Parafac(
        2, constraints={"A": Constraint(code, structure=structure)}, n_starts=2, max_iter=9, random_state=0
    )

    assert not model.fit(X).weights_["A"][~structure].any()
    assert_feasible(model.weights_["A"], INGREDIENTS[code].replace("S", ""))


@pytest.mark.parametrize("code", PROJECTION_CODES)
@pytest.mark.parametrize("share", [0, 0.1])
def test_parafac2_first_mode_codes_are_feasible_and_project_their_own_samples(code, share):
    rng, B = np.random.default_rng(0), np.random.default_rng(1).normal(size=(8, 2))
    X = []
    for rows in rng.integers(12, 16, 20):
        bumps = np.exp(-(((np.linspace(0, 1, rows) - rng.normal([[0.3], [0.7]], 0.03)) / 0.15) ** 2))
        X.append(bumps.T * rng.uniform(1, 3, 2) @ B.T + 0.02 * rng.normal(size=(rows, 8)))
    X = with_gaps(X, share)

    model = Parafac2(2, constraints={"A": code}, n_starts=3, random_state=0).fit(X)

    G, B, samples = model.weights_.values()
    fitted = [P @ G * c @ B.T for P, c in zip(model.projections_, samples, strict=True)]
    assert_allclose(model.sse_, np.nansum((np.vstack(X) - np.vstack(fitted)) ** 2))
    assert model.r2_ > 0.97
    for P in model.projections_:
        assert_feasible(P, INGREDIENTS[PROJECTION_CODES[code]])
    if "O" in INGREDIENTS[code]:
        assert_array_equal(G, np.eye(2))
    assert_allclose(model.transform(X), samples, rtol=2e-3)


@pytest.mark.parametrize("code", ["period", "pernon"])
@pytest.mark.parametrize("exact", [False, True])
def test_every_component_is_periodic_not_only_the_first(code, exact):
    assert_allclose(nearest(Constraint(code), [[1, 2, 3], [1, 2, 3]], exact), 2)


def test_a_peak_range_may_hold_the_last_level():
    assert_allclose(nearest(Constraint("unimod", peak_range=[3, 5]), [range(1, 7)]), [range(1, 7)])


@pytest.mark.parametrize(("peak", "wanted"), [(0, [2.5] * 4), (2, [1, 2, 3.5, 3.5]), (3, [1, 2, 3, 4])])
def test_a_peak_can_be_held_at_one_level(peak, wanted):
    assert_allclose(nearest(Constraint("unimod", peak_range=[peak, peak]), [[1, 2, 3, 4]]), [wanted])


def test_peak_ranges_decide_the_order_of_the_components():
    rng = np.random.default_rng(0)
    A = np.exp(-(((np.arange(15)[:, None] - [11, 3, 7]) / 2) ** 2))
    X = model_of([rng.normal(size=(20, 3)), A, rng.normal(size=(6, 3))])
    constraint = Constraint("uninon", peak_range=[[9, 1, 6], [13, 5, 8]])

    model = Parafac(3, constraints={"A": constraint}, random_state=0).fit(X)

    assert_array_equal(model.weights_["A"].argmax(axis=0), [11, 3, 7])
    assert model.r2_ > 1 - 1e-7


def test_spline_settings_choose_the_curves():
    grid, y = np.arange(9), np.random.default_rng(0).normal(size=9)

    line = nearest(Constraint("smooth", df=2, degree=1), [y])[0]
    ray = nearest(Constraint("smooth", df=1, degree=1, intercept=False), [y])[0]

    assert_allclose(line, np.polyval(np.polyfit(grid, y, 1), grid))
    assert_allclose(ray, grid * (grid @ y) / (grid @ grid), atol=1e-15)


def test_a_fixed_mode_is_returned_untouched_and_the_rest_is_standardised():
    X, (_, A, _) = parafac_data()

    first, second = (Parafac(constraints={"A": Constraint(fixed=A)}, random_state=s).fit(X) for s in (0, 1))

    assert_array_equal(first.weights_["A"], A)
    assert first.edf_["A"] == 0
    assert_allclose(first.weights_["samples"], second.weights_["samples"], atol=1e-4)


@pytest.mark.parametrize("r_compatible", [False, True])
def test_a_component_that_dies_is_restarted(r_compatible):
    X, _ = parafac_data(shape=(9, 6, 5, 4), draw="uniform")
    X -= X.mean()

    for seed in range(15):
        model = Parafac(
            3, constraints=["nonneg"] * 4, n_starts=1, random_state=seed, r_compatible=r_compatible
        )

        assert model.fit_transform(X).any(axis=0).all()


def test_given_starts_are_used_beside_a_shape():
    X, (samples, _, B) = parafac_data(draw="uniform")
    given = {"A": "uninon", "B": Constraint(start=B), "samples": Constraint(start=samples)}

    first, second = (Parafac(constraints=given, max_iter=2, random_state=s).fit(X) for s in (0, 1))

    assert_allclose(first.weights_["A"], second.weights_["A"])


def test_a_list_is_read_with_samples_last_and_takes_numbered_codes():
    X, _ = parafac_data()

    listed = Parafac(constraints=np.array([1.0, 0, 2]), random_state=0).fit_transform(X)
    named = Parafac(constraints={"samples": "nonneg", "A": "orthog"}, random_state=0).fit_transform(X)

    assert_array_equal(listed, named)


@pytest.mark.parametrize("code", sorted(set(INGREDIENTS) - set(ORDER_FREE_CODES)))
@pytest.mark.parametrize("estimator", [Parafac, Parafac2])
def test_codes_that_depend_on_sample_order_are_refused(code, estimator):
    with pytest.raises(ValueError, match="depends on the order of the samples"):
        estimator(constraints={"samples": code}).check(parafac_data()[0])


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"A": "positive"}, "must be one of 'uncons'.*'positive'"),
        ({"C": "nonneg"}, "key of constraints.*'C'"),
        ("nonneg", "one code for each of"),
        ({"A": Constraint(start=np.ones((3, 10)))}, r"shape \(10, 3\).*\(3, 10\)"),
        ({"A": Constraint(structure=np.zeros((10, 3)))}, "all 0"),
        ({"A": Constraint("orthog", structure=np.ones((10, 3)))}, "one component only"),
        ({"A": Constraint("unimod", peak_range=[[0, 0, 0], [9, 9, 10]])}, "from 0 to 9"),
        ({"A": Constraint("unimod", peak_range=[[5, 0, 0], [4, 9, 9]])}, "no free level"),
        ({"A": Constraint("ortsmo", df=2, degree=1)}, "orthogonal mode .* at most 2"),
    ],
)
def test_impossible_constraints_are_refused_before_fitting(constraints, message):
    with pytest.raises(ValueError, match=message):
        Parafac(constraints=constraints).check(parafac_data()[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"peak_range": [0, 1]}, "needs a unimodal code"),
        ({"df": 5}, "need a smooth code"),
        ({"code": "smooth", "df": 3}, "df must be .* at least 4"),
        ({"fixed": [[np.nan]]}, "finite numbers"),
        ({"structure": [[2]]}, "True .* and False"),
        ({"fixed": [[1]], "start": [[1]]}, "takes no start"),
    ],
)
def test_settings_that_would_be_ignored_or_misread_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Constraint(**options)


def test_parafac2_refuses_other_codes_on_its_first_mode():
    with pytest.raises(ValueError, match=r"takes only uncons, orthog.*'nonneg'"):
        Parafac2(constraints={"A": "nonneg"}).check(parafac2_data()[0])
