# %% [markdown]
# # Checking a result against R
#
# We classified serum samples as COVID-19 negative or moderately ill from their antibody profiles (Zohar et
# al. 2020, as bundled with TensorLy), and a reviewer asks whether R's cpfa gives the same numbers.
#
# `r_bridge` comes first, so that it can load the C++ library that a conda R needs before NumPy loads another.

# %%
import r_bridge

# isort: split
import numpy as np
import pandas as pd
from tensorly.datasets import load_covid19_serology

import pyimp

serology = load_covid19_serology()
status = np.asarray(serology.ticks[0])
kept = np.isin(status, ["Negative", "Moderate"])
X, y = np.asarray(serology.tensor)[kept], status[kept]

analysis = {"nfac": 2, "method": ["PLR", "RDA"], "nrep": 3, "nfolds": 5}
result = pyimp.cpfa(X, y, **analysis)
print(result)


def is_installed(*packages):
    try:
        r_bridge.require(*packages)
    except r_bridge.RUnavailableError as error:
        print(error)
        return False
    return True


# %% [markdown]
# ## The whole workflow
#
# The same keywords go to `compare_cpfa`, which runs them with `r_compatible=True` and in R. A "known
# difference" names a cause that was confirmed in this run; anything unexplained is "different".

# %%
if is_installed("cpfa"):
    report = r_bridge.compare_cpfa(X, y, nshuffles=5, **analysis)
    print(report)
    assert report.agrees

    # Our result used pyimp's defaults: stratified splits and tight convergence. This is what they change.
    print(report.defaults.drop(columns="kind").round(3).to_string(index=False))

# %% [markdown]
# ## One classifier, by hand
#
# That needs only glmnet. We fit it in R to the first replication's features, at the penalty that pyimp chose.

# %%
first, names = result.replications[0], ["component 1", "component 2"]
train, test = (
    pd.DataFrame(each, columns=names) for each in (first.features[2].train, first.features[2].test)
)
ours = first.classifiers[2]["PLR"]

if is_installed("glmnet"):
    fit = r_bridge.evaluate(
        """glmnet::glmnet(as.matrix(train), factor(y), "binomial", weights = weights, alpha = alpha,
                          lambda = penalty, standardize = FALSE)""",
        train=train,
        y=y[first.train],
        weights=first.class_weights[result.y[first.train]],
        alpha=ours.estimator.alpha,
        penalty=ours.estimator.penalty_,
    )
    theirs = r_bridge.wrap_model(fit)
    gap = np.abs(theirs.predict_proba(test) - ours.predict_proba(test.to_numpy())).max()
    print(f"Largest gap in a test probability: {gap:.1e}")
    assert gap < 5e-3

# %% [markdown]
# ## Does a model from R rest on the same components?
#
# Any R model with a `predict` method can go to `permutation_importance`.

# %%
if is_installed("randomForest"):
    forest = r_bridge.evaluate(
        "set.seed(1); randomForest::randomForest(train, factor(y))", train=train, y=y[first.train]
    )
    print(pyimp.permutation_importance(r_bridge.wrap_model(forest), test, y[first.test], random_state=0))

# %% [markdown]
# ## Stepwise cluster trees
#
# A second analysis asked which receptors predict the first one's response to the first antigen. The seed is
# R's, so the two sides draw the same rows and columns.

# %%
receptors = pd.DataFrame(X[:, 0, :6], columns=serology.ticks[2][:6])
if is_installed("SCE"):
    report = r_bridge.compare_sce(
        receptors.iloc[:, 1:], receptors.iloc[:, 0], n_estimators=10, min_samples=10
    )
    print(report)
    assert report.agrees
