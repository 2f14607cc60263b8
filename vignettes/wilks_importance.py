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
from sklearn.ensemble import RandomForestRegressor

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
model = pyimp.SCE(random_state=1).fit(X, y)
print(pyimp.goodness_of_fit(model, X_test, y_test))

lower, upper = model.predict_interval(X_test, level=0.9)
print(f"The 90% intervals hold {y_test.between(lower, upper).mean():.0%} of the test months.")

# %% [markdown]
# ## Importance, with a yardstick
#
# Deep trees cut on noise too, so every predictor gets a share. Refitting with predictors parted from
# the flows shows how large a share comes by chance.

# %%
importance = pyimp.wilks_importance(model, n_permutations=99, n_resamples=30, random_state=1)
print(importance)
print(importance.test().round(3))
importance.plot()

# %% [markdown]
# The three true drivers stand clear of their marks. The months were recognised as a series, so each
# predictor was tested beyond the season that it shares with the flow. That leaves radiation and humidity
# nothing. Temperature, a proxy for melt, comes next.
#
# ## Do low and high flows have the same drivers?

# %%
ranges = {"lowest quarter": (None, y.quantile(0.25)), "highest quarter": (y.quantile(0.75), None)}
by_range = {
    name: pyimp.wilks_importance(model, response_range=each).importances for name, each in ranges.items()
}
print(pd.DataFrame(by_range, index=X.columns).round(2))

# %% [markdown]
# Here they do: the same three predictors lead in both, as the one formula behind all months implies.
#
# ## How many predictors are needed?

# %%
elimination = pyimp.rfe_sce(X, y, X_test, y_test, random_state=1)
print(elimination)
print("Selected:", elimination.selected)
elimination.plot()

# %% [markdown]
# The drivers are never dropped, and losing the others costs nothing.
#
# ## Are Wilks ranks more stable than a forest's?
#
# Li, Huang and Baetz (2021) claim that, as irrelevant predictors are removed, Wilks ranks change less than
# those of permutation and impurity importance. To measure that, we add eight columns of noise to the four
# irrelevant ones, and remove these twelve, four at a time. After each removal we correlate the ranks of the
# six weather variables with their ranks at the start. Each of ten trials draws new noise and new seeds.

# %%
weather = list(records.columns[:6])


def importances(table, seed):
    train, test = table[:300], table[300:]
    forest = RandomForestRegressor(random_state=seed).fit(train, y)
    shuffled = pyimp.permutation_importance(forest, test, y_test, random_state=seed)
    by_method = {
        "Wilks": pyimp.SCE(random_state=seed).fit(train, y).feature_importances_,
        "permutation": shuffled.to_frame()["importance"].to_numpy(),
        "impurity": forest.feature_importances_,
    }
    return pd.DataFrame(by_method, index=table.columns).loc[weather]


agreement = []
for trial in range(10):
    wide = records.join(pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("noise "))
    start, *later = (importances(wide.iloc[:, :kept], 100 * trial + kept) for kept in (18, 14, 10, 6))
    agreement.append(pd.DataFrame([each.corrwith(start, method="spearman") for each in later]).mean())
print(pd.DataFrame(agreement).agg(["mean", "sem"]).round(3))

# %% [markdown]
# On these records the claim does not hold. The mean correlation is 0.90 for Wilks, 0.96 for impurity and 0.98
# for permutation importance, with standard errors of up to 0.015. Wilks shares differ little among the three
# weak variables, whose order is then partly chance. That is one simulated catchment with three clear
# drivers, and other data may come out otherwise.
