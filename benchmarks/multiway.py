"""Parafac, Parafac2 and PCA beside TensorLy, scikit-learn and R's multiway."""

import warnings

import numpy as np

import pyimp
from benchmarks.harness import Row, timed, timed_in_r
from pyimp.multiway import NPLS, PCA, FitWarning, Parafac, Parafac2

SMALL, LARGE = (100, 20, 15), (500, 64, 60)
STARTS = 10
# R's default of 1e-4 stops well short of the optimum; this is about what an equal fit needs.
R_TOL = 1e-8


def parafac_array(shape, rank, curves=None):
    rng = np.random.default_rng(0)
    samples, A, B = (rng.random((size, rank)) for size in shape)
    X = np.einsum("kr,ir,jr->kij", samples, A if curves is None else curves, B)
    return X + 0.3 * X.std() * rng.normal(size=shape)


def parafac2_slices(shape, rank):
    rng, (count, rows, columns) = np.random.default_rng(0), shape
    G, B = rng.normal(size=(rank, rank)), rng.normal(size=(columns, rank))
    slices = [
        np.linalg.qr(rng.normal(size=(n, rank)))[0] @ G * rng.uniform(1, 4, rank) @ B.T
        for n in rng.integers(3 * rows // 4, 5 * rows // 4, count)
    ]
    return [each + 0.3 * rng.normal(size=each.shape) for each in slices]


def fitted(estimator, X, rank, **options):
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return timed(lambda: estimator(rank, n_starts=STARTS, random_state=0, **options).fit(X))


def against(job, ours, peer, theirs, starts, target):
    """Return a row, scaling the peer's time up from `starts` starts."""
    (seconds, model), (peer_seconds, r2) = ours, theirs
    note = f"R2 {model.r2_:.6f} against {r2:.6f}"
    if starts < STARTS:
        note += f"; the peer's time is scaled up from {starts} of {STARTS} starts"
    return Row(job, seconds, peer, peer_seconds * STARTS / starts, target, note)


def in_tensorly(function, X, rank, starts, **options):
    def r2(seed):
        try:
            return (
                1
                - function(X, rank, init="random", random_state=seed, return_errors=True, **options)[1][-1]
                ** 2
            )
        except np.linalg.LinAlgError:  # A start whose component died.
            return 0.0

    return timed(lambda: max(map(r2, range(starts))), warm_up=False)


def in_r(function, X, rank, codes, starts, maxit=5000):
    const = ", ".join(map(repr, codes))
    options = f"nstart = {starts}, const = c({const}), ctol = {R_TOL}, maxit = {maxit}, verbose = FALSE"
    call = f"{function}(X, {rank}, {options})"
    # With missing cells, R's own Rsq counts the filled ones too.
    r2 = "1 - sum((X - fitted(fit))^2, na.rm = TRUE) / sum(X^2, na.rm = TRUE)"
    code = f"fit <- {call}; {r2 if function == 'parafac' else 'fit$Rsq'}"
    data = X if isinstance(X, list) else np.moveaxis(X, 0, -1)
    return timed_in_r(["multiway"], code, setup="set.seed(1); if (is.array(X)) X[is.nan(X)] <- NA", X=data)


def size_of(shape):
    return " x ".join(map(str, shape))


def bench_parafac():
    from tensorly.decomposition import parafac

    for shape, rank, starts, target in [(SMALL, 3, STARTS, 1), (LARGE, 5, 3, 30)]:
        X = parafac_array(shape, rank)
        job, ours = f"Parafac, {size_of(shape)}, {rank} components", fitted(Parafac, X, rank)
        yield against(
            job, ours, "TensorLy", in_tensorly(parafac, X, rank, starts, n_iter_max=2000), starts, target
        )
        if shape == SMALL:
            yield against(
                job, ours, "R multiway", in_r("parafac", X, rank, ["uncons"] * 3, starts), starts, 10
            )


def bench_parafac2():
    from tensorly.decomposition import parafac2

    X = parafac2_slices(SMALL, 3)
    job, ours = f"non-negative Parafac2, ragged {size_of(SMALL)}", fitted(Parafac2, X, 3)
    yield against(job, ours, "TensorLy", in_tensorly(parafac2, X, 3, 3, nn_modes=[0]), 3, 25)
    yield against(job, ours, "R multiway", in_r("parafac2", X, 3, ["uncons", "uncons", "nonneg"], 2), 2, 150)
    yield Row(f"projecting {len(X)} Parafac2 slices", timed(lambda: ours[1].transform(X))[0])


def constrained(code, shape, starts=STARTS, maxit=5000):
    offsets = np.linspace(0, 1, shape[1])[:, None] - [0.25, 0.5, 0.75]
    curves = 1 / (1 + np.exp(-12 * offsets)) if code[:2] == "mo" else np.exp(-((offsets / 0.15) ** 2))
    X, codes = parafac_array(shape, 3, curves), [code, "uncons", "uncons"]
    ours, theirs = fitted(Parafac, X, 3, constraints=codes), in_r("parafac", X, 3, codes, starts, maxit)
    return against(f"Parafac, {code} on A, {size_of(shape)}", ours, "R multiway", theirs, starts, 10)


def bench_constraints():
    for code in ["nonneg", "pernon", "smooth", "smonon", "orthog", "ortsmo", "ortnon", "moninc", "mosmno"]:
        yield constrained(code, SMALL)
    # R needs minutes for a unimodal start, so it gets one, cut short.
    yield constrained("uninon", SMALL, starts=1, maxit=5)
    yield constrained("unsmno", SMALL, starts=1, maxit=200)


def bench_larger_constraints():
    """The codes for which R is quickest, at a size where Python's overhead counts for less."""
    for code in ("smonon", "ortnon", "mosmno"):
        yield constrained(code, (200, 60, 40))


def bench_missing_cells():
    for share in (0.2, 0.6):
        X = parafac_array(SMALL, 3)
        X[np.random.default_rng(1).random(X.shape) < share] = np.nan
        job, theirs = (
            f"Parafac, {share:.0%} missing, {size_of(SMALL)}",
            in_r("parafac", X, 3, ["uncons"] * 3, 3),
        )
        yield against(job, fitted(Parafac, X, 3), "R multiway", theirs, 3, 10)


def cliff(job, run, X, plain_name, plain):
    """Return a row for a job that may take three times as long as its plain case."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return Row(job, timed(lambda: run(X))[0], plain_name, timed(lambda: run(plain))[0], 1 / 3)


def with_gaps(X, count):
    """Return a copy in which `count` cells are missing, spread over the samples."""
    X, rng = [each.copy() for each in X] if isinstance(X, list) else X.copy(), np.random.default_rng(2)
    for k in rng.integers(len(X), size=count):
        X[k].flat[rng.integers(X[k].size)] = np.nan
    return X


def analysed(X, model="parafac2"):
    """Run cpfa with preprocessing, and the findings that project again."""
    y, steps = np.arange(len(X)) % 2, [pyimp.Center(), pyimp.Scale("B")]
    result = pyimp.cpfa(X, y, model=model, nfac=3, method="RDA", nrep=2, preprocess=steps, progress=False)
    pyimp.level_importance(result, X, "B", n_repeats=2, random_state=0, progress=False)
    pyimp.cell_effects(result, X)


def bench_parafac2_cliffs():
    even, tall = parafac2_slices((600, 48, 12), 3), parafac2_slices((150, 700, 12), 3)
    uneven = parafac2_slices((600, 16, 12), 3)
    uneven[0] = np.tile(uneven[0], (19_200 // len(uneven[0]), 1))
    for name, run in {"Parafac2": Parafac2(3, random_state=0).fit, "cpfa and findings": analysed}.items():
        yield cliff(f"{name}, 599 slices of 16 rows and one of 19,200", run, uneven, "600 of 48 rows", even)
        yield cliff(f"{name}, ragged 150 x 700 x 12, one gap", run, with_gaps(tall, 1), "complete", tall)


def bench_few_gaps():
    X = parafac_array(shape := (400, 50, 70), 4)
    for name, run in {
        "Parafac": Parafac(4, random_state=0).fit,
        "PCA": PCA(4).fit,
        "N-PLS": lambda data: NPLS(4).fit(data, X[:, 0, 0]),
        "cpfa and findings, Parafac": lambda data: analysed(data, "parafac"),
    }.items():
        for count in (1, 100):
            yield cliff(f"{name}, {size_of(shape)}, {count} gap(s)", run, with_gaps(X, count), "complete", X)


def bench_periodic_codes():
    pairs = {
        "period": "uncons",
        "pernon": "nonneg",
        "uniper": "unimod",
        "unpeno": "uninon",
        "unsmpe": "unismo",
    }
    for levels in (200, 2000):
        bumps = np.exp(-(((np.linspace(0, 1, levels)[:, None] - [0.3, 0.6]) / 0.2) ** 2))
        X = parafac_array((25, levels, 5), 2, bumps)

        def run(code, X=X):
            return Parafac(2, constraints={"A": code}, random_state=0).fit(X)

        for code, plain in pairs.items():
            yield cliff(f"Parafac, {code} on A, {size_of(X.shape)}", run, code, plain, plain)


def bench_pca():
    from sklearn import decomposition

    for shape in (SMALL, LARGE):
        X = parafac_array(shape, 3).reshape(shape[0], -1)
        seconds, model = timed(lambda X=X: PCA(3).fit(X))
        peer_seconds, peer = timed(lambda X=X: decomposition.PCA(3, random_state=0).fit(X))
        note = f"R2 {model.r2_:.6f} against {peer.explained_variance_ratio_.sum():.6f}"
        yield Row(f"PCA, {size_of(X.shape)}", seconds, "scikit-learn", peer_seconds, note=note)
