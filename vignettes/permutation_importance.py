# %% [markdown]
# # Which measurements does a prediction rest on?
#
# A clinic grades a condition as mild, moderate or severe, and wants to know which of its measurements it
# could stop taking. The patients are simulated, so we know the answer. Severity depends on `inflammation`,
# `age` and `smoking`. `fever` only echoes inflammation (they correlate at 0.9), and `height` is noise.

# %%
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pyimp

rng = np.random.default_rng(1)
n = 2000
inflammation = rng.normal(size=n)
patients = pd.DataFrame(
    {
        "inflammation": inflammation,
        "fever": 37.5 + 0.6 * (0.9 * inflammation + 0.44 * rng.normal(size=n)),
        "age": rng.uniform(20, 85, n),
        "smoking": rng.choice(["never", "former", "current"], n),
        "height": rng.normal(170, 9, n),
    }
)
# Inflammation makes a case more than mild; age and smoking then decide whether it is severe.
is_ill = 2 * inflammation + rng.logistic(size=n) > -0.5
frailty = (patients.age - 60) / 7 + 2.5 * (patients.smoking == "current") + rng.logistic(size=n)
patients["grade"] = np.where(is_ill, np.where(frailty > 0, "severe", "moderate"), "mild")

train, test = train_test_split(patients, test_size=0.5, random_state=0)
measurements = ["inflammation", "fever", "age", "smoking", "height"]
forest = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["smoking"]), remainder="passthrough"),
    RandomForestClassifier(min_samples_leaf=10, random_state=0),
).fit(train[measurements], train.grade)

# %% [markdown]
# ## What the forest relies on
#
# Each measurement is shuffled among the held-out patients. We record the error rate, which is easy to read,
# and the log loss, which responds to smaller changes and so makes the stronger test.

# %%
losses = ["classiferror", "neg_log_loss"]
marginal = pyimp.permutation_importance(forest, test, "grade", loss=losses, random_state=0)
print(marginal)
marginal.plot()

# %%
columns = ["name", "importance", "lower", "upper", "p_adjusted"]
print(marginal["neg_log_loss"].test()[columns].round(4))

# %% [markdown]
# `fever` is clearly significant. That is true of the forest, which uses fever as a stand-in for inflammation,
# but it is not the clinic's question.
#
# ## What each measurement adds to the others
#
# A conditional shuffle gives each row a measurement from a row that is alike in the others.

# %%
conditional = pyimp.permutation_importance(
    forest, test, "grade", loss="neg_log_loss", conditional=True, X_train=train, random_state=0
)
print(conditional.test()[columns].round(4))
conditional.plot()

# %% [markdown]
# Now only the three real causes are significant: given inflammation, fever adds nothing. Inflammation has
# shrunk too, since fever could partly replace it. To value what the two carry together, shuffle them as one.

# %%
together = pyimp.permutation_importance(
    forest,
    test,
    "grade",
    loss="neg_log_loss",
    feature_groups={"inflammation and fever": ["inflammation", "fever"]},
    conditional=True,
    X_train=train,
    random_state=0,
)
print(together)

# %% [markdown]
# ## For which patients?
#
# The rise in the error rate splits by the true grade. Age and smoking hardly matter to mild cases: they
# tell moderate from severe.

# %%
marginal.plot(by_class=True)

# %% [markdown]
# ## The same question of a logistic regression
#
# A statsmodels fit works as it is. `smoking` is shuffled as one variable, before the formula codes it, and
# so is `age` with its square. The fit knows its response's column, and conditions on its own training rows.

# %%
train, test = (rows.assign(severe=1 * (rows.grade == "severe")) for rows in (train, test))
fit = smf.logit("severe ~ inflammation + fever + age + I(age**2) + smoking + height", train).fit(disp=0)
logistic = pyimp.permutation_importance(fit, test, loss="neg_log_loss", conditional=True, random_state=0)
print(logistic.test()[columns].round(4))
logistic.plot()

# %% [markdown]
# Both models lead to the same advice: as long as inflammation is measured, neither fever nor height was
# shown to add anything, and their intervals leave room for little.
