# %% [markdown]
# # Predicting a number: which wavelengths measure an impurity?
#
# A plant assays an impurity in every batch, which takes a day. A fluorescence scan takes a minute, and gives
# a table of intensities by emission and excitation wavelength. Can the scan replace the assay, and which
# wavelengths would a cheaper instrument need?
#
# The 200 batches are simulated, so we know the answer. Three compounds fluoresce. The assay follows the
# faintest, which emits around 420 nm when excited at 330 nm. All three drift from batch to batch, and cells
# where emission is within 20 nm of excitation hold scattered light, so they are marked as missing.

# %%
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import pyimp

rng = np.random.default_rng(0)
emission, excitation = np.arange(300, 540, 10), np.arange(250, 370, 20)
by_emission = np.exp(-(((emission[:, None] - [350, 480, 420]) / 25) ** 2))
by_excitation = np.exp(-(((excitation[:, None] - [270, 300, 330]) / 30) ** 2))
amounts = 5 + lfilter([0.8], [1, -0.6], rng.normal(size=(200, 3)), axis=0)

scans = np.einsum("kr,ir,jr->kij", amounts * [3, 2, 1], by_emission, by_excitation)
scans += rng.normal(0, 0.4, scans.shape)
scans[:, emission[:, None] < excitation + 20] = np.nan
cells = pd.MultiIndex.from_product(
    [range(200), emission, excitation], names=["batch", "emission", "excitation"]
)
X = pd.Series(scans.ravel(), index=cells)
assay = 2 * amounts[:, 2] + rng.normal(0, 0.6, 200)

# %% [markdown]
# ## Can the scan predict the assay?
#
# N-PLS sums each scan up in a few *components*, patterns over the wavelengths that it chooses to follow the
# assay. Neighbouring batches are alike, so a random test set would flatter the model. `splits="blocks"` tests
# runs of consecutive batches instead.

# %%
result = pyimp.cpfa(X, assay, model="npls", nfac=[1, 2, 3], method="PLR", splits="blocks")
figure = result.plot_predictions()
result

# %% [markdown]
# The RMSE is the typical error of a prediction. It is near the assay's own error of 0.6, and far below that
# of always answering with the mean. Is it more than chance, and would a model without components do as well?

# %%
pyimp.chance_test(result, X, random_state=0)

# %%
pyimp.baselines(result, X)

# %% [markdown]
# ## Which wavelengths?
#
# Neighbouring wavelengths carry the same news, so each alone matters little. We exchange bands of three
# between the test batches, and see how much the squared error rises.

# %%
bands = pyimp.level_importance(result, X, "emission", blocks=3, random_state=0)
figure = bands.plot()
bands.test()[["name", "importance", "lower", "upper", "p_adjusted", "higher_in"]].round(3)

# %%
figure = pyimp.cell_effects(result, X).plot()

# %% [markdown]
# The prediction rises with the light emitted between 390 and 440 nm under excitation near 330 nm. A filter
# for that band is what the cheaper instrument needs.
#
# ## Which compound is it?
#
# N-PLS predicts, but its components are mixtures. Parafac ignores the assay and recovers the compounds' own
# spectra, which we know cannot be negative.

# %%
nonneg = {"emission": "nonneg", "excitation": "nonneg"}
compounds = pyimp.cpfa(X, assay, nfac=3, const=nonneg, method="PLR", splits="blocks")
weights = pyimp.plotcpfa(compounds, kind="lines")
pyimp.pficpfa(compounds, random_state=0).test()[["name", "importance", "lower", "upper", "p_adjusted"]].round(
    3
)

# %% [markdown]
# Only the third and faintest component, the compound that emits at 420 nm, carries the assay.
