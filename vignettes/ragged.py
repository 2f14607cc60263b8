# %% [markdown]
# # Parafac2 on recordings of different lengths
#
# Ninety people walk on a treadmill, each for as long as they can, while eight muscles are recorded. Three
# synergies, fixed patterns over the muscles, make up the signal. Their time courses differ from person to
# person, so the recordings cannot be stacked or averaged. Does the strength of a synergy tell patients
# from controls?
#
# Parafac2 finds such patterns, its *components*, in recordings of any length. The data are simulated, so that
# we know the answer: only the first synergy differs between the groups.

# %%
import numpy as np
import pandas as pd

import pyimp

muscles = ["gluteus", "hamstring", "rectus", "vastus", "tibialis", "peroneus", "soleus", "gastrocnemius"]
synergies = np.array(
    [
        [0.0, 0.1, 0.0, 0.0, 0.1, 0.6, 1.0, 0.9],  # Pushing off.
        [0.9, 0.3, 0.7, 1.0, 0.0, 0.1, 0.1, 0.0],  # Taking the weight.
        [0.0, 0.8, 0.2, 0.0, 1.0, 0.2, 0.0, 0.0],  # Swinging the leg.
    ]
).T
rng = np.random.default_rng(0)
simulated = pyimp.simcpfa(
    (2, 8, 90),
    model="parafac2",
    nfac=3,
    Bmat=synergies,
    Gmat=np.diag([3.0, 2.4, 1.8]),
    pf2num=rng.integers(20, 60, 90),
    corresp=[-0.7, 0, 0],
    corrpred=0,
    meanpred=4,
    technical={"distE": {"sd": 0.3}},
    random_state=0,
)
table = pd.concat(
    pd.DataFrame(recording, columns=muscles).assign(person=person, frame=range(len(recording)), group=group)
    for person, (recording, group) in enumerate(
        zip(simulated.X, np.array(["control", "patient"])[simulated.y], strict=True)
    )
)
table = table.mask((rng.random(table.shape) < 0.02) & table.columns.isin(muscles))  # Electrodes drop out.
table.head().round(2)

# %% [markdown]
# ## From the table to a model
#
# `LongTable` says which column is which. Each person keeps the frames that they have, and the gaps need no
# filling. Muscle weights cannot be negative, so we say so.

# %%
X = pyimp.LongTable(table, sample="person", modes="frame", value=muscles)
options = {"model": "parafac2", "const": {"B": "nonneg"}, "method": ["PLR", "RDA"]}
result = pyimp.cpfa(X, "group", nfac=[2, 3], nrep=10, **options)
result.diagnostics().round(3)

# %%
figure = result.plot()

# %% [markdown]
# Three components fit clearly better than two, and they are the same in every replication. They are the
# synergies that we put in:

# %%
weights = pyimp.plotcpfa(result, nfac=3, kind="lines")

# %% [markdown]
# ## Which synergy carries the groups?

# %%
tests = pyimp.pficpfa(result, safealign="component", random_state=0).test()
tests.query("nfac == 3")[["name", "method", "importance", "lower", "upper", "p_adjusted"]].round(4)

# %% [markdown]
# Only the component of the calf muscles, the push-off, matters.
#
# ## A new person
#
# `CPFAClassifier` fits the chosen model to everyone at hand, and takes recordings of any length.

# %%
known, new = (
    pyimp.LongTable(rows, sample="person", modes="frame", value=muscles)
    for rows in (table[table["person"] < 87], table[table["person"] >= 87])
)
model = pyimp.CPFAClassifier(nfac=3, random_state=0, **options).fit(known, "group")
truth = table.groupby("person")["group"].first().loc[87:]
pd.DataFrame(model.predict_proba(new), index=truth.index, columns=model.classes_).round(2).assign(truth=truth)
