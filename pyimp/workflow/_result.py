"""What `cpfa` returns."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.cells import take
from pyimp._input.containers import read_samples
from pyimp._input.options import as_list, check_choice, check_number, random_source
from pyimp._input.samples import Axis, Samples, label_order
from pyimp._runtime.display import Report
from pyimp._runtime.parallel import Workers
from pyimp._runtime.wording import term
from pyimp.evaluation.significance.inference import describe
from pyimp.multiway import DEGENERATE
from pyimp.workflow._components import SAME_COMPONENT, Alignment, Fit, align_fits, mode_name, weights_frame
from pyimp.workflow._measures import MEASURES
from pyimp.workflow._options import CPFAOptions, CPFARules
from pyimp.workflow._replication import Replication, draw_replication, fit_replications
from pyimp.workflow._study import Layout, Study
from pyimp.workflow.task import Classes, Task
from pyimp.workflow.views import performance, samples, stability

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def product_frame(**levels: Any) -> pd.DataFrame:
    """Return all combinations, the last varying fastest, as a C-ordered array lists them."""
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


@dataclass(frozen=True, eq=False, repr=False)
class CPFAResult(Report):
    """The fitted replications of a `cpfa` run, and their performance on the test samples.

    In every table replications count from 0, as positions in `splits`, and components from 1. Tables of
    components have a ``flag`` column; see `flags`. Where a table or plot of predictions takes `nfac` and
    `method`, what is left out is each replication's own choice, as in `selected`.

    Attributes
    ----------
    replications : list of Replication
        Ids, folds, component models, features and classifiers, in each fit's own order of components.
    alignment : dict of Alignment
        By nfac.
    y : ndarray of shape (n_samples,)
        Each sample's position in `classes`, or its number.
    predicted : list of ndarray of shape (n_nfac, n_methods, n_test)
        For each replication, the test predictions in the form of `y`.
    options, z, groups
        The checked options, covariates and group codes. Results saved by pyimp 0.1.0 have None.
    """

    layout: Layout
    y: np.ndarray
    replications: list[Replication]
    predicted: list[np.ndarray]
    alignment: dict[int, Alignment]
    aligned: bool
    rules: CPFARules
    options: CPFAOptions | None
    z: np.ndarray | None
    groups: np.ndarray | None

    @property
    def task(self) -> Task:
        """What is predicted, classes or numbers, and how it is scored."""
        return self.layout.task

    @property
    def classes(self) -> np.ndarray:
        """The class labels, sorted."""
        return self.layout.classes

    @property
    def nfac(self) -> list[int]:
        """The numbers of components that were fitted."""
        return list(self.alignment)

    @property
    def methods(self) -> list[str]:
        """The names of the methods."""
        return list(self.replications[0].classifiers[self.nfac[0]])

    @property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The positions of the training and the test samples of each replication."""
        return [(each.train, each.test) for each in self.replications]

    @property
    def units(self) -> np.ndarray:
        """The code of each sample's group. Without groups, each sample is its own."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @property
    def is_grouped(self) -> bool:
        """Whether any samples share a group."""
        return bool(self.units.max() + 1 < len(self.y))

    @property
    def test_ratio(self) -> float:
        """The mean number of test samples for each training sample."""
        return float(np.mean([len(test) / len(train) for train, test in self.splits]))

    def choices(self, nfac: int | None = None, method: str | None = None) -> list[tuple[int, str]]:
        """Return each replication's nfac and method: those given, or its choice by the training samples."""
        return [
            each.choose(self.task, nfac, method, prefer_sound=self.rules.prefer_sound)
            for each in self.replications
        ]

    @functools.cached_property
    def probabilities(self) -> list[np.ndarray]:
        """For each replication, an array (n_nfac, n_methods, n_test, n_classes); NaN if a method has none."""
        n_classes = len(self.classes) if isinstance(self.task, Classes) else 0
        found = [np.full((*each.shape, n_classes), np.nan) for each in self.predicted]
        for own, each in zip(found, self.replications, strict=True):
            for (i, nfac), (j, method) in itertools.product(enumerate(self.nfac), enumerate(self.methods)):
                if (classifier := each.classifiers[nfac][method]).has_probabilities:
                    own[i, j] = classifier.predict_proba(each.features[nfac].test)
        return found

    @functools.cached_property
    def _scores(self) -> np.ndarray:
        """All measures, of shape (n_replications, n_nfac, n_methods, n_measures)."""
        parts = zip(self.splits, self.predicted, self.probabilities, strict=True)
        return np.array([self.task.score(self.y[test], *outputs) for (_, test), *outputs in parts])

    @property
    def measures(self) -> pd.DataFrame:
        """The test measures of each replication, nfac and method."""
        keys = product_frame(replication=range(len(self.replications)), nfac=self.nfac, method=self.methods)
        return keys.join(pd.DataFrame(self._scores.reshape(len(keys), -1), columns=self.task.measures))

    @property
    def selected(self) -> pd.DataFrame:
        """The nfac and method that each replication chose by its training samples, and their test measures.

        Unlike those of `best`, these owe nothing to luck on the test samples, so they are the ones to report.
        """
        picks = [(number, *at) for number, at in enumerate(performance.chosen(self, None, None))]
        rows = np.ravel_multi_index(tuple(np.transpose(picks)), self._scores.shape[:3])
        return self.measures.iloc[rows].reset_index(drop=True)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each test sample's position, name, truth and prediction, by replication, nfac and method.

        For each class there is a column such as "probability case".
        """
        frames = [
            product_frame(replication=[number], nfac=self.nfac, method=self.methods, sample=each.test)
            for number, each in enumerate(self.replications)
        ]
        table, decode = pd.concat(frames, ignore_index=True), self.task.decode
        predicted = np.concatenate([each.ravel() for each in self.predicted])
        table["name"] = pd.Series(self.layout.samples or range(len(self.y))).to_numpy()[table["sample"]]
        table = table.assign(truth=decode(self.y[table["sample"]]), predicted=decode(predicted))
        if not isinstance(self.task, Classes):
            return table
        names = [f"probability {label}" for label in self.classes.tolist()]
        values = np.vstack([each.reshape(-1, len(names)) for each in self.probabilities])
        return table.join(pd.DataFrame(values, columns=names))

    @property
    def tuning(self) -> pd.DataFrame:
        """The tuned parameters and their cross-validated error, by replication, nfac and method."""
        return pd.DataFrame(
            {"replication": number} | row
            for number, each in enumerate(self.replications)
            for row in each.tuning_rows()
        )

    @property
    def congruence(self) -> pd.DataFrame:
        """Tucker's congruence of each component with the target replication's, in each shared mode."""
        frames = [
            product_frame(
                nfac=[nfac],
                mode=[mode_name(mode, self.layout)],
                replication=range(len(values)),
                component=range(1, nfac + 1),
            ).assign(
                congruence=values.ravel(),
                target=np.repeat(np.arange(len(values)) == each.target, nfac),
                flag=self.flags(nfac) * len(values),
            )
            for nfac, each in self.alignment.items()
            for mode, values in each.congruence.items()
        ]
        return pd.concat(frames, ignore_index=True)

    def score(self, replication: int, predicted: np.ndarray) -> np.ndarray:
        """Return R's eleven measures, or the three for numbers, of predictions for a test set, on a new axis.

        ``task.score`` has the measures of probabilities too.
        """
        return self.task.score(self.y[self.replications[replication].test], predicted)[..., : len(MEASURES)]

    def fits(self, nfac: int) -> list[Fit]:
        """Return each replication's fitted steps and component model."""
        return [(each.preprocessor, each.features[nfac].model) for each in self.replications]

    def check_aligned(self) -> None:
        """Refuse to pool components that may stand in different orders."""
        if not self.aligned and len(self.replications) > 1 and max(self.nfac) > 1:
            raise ValueError(
                "The components of this result are not aligned, so they cannot be pooled. "
                f"Run {term('cpfa')} with align={term('True')}."
            )

    def feature_order(self, replication: int, nfac: int) -> np.ndarray:
        """Return the column of a replication's own features that holds each aligned feature."""
        return np.r_[self.alignment[nfac].order[replication], nfac + np.arange(len(self.layout.covariates))]

    def samples(self, X: Any) -> Samples:
        """Read the data that the run was given, with samples, modes and levels in the run's order."""
        layout = self.layout
        read = read_samples(X, layout.sample_axis, ragged=layout.ragged, like=layout.axes)
        if len(read) != len(self.y):
            raise ValueError(
                f"{term('X')} has {len(read)} samples, but {term('cpfa')} was given {len(self.y)}. "
                "Pass the same data."
            )
        order = label_order(
            Axis(None, read.labels), Axis(None, layout.samples), "X", "the samples of the run"
        )
        return Samples(read.values if order is None else take(read.values, order), layout.axes)

    def study(self, X: Any) -> tuple[Study, CPFAOptions]:
        """Return the checked data and the options, from which the run can be repeated."""
        if self.options is None or self.z is None or self.groups is None:
            raise ValueError(f"pyimp 0.1.0 saved this result without its options. Run {term('cpfa')} again.")
        return Study(self.samples(X), self.y, self.z, self.groups, self.layout), self.options

    def repeat(
        self, X: Any, workers: Workers, *, y: np.ndarray | None = None, **changes: Any
    ) -> "CPFAResult":
        """Run the analysis again without warnings, with another encoded `y` or other `options` if given.

        With the same `y` and seeds, the splits and folds are the same too.
        """
        study, options = self.study(X)
        study = study if y is None else replace(study, y=y)
        return run(study, replace(options, **changes), workers, align=self.aligned)

    def summary(self) -> pd.DataFrame:
        """Return each measure's mean, median and sd over replications, by nfac and method.

        The last column is what a constant answer scores. For classes it is ``majority``: the commonest class
        of each test set, which noise cannot beat on average. For numbers it is ``training_mean``.
        """
        task = self.task
        constant = np.array([task.score_constant(self.y[train], self.y[test]) for train, test in self.splits])
        table = product_frame(nfac=self.nfac, method=self.methods, metric=task.measures)
        reference = {task.reference: np.resize(describe(constant)["mean"], len(table))}
        return table.assign(**describe(self._scores), **reference)

    def best(self, metric: str | None = None, *, statistic: str = "mean") -> tuple[int, str]:
        """Return the nfac and method with the best mean or median of a measure, the first on a tie.

        The measure is "acc" or "rmse" by default. A model with `flags` yields to a sounder one within a
        standard error of it. The choice sees the test samples, so report `selected` and not its figure.
        """
        statistic = check_choice(statistic, "statistic", ["mean", "median"])
        return performance.best(self, self.task.check_measure(metric), statistic)

    def check_nfac(self, nfac: int | None) -> int:
        """Return `nfac` if it was fitted, or for None that of `best`."""
        return self.best()[0] if nfac is None else check_choice(nfac, "nfac", self.nfac)

    def confusion(self, nfac: int | None = None, method: str | None = None) -> pd.DataFrame:
        """Count the predictions for all test sets, with the true classes in rows."""
        return performance.confusion(self, nfac, method)

    def roc(self, nfac: int | None = None, method: str | None = None) -> pd.DataFrame:
        """Return the mean of the replications' ROC curves: class, fpr, tpr and the curve's auc.

        There is one for the positive class or, with more than two classes, for each against the rest.
        """
        return performance.roc(self, nfac, method)

    @functools.cached_property
    def _split_half(self) -> dict[int, np.ndarray]:
        return {nfac: stability.estimated_split_half(self, nfac) for nfac in self.nfac}

    def flags(self, nfac: int | None = None) -> list[str]:
        """Return for each component "degenerate", "unstable", both, or an empty string.

        It is degenerate if in any replication another largely cancels it, and unstable if its split-half
        congruence (see `diagnostics`) is below 0.9.
        """
        nfac = self.check_nfac(nfac)
        return stability.flags(self, nfac, self._split_half[nfac])

    def weights(self, nfac: int | None = None) -> pd.DataFrame:
        """Return the shared modes' aligned weights: replication, mode, level, component, weight, flag."""
        nfac = self.check_nfac(nfac)
        table = weights_frame(self.fits(nfac), self.alignment[nfac], self.layout)
        return table.assign(flag=np.array(self.flags(nfac))[table["component"] - 1])

    def weight_intervals(self, nfac: int | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return each weight's mean over replications, with its ``se``, ``lower`` and ``upper`` bound.

        The training sets are resamples of the samples, whose spread is widened for their overlap (the
        delete-d jackknife). More replications give narrower intervals. Each holds for one weight at a time.
        """
        level = check_number(level, "level", 0, 1, ends="()")
        return stability.weight_intervals(self, self.check_nfac(nfac), level)

    def scores(self, nfac: int | None = None) -> pd.DataFrame:
        """Return each sample's score on each component: sample, name, truth, component, score, n, high, flag.

        A score is the aligned weight, in standard deviations of the training samples, averaged over ``n``
        replications. Where the response shaped the components only those count that held the sample out.
        ``high`` is the class with the highest mean score; for numbers, "high y" or "low y".
        """
        self.check_aligned()
        return samples.scores(self, self.check_nfac(nfac))

    def outliers(self, nfac: int | None = None) -> pd.DataFrame:
        """Return a row for each sample: its leverage and residual, whether it is an ``outlier``, and why.

        ``leverage`` is high for a sample that is extreme on the components. ``residual`` is the mean square
        of what they leave of its preprocessed cells, and ``residual_ratio`` that over the median sample's.
        Both are means over replications.
        """
        return samples.outliers(self, self.check_nfac(nfac))

    def diagnostics(self, X: Any = None) -> pd.DataFrame:
        """Return what it takes to choose and to trust a model, one row for each nfac.

        ``acc``, or ``rmse``, is the best method's mean on the test samples. ``r2`` (for numbers ``r2_X``),
        ``gcv`` and ``core_consistency`` are medians over the fits to the training arrays. ``triple_cosine``
        is the lowest of any fit; ``degenerate`` and ``unconverged`` count fits.

        ``split_half`` is the congruence between fits to disjoint halves of the samples, for the least stable
        component and mode. It is estimated from how much the replications differ; given `X`, it is measured
        by fitting ten pairs of halves. The ``congruence`` columns compare the replications as they are, which
        share most of their samples and so agree more.
        """
        lead, means = self.task.lead, self.measures.groupby(["nfac", "method"])[self.task.lead].mean()
        top = means.groupby("nfac").agg("min" if lead in self.task.lower_is_better else "max")
        halves = {} if X is None else stability.measured_split_half(self, X)
        return pd.DataFrame(
            {"nfac": nfac, lead: top[nfac]}
            | stability.diagnose(self, nfac)
            | {"split_half": halves[nfac] if halves else self._split_half[nfac].min()}
            for nfac in self.nfac
        )

    def plot(self, metric: Any = None) -> "Figure":
        """Draw box plots of one or more measures by method and nfac, beside what a constant answer scores."""
        from pyimp.plots.workflow import measure_boxes

        task = self.task
        levels = self.summary().groupby("metric")[task.reference].first()
        levels = levels[[task.check_measure(each) for each in as_list(metric)]].rename(task.reference_name)
        return measure_boxes(self.measures, levels, {nfac: self.flags(nfac) for nfac in self.nfac})

    def plot_diagnostics(self, X: Any = None) -> "Figure":
        """Draw the columns of `diagnostics` against nfac."""
        from pyimp.plots.workflow import diagnostic_lines

        return diagnostic_lines(self.diagnostics(X), self.task.lead_name, DEGENERATE, SAME_COMPONENT)

    def plot_roc(self, nfac: int | None = None, method: str | None = None) -> "Figure":
        """Draw the curves of `roc`."""
        from pyimp.plots.workflow import roc_curves

        return roc_curves(self.roc(nfac, method))

    def plot_predictions(self, nfac: int | None = None, method: str | None = None) -> "Figure":
        """Draw predicted against observed for the test samples: for classes, the `confusion` matrix."""
        from pyimp.plots.workflow import confusion_map, predicted_against_observed

        if isinstance(self.task, Classes):
            return confusion_map(self.confusion(nfac, method))
        return predicted_against_observed(*performance.pooled(self, nfac, method))

    def plot_scores(self, nfac: int | None = None) -> "Figure":
        """Draw each component's `scores`, by class or against the response."""
        from pyimp.plots.workflow import score_panels

        return score_panels(self.scores(nfac), by_class=isinstance(self.task, Classes))

    def plot_outliers(self, nfac: int | None = None) -> "Figure":
        """Draw the samples' residuals against their leverage, and name the `outliers`."""
        from pyimp.plots.workflow import influence

        return influence(self.outliers(nfac))

    def _report(self) -> tuple[str, pd.DataFrame]:
        return performance.printout(self)


def run(study: Study, options: CPFAOptions, workers: Workers, *, align: bool) -> CPFAResult:
    """Fit the replications, predict their test samples and align their components."""
    sources = [random_source(seed, r_compatible=options.rules.r_stream) for seed in options.seeds]
    draws = [draw_replication(study, options, number, source) for number, source in enumerate(sources)]
    replications = fit_replications(study, options, draws, workers)
    predicted = [
        np.array(
            [
                [classifier.predict(each.features[nfac].test) for classifier in by_method.values()]
                for nfac, by_method in each.classifiers.items()
            ]
        )
        for each in replications
    ]
    alignment = {}
    for nfac in options.models:
        fits = [(each.preprocessor, each.features[nfac].model) for each in replications]
        scores = [each.sample_weights(nfac, len(study.y)) for each in replications]
        alignment[nfac] = align_fits(fits, scores, reorder=align)
    kept = options.rules, options, study.z.copy(), study.groups
    return CPFAResult(study.layout, study.y, replications, predicted, alignment, align, *kept)
