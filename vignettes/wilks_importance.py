# %% [markdown]
# # What drives a river's flow?
#
# We have 35 years of monthly records from a mountain catchment, and ten candidate predictors of flow.
# The records are simulated, so the answer is known: rain runs off in proportion to how wet the soil is,
# and snowmelt adds to it. Temperature acts only through melt and soil moisture. Wind and three climate
# indices do nothing.

# %%
import numpy as np
import pandas as pd

import pyimp

rng = np.random.default_rng(4)
n = 420
season = np.sin(2 * np.pi * (np.arange(n) - 3) / 12)
temperature = 6 + 10 * season + rng.normal(0, 2.5, n)
records = pd.DataFrame(
    {
        "rain": rng.gamma(3, 25, n),
        "snowmelt": rng.gamma(4, 22, n) * np.exp(-(((temperature - 6) / 6) ** 2)),
        "soil moisture": np.clip(0.55 - 0.008 * temperature + rng.normal(0, 0.17, n), 0.05, 1),
        "temperature": temperature,
        "radiation": 180 + 70 * season + rng.normal(0, 25, n),
        "humidity": 70 - 8 * season + rng.normal(0, 8, n),
        "wind": rng.gamma(5, 0.7, n),
        **{index: rng.normal(size=n) for index in ("ENSO", "PDO", "NAO")},
    }
)
runoff = 8 + 1.5 * records["rain"] * records["soil moisture"] ** 1.5 + 0.6 * records["snowmelt"]
flow = (runoff * rng.lognormal(0, 0.1, n)).rename("flow")

# The last ten years are held out.
X, y, X_test, y_test = records[:300], flow[:300], records[300:], flow[300:]

# %% [markdown]
# ## One tree, to see the method at work
#
# A stepwise cluster tree cuts the months where Wilks' Lambda is least, and merges groups whose flows an
# F test cannot tell apart. A very strict `alpha` keeps this one small enough to read. Dashed
# arrows are merges: different conditions that lead to the same flow.

# %%
tree = pyimp.SCA(min_samples=10, alpha=1e-8).fit(X, y)
print(tree.summary())
tree.plot_tree(max_depth=None)

# %% [markdown]
# ## The ensemble, and whether it can be believed
#
# Importance describes a model, so it is worth reading only if the model predicts. The training rows
# flatter any ensemble of deep trees; look at the out-of-bag and test rows.

# %%
model = pyimp.SCE(n_estimators=100, random_state=1).fit(X, y)
print(pyimp.goodness_of_fit(model, X_test, y_test))

# %% [markdown]
# ## Importance, with a yardstick
#
# Deep trees cut on noise too, so every predictor gets a share. Refitting on shuffled flows shows how
# large a share comes by chance.

# %%
importance = pyimp.wilks_importance(model, n_permutations=99, random_state=1)
print(importance)
importance.plot()

# %% [markdown]
# The three true drivers stand clear of their marks, and temperature, a proxy for melt, comes next. The
# others fall below even their chance share, because the drivers have taken most of the total.
# So a large p-value does not show that a predictor is useless. Dropping it is the better check.
#
# ## How many predictors are needed?

# %%
elimination = pyimp.rfe_sce(X, y, X_test, y_test, random_state=1)
print(elimination)
print("Selected:", elimination.selected)
elimination.plot()

# %% [markdown]
# The drivers are never dropped, and losing the others costs little. Each tree sees half of the
# predictors, rounded, which makes the curves zigzag and hurts once trees get only two. For the final
# model, give every tree all three drivers.

# %%
drivers = importance.to_frame().query("p_value <= 0.05")["name"].tolist()
final = pyimp.SCE(max_features=1.0, random_state=1).fit(X[drivers], y)
print(drivers)
print(pyimp.goodness_of_fit(final, X_test, y_test))
