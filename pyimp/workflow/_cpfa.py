"""The whole workflow, over train and test replications."""

from typing import Any

import numpy as np

from pyimp._input.labels import keyed, match_rows, row_labels
from pyimp._input.options import (
    as_list,
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_workers,
    random_source,
)
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import element, term
from pyimp.workflow._measures import class_shares
from pyimp.workflow._methods import DEFAULT_METHODS
from pyimp.workflow._plan import Plan, prepare
from pyimp.workflow._replication import FOLDS, SPLIT, Draw, fit_replications
from pyimp.workflow._result import CPFAResult, assemble
from pyimp.workflow._study import Study

_DEFAULT_NREP = 5


def cpfa(
    X: Any,
    y: Any,
    z: Any = None,
    *,
    model: str = "parafac",
    nfac: Any = 1,
    nrep: int | None = None,
    ratio: float = 0.8,
    nfolds: int = 10,
    method: Any = DEFAULT_METHODS,
    parameters: Any = None,
    const: Any = None,
    nstart: int = 10,
    ctol: float | None = None,
    maxit: int | None = None,
    prior: Any = None,
    class_weight: Any = None,
    positive: Any = None,
    compscale: bool = True,
    pcarot: str = "unrotated",
    align: bool = True,
    seeds: Any = None,
    foldid: Any = None,
    groups: Any = None,
    splits: Any = None,
    preprocess: Any = None,
    sample_axis: Any = 0,
    r_compatible: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> CPFAResult:
    """Classify samples by their component weights, and measure how well that works on held-out samples.

    Each replication

    1. splits the samples into a training and a test set,
    2. fits `preprocess` and a component model for each `nfac` to the training set,
    3. tunes each method on the training samples' weights by cross-validation, and refits it,
    4. projects the test samples on the components, predicts their classes and scores the result.

    The components of all replications are then aligned, in order and sign, for `pficpfa`.

    Parameters
    ----------
    X : array, list of slices, xarray.DataArray, LongTable or DataFrame
        Three- or four-way; PCA also takes a matrix. Parafac2's slices may differ in their first
        dimension. NaN marks a missing cell.
    y : array-like of shape (n_samples,), or the name of a column or coordinate of X
        Class labels of any type, at least three of each. Where `y`, `z`, `groups` or `foldid` label
        their rows, they are matched to the samples by label.
    z : array-like of shape (n_samples, n_covariates), or names as for `y`, optional
        Numeric covariates, used as features beside the components.
    model : {"parafac", "parafac2", "pca"}
    nfac : int or list of int
        Numbers of components. Each is a model of its own.
    nrep : int, optional
        Number of replications: 5, or as many as there are `seeds` or `splits`.
    ratio : float
        The share of the samples, or of the groups, that trains.
    nfolds : int
    method : str, classifier, (classifier, grid), or a list or dict of those
        "PLR", "SVM", "RF", "NN", "RDA" and "GBM" (the default is all six), "SCE", or any scikit-learn
        classifier, with a grid as ``GridSearchCV`` takes it. A dict's keys name the methods.
    parameters : dict, optional
        Grids that replace the defaults: alpha, lambda (PLR); gamma, cost (SVM); ntree, nodesize (RF);
        size, decay (NN); rda_alpha, delta (RDA); eta, max_depth, subsample, nrounds (GBM). Dots may
        stand for underscores.
    const : dict or list, optional
        A constraint code or `Constraint` for each mode: a dict keyed by "A", "B", "C", "samples" or an
        axis's name, or a list in the order A, B, C, samples. By default Parafac2's sample weights are
        non-negative and all else is free.
    nstart, ctol, maxit : optional
        ``n_starts``, ``tol`` and ``max_iter`` of `Parafac` and `Parafac2`.
    prior : list or dict, optional
        Class shares to weight against, so that a *larger* prior gives a class *less* weight. By default
        the training shares, which makes all classes count alike. RF and RDA ignore it.
    class_weight : dict, "balanced" or "none", optional
        The weight of each sample of a class, in every method. "none" weighs all samples alike, which
        favours accuracy over the rare classes. The default is "balanced", which leaves a classifier of
        your own as you configured it.
    positive : label, optional
        With two classes, the one that the measures count as positive. By default the second, sorted.
    compscale : bool
        Whether to centre and scale the features, by the training set's means and standard deviations.
    pcarot : {"unrotated", "varimax"}
    align : bool
    seeds : list of int, optional
        One for each replication; by default 1, 2, and so on.
    foldid : list of array-like, optional
        For each replication, the fold of each training sample. Or one fold label for each sample,
        or a name as for `y`.
    groups : array-like of shape (n_samples,), or a name as for `y`, optional
        Samples of one group, such as one patient's, stay together in splits and folds.
    splits : list of (train_ids, test_ids), or a scikit-learn splitter, optional
        Plain numbers are positions. Masks, text labels and a pandas ``Index`` of labels also serve.
    preprocess : transformer, function, or a list of those, optional
        Such as `Center`, `Scale`, `LogRatio` and `Screen`. Each gets samples on the first axis, and is
        cloned and fitted on each training set alone.
    sample_axis : int or str
        The axis of `X` that lists the samples. A list is always a list of samples.
    r_compatible : bool
        Use R's random stream, unstratified splits, loose convergence and default constraints, to
        reproduce a result from R.
    n_jobs : int, optional
        Number of workers. The result does not depend on it.
    progress : bool
        Whether to show a bar once the run proves long.

    Returns
    -------
    CPFAResult

    Examples
    --------
    >>> import pyimp
    >>> data = pyimp.simcpfa(nfac=2, corresp=[0.75, 0.1], smethod="eigende", random_state=0)
    >>> result = pyimp.cpfa(data.X, data.y, nfac=2, method=["PLR", "RDA"])
    >>> result.measures.shape
    (10, 14)
    >>> bool(result.measures["acc"].mean() > 0.8)
    True
    """
    study, plan = prepare(X, y, z, locals())
    align, ratio = check_flag(align, "align"), check_number(ratio, "ratio", 0, 1, ends="()")
    shares = _check_positive(positive, study.layout.classes.tolist())
    given = _given_splits(splits, study, plan, grouped=groups is not None)
    sources = _sources(seeds, nrep, given, plan.rules.r_stream)
    draws = []
    for number, (source, folds) in enumerate(zip(sources, _given_folds(foldid, len(sources)), strict=True)):
        train, test = given[number] if given else plan.splitter.split(ratio, source.branch(SPLIT))
        if not len(test):
            cause = f"{element('splits', number)} has" if given else f"ratio={ratio} leaves"
            raise ValueError(
                f"{cause} no test samples. Hold some out, or use {term('tunecpfa')} to fit on all."
            )
        draws.append(draw_folds(study, plan, train, test, folds, source))
    replications = fit_replications(study, plan, draws, check_workers(n_jobs, progress))
    return assemble(study, plan, replications, shares, align=align)


def draw_folds(
    study: Study, plan: Plan, train: np.ndarray, test: np.ndarray, foldid: Any, source: RandomSource
) -> Draw:
    """Complete a split with the user's folds, or with drawn ones."""
    if foldid is None:
        return Draw(train, test, plan.splitter.folds(train, plan.nfolds, source.branch(FOLDS)), source)
    samples = study.samples
    if isinstance(foldid, str) or len(foldid) == len(samples):
        foldid = samples.match(foldid=foldid)[0]
    elif samples.about is not None and row_labels(keyed(foldid)) is not None:
        foldid = match_rows(**{"the training set": samples.about.iloc[train], "foldid": foldid})[1]
    return Draw(train, test, plan.splitter.check_folds(foldid, train, "foldid"), source)


def _check_positive(positive: Any, labels: list[Any]) -> np.ndarray:
    if positive is None:
        return class_shares(len(labels))
    if len(labels) > 2:
        raise ValueError(
            f"positive={positive!r} applies to two classes, but y has {len(labels)}. Leave it out."
        )
    return class_shares(2, labels.index(check_choice(positive, "positive", labels)))


def _given_splits(
    splits: Any, study: Study, plan: Plan, *, grouped: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    if splits is None:
        return []
    if hasattr(splits, "get_n_splits"):
        splits = splits.split(np.zeros(len(study.y)), study.y, study.groups if grouped else None)
    if not np.iterable(splits) or not (pairs := list(splits)):
        raise ValueError(f"splits must list (train_ids, test_ids) pairs, or be a splitter; got {splits!r}.")
    found = [[study.samples.positions(ids, f"splits[{k}]") for ids in pair] for k, pair in enumerate(pairs)]
    return [plan.splitter.check_split(pair, element("splits", k)) for k, pair in enumerate(found)]


def _sources(seeds: Any, nrep: Any, splits: list[Any], r_stream: bool) -> list[RandomSource]:
    counts = {
        "nrep": None if nrep is None else check_count(nrep, "nrep"),
        "seeds": None if seeds is None else check_count(len(as_list(seeds)), "The number of seeds"),
        "splits": len(splits) or None,
    }
    stated = {name: count for name, count in counts.items() if count is not None}
    if len(set(stated.values())) > 1:
        raise ValueError(f"These give different numbers of replications: {stated}. Make them agree.")
    seeds = range(1, next(iter(stated.values()), _DEFAULT_NREP) + 1) if seeds is None else as_list(seeds)
    if not splits and len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds={seeds} repeats a seed, and so a whole replication. Give distinct seeds.")
    return [random_source(seed, r_compatible=r_stream, name="Each of seeds") for seed in seeds]


def _given_folds(foldid: Any, nrep: int) -> list[Any]:
    if foldid is None or not len(foldid) or np.ndim(next(iter(foldid))) == 0:
        return [foldid] * nrep
    if len(foldid) != nrep:
        raise ValueError(f"foldid has {len(foldid)} entries for {nrep} replications. Give one for each.")
    return list(foldid)
