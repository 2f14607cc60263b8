"""The six methods of the cpfa workflow, each a scikit-learn estimator."""

from pyimp.classifiers._discriminant import RDA
from pyimp.classifiers._logistic import PLR

__all__ = ["PLR", "RDA"]
