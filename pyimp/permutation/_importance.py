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
from pyimp.evaluation.losses import named_losses
from pyimp.evaluation.result import Importance
from pyimp.evaluation.samplers import Sampler
from pyimp.permutation._binding import Judging
from pyimp.permutation._features import find_columns
from pyimp.permutation._setups import Given, cross_validated, held_out, out_of_bag
from pyimp.permutation._summary import summarised
from pyimp.permutation._training import learning_rows


def permutation_importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = None,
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
    weighted mean loss. Without `cv` the model is never refitted.

    Parameters
    ----------
    model : fitted model or function; with `cv`, a learner
        A scikit-learn estimator or pipeline, an XGBoost, LightGBM or CatBoost model, statsmodels results, a
        survival model, any object with ``predict`` (and ``classes_`` if it classifies), or a function of X
        that returns numbers, labels, probabilities or scores.
    X : array, frame or sparse matrix of shape (n_rows, n_features), optional
        Rows held out from training or, with `cv`, all rows. A frame's columns are matched by name, and
        others are ignored. With more axes, the features are on the last. Without `X`, the training rows of
        a model that keeps them are used.
    y : array-like of shape (n_rows,) or (n_rows, n_responses), or column name(s), optional
        A formula model knows its column. For survival, the time and the event. Rows that lack a response or
        a weight have no loss.
    cv : int, splitter, list of splits or "oob", optional
        Fit a clone on each split, and evaluate its test rows. A number of folds keeps the class shares,
        keeps `groups` whole, and cuts rows in time order into blocks. "oob" takes a bagged model with its
        training rows, and lets each member predict those that it did not draw.
    loss : str, scorer or CustomLoss, or a list or mapping of them, optional
        "classifcost" (the default for classifiers), "classiferror", "mincost", "binodeviance",
        "exponential", "hinge", "logit", "quadratic", "mse" (the default for numbers), "epsiloninsensitive",
        "concordance" (the default for survival), or a scikit-learn scorer or its name. Several share one
        set of predictions. With folds, a classifier's default is "neg_brier_score" if it has probabilities.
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
        For a function or a native booster: its classes, in the order of the columns that it returns. By
        default, the sorted labels in `y` and `y_train`. For an outlier detector: the labels of -1 and 1.
    prior : {"empirical", "uniform"}, mapping or array-like of shape (n_classes,), optional
        Each class's share of the weight. By default the model's, else that in `y_train`, else "empirical":
        that in the evaluated rows.
    cost : array-like or labelled frame of shape (n_classes, n_classes), optional
        The cost of answering the column's class when the truth is the row's; by default 1 for any error.
    prediction_for_missing : {"median", "mean", "omitted"} or float, default="median"
        What stands in where the model cannot predict a row with a missing predictor: that summary of the
        training responses (for a classifier, the prior), or this number; or the row is left out.
    conditional : bool, "ridge", "forest", estimator or (regressor, classifier), optional
        Give each row the feature's value from a row that is alike in the other features, to measure what
        the feature adds to them. True, or "ridge", finds such rows by a ridge regression on lines, curves
        and products. A forest or an estimator is blended with it.
    categorical_features : names, positions or mask, optional
        The numeric columns that `conditional` treats as categories. By default, those with two values or
        with at most ten whole ones.
    X_train, y_train : like `X` and `y`, optional
        The training rows. They set the prior and `prediction_for_missing`, give `conditional` more to learn
        from, and let the test refuse rows that the model was fitted on.
    random_state : int or numpy.random.Generator, optional
    n_jobs : int, optional
        The work is spread over this many joblib workers. The result does not depend on it.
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
    is_bagged = isinstance(cv, str) and cv == "oob"
    judging = Judging(
        named_losses(loss),
        check_rule(prediction_for_missing),
        prior,
        cost,
        smooth=cv is not None and not is_bagged,
    )
    learner, workers = check_learner(conditional, source.seed(0)), check_workers(n_jobs, progress)
    if categorical_features is not None and not learner:
        raise ValueError("categorical_features applies only with conditional. Leave it out.")
    given = Given(X, y, sample_weight, groups, features, feature_groups, classes, X_train, y_train)
    if cv is None:
        setup, evaluator = held_out(model, given, judging, n_repeats)
    elif is_bagged:
        setup, evaluator = out_of_bag(model, given, judging, source.seed(2))
    else:
        setup, evaluator = cross_validated(model, cv, given, judging, n_repeats, source.seed(2), workers)

    rows = setup.rows
    design = setup.design(draw_donors(rows.table.n_rows, n_repeats, source))
    sampler: Callable[[np.ndarray], Sampler] = functools.partial(Sampler.marginal, rows.table)
    if learner:
        # A row that came twice would predict itself.
        others, their_y = (
            ([], None)
            if setup.in_sample or cv is not None
            else learning_rows(setup.model, rows, X_train, y_train)
        )
        declared = None
        if categorical_features is not None:
            declared = find_columns(categorical_features, rows.labels, "categorical_features")
        sampler = Conditioner(
            [rows.table, *others],
            design.truth,
            their_y,
            learner,
            n_repeats,
            source.branch(1),
            categorical=declared,
            clusters=rows.clusters,
        )
    job = Job(evaluator, rows.table, sampler, list(setup.losses.values()), design, bool(learner))
    kind = f"Conditional permutation importance ({learner.name})" if learner else "Permutation importance"
    return summarised(
        setup,
        design,
        *measure(job, list(setup.features.values()), workers),
        f"{kind}: {n_repeats} shuffle(s) of",
        draws="shuffles",
        conditional=learner.name if learner else None,
        evaluator=evaluator.name,
    )
