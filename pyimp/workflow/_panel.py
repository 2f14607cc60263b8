"""All the methods of a replication, as one model for the shuffling engine."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyimp.evaluation.models.audit import choose_evaluator
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.models.evaluators import Evaluator, Outputs, StackedEvaluator
from pyimp.workflow._methods import Classifier


def _predict(classifier: Classifier, X: np.ndarray) -> Outputs:
    return {"probability": classifier.scorer.predict_proba(X)}


def audited(classifier: Classifier, table: Table, n_repeats: int) -> Evaluator:
    """Return the fastest evaluator of a method's probabilities that passes the audit."""
    scorer, columns = classifier.scorer, list(np.arange(table.n_columns)[:, None])
    model = as_model(classifier.estimator).but(methods={"probability": scorer.predict_proba})
    model = model if scorer is classifier.estimator else model.but(insider=None)
    return choose_evaluator(
        model, table, ["probability"], columns, n_repeats, functools.partial(_predict, classifier)
    )


class Panel(Evaluator):
    """Gives each method's "label", on a last axis, and if `pools` their mean "probability".

    `ways` names the evaluator that passed the audit for each method, on one of its replications.
    """

    name = "panel"

    def __init__(
        self, classifiers: Sequence[Classifier], ways: Sequence[str], table: Table, pools: bool
    ) -> None:
        self.orders, self.pools, self.members = [each.order for each in classifiers], pools, []
        for each, way in zip(classifiers, ways, strict=True):
            insider = None if way in ("stacked", "copies") else as_model(each.estimator).insider
            plain = StackedEvaluator(functools.partial(_predict, each), table, by_copy=way == "copies")
            self.members.append((insider and insider(table, ["probability"], 2**62)) or plain)
        self.by_copy = "copies" in ways
        self.capacity = table.n_rows if self.by_copy else min(each.capacity for each in self.members)

    def intact(self, rows: slice) -> Outputs:
        """Return the outputs for unchanged rows."""
        return self._joined([each.intact(rows) for each in self.members])

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        """Yield the outputs under each replacement."""
        replacements = list(replacements)
        return map(
            self._joined, zip(*(each.replaced(rows, replacements) for each in self.members), strict=True)
        )

    def _joined(self, parts: Sequence[Outputs]) -> Outputs:
        pairs = [(order, part["probability"]) for order, part in zip(self.orders, parts, strict=True)]
        # A tie goes to the class that the method numbers first.
        outputs: Outputs = {"label": np.stack([order[own.argmax(axis=-1)] for order, own in pairs], axis=-1)}
        if self.pools:
            outputs["probability"] = np.mean([own[..., order.argsort()] for order, own in pairs], axis=0)
        return outputs
