"""The six methods of the cpfa workflow, each a scikit-learn estimator."""

from pyimp.classifiers._discriminant import RDA

__all__ = ["RDA"]
