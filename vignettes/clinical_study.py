# %% [markdown]
# # A small clinical study: which tests are worth taking?
#
# A clinic followed 400 patients, and about one in five died within three years. Which of its measurements
# predict that, and which could it stop taking? With so few deaths there are no patients to spare for a test
# set, so everything here is cross-validated: each patient is predicted by a model fitted to the others.
#
# The patients are simulated, so we know the answer. Risk depends on `bilirubin`, `age` and `oedema`.
# `jaundice` only echoes bilirubin, and `height` and `cholesterol`, which has gaps, do nothing.

# %%
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pyimp

rng = np.random.default_rng(0)
n = 400
liver = rng.normal(size=n)
X = pd.DataFrame(
    {
        "bilirubin": 1.5 + 0.5 * liver,
        "jaundice": 5 + 1.5 * (0.85 * liver + 0.53 * rng.normal(size=n)),
        "age": rng.uniform(30, 80, n),
        "oedema": rng.choice(["none", "treated", "resistant"], n, p=[0.6, 0.2, 0.2]),
        "height": rng.normal(168, 9, n),
        "cholesterol": np.where(rng.random(n) < 0.25, np.nan, rng.normal(6, 1, n)),
    }
)
risk = -3.3 + 2 * liver + (X.age - 55) / 12 + 2.5 * (X.oedema == "resistant")
y = pd.Series(np.where(risk + rng.logistic(size=n) > 0, "died", "lived"), name="outcome")
y.value_counts()

# %% [markdown]
# ## What does the model use?
#
# The *learner* is the whole recipe, unfitted. With the imputer inside it, each fold fills its gaps from its
# own training patients. `oedema` is shuffled as one variable, before it is coded.

# %%
coding = make_column_transformer(
    (OneHotEncoder(), ["oedema"]), remainder=make_pipeline(SimpleImputer(), StandardScaler())
)
learner = make_pipeline(coding, RandomForestClassifier(min_samples_leaf=5, random_state=0))

uses = pyimp.permutation_importance(learner, X, y, cv=5, random_state=0)
columns = ["name", "importance", "lower", "upper", "p_adjusted"]
uses.test()[columns].round(4)

# %% [markdown]
# Importance is the rise in the Brier score, the squared error of the predicted risk, when a measurement is
# shuffled among the patients. `jaundice` is significant. That is true of the forest, which uses it as a
# stand-in for bilirubin, but it is not the clinic's question.
#
# ## What would the clinic lose?
#
# Two methods ask what a measurement adds to the others. A *conditional* shuffle exchanges it only between
# patients who are alike in the rest. *LOCO*, "leave one covariate out", fits the learner again without it.

# %%
adds = pyimp.permutation_importance(learner, X, y, cv=5, conditional=True, random_state=0)
loses = pyimp.loco_importance(learner, X, y, cv=5, random_state=0)
comparison = pyimp.compare_importance({"uses": uses, "adds": adds, "loses": loses})
figure = comparison.plot()
comparison.to_frame("p_adjusted").round(4)

# %% [markdown]
# Given bilirubin, jaundice adds nothing by either method. The conditional test finds all three real causes.
# LOCO misses oedema: its test has less power, and 73 deaths are few. So a large p-value is no proof that a
# measurement is useless; read its interval too. Bilirubin has shrunk, since jaundice can partly replace it.
#
# To value what bilirubin and jaundice carry together, leave them out as one:

# %%
together = pyimp.loco_importance(
    learner, X, y, cv=5, feature_groups={"liver": ["bilirubin", "jaundice"]}, random_state=0
)
together.test()[columns].round(4)

# %% [markdown]
# ## Does another model agree?
#
# Importance belongs to a model, so try a different one. `eliminate` drops the least useful measurement round
# by round, and judges each round on patients who played no part in the choice.

# %%
logistic = make_pipeline(coding, LogisticRegression())
rounds = pyimp.eliminate(logistic, X, y, importance="conditional", random_state=0)
figure = rounds.plot()
rounds

# %% [markdown]
# The logistic regression keeps the same three. The clinic should go on recording bilirubin, age and oedema.
# Neither model was shown to gain from jaundice, height or cholesterol.
