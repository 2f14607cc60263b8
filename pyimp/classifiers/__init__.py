"""The six methods of the cpfa workflow, each a scikit-learn estimator."""
