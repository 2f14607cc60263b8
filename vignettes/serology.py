# %% [markdown]
# # Which antibody patterns track COVID-19 severity?
#
# Zohar et al. (2020) measured 11 antibody isotypes and Fc receptors against 6 antigens in 438 serum
# samples, and Tan et al. (2021) arranged them as a three-way array, which ships with TensorLy. Each sample
# is labelled with its patient's status. We look for a few *components*, patterns over antigens and
# receptors that sum up the array, and ask which of them the status rests on.

# %%
import pandas as pd
from tensorly.datasets import load_covid19_serology

import pyimp

serology = load_covid19_serology()
status, antigens, receptors = serology.ticks
cells = pd.MultiIndex.from_product(
    [range(len(status)), antigens, receptors], names=["sample", "antigen", "receptor"]
)
X = pd.Series(serology.tensor.ravel(), index=cells)
pd.Series(status).value_counts()

# %% [markdown]
# ## How many components?
#
# A first run with one cheap classifier compares one to four components.

# %%
survey = pyimp.cpfa(X, status, nfac=[1, 2, 3, 4], method="RDA", class_weight="none")
survey.diagnostics().round(3)

# %%
figure = survey.plot_diagnostics()

# %% [markdown]
# Two components are stable, so other samples would give the same ones, and their core consistency near 100
# says that they do not interact. The third makes the fit *degenerate*: two components nearly cancel, with a
# triple cosine close to -1, and neither can be read alone. Accuracy does not gain from more components
# either. We take two, and twenty replications so that the tests below have power.

# %%
result = pyimp.cpfa(
    X,
    status,
    nfac=2,
    nrep=20,
    method=["PLR", "RDA"],
    parameters={"alpha": [0, 0.5, 1]},
    class_weight="none",
)
result

# %% [markdown]
# Accuracy is modest, but above the majority-class rate. `class_weight="none"` aims at plain accuracy; the
# default weighs the five classes alike, which raises balanced accuracy and lowers the plain one.
#
# ## What are the components?

# %%
weights = pyimp.plotcpfa(result, X)

# %% [markdown]
# The first is the overall level of the response, strongest in the Fc-gamma receptors. The second is
# almost IgG1 alone.
#
# ## Which of them matter?
#
# A *conditional* shuffle exchanges a component's scores between samples that are alike in the other one,
# and so asks what it adds to the other.

# %%
importance = pyimp.pficpfa(result, type="conditional", safealign=True, random_state=0)
figure = importance.plot()

# %%
tests = importance.test()
tests[["name", "method", "importance", "lower", "upper", "p_adjusted"]].round(4)

# %% [markdown]
# The overall level of the response carries the classes: it is significant with both classifiers after
# Holm's correction. There is no such evidence that IgG1 adds to it.
#
# The [quick start](../quickstart.md) goes on to single antigens and receptors, and gives the data's limits.
