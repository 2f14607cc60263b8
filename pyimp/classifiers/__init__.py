"""The six methods of the cpfa workflow, each a scikit-learn estimator."""

from pyimp.classifiers._base import GridClassifier, Tuning, cross_validate
from pyimp.classifiers._boosting import GBM
from pyimp.classifiers._discriminant import RDA
from pyimp.classifiers._forest import RF
from pyimp.classifiers._logistic import PLR
from pyimp.classifiers._network import NN
from pyimp.classifiers._svm import SVM

__all__ = [
    "GBM",
    "NN",
    "PLR",
    "RDA",
    "RF",
    "SVM",
    "GridClassifier",
    "Tuning",
    "cross_validate",
]
