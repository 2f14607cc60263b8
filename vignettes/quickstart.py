"""Which antibodies tell how ill a COVID-19 patient is? docs/quickstart.md explains each step."""

import pandas as pd
from tensorly.datasets import load_covid19_serology

import pyimp

serology = load_covid19_serology()
status, antigens, receptors = serology.ticks
cells = pd.MultiIndex.from_product(
    [range(len(status)), antigens, receptors], names=["sample", "antigen", "receptor"]
)
X = pd.Series(serology.tensor.ravel(), index=cells)

result = pyimp.cpfa(X, status, nfac=2, nrep=10, method="PLR", parameters={"alpha": 0.5})
print(result)

chance = pyimp.chance_test(result, X, random_state=0).to_frame().iloc[0]
print(f"\nAUC {chance.observed:.2f}, against {chance.null_mean:.2f} by chance (p = {chance.p_value:.2f})")

columns = ["name", "importance", "lower", "upper", "p_adjusted", "higher_in"]
for mode in ("antigen", "receptor"):
    levels = pyimp.level_importance(result, X, mode, random_state=0)
    table = levels.test().sort_values("importance", ascending=False)
    found = table.loc[table["p_adjusted"] < 0.05, columns]
    print(f"\n{len(found)} of {len(table)} {mode}s carry the status. The strongest, with 95% intervals:")
    print(found.head(4).round(3).to_string(index=False))
    levels.plot().savefig(f"{mode}s.png")

print("\nThe report is", pyimp.report(result, X, "serology.html"))
