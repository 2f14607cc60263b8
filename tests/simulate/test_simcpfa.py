import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyimp


def correlations(data):
    return np.corrcoef(data.weights["samples"].T, data.y)[-1, :-1]


@pytest.mark.parametrize("smethod", ["logistic", "eigende"])
@pytest.mark.parametrize("props", [[0.5, 0.5], [0.2, 0.3, 0.5]])
def test_strong_correlations_and_class_shares_are_reached(smethod, props):
    data = pyimp.simcpfa(
        (2, 2, 2000),
        nclass=len(props),
        props=props,
        corresp=0.7,
        corrpred=0.9,
        smethod=smethod,
        onreps=2,
        random_state=0,
    )

    assert_allclose(correlations(data), 0.7, atol=0.03)
    assert_allclose(np.bincount(data.y) / 2000, props, atol=0.02)
    assert np.corrcoef(data.weights["samples"].T)[0, 1] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("smethod", ["logistic", "eigende"])
def test_given_sample_weights_reach_their_targets(smethod):
    scores = np.random.default_rng(0).normal(size=(2000, 2)) * [1, 50]

    data = pyimp.simcpfa((3, 2, 2000), Cmat=scores, corresp=[0.5, -0.3], smethod=smethod, random_state=0)

    assert_array_equal(data.weights["samples"], scores)
    assert_allclose(correlations(data), [0.5, -0.3], atol=0.04)


def test_targets_out_of_reach_are_reported():
    with pytest.warns(UserWarning, match="short of"):
        pyimp.simcpfa(corresp=0.9, corrpred=0, random_state=0)
    with pytest.raises(ValueError, match="cannot hold together"):
        pyimp.simcpfa(corresp=0.7, corrpred=0, smethod="eigende")


def test_the_array_is_the_model_plus_the_noise():
    data = pyimp.simcpfa((3, 4, 5, 20), smethod="eigende", random_state=0)
    A, B, C, D = (data.weights[mode] for mode in ("A", "B", "C", "samples"))

    assert_allclose(data.X, np.einsum("ar,br,cr,nr->nabc", A, B, C, D) + data.noise)
    assert_allclose(
        pyimp.simcpfa(
            (3, 4, 5, 20), Amat=A, Bmat=B, Cmat=C, Dmat=D, Emat=data.noise, corresp=correlations(data)
        ).X,
        data.X,
    )


def test_parafac2_slices_share_their_cross_product_and_keep_clear_of_zero():
    data = pyimp.simcpfa(model="parafac2", nfac=3, corresp=0.3, random_state=0)
    A, G, scores = (data.weights[mode] for mode in ("A", "G", "samples"))

    assert [len(each) for each in data.X[:4]] == [4, 5, 6, 4]
    assert_allclose([each.T @ each for each in A], [G.T @ G] * 100, atol=1e-10)
    assert_allclose(data.X[1] - data.noise[1], A[1] * scores[1] @ data.weights["B"].T, atol=1e-10)
    assert (scores > 0).mean() > 0.99
    with pytest.warns(UserWarning, match="cannot recover"):
        pyimp.simcpfa(model="parafac2", meanpred=0, random_state=0)


@pytest.mark.parametrize(
    ("options", "median", "mean"),
    [
        ({"dname": "normal", "mean": 2, "sd": 3}, 2, 2),
        ({"dname": "uniform", "min": 1, "max": 4}, 2.5, 2.5),
        ({"dname": "gamma", "shape": 2, "scale": 4}, 6.713, 8),
        ({"dname": "beta", "shape1": 1, "shape2": 3}, 1 - 0.5 ** (1 / 3), 0.25),
        ({"dname": "binomial", "size": 10.0, "prob": 0.3}, 3, 3),
        ({"dname": "poisson", "lambda": 3}, 3, 3),
        ({"dname": "exponential", "rate": 4}, np.log(2) / 4, 0.25),
        ({"dname": "geometric", "prob": 0.25}, 2, 3),
        ({"dname": "negbinomial", "size": 2, "prob": 0.25}, 5, 6),
        ({"dname": "hypergeo", "m": 10, "n": 30, "k": 8}, 2, 2),
        ({"dname": "lognormal", "meanlog": 1, "sdlog": 0.5}, np.e, np.exp(1.125)),
        ({"dname": "cauchy", "location": 5, "scale": 2}, 5, None),
    ],
)
def test_distributions_take_rs_parameters(options, median, mean):
    noise = pyimp.simcpfa(
        (30, 30, 100), smethod="eigende", technical={"distE": options}, random_state=0
    ).noise

    assert np.median(noise) == pytest.approx(median, rel=0.02)
    assert mean is None or noise.mean() == pytest.approx(mean, rel=0.02)


@pytest.mark.parametrize(
    ("model", "modes"), [("parafac", 3), ("parafac", 4), ("parafac2", 3), ("parafac2", 4), ("pca", 2)]
)
@pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")
def test_the_output_goes_straight_into_cpfa(model, modes):
    data = pyimp.simcpfa(model=model, modes=modes, corresp=0.6, corrpred=0.5, random_state=2)

    assert pyimp.cpfa(data.X, data.y, model=model, nfac=2, method="RDA", nrep=3).measures["acc"].mean() > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arraydim": (5, 5)}, "length of arraydim"),
        ({"Gmat": np.eye(2)}, "Gmat has no place"),
        ({"Amat": np.ones((3, 2))}, r"shape \(10, 2\)"),
        ({"corrpred": 1}, "positive definite"),
        ({"corresp": [0.1] * 3}, "length of corresp"),
        ({"props": [0.5, 0.2]}, "props must"),
        ({"technical": {"distA": {"dname": "gamma", "rate": 2}}}, "got 'rate'"),
        ({"technical": {"distA": {"sd": -1}}}, "not a valid distribution"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pyimp.simcpfa(**options)
