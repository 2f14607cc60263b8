"""What `cpfa` returns."""

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.cells import take
from pyimp._input.containers import read_samples
from pyimp._input.options import as_list, check_choice, random_source
from pyimp._input.samples import Axis, Samples, label_order
from pyimp._runtime.display import Report
from pyimp._runtime.parallel import Workers
from pyimp._runtime.wording import term
from pyimp.evaluation.inference import describe
from pyimp.multiway import DEGENERATE
from pyimp.workflow._components import Alignment, align_fits, mode_name, weights_frame
from pyimp.workflow._measures import LOWER_IS_BETTER, MEASURES, confusion, measures_of
from pyimp.workflow._options import CPFAOptions, CPFARules
from pyimp.workflow._replication import Replication, draw_replication, fit_problems, fit_replications
from pyimp.workflow._study import Layout, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def product_frame(**levels: Any) -> pd.DataFrame:
    """Return all combinations, the last varying fastest, as a C-ordered array lists them."""
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


@dataclass(frozen=True, eq=False, repr=False)
class CPFAResult(Report):
    """The fitted replications of a `cpfa` run, and their performance on the test samples.

    In every table replications count from 0, as positions in `splits`, and components from 1.

    Attributes
    ----------
    replications : list of Replication
        Ids, folds, component models, features and classifiers, in each fit's own order of components.
    alignment : dict of Alignment
        By nfac.
    y : int ndarray of shape (n_samples,)
        Each sample's position in `classes`.
    predicted : list of int ndarray of shape (n_nfac, n_methods, n_test)
        For each replication, the positions in `classes` of the test predictions.
    options, z, groups
        The checked options, covariates and group codes. Results saved by pyimp 0.1.0 have None.
    """

    layout: Layout
    y: np.ndarray
    replications: list[Replication]
    predicted: list[np.ndarray]
    alignment: dict[int, Alignment]
    aligned: bool
    class_shares: np.ndarray
    rules: CPFARules
    options: CPFAOptions | None
    z: np.ndarray | None
    groups: np.ndarray | None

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
    def measures(self) -> pd.DataFrame:
        """The eleven test measures of each replication, nfac and method."""
        keys = product_frame(replication=range(len(self.replications)), nfac=self.nfac, method=self.methods)
        return keys.join(pd.DataFrame(self._scores().reshape(len(keys), -1), columns=MEASURES))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each test sample's position, name, truth and prediction, by replication, nfac and method."""
        frames = [
            product_frame(replication=[number], nfac=self.nfac, method=self.methods, sample=each.test)
            for number, each in enumerate(self.replications)
        ]
        table = pd.concat(frames, ignore_index=True)
        predicted = np.concatenate([each.ravel() for each in self.predicted])
        table["name"] = pd.Series(self.layout.samples or range(len(self.y))).to_numpy()[table["sample"]]
        return table.assign(truth=self.classes[self.y[table["sample"]]], predicted=self.classes[predicted])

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
            ).assign(congruence=values.ravel(), target=np.repeat(np.arange(len(values)) == each.target, nfac))
            for nfac, each in self.alignment.items()
            for mode, values in each.congruence.items()
        ]
        return pd.concat(frames, ignore_index=True)

    def score(self, replication: int, predicted: np.ndarray) -> np.ndarray:
        """Return the eleven measures, on a new last axis, of class positions predicted for a test set."""
        truth = self.y[self.replications[replication].test]
        return measures_of(confusion(truth, predicted, len(self.classes)), self.class_shares)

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

    def repeat(
        self, X: Any, workers: Workers, *, y: np.ndarray | None = None, **changes: Any
    ) -> "CPFAResult":
        """Run the analysis again without warnings, with other class codes `y` or other `options` if given.

        With the same `y` and seeds, the splits and folds are the same too.
        """
        if self.options is None or self.z is None or self.groups is None:
            raise ValueError(f"pyimp 0.1.0 saved this result without its options. Run {term('cpfa')} again.")
        study = Study(self.samples(X), self.y if y is None else y, self.z, self.groups, self.layout)
        return run(study, replace(self.options, **changes), self.class_shares, workers, align=self.aligned)

    def _scores(self) -> np.ndarray:
        return np.array([self.score(number, each) for number, each in enumerate(self.predicted)])

    def summary(self) -> pd.DataFrame:
        """Return each measure's mean, median and sd over replications, by nfac and method.

        ``majority`` is the measure's mean when the commonest training class is always the answer.
        """
        baselines = [
            self.score(number, np.full(len(test), np.bincount(self.y[train]).argmax()))
            for number, (train, test) in enumerate(self.splits)
        ]
        table = product_frame(nfac=self.nfac, method=self.methods, metric=MEASURES)
        majority = np.resize(describe(np.array(baselines))["mean"], len(table))
        return table.assign(**describe(self._scores()), majority=majority)

    def best(self, metric: str = "acc", *, statistic: str = "mean") -> tuple[int, str]:
        """Return the nfac and method with the best mean or median of a measure, the first on a tie.

        The winner was picked on the test samples, so its own figure is somewhat optimistic.
        """
        metric, table = check_choice(metric, "metric", MEASURES), self.summary()
        statistic = check_choice(statistic, "statistic", ["mean", "median"])
        values = table.loc[table["metric"] == metric, statistic]
        if values.isna().all():
            raise ValueError(
                f"{metric} is undefined in every replication. Choose another measure, such as 'acc'."
            )
        row = table.loc[(-values if metric in LOWER_IS_BETTER else values).round(12).idxmax()]
        return int(row["nfac"]), row["method"]

    def check_nfac(self, nfac: int | None) -> int:
        """Return `nfac` if it was fitted, or for None the one with the best accuracy."""
        return self.best()[0] if nfac is None else check_choice(nfac, "nfac", self.nfac)

    def weights(self, nfac: int | None = None) -> pd.DataFrame:
        """Return the aligned weights of the shared modes: replication, mode, level, component, weight."""
        nfac = self.check_nfac(nfac)
        fits = [(each.preprocessor, each.features[nfac].model) for each in self.replications]
        return weights_frame(fits, self.alignment[nfac], self.layout)

    def diagnostics(self) -> pd.DataFrame:
        """Return what it takes to choose and to trust a model, one row for each nfac.

        ``acc`` is the best method's mean test accuracy. ``r2``, ``gcv`` and ``core_consistency`` are
        medians over the training fits. Each ``congruence`` column is the least stable component's mean
        congruence with the target in that mode. ``triple_cosine`` is the lowest of any fit;
        ``degenerate`` and ``unconverged`` count fits.
        """
        accuracy = self.measures.groupby(["nfac", "method"])["acc"].mean().groupby("nfac").max()
        return pd.DataFrame(
            {"nfac": nfac, "acc": accuracy[nfac]} | self._diagnose(nfac) for nfac in self.nfac
        )

    def _diagnose(self, nfac: int) -> dict[str, Any]:
        alignment, models = self.alignment[nfac], [each.features[nfac].model for each in self.replications]
        row = {
            key: np.median([getattr(model, f"{key}_") for model in models])
            for key in ("r2", "gcv", "core_consistency")
        }
        for mode, values in alignment.congruence.items():
            others = pd.DataFrame(values).drop(alignment.target)
            row[f"congruence {mode_name(mode, self.layout)}"] = others.mean().min()
        cosines = np.array([model.triple_cosine_ for model in models])
        return row | {
            "triple_cosine": cosines.min(),
            "degenerate": np.count_nonzero(cosines < DEGENERATE),
            "unconverged": sum(not model.converged_ for model in models),
        }

    def plot(self, metric: Any = "acc") -> "Figure":
        """Draw box plots of one or more measures by method and nfac, beside the majority-class level."""
        from pyimp.plots.workflow import measure_boxes

        metrics = [check_choice(each, "metric", MEASURES) for each in as_list(metric)]
        return measure_boxes(self.measures, self.summary().groupby("metric")["majority"].first()[metrics])

    def plot_diagnostics(self) -> "Figure":
        """Draw the columns of `diagnostics` against nfac."""
        from pyimp.plots.workflow import diagnostic_lines

        return diagnostic_lines(self.diagnostics(), DEGENERATE)

    def _report(self) -> tuple[str, pd.DataFrame]:
        first, labels, summary = self.replications[0], self.classes.tolist(), self.summary()
        counts = [f"{label} ({count})" for label, count in zip(labels, np.bincount(self.y), strict=True)]
        lines = [
            f"cpfa with {type(first.features[self.nfac[0]].model).__name__}: {len(self.replications)} "
            f"replication(s), {len(first.train)} training and {len(first.test)} test samples",
            f"Classes: {', '.join(counts[:8])}"
            + (f" and {len(labels) - 8} more" if len(labels) > 8 else "")
            + (f"; {labels[self.class_shares.argmax()]} is positive" if len(labels) == 2 else ""),
            *fit_problems(self.replications),
        ]
        table = summary[summary["metric"] == "acc"].rename(columns={"mean": "accuracy"})
        table = table[["nfac", "method", "accuracy", "sd", "majority"]]
        table = table.assign(balanced_accuracy=self._balanced_accuracy().ravel())
        return "\n".join(lines), table.sort_values("accuracy", ascending=False, kind="stable").round(3)

    def _balanced_accuracy(self) -> np.ndarray:
        """Return the mean over classes of the share of their test samples predicted rightly."""
        truth = np.concatenate([self.y[test] for _, test in self.splits])
        hits = np.concatenate(self.predicted, axis=-1) == truth
        return np.mean([hits[..., truth == code].mean(axis=-1) for code in np.unique(truth)], axis=0)


def run(
    study: Study, options: CPFAOptions, shares: np.ndarray, workers: Workers, *, align: bool
) -> CPFAResult:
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
    return CPFAResult(study.layout, study.y, replications, predicted, alignment, align, shares, *kept)
