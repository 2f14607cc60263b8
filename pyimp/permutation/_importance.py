"""Permutation importance of any fitted model."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pyimp._input.options import check_count, check_workers, random_source
from pyimp._runtime.memory import chunks
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import either
from pyimp.evaluation.conditional import Conditioner
from pyimp.evaluation.engine import Job, draw_donors, measure
from pyimp.evaluation.gaps import Predictor, check_rule, gap_fill, refused_columns
from pyimp.evaluation.learners import Learner, check_learner
from pyimp.evaluation.losses import (
    DEFAULT_LOSS,
    Loss,
    RowLoss,
    SampleLoss,
    build_loss,
    demanded_task,
    named_losses,
)
from pyimp.evaluation.models.audit import can_stack, choose_evaluator, finest_output
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, StackedEvaluator
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.ranks import concordance
from pyimp.evaluation.response import Response, describe_response
from pyimp.evaluation.result import IN_SAMPLE, Importance, LossRise, named
from pyimp.evaluation.samplers import Sampler
from pyimp.evaluation.tally import Design, Rise
from pyimp.permutation._features import choose_features, find_columns
from pyimp.permutation._rows import (
    Rows,
    gather_rows,
    judges_itself,
    stored_rows,
    training_rows,
    training_table,
    with_role,
)


def permutation_importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    loss: Any = None,
    n_repeats: int = 10,
    features: Any = None,
    feature_groups: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    classes: Any = None,
    prior: Any = None,
    cost: Any = None,
    prediction_for_missing: str | float = "median",
    conditional: Any = None,
    categorical_features: Any = None,
    X_train: Any = None,
    y_train: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """Measure how much a fitted model's loss rises when a feature is shuffled among the rows.

    The importance of feature j in shuffle q is ``L(X with column j shuffled) - L(X)``, where L is a
    weighted mean loss. The model is never refitted.

    Parameters
    ----------
    model : fitted model or function
        A scikit-learn estimator or pipeline, an XGBoost or LightGBM model, statsmodels results, any object
        with ``predict`` (and ``classes_`` if it classifies), or a function of X that returns numbers,
        labels, probabilities or scores.
    X : array, pandas or polars frame, or sparse matrix of shape (n_rows, n_features), optional
        Best held out from training. A frame's columns are matched by name, and others are ignored.
        Without it, the training rows of a model that keeps them are used.
    y : array-like of shape (n_rows,) or (n_rows, n_responses), or column name(s), optional
        A formula model knows its column. Rows that lack a response or a weight are dropped.
    loss : str, scorer or CustomLoss, or a list or mapping of them, optional
        "classifcost" (the default for classifiers), "classiferror", "mincost", "binodeviance",
        "exponential", "hinge", "logit", "quadratic", "mse" (the default otherwise), "epsiloninsensitive",
        or a scikit-learn scorer or its name. Several share one set of predictions.
    n_repeats : int, default=10
    features : names, positions from 0, or mask, optional
        Those to shuffle singly, among the model's columns; by default all that are in no group.
        Where the columns are labelled by numbers, a number is a label.
    feature_groups : mapping of names to columns, or list of lists of columns, optional
        The columns of a group move together.
    sample_weight : array-like of shape (n_rows,) or column name, optional
    groups : array-like of shape (n_rows,) or column name, optional
        Rows that belong together, such as one patient's. Tests and cross-fitting then treat them as one.
    classes : array-like, optional
        For a function: its classes, in the order of the columns that it returns. By default, the sorted
        labels in `y` and `y_train`.
    prior : {"empirical", "uniform"}, mapping or array-like of shape (n_classes,), optional
        Each class's share of the weight. By default the model's, else that in `y_train`, else "empirical":
        that in the evaluated rows.
    cost : array-like or labelled frame of shape (n_classes, n_classes), optional
        The cost of answering the column's class when the truth is the row's; by default 1 for any error.
    prediction_for_missing : {"median", "mean", "omitted"} or float, default="median"
        What stands in where the model cannot predict a row with a missing predictor: that summary of the
        training responses (for a classifier, the prior), or this number; or the row is left out.
    conditional : {"ridge", "forest"}, estimator or (regressor, classifier), optional
        Predict each feature from the others and shuffle only the residual; categories are drawn from their
        predicted probabilities. This measures what the feature adds to the others.
    categorical_features : names, positions or mask, optional
        The numeric columns that `conditional` treats as categories. By default, those with two values or
        with at most ten whole ones.
    X_train : like `X`, optional
        Rows to fit `conditional` on. Without them it is cross-fitted in five folds of `X`.
    y_train : like `y`, optional
        Training responses, for the prior and for `prediction_for_missing`.
    random_state : int or numpy.random.Generator, optional
    n_jobs : int, optional
        Features are spread over this many joblib workers. The result does not depend on it.
    progress : bool, default=True
        Show a bar if the run proves long.

    Returns
    -------
    Importance

    Notes
    -----
    As in MATLAB's ``permutationImportance``, and unlike scikit-learn, the sd divides by ``n_repeats - 1``.
    Unlike MATLAB, "classiferror" and "classifcost" judge the labels that the model itself predicts, so a
    tuned threshold counts. The margin in the five margin losses is the true class's probability or, for a
    model without probabilities, its score.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> result = permutation_importance(lambda X: 3 * X[:, 0], X, 3 * X[:, 0], random_state=0)
    >>> result.to_frame().round()
      name  importance   sd
    0   x0        18.0  1.0
    1   x1         0.0  0.0
    """
    n_repeats, source = check_count(n_repeats, "n_repeats"), random_source(random_state)
    asked, rule = named_losses(loss), check_rule(prediction_for_missing)
    learner = None if conditional is None else check_learner(conditional, source.seed(0))
    fitted = as_model(model)
    if is_stored := X is None:
        X, y, sample_weight = stored_rows(fitted, y, sample_weight)
        fitted = fitted.but(transforms_response=False)
    rows, notes = gather_rows(fitted, X, y, sample_weight, groups), []
    if judges_itself(fitted, y):
        fitted = fitted.but(methods={"value": fitted.plain}, classes=None, plain=None, is_regressor=True)
        notes.append("Without y, the response is the detector's own score of each intact row.")
    chosen = choose_features(features, feature_groups, rows.labels, fitted.fixed)
    chosen = {name: rows.table.columns_of(own) for name, own in chosen.items()}
    training = training_rows(fitted, X_train, y_train)
    fitted = with_role(fitted, rows, training, classes, demanded_task(asked), bool(asked))
    rows = _without_unneeded(rows, fitted, list(chosen.values()), notes)
    response = describe_response(fitted, rows.y, rows.weights, training, prior, cost)
    held = (
        rows.y
        if fitted.task == "labels" or (fitted.task == "survival" and rows.records is None)
        else rows.records
    )
    truth = dataclasses.replace(response.truth, held=held, known=None if rows.known.all() else rows.known)
    response = dataclasses.replace(response, truth=truth)
    losses = _bind_losses(asked, fitted, response)

    wanted = list(dict.fromkeys(each.output for each in losses.values() if each.output))
    evaluator = _evaluator(fitted, rows, wanted, rule, response, list(chosen.values()), n_repeats, notes)
    design = Design.of(draw_donors(rows.table.n_rows, n_repeats, source), response.truth, rows.clusters)
    if X_train is None and fitted.training and not is_stored:
        X_train = fitted.training.X
    sampler = _sampler(rows, X_train, learner, categorical_features, source)
    job = Job(evaluator, rows.table, sampler, list(losses.values()), response.truth, design)
    intact, rises = measure(job, list(chosen.values()), check_workers(n_jobs, progress))
    if fitted.task == "survival" and fitted.doubt:
        _refuse_backward_risks(evaluator, response)

    in_sample = is_stored or bool(
        fitted.training
        and fitted.training.X is not None
        and training_table(rows, fitted.training.X).equals(rows.table)
    )
    kind = f"Conditional permutation importance ({learner.name})" if learner else "Permutation importance"
    return Importance(
        named(chosen),
        {
            name: _summary(name, each, intact[index], [own[index] for own in rises], design, response)
            for index, (name, each) in enumerate(losses.items())
        },
        title=f"{kind}: {n_repeats} shuffle(s) of {rows.known.sum():,} {'training ' * in_sample}rows",
        draws="shuffles",
        untestable=IN_SAMPLE if in_sample else None,
        classes=None if fitted.classes is None else fitted.classes.copy(),
        prior=response.prior,
        prior_source=None if response.prior is None else response.origin,
        conditional=learner.name if learner else None,
        n_rows=int(rows.known.sum()),
        n_units=design.n_units,
        in_sample=in_sample,
        evaluator=evaluator.name,
        notes=tuple(notes),
    )


def _without_unneeded(rows: Rows, model: Model, features: Sequence[np.ndarray], notes: list[str]) -> Rows:
    """Drop the rows without a response or a weight, unless the model is seen to read them for other rows."""
    if rows.known.all():
        return rows
    wanted, count = [finest_output(model)], f"{np.sum(~rows.known):,} row(s) without a response or a weight"
    refused = refused_columns(model, rows.table, wanted)
    predict = Predictor(model, rows.table, wanted, refused, {wanted[0]: np.zeros(())}, excused=True)
    if can_stack(predict, rows.table, features):
        notes.append(f"{count} were dropped.")
        return rows.take(np.flatnonzero(rows.known))
    notes.append(f"{count} are shuffled with the rest, since the model reads across rows, and have no loss.")
    return rows


def _refuse_backward_risks(evaluator: Evaluator, response: Response) -> None:
    """Refuse a function whose values clearly rise with the time survived."""
    truth, parts = response.truth, chunks(len(response.truth.y), evaluator.capacity)
    risk = np.concatenate([evaluator.intact(rows).get("risk", np.zeros((0, 1))) for rows in parts])
    if len(risk):
        values = concordance(risk.T, truth.y[:, 0], truth.y[:, 1] > 0, truth.weights)[0]
        index = truth.weights @ values
        if index + 2 * np.linalg.norm(truth.weights * (values - index)) < 0.5:
            raise ValueError(
                f"The model's concordance is {index:.2f}, so its values grow with the time survived. Pass a "
                "function that is larger for an earlier event, such as "
                + either("lambda X: -model.predict(X).", "function(rows) -predict(model, rows).")
            )


def _bind_losses(named: Mapping[str, Any], model: Model, response: Response) -> dict[str, Loss]:
    default = DEFAULT_LOSS[model.task]
    named = named or {default: default}
    uses_cost = any(
        getattr(each, "form", each) in ("classifcost", "mincost", "classification") for each in named.values()
    )
    if response.truth.cost is not None and not uses_cost:
        raise ValueError(f"None of the losses {list(named)} uses cost. Ask for 'classifcost' or 'mincost'.")
    return {name: build_loss(name, each, model, response.truth) for name, each in named.items()}


def _evaluator(
    model: Model,
    rows: Rows,
    wanted: Collection[Output],
    rule: str | float,
    response: Response,
    features: Sequence[np.ndarray],
    n_repeats: int,
    notes: list[str],
) -> Evaluator:
    table = rows.table
    fill: Outputs = {}
    if len(refused := refused_columns(model, table, wanted)):
        fill, note = gap_fill(rule, response, wanted)
        notes.insert(0, note)
    elif rule != "median" and table.gaps(table.data).sum():
        warnings.warn(
            "prediction_for_missing is not used: the model predicts rows with gaps itself.", stacklevel=3
        )
    predict = Predictor(model, table, wanted, refused, fill, rule == "omitted")
    if not rows.known.all():
        return StackedEvaluator(dataclasses.replace(predict, excused=~rows.known), table, by_copy=True)
    return choose_evaluator(
        model.but(insider=None) if fill else model, table, wanted, features, n_repeats, predict
    )


def _sampler(
    rows: Rows, X_train: Any, learner: Learner | None, categorical: Any, source: RandomSource
) -> Callable[[np.ndarray], Sampler]:
    if learner is None:
        if categorical is not None:
            raise ValueError("categorical_features applies only with conditional. Leave it out.")
        return functools.partial(Sampler.marginal, rows.table)
    train = None if X_train is None else training_table(rows, X_train)
    # Fitted on the evaluated rows themselves, the conditioning would explain away part of every feature.
    tables = [rows.table] if train is None or train.equals(rows.table) else [rows.table, train]
    declared = None if categorical is None else find_columns(categorical, rows.labels, "categorical_features")
    return Conditioner(tables, rows.labels, learner, declared, rows.clusters, source.branch(1))


def _summary(
    name: str, loss: Loss, intact: float, rises: list[Rise], design: Design, response: Response
) -> LossRise:
    by_class, is_by_row = np.array([each.by_class for each in rises]), isinstance(loss, RowLoss)
    return LossRise(
        quantity=f"{'Fall' if loss.sign < 0 else 'Rise'} in {name}",
        is_score=loss.sign < 0,
        df=None if isinstance(loss, SampleLoss) else np.full(len(rises), design.n_units - 1),
        baseline=float(loss.sign * intact),
        importances=by_class.sum(axis=-1),
        per_class=by_class if is_by_row and response.prior is not None else None,
        se=np.array([each.se for each in rises]) if not isinstance(loss, SampleLoss) else None,
    )
