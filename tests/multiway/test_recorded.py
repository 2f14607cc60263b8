"""Agreement with outputs recorded from R's multiway, CMLS and cpfa."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyimp._runtime.random import RSource
from pyimp.multiway import PCA, Constraint, Parafac, Parafac2, core_consistency
from pyimp.multiway._constrained.modes import Mode
from tests.support import recorded_cases, reference

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")

FITS = [
    pytest.param(name, case, id=f"{name}-{case['id']}")
    for name in ("parafac_3way", "parafac_4way", "parafac2_3way", "parafac2_4way")
    for case in reference(f"cpfa/{name}")["cases"]
]


def samples_of(name):
    X = reference(f"cpfa/{name}")["inputs"]["X"]
    return [np.array(each) for each in X] if "parafac2" in name else np.moveaxis(np.array(X), -1, 0)


def fit_as_recorded(name, case, **options):
    inputs, args = reference(f"cpfa/{name}")["inputs"], case["args"]
    constraints = []
    for letter, code in zip("GBCD" if "parafac2" in name else "ABCD", args["const"], strict=False):
        given = {"start": "start", "fixed": "fixed", "structure": "struc"}
        matrices = {
            key: inputs[letter + end] for key, end in given.items() if letter + end in args["matrices"]
        }
        constraints.append(Constraint(code, **matrices))
    estimator = Parafac2 if "parafac2" in name else Parafac
    limits = {"tol": args["ctol"], "max_iter": args["maxit"]}
    return estimator(3, constraints=constraints, **limits | options).fit(samples_of(name))


@pytest.mark.parametrize(("name", "case"), FITS)
def test_fits_from_given_starts_stop_when_r_does(name, case):
    """A gain of 1e-13 is known to two digits only, so R's sweep lies between those of two close limits."""
    early, late = (
        fit_as_recorded(name, case, r_compatible=True, tol=factor * case["args"]["ctol"])
        for factor in (1.03, 0.97)
    )

    assert early.n_iter_ <= case["outputs"]["iter"] <= late.n_iter_
    assert early.converged_ == late.converged_ == (case["outputs"]["cflag"] == 0)


@pytest.mark.parametrize(("name", "case"), FITS)
def test_fits_from_given_starts_follow_r_sweep_for_sweep(name, case):
    wanted = case["outputs"]
    model = fit_as_recorded(name, case, r_compatible=True, tol=1e-14, max_iter=wanted["iter"])

    assert model.n_iter_ == wanted["iter"]
    assert list(model.edf_.values()) == wanted["edf"]
    assert_allclose([model.sse_, model.r2_, model.gcv_], [wanted[key] for key in ("SSE", "Rsq", "GCV")], 1e-9)
    assert_allclose(model.core_consistency_, wanted["corcondia"], atol=1e-6)
    for letter, (key, weights) in zip("ABCD", model.weights_.items(), strict=False):
        if key == "G":
            assert_allclose(weights.T @ weights, wanted["Phi"], atol=1e-9)
            assert_allclose(np.vstack(model.projections_) @ weights, np.vstack(wanted["A"]), atol=1e-8)
        else:
            assert_allclose(weights, wanted[letter], atol=1e-8)


@pytest.mark.parametrize(("name", "case"), [each for each in FITS if each.values[1]["args"]["maxit"] > 1])
def test_the_accelerated_search_fits_as_well_as_r(name, case):
    assert fit_as_recorded(name, case).sse_ <= case["outputs"]["SSE"] * (1 + 1e-7)


@pytest.mark.parametrize("case", recorded_cases("cpfa/cmls"))
def test_constrained_solves_match_cmls(case):
    inputs, matrices = reference("cpfa/cmls")["inputs"], case["args"].get("matrices", ())
    X, Y = np.array(inputs["X"]), np.array(inputs["Y"])
    constraint = Constraint(
        case["args"]["const"],
        structure=np.transpose(inputs["struc"]) if "struc" in matrices else None,
        peak_range=inputs["mode_range"] if "mode_range" in matrices else None,
    )
    mode = Mode("B", constraint, 14, 3, exact=True)

    weights = mode.solve((X.T @ X)[None], (X.T @ Y)[None], np.zeros((1, 3, 14)))[0]

    assert_allclose(weights, case["outputs"]["B"], atol=1e-8)
    if not mode.orthonormal:
        assert mode.freedom(weights) == sum(case["outputs"]["df"])


@pytest.mark.parametrize("case", recorded_cases("cpfa/corcondia"))
@pytest.mark.parametrize("divisor", ["nfac", "core"])
def test_core_consistency_matches_corcondia(case, divisor):
    value = core_consistency(samples_of("corcondia"), [case["args"][key] for key in "ABC"], divisor=divisor)

    assert_allclose(value, case["outputs"][divisor], atol=1e-9)


@pytest.mark.parametrize("case", recorded_cases("cpfa/pca"))
def test_pca_matches_r_up_to_sign(case):
    inputs, wanted = reference("cpfa/pca")["inputs"], case["outputs"]
    model = PCA(3, rotation=case["args"]["pcarot"])

    scores = model.fit_transform(inputs["X"])

    signs = np.sign((model.weights_["A"] * wanted["loadings"]).sum(axis=0))
    scale = signs / (scores.std(axis=0, ddof=1) if case["args"]["compscale"] else 1)
    assert_allclose(model.mean_, wanted["center"], atol=1e-12)
    assert_allclose(model.weights_["A"] * signs, wanted["loadings"], atol=1e-9)
    assert_allclose(scores * scale, wanted["train_features"], atol=1e-9)
    assert_allclose(model.transform(inputs["Xnew"]) * scale, wanted["test_features"], atol=1e-9)


@pytest.mark.parametrize("name", ["workflow_parafac", "workflow_parafac2"])
@pytest.mark.parametrize("replication", range(4))
def test_the_seed_alone_gives_the_weights_of_a_whole_r_run(name, replication):
    case, X = reference(f"cpfa/{name}")["cases"][0], samples_of(name)
    args, run = case["args"], case["outputs"]["replications"][replication]
    source = RSource(run["seed"])
    train = source.sample(len(X), len(run["train_ids"]))
    source.sample(len(train), len(train))

    for wanted in run["models"]:
        model = (Parafac2 if "parafac2" in name else Parafac)(
            wanted["nfac"],
            constraints=args.get("const"),
            n_starts=args["nstart"],
            tol=args["ctol"],
            max_iter=args["maxit"],
            random_state=source,
            r_compatible=True,
        ).fit([X[k] for k in train])

        features = (model.transform([X[k] for k in run["test_ids"]]) - wanted["feature_center"]) / wanted[
            "feature_scale"
        ]
        if "parafac2" in name:
            # A weight of exactly 0 leaves one direction of a projection to R's rounding, so the paths
            # can part and meet again at the optimum. R also stops projecting new slices early.
            assert_allclose(np.abs(model.weights_["B"]), np.abs(wanted["B"]), atol=2e-4)
            assert_allclose(model.sse_, wanted["SSE"], rtol=1e-7)
            assert_allclose(features, wanted["test_features"], atol=5e-3)
        else:
            assert_allclose(model.weights_["B"], wanted["B"], atol=1e-9)
            assert_allclose(model.weights_["samples"], wanted["C"], atol=1e-8)
            assert_allclose(features, wanted["test_features"], atol=1e-8)


# Recorded from multiway 1.0-7 with set.seed(2), nfac = 3, nstart = 3 and maxit = 5: the best SSE, the first
# mode's edf, and the next uniform draw. Non-negative Parafac2 had maxit = 1, before any weight reaches 0.
SEEDED_FITS = [
    (Parafac, "uncons uncons uncons", 104.783486484, 33, 0.195784424664),
    (Parafac, "uncons nonneg nonneg", 108.014424764, 33, 0.273866681848),
    (Parafac, "uncons orthog uncons", 105.041581733, 33, 0.195784424664),
    (Parafac, "uncons uncons orthog uncons", 65.9146463423, 15, 0.772239736514),
    (Parafac2, "uncons uncons uncons", 76.3036500509, 393, 0.680565256625),
    (Parafac2, "uncons nonneg nonneg", 83.9716037884, 393, 0.251560875913),
    (Parafac2, "uncons orthog uncons", 74.4211514318, 393, 0.680565256625),
    (Parafac2, "uncons uncons orthog uncons", 61.4377700708, 87, 0.799504384864),
    (Parafac2, "orthog uncons uncons", 75.3323130438, 390, 0.195784424664),
    (Parafac2, "ortsmo uncons uncons", 92.3398658789, 195, 0.195784424664),
    (Parafac2, "orsmpe uncons uncons", 93.2475408798, 195, 0.195784424664),
    (Parafac2, "smooth uncons uncons", 92.7882131805, 198, 0.680565256625),
    (Parafac2, "smoper uncons uncons", 93.3229483461, 198, 0.680565256625),
    (Parafac, "monsmo nonneg uncons", 111.271879495, 7, 0.0475980096962),
]


@pytest.mark.parametrize(("estimator", "codes", "error", "freedom", "next_draw"), SEEDED_FITS)
def test_starts_are_drawn_as_in_r_and_leave_its_stream_in_place(estimator, codes, error, freedom, next_draw):
    data, source, codes = RSource(1), RSource(2), codes.split()
    X = [data.uniform((12, 9, 13)), data.uniform((6, 5, 4, 7))][len(codes) - 3]
    sweeps = 1 if estimator is Parafac2 and "nonneg" in codes else 5

    model = estimator(
        3, constraints=codes, n_starts=3, max_iter=sweeps, random_state=source, r_compatible=True
    )
    model.fit(np.moveaxis(X, -1, 0))

    assert_allclose([model.sse_, model.edf_["A"], source.uniform(1)[0]], [error, freedom, next_draw], 1e-9)
