"""The size and power of the test over rows, by simulation: ``python -m benchmarks.permutation_level``."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pyimp.permutation import permutation_importance

FEATURES = ["useful", "null, correlated 0.8", "null, independent", "weak"]
# The runs, the conditioning model, whether it is cross-fitted, and whether the signal is curved.
SETTINGS = [
    (2000, None, False, False),
    (2000, "ridge", False, False),
    (2000, "ridge", True, False),
    (2000, "forest", False, False),
    (1000, "forest", True, False),
    (400, "ridge", False, True),
    (400, "forest", False, True),
]


def draw(rng, curved):
    """Return 200 rows of four features of variance 1, and y = signal + 0.25 x3 + unit normal noise."""
    X = rng.normal(size=(200, 4))
    signal = (X[:, 0] ** 2 - 1) / np.sqrt(2) if curved else X[:, 0]
    X[:, 1] = 0.8 * signal + 0.6 * X[:, 1]
    return X, signal + 0.25 * X[:, 3] + rng.normal(size=200)


def rejection_rates(n_runs, conditional, cross_fitted, curved):
    """Return the share of runs in which each feature is rejected at the 5% level."""
    rng, rejected = np.random.default_rng(0), []
    # The penalty makes the model lean on the correlated null feature.
    model = make_pipeline(PolynomialFeatures(), Ridge(40)) if curved else Ridge(40)
    for _ in range(n_runs):
        (X_train, y_train), (X, y) = draw(rng, curved), draw(rng, curved)
        result = permutation_importance(
            model.fit(X_train, y_train),
            X,
            y,
            conditional=conditional,
            X_train=None if cross_fitted else X_train,
            random_state=rng,
        )
        rejected.append(result.test(correction=None).p_value < 0.05)
    return np.mean(rejected, axis=0)


def table_line(n_runs, conditional, cross_fitted, curved):
    where = "folds" if cross_fitted else "`X_train`" if conditional else ""
    rates = [f"{rate:.1%}" for rate in rejection_rates(n_runs, conditional, cross_fitted, curved)]
    cells = ["curved" if curved else "linear", conditional or "marginal", where, str(n_runs), *rates]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"| signal | shuffle | fitted on | runs | {' | '.join(FEATURES)} |\n" + "| --- " * 8 + "|")
    for setting in SETTINGS:
        print(table_line(*setting), flush=True)
