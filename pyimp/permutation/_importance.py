"""Permutation importance of any fitted model."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pyimp._input.options import check_count, check_workers, random_source
from pyimp.evaluation.conditioning.conditioner import Conditioner
from pyimp.evaluation.conditioning.learners import check_learner
from pyimp.evaluation.engine import Job, draw_donors, measure
from pyimp.evaluation.gaps import check_rule
from pyimp.evaluation.losses import demanded_task, named_losses
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.result import IN_SAMPLE, Importance
from pyimp.evaluation.samplers import Sampler
from pyimp.evaluation.tally import Design
from pyimp.permutation._binding import Judging, without_unneeded
from pyimp.permutation._features import choose_features, find_columns
from pyimp.permutation._rows import gather_rows, judges_itself, stored_rows, with_role
from pyimp.permutation._summary import summarised
from pyimp.permutation._training import is_in_sample, learning_rows, training_responses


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
    judging = Judging(named_losses(loss), check_rule(prediction_for_missing), prior, cost)
    learner, workers = check_learner(conditional, source.seed(0)), check_workers(n_jobs, progress)
    if categorical_features is not None and not learner:
        raise ValueError("categorical_features applies only with conditional. Leave it out.")
    fitted = as_model(model)
    if is_stored := X is None:
        X, y, sample_weight = stored_rows(fitted, y, sample_weight)
        fitted = fitted.but(transforms_response=False)
    rows, notes = gather_rows(fitted, X, y, sample_weight, groups), []
    if judges_itself(fitted, y):
        fitted = fitted.but(methods={"value": fitted.plain}, classes=None, plain=None, is_regressor=True)
        notes.append("Without y, the response is the detector's own score of each intact row.")
    chosen = choose_features(features, feature_groups, rows.labels, fitted.fixed)
    columns = [rows.table.columns_of(own) for own in chosen.values()]
    training = training_responses(fitted, X_train, y_train)
    fitted = with_role(fitted, rows, training, classes, demanded_task(judging.losses), bool(judging.losses))
    rows, dropped = without_unneeded(rows, fitted, columns)
    response, losses = judging.bind(fitted, rows, training)
    evaluator, filled = judging.evaluator(fitted, rows, response, losses.values(), columns, n_repeats)
    in_sample = is_stored or is_in_sample(fitted, rows, X_train)

    design = Design(
        draw_donors(rows.table.n_rows, n_repeats, source), response.truth, rows.clusters, rows.times
    )
    sampler: Callable[[np.ndarray], Sampler] = functools.partial(Sampler.marginal, rows.table)
    if learner:
        # A row that came twice would predict itself.
        others, their_y = ([], None) if in_sample else learning_rows(fitted, rows, X_train, y_train)
        declared = None
        if categorical_features is not None:
            declared = find_columns(categorical_features, rows.labels, "categorical_features")
        sampler = Conditioner(
            [rows.table, *others],
            response.truth,
            their_y,
            learner,
            n_repeats,
            source.branch(1),
            categorical=declared,
            clusters=rows.clusters,
        )
    baselines, measured = measure(
        Job(evaluator, rows.table, sampler, list(losses.values()), design), columns, workers
    )
    kind = f"Conditional permutation importance ({learner.name})" if learner else "Permutation importance"
    return summarised(
        list(chosen),
        losses,
        baselines,
        measured,
        design,
        response,
        notes + filled + dropped,
        title=f"{kind}: {n_repeats} shuffle(s) of {rows.known.sum():,} {'training ' * in_sample}rows",
        draws="shuffles",
        untestable=IN_SAMPLE if in_sample else None,
        conditional=learner.name if learner else None,
        n_rows=int(rows.known.sum()),
        in_sample=in_sample,
        evaluator=evaluator.name,
    )
