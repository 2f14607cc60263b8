"""The methods of the cpfa workflow, each a scikit-learn estimator: six for classes, five for numbers."""

from pyimp.classifiers._base import GridClassifier, GridModel, Tuning, cross_validate, cross_validate_numbers
from pyimp.classifiers._boosting import GBM
from pyimp.classifiers._discriminant import RDA
from pyimp.classifiers._forest import RF
from pyimp.classifiers._logistic import PLR
from pyimp.classifiers._narrowing import narrowed
from pyimp.classifiers._network import NN
from pyimp.classifiers._regressors import GBMRegressor, NNRegressor, PLRRegressor, RFRegressor, SVMRegressor
from pyimp.classifiers._svm import SVM

__all__ = [
    "GBM",
    "NN",
    "PLR",
    "RDA",
    "RF",
    "SVM",
    "GBMRegressor",
    "GridClassifier",
    "GridModel",
    "NNRegressor",
    "PLRRegressor",
    "RFRegressor",
    "SVMRegressor",
    "Tuning",
    "cross_validate",
    "cross_validate_numbers",
    "narrowed",
]
