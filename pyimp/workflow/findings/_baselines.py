"""Simple models of the unfolded array, beside the components."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from pyimp._input.cells import Values, take
from pyimp._input.options import check_choice, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.memory import check_memory
from pyimp._runtime.parallel import one_thread
from pyimp.classifiers import RDA, RF, RFRegressor
from pyimp.evaluation.significance.inference import replication_errors, verdicts
from pyimp.multiway import fill, learn_filling
from pyimp.workflow._replication import Replication
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._evidence import fitted_values, is_numeric
from pyimp.workflow.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPONENTS = "components"
_FOLDS, _MOST_PLS = 5, 15
_PENALTIES = np.geomspace(10, 1e-6, 15)  # For each sample, on features whose variances add up to 1.

# From training rows, their responses, new rows and class weights to predictions, the simplest model's first.
Path = Callable[[np.ndarray, np.ndarray, np.ndarray, Any], Iterator[np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class Baselines(Report):
    """What `baselines` returns.

    Attributes
    ----------
    measures : DataFrame
        The test measures of each replication and model. The model "components" is ``result.selected``.
    lead : str
        The measure that is shown by default.
    test_ratio : float
        The number of test samples over the number of training samples.
    """

    measures: pd.DataFrame
    lead: str
    test_ratio: float

    def to_frame(self, metric: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return each model's ``mean`` and ``sd``, and its ``difference`` from the components.

        The difference is paired by replication. Its ``se``, its interval and the two-sided ``p_value`` allow
        for the overlap of the training sets (Nadeau and Bengio). They are NaN if the differences do not vary.
        """
        metric = self.lead if metric is None else check_choice(metric, "metric", self.measures.columns[2:])
        models = self.measures["model"].unique()
        table = pd.DataFrame(self.measures[metric].to_numpy().reshape(-1, len(models)), columns=models)
        differences = table.sub(table[COMPONENTS], axis=0).assign(**{COMPONENTS: np.nan})
        errors = replication_errors(differences.to_numpy().T, self.test_ratio)
        tests = verdicts(differences.mean().to_numpy(), errors["se"], errors["df"], None, level, None)
        # A few equal differences, as small test sets give, are no proof of certainty.
        tests.loc[tests["se"] < 1e-12 * table.abs().max(axis=None), ["se", "lower", "upper", "t"]] = np.nan
        return pd.DataFrame(
            {"model": models, "metric": metric, "mean": table.mean().to_numpy(), "sd": table.std().to_numpy()}
            | {"difference": tests["importance"], **tests[["se", "lower", "upper"]]}
            | {"p_value": 2 * stdtr(tests["df"], -tests["t"].abs())}
        )

    def plot(self, metric: str | None = None) -> "Figure":
        """Draw each model's difference from the components, with its 95% interval."""
        from pyimp.plots.baselines import differences

        return differences(self.to_frame(metric))

    def _report(self) -> tuple[str, pd.DataFrame]:
        table = self.to_frame().drop(columns=["metric", "se"])
        return f"Test {self.lead} on the unfolded array, and its difference from the components", table


def baselines(
    result: CPFAResult, X: Any, *, random_state: Any = 0, n_jobs: int | None = None, progress: bool = True
) -> Baselines:
    """Compare the components with models that take every cell as a feature of its own.

    They are logistic regression with a ridge penalty, PLS-DA and a random forest; for numbers, ridge
    regression, PLS and a forest. Each has the splits, fitted preprocessing, covariates and class weights of
    the run, and is tuned on the training samples. Missing cells are predicted from the sample's others, and
    ragged slices are stretched to the median number of rows.

    Parameters
    ----------
    result : CPFAResult
    X
        The data that `cpfa` was given.
    random_state : int or numpy Generator, optional
        For the forest.
    n_jobs : int, optional
    progress : bool

    Returns
    -------
    Baselines

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> X, y = np.random.default_rng(0).normal(size=(60, 4, 3)), np.repeat(["ill", "well"], 30)
    >>> pyimp.baselines(pyimp.cpfa(X, y, nfac=1, nrep=2, method="RDA"), X).to_frame()["model"].tolist()
    ['components', 'penalised logistic', 'PLS-DA', 'forest']
    """
    values, task, source = fitted_values(result, X), result.task, random_source(random_state)
    names = ["ridge", "PLS", "forest"] if is_numeric(result) else ["penalised logistic", "PLS-DA", "forest"]
    tasks = [(each, source.seed(number)) for number, each in enumerate(result.replications)]
    # Penalties at the weak end need not converge to be passed over, and PLS may run out of residual.
    with one_thread, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", module=r"sklearn\.(linear_model|cross_decomposition|utils\.optimize)"
        )
        found = check_workers(n_jobs, progress).map(
            _scores, tasks, shared=(values, result.y, task), total=len(tasks), description="baselines"
        )
        own = result.selected[list(task.measures)].to_numpy()
        scores = np.concatenate([own[:, None], np.array(list(found))], axis=1)
    keys = pd.MultiIndex.from_product(
        [range(len(tasks)), [COMPONENTS, *names]], names=["replication", "model"]
    )
    table = pd.DataFrame(scores.reshape(len(keys), -1), keys, task.measures).reset_index()
    return Baselines(table, task.lead, result.test_ratio)


def _scores(values: Values, y: np.ndarray, task: Task, replication: Replication, seed: int) -> np.ndarray:
    """Return the measures of the three models in one replication."""
    train, test = _unfolded(values, replication)
    known, weights = y[replication.train], replication.class_weights
    # Neither linear model changes under a rotation, and this one leaves no more features than samples.
    _, sizes, axes = np.linalg.svd(train, full_matrices=False)
    turn = axes[sizes > 1e-10 * sizes[0]].T * np.sqrt(len(train)) / np.linalg.norm(sizes)
    found = []
    for path in (_ridge, _pls):
        best = _least_loss(path, train @ turn, known, replication.folds % _FOLDS, weights)
        found.append(
            next(each for k, each in enumerate(path(train @ turn, known, test @ turn, weights)) if k == best)
        )
    if weights is None:
        found.append(RFRegressor(ntree=200, random_state=seed).fit(train, known).predict(test))
        return task.score(y[replication.test], np.array(found))
    forest = RF(class_weight=dict(enumerate(weights.tolist())), random_state=seed)
    probabilities = np.array([*found, forest.fit(train, known).predict_proba(test)])
    return task.score(y[replication.test], probabilities.argmax(axis=-1), probabilities)


def _unfolded(values: Values, replication: Replication) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the test samples as centred rows without gaps, followed by the covariates."""
    count = len(replication.train)
    samples = replication.preprocessor.transform(take(values, np.r_[replication.train, replication.test]))
    if not isinstance(samples, np.ndarray):
        places = np.linspace(0, 1, int(np.median([len(each) for each in samples[:count]])))
        samples = np.array([each[(places * (len(each) - 1)).round().astype(int)] for each in samples])
    check_memory(4 * samples.nbytes, "Unfolding the samples", "Use fewer samples or levels.")
    rows = samples.reshape(len(samples), -1)
    rows = rows[:, ~np.isnan(rows[:count]).all(axis=0)]
    rows = rows - np.nanmean(rows[:count], axis=0)
    if np.isnan(rows).any():
        rows = fill(rows, learn_filling(rows[:count]))
    nfac, features = next(iter(replication.features.items()))
    z = np.vstack([features.train, features.test])[:, nfac:]
    z = (z - z[:count].mean(axis=0)) / np.where(np.ptp(z[:count], axis=0), z[:count].std(axis=0), 1)
    # A covariate gets the spread of the most variable cell, so that the penalty does not drown it.
    rows = np.hstack([rows / (rows[:count].std(axis=0).max() or 1), z])
    return rows[:count], rows[count:]


def _least_loss(path: Path, X: np.ndarray, y: np.ndarray, folds: np.ndarray, weights: Any) -> int:
    """Return the place on a path with the least squared error, or weighted log loss, on held-out folds."""
    losses = []
    for held_out in folds == np.unique(folds)[:, None]:
        rest, truth = y[~held_out], y[held_out]
        if len(np.unique(rest)) >= (2 if weights is None else len(weights)):
            found = np.array(list(path(X[~held_out], rest, X[held_out], weights)))
            if weights is None:
                losses.append((((found - truth) / np.ptp(y)) ** 2).sum(axis=1))
            else:
                losses.append(-np.log(found[:, np.arange(len(truth)), truth].clip(1e-3)) @ weights[truth])
    return int(np.argmin(sum(each[: min(map(len, losses))] for each in losses)))


def _ridge(X: np.ndarray, y: np.ndarray, new: np.ndarray, weights: Any) -> Iterator[np.ndarray]:
    from sklearn.linear_model import LogisticRegression, Ridge

    if weights is None:
        # One response for each penalty shares the decomposition.
        model = Ridge(_PENALTIES * len(X), solver="svd").fit(X, np.tile(y[:, None], len(_PENALTIES)))
        yield from model.predict(new).T
        return
    model = LogisticRegression(warm_start=True, tol=1e-5)
    for penalty in _PENALTIES[2:-2]:
        yield model.set_params(C=1 / penalty / len(X)).fit(X, y, weights[y]).predict_proba(new)


def _pls(X: np.ndarray, y: np.ndarray, new: np.ndarray, weights: Any) -> Iterator[np.ndarray]:
    from sklearn.cross_decomposition import PLSRegression

    targets = (y[:, None] - y.mean()) / np.ptp(y) if weights is None else np.eye(len(weights))[y]
    most = max(min(_MOST_PLS, len(X) // 3, np.linalg.matrix_rank(X - X.mean(axis=0))), 1)
    model = PLSRegression(most, scale=False).fit(X, targets)
    train, test = model.transform(X), model.transform(new)
    spread = np.where(train.any(axis=0), train.std(axis=0), 1)
    train, test = train / spread, test / spread
    for count in range(1, most + 1):
        if weights is None:  # The scores are orthogonal.
            yield y.mean() + test[:, :count] @ (train[:, :count].T @ (y - y.mean())) / len(X)
        else:
            rule = RDA(alpha=0.95, class_weight=dict(enumerate(weights.tolist())))
            yield rule.fit(train[:, :count], y).predict_proba(test[:, :count])
