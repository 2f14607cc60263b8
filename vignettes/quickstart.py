"""Which antibody patterns tell how ill a COVID-19 patient is? The whole job, from array to importance."""

import pandas as pd
from tensorly.datasets import load_covid19_serology

import pyimp

# 438 serum samples x 6 antigens x 11 receptors (Zohar et al. 2020; Tan et al. 2021).
serology = load_covid19_serology()
status, antigens, receptors = serology.ticks
cells = pd.MultiIndex.from_product(
    [range(len(status)), antigens, receptors], names=["sample", "antigen", "receptor"]
)
X = pd.Series(serology.tensor.ravel(), index=cells)

result = pyimp.cpfa(
    X,
    status,
    nfac=2,
    nrep=10,
    method=["PLR", "RDA"],
    parameters={"alpha": [0, 0.5, 1]},
    class_weight="none",
)
print(result, result.diagnostics().round(3).to_string(index=False), sep="\n\n", end="\n\n")

importance = pyimp.pficpfa(result, safealign=True, random_state=0)
tests = importance.test()[["name", "method", "importance", "lower", "upper", "p_adjusted"]]
print(importance, tests.round(4).to_string(index=False), sep="\n\n", end="\n\n")

importance.plot().savefig("quickstart.png", dpi=150)
print("Saved the figure as quickstart.png")
