"""All the methods of a replication, as one model for the shuffling engine."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyimp._runtime.kernels import lean_kernel, pick
from pyimp.evaluation.models.audit import choose_evaluator
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, StackedEvaluator
from pyimp.workflow._methods import Classifier


def _output(classifier: Classifier) -> Output:
    return "probability" if len(classifier.order) else "value"


def _predict(classifier: Classifier, X: np.ndarray) -> Outputs:
    if _output(classifier) == "value":
        return {"value": classifier.predict(X)[:, None]}
    return {"probability": classifier.scorer.predict_proba(X)}


def audited(classifier: Classifier, table: Table, n_repeats: int) -> Evaluator:
    """Return the fastest evaluator of a method's probabilities, or numbers, that passes the audit."""
    model, columns = as_model(classifier.estimator), list(np.arange(table.n_columns)[:, None])
    if _output(classifier) == "probability":
        model = model.but(methods={"probability": classifier.scorer.predict_proba})
        model = model if classifier.has_probabilities else model.but(insider=None)
    return choose_evaluator(
        model, table, [_output(classifier)], columns, n_repeats, functools.partial(_predict, classifier)
    )


class Panel(Evaluator):
    """Gives as "score" each method's prediction followed by any probabilities, on two last axes.

    If `pools` it gives their mean "probability" or "value" too.

    `ways` names the evaluator that passed the audit for each method, on one of its replications.
    """

    name = "panel"

    def __init__(
        self, classifiers: Sequence[Classifier], ways: Sequence[str], table: Table, pools: bool
    ) -> None:
        self.classifiers, self.pools, self.members = classifiers, pools, []
        for each, way in zip(classifiers, ways, strict=True):
            insider = None if way in ("stacked", "copies") else as_model(each.estimator).insider
            plain = StackedEvaluator(functools.partial(_predict, each), table, by_copy=way == "copies")
            self.members.append((insider and insider(table, [_output(each)], 2**62)) or plain)
        self.orders = np.array([each.order for each in classifiers], dtype=np.int64)
        self.has_probabilities = np.array([each.has_probabilities for each in classifiers])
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
        name = _output(self.classifiers[0])
        values = np.concatenate([part[name][..., None, :] for part in parts], axis=-2)
        scores = values
        if name == "probability":
            scores = np.empty((*values.shape[:-1], 1 + values.shape[-1]))
            rows = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
            _decide(rows, self.orders, self.has_probabilities, scores.reshape(*rows.shape[:2], -1))
            values = rows.reshape(values.shape)
        return {"score": scores, name: values.mean(axis=-2)} if self.pools else {"score": scores}


@lean_kernel
def _decide(
    values: np.ndarray, orders: np.ndarray, has_probabilities: np.ndarray, scores: np.ndarray
) -> None:
    """Put each method's probabilities in the order of the codes, and into `scores` after its prediction."""
    for row, method in np.ndindex(values.shape[:2]):
        own, score, best = values[row, method], scores[row, method], 0
        for place in range(len(own)):
            score[1 + orders[method, place]] = own[place]
            best = pick(own[place] > own[best], place, best)  # A tie goes to the class that it numbers first.
        score[0] = orders[method, best]
        for code in range(len(own)):
            own[code] = score[1 + code]
            score[1 + code] = own[code] if has_probabilities[method] else np.nan
