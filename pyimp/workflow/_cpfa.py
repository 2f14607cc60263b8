"""The whole workflow, over train and test replications."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from pyimp._input.options import as_list, check_choice, check_count, check_flag, check_number, check_workers
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import element
from pyimp.workflow._options import CPFAKeywords, takes
from pyimp.workflow._replication import fit_problems, warn_of
from pyimp.workflow._result import CPFAResult, run
from pyimp.workflow._splits import Splitter, read_folds
from pyimp.workflow._study import Study

_DEFAULT_NREP = 5


@dataclass(eq=False)
class _CPFACall(CPFAKeywords):
    X: Any
    y: Any
    z: Any = None
    _: KW_ONLY
    family: str | None = None
    nrep: int | None = None
    ratio: float = 0.8
    seeds: Any = None
    splits: Any = None
    foldid: Any = None
    groups: Any = None
    positive: Any = None
    align: bool = True


@takes(_CPFACall)
def cpfa(given: _CPFACall) -> CPFAResult:
    """Predict classes or numbers from samples' component weights, and measure that on held-out samples.

    Each replication

    1. splits the samples into a training and a test set,
    2. fits `preprocess` and a component model for each `nfac` to the training set,
    3. tunes each method on the training samples' weights by cross-validation, and refits it,
    4. projects the test samples on the components, predicts their responses and scores the result.

    The components of all replications are then aligned, in order and sign, for `pficpfa`.

    Parameters
    ----------
    X : array, list of slices, xarray.DataArray, LongTable or DataFrame
        Three- or four-way; PCA and N-PLS also take a matrix. Parafac2's slices may differ in their first
        dimension. NaN marks a missing cell.
    y : array-like of shape (n_samples,), or the name of a column or coordinate of X
        Class labels of any type, at least three of each, or numbers. Where `y`, `z`, `groups` or `foldid`
        label their rows, they are matched to the samples by label.
    z : array-like of shape (n_samples, n_covariates), or names as for `y`, optional
        Numeric covariates, used as features beside the components.
    family : {"gaussian", "binomial", "multinomial"}, optional
        "gaussian" says that `y` holds numbers, such as counts, and the others that it holds classes. By
        default numbers that are not whole and are mostly distinct are numbers, and all else is classes.
    model : {"parafac", "parafac2", "pca", "npls"}, or a decomposition
        An instance of `Parafac`, `Parafac2`, `PCA` or `NPLS`, or one of TensorLy's that their ``solver``
        takes. It keeps the settings that no keyword here replaces, but its starts follow `seeds`.
    nfac : int or list of int, optional
        Numbers of components, each a model of its own. By default 1 to 4, or to 8 for N-PLS, as far
        as the data can carry them; an instance's own number; and 1 with `r_compatible`.
    nrep : int, optional
        Number of replications: 5, or as many as there are `seeds` or `splits`.
    ratio : float
        The share of the samples, or of the groups, that trains.
    nfolds : int
    method : str, estimator, (estimator, grid), or a list or dict of those
        "PLR", "SVM", "RF", "NN", "RDA" and "GBM" (the default is all six), "SCE", or any scikit-learn
        estimator, with a grid as ``GridSearchCV`` takes it. A dict's keys name the methods. For numbers
        "PLR" is the elastic net, and there is no "RDA".
    parameters : dict, optional
        Grids that replace the defaults: alpha, lambda (PLR); gamma, cost (SVM); ntree, nodesize (RF);
        size, decay (NN); rda_alpha, delta (RDA); eta, max_depth, subsample, nrounds (GBM). Dots may
        stand for underscores.
    const : dict or list, optional
        A constraint code or `Constraint` for each mode: a dict keyed by "A", "B", "C", "samples" or an
        axis's name, or a list in the order A, B, C, samples. By default Parafac2's sample weights are
        non-negative and all else is free.
    nstart, ctol, maxit, solver : optional
        ``n_starts`` (10), ``tol``, ``max_iter`` and ``solver`` of `Parafac` and `Parafac2`.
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
    splits : list of (train_ids, test_ids), a scikit-learn splitter, "random", "blocks" or "time", optional
        For samples that follow each other, "blocks" tests runs of neighbours, and "time" also trains only
        on what came before. Their folds are runs of neighbours too. The default is "random", or "blocks"
        if `y` holds numbers that are serially correlated and there are no `groups` or `foldid`.
        Plain numbers are positions. Masks, text labels and a pandas ``Index`` of labels also serve.
    preprocess : transformer, function, or a list of those, optional
        Such as `Center`, `Scale`, `LogRatio` and `Screen`. Each gets samples on the first axis, and is
        cloned and fitted on each training set alone; one that may see `y`, in each tuning fold too.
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
    (10, 17)
    >>> bool(result.measures["acc"].mean() > 0.8)
    True
    """
    study, options = given.prepare(given.X, given.y, given.z, given.groups, given.family, given.positive)
    ratio, kind = check_number(given.ratio, "ratio", 0, 1, ends="()"), None
    if isinstance(given.splits, str):
        kind = check_choice(given.splits, "splits, if it is a name,", ["blocks", "time", "random"])
    elif given.splits is None and given.foldid is None and not given.r_compatible and study.is_series:
        kind = "blocks"
    splits = [] if kind else _given_splits(given.splits, study, grouped=given.groups is not None)
    seeds = _seeds(given.seeds, given.nrep, splits, options.rules.r_stream)
    if in_order := kind in ("blocks", "time"):
        splits = Splitter(study.strata, study.groups).ordered_splits(kind, ratio, len(seeds))
    foldid = [read_folds(each, study.samples) for each in _given_folds(given.foldid, len(seeds))]
    options = replace(options, ratio=ratio, seeds=seeds, splits=splits, foldid=foldid, in_order=in_order)
    align = check_flag(given.align, "align")
    result = run(study, options, check_workers(given.n_jobs, given.progress), align=align)
    # A search is expected to meet models that fail, so only those that it chose are worth a warning.
    warn_of(
        fit_problems(
            result.replications, sorted(set(result.selected["nfac"])) if given.searches_nfac else None
        )
    )
    return result


def _given_splits(splits: Any, study: Study, *, grouped: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    if splits is None:
        return []
    if hasattr(splits, "get_n_splits"):
        splits = splits.split(np.zeros(len(study.y)), study.y, study.groups if grouped else None)
    if not np.iterable(splits) or not (pairs := list(splits)):
        raise ValueError(f"splits must list (train_ids, test_ids) pairs, or be a splitter; got {splits!r}.")
    found = [[study.samples.positions(ids, f"splits[{k}]") for ids in pair] for k, pair in enumerate(pairs)]
    return [
        Splitter(study.strata, study.groups).check_split(pair, element("splits", k))
        for k, pair in enumerate(found)
    ]


def _seeds(seeds: Any, nrep: Any, splits: list[Any], r_stream: bool) -> list[int]:
    counts = {
        "nrep": None if nrep is None else check_count(nrep, "nrep"),
        "seeds": None if seeds is None else check_count(len(as_list(seeds)), "The number of seeds"),
        "splits": len(splits) or None,
    }
    stated = {name: count for name, count in counts.items() if count is not None}
    if len(set(stated.values())) > 1:
        raise ValueError(f"These give different numbers of replications: {stated}. Make them agree.")
    check_memory(1e4 * (counts["nrep"] or 0), f"nrep={nrep}", "Lower nrep.")
    seeds = range(1, next(iter(stated.values()), _DEFAULT_NREP) + 1) if seeds is None else as_list(seeds)
    if not splits and len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds={seeds} repeats a seed, and so a whole replication. Give distinct seeds.")
    return [check_count(seed, "Each of seeds", least=1 - 2**31 if r_stream else 0) for seed in seeds]


def _given_folds(foldid: Any, nrep: int) -> list[Any]:
    if foldid is None or not len(foldid) or np.ndim(next(iter(foldid))) == 0:
        return [foldid] * nrep
    if len(foldid) != nrep:
        raise ValueError(f"foldid has {len(foldid)} entries for {nrep} replications. Give one for each.")
    return list(foldid)
