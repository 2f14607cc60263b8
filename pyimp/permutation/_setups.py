"""The three ways to get predictions of rows that a model has not learnt: held out, by folds, out of bag."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from pyimp._runtime.parallel import Workers
from pyimp.evaluation.losses import Loss, demanded_task
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.models.evaluators import Evaluator
from pyimp.evaluation.models.model import Model, last_step
from pyimp.evaluation.response import Response
from pyimp.evaluation.result import IN_SAMPLE
from pyimp.evaluation.significance.tally import Design
from pyimp.permutation._bagging import Bag, over_members, refuse_split_groups
from pyimp.permutation._binding import Judging, wanted_outputs, without_unneeded
from pyimp.permutation._features import choose_features
from pyimp.permutation._folds import FoldEvaluator, is_crossed, rows_tested
from pyimp.permutation._refits import Refitter
from pyimp.permutation._rows import Rows, gather_rows, judges_itself, stored_rows, with_role
from pyimp.permutation._splits import Split, follows_time, make_splits
from pyimp.permutation._training import is_in_sample, training_responses


@dataclass(frozen=True, eq=False)
class Given:
    """The data, and the choice of features, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    features: Any = None
    feature_groups: Any = None
    classes: Any = None
    X_train: Any = None
    y_train: Any = None

    def read(self, model: Model) -> tuple[Rows, dict[Any, np.ndarray]]:
        """Return the rows, and the columns of each feature by its name."""
        rows = gather_rows(model, self.X, self.y, self.sample_weight, self.groups)
        chosen = choose_features(self.features, self.feature_groups, rows.labels, model.fixed)
        return rows, {name: rows.table.columns_of(own) for name, own in chosen.items()}

    def for_refits(self, learner: Any, seed: int) -> tuple[Refitter, dict[Any, np.ndarray]]:
        """Return what fits the learner on these rows, and the columns of each feature."""
        if self.X is None or self.X_train is not None or self.y_train is not None:
            raise ValueError("With cv, all rows go in X and y, and X_train and y_train are left out.")
        rows, chosen = self.read(Model(None, {}))
        return Refitter.of(learner, rows, seed), chosen


@dataclass(frozen=True, eq=False)
class Setup:
    """Rows, and all that it takes to judge a model on them.

    Attributes
    ----------
    features : dict
        The columns of each feature, by its name.
    what : str
        The rows in words, for the title.
    is_crossed : bool
        Whether each row also helped to fit the models that other rows judge, and the reverse.
    """

    model: Model
    rows: Rows
    features: dict[Any, np.ndarray]
    response: Response
    losses: dict[str, Loss]
    what: str
    notes: list[str] = field(default_factory=list)
    in_sample: bool = False
    is_crossed: bool = False
    untestable: str | None = None

    def design(self, donors: np.ndarray) -> Design:
        """Return the design of a test over these rows."""
        return Design(donors, self.response.truth, self.rows.clusters, self.rows.times, self.is_crossed)


def held_out(source: Any, given: Given, judging: Judging, n_repeats: int) -> tuple[Setup, Evaluator]:
    """Bind a fitted model to the rows given, or to those that it keeps."""
    model, notes = as_model(source), []
    if is_stored := given.X is None:
        X, y, weights = stored_rows(model, given.y, given.sample_weight)
        model, given = (
            model.but(transforms_response=False),
            dataclasses.replace(given, X=X, y=y, sample_weight=weights),
        )
    rows, features = given.read(model)
    if judges_itself(model, given.y):
        model = model.but(methods={"value": model.plain}, classes=None, plain=None, is_regressor=True)
        notes.append("Without y, the response is the detector's own score of each intact row.")
    training, columns = training_responses(model, given.X_train, given.y_train), list(features.values())
    model = judging.served(
        with_role(model, rows, training, given.classes, demanded_task(judging.losses), bool(judging.losses))
    )
    rows, dropped = without_unneeded(rows, model, columns)
    response, losses = judging.bind(model, rows, training)
    evaluator, filled = judging.evaluator(model, rows, response, losses.values(), columns, n_repeats)
    in_sample = is_stored or is_in_sample(model, rows, given.X_train)
    what, untestable = f"{rows.known.sum():,} {'training ' * in_sample}rows", IN_SAMPLE if in_sample else None
    notes += filled + dropped
    return Setup(
        model, rows, features, response, losses, what, notes, in_sample, untestable=untestable
    ), evaluator


def over_splits(
    refitter: Refitter,
    features: dict[Any, np.ndarray],
    splits: Sequence[Split],
    models: Sequence[Model],
    given: Given,
    judging: Judging,
    notes: list[str],
) -> tuple[Setup, list[Model]]:
    """Bind the `models` of some splits to their test rows."""
    rows, task = rows_tested(refitter.rows, splits), demanded_task(judging.losses)
    models = [with_role(each, rows, None, given.classes, task, bool(judging.losses)) for each in models]
    folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    response, losses = judging.bind(models[0].but(peers=[each.source for each in models]), rows, None, folds)
    if unknown := np.sum(~refitter.rows.known):
        notes = [*notes, f"{unknown:,} row(s) without a response or a weight were dropped."]
    what = f"{rows.count:,} rows in {len(splits)} split(s)"
    return Setup(
        models[0],
        rows,
        features,
        response,
        losses,
        what,
        notes + refitter.notes,
        is_crossed=is_crossed(splits),
    ), models


def cross_validated(
    learner: Any, cv: Any, given: Given, judging: Judging, n_repeats: int, seed: int, workers: Workers
) -> tuple[Setup, Evaluator]:
    """Fit a clone on each split, and let it predict that split's test rows."""
    refitter, features = given.for_refits(learner, seed)
    splits, notes = make_splits(cv, refitter.rows, refitter.codes, seed)
    tasks = [(train,) for train, _ in splits]
    fits = list(workers.map(Refitter.fit, tasks, shared=(refitter,), total=len(tasks), description="Fitting"))
    setup, models = over_splits(refitter, features, splits, fits, given, judging, notes)
    bound = (setup.rows, setup.response, setup.losses.values(), list(features.values()), n_repeats)
    members, filled = zip(*(judging.evaluator(each, *bound) for each in models), strict=True)
    setup.notes.extend(filled[0])
    return setup, FoldEvaluator(members, [len(test) for _, test in splits])


def out_of_bag(source: Any, given: Given, judging: Judging, seed: int) -> tuple[Setup, Evaluator]:
    """Let each member of a bagged model predict the rows that it did not draw. An unfitted one is cloned."""
    try:
        model = as_model(source)
    except NotFittedError:
        refitter, features = given.for_refits(source, seed)
        rows = refitter.rows.take(np.flatnonzero(refitter.rows.known))
        model = refitter.fit(rows.positions)
    else:
        if given.X is None:
            X, y, _ = stored_rows(model, given.y, None)
            given = dataclasses.replace(given, X=X, y=y)
        rows, features = given.read(model)
    model, final = model.but(prior=None), last_step(model.source)
    wanted = wanted_outputs(judging.bind(model, rows, None)[1].values())
    bag = Bag(model, rows.table, wanted)
    refuse_split_groups(bag, rows)
    is_judged = bag.is_out.any(axis=0) & rows.known
    rows = dataclasses.replace(rows, weights=rows.weights * is_judged)
    response, losses = judging.bind(model, rows, None)
    untestable = None
    if getattr(final, "block_length_", 1) <= 1 and follows_time(
        rows, response.truth.y if model.task == "classes" else None
    ):
        untestable = (
            "The rows follow each other in time, so each tree has seen the neighbours of its out-of-bag "
            "rows, "
            "and noise looks important too. To test, pass a number of folds as cv."
        )
    losses = {name: over_members(name, each) for name, each in losses.items()}
    what = f"{is_judged.sum():,} rows out of bag, in each of {len(bag.members)} members"
    notes = [untestable] if untestable else []
    return Setup(model, rows, features, response, losses, what, notes, False, True, untestable), bag
