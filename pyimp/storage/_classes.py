"""The classes that a file may hold.

Their names here, and their fields or fitted attributes, are the file format. To rename, add or drop a
field, raise `FORMAT_VERSION` and migrate the older versions in the reader.
"""

from pyimp import classifiers, multiway, permutation, stepwise, workflow
from pyimp.trees.table import NodeTable, TreeSum
from pyimp.workflow._alignment import Alignment
from pyimp.workflow._methods import Classifier
from pyimp.workflow._preprocess import Preprocessor
from pyimp.workflow._replication import Features, Replication
from pyimp.workflow._rules import Rules
from pyimp.workflow._samples import Axis
from pyimp.workflow._study import Layout

_BY_PART: dict[str, list[type]] = {
    "trees": [NodeTable, TreeSum],
    "multiway": [multiway.Constraint, multiway.PCA, multiway.Parafac, multiway.Parafac2],
    "classifiers": [
        *(classifiers.PLR, classifiers.SVM, classifiers.RF),
        *(classifiers.NN, classifiers.RDA, classifiers.GBM),
    ],
    "stepwise": [
        *(stepwise.SCA, stepwise.SCE, stepwise.SCEClassifier),
        *(stepwise.ClusterTrees, stepwise.Draws, stepwise.Rules, stepwise.StepwiseSummary),
        *(stepwise.WilksImportance, stepwise.GoodnessOfFit, stepwise.FeatureElimination),
    ],
    "permutation": [permutation.PermutationImportance, permutation.LossRise],
    "workflow": [
        *(workflow.CPFAResult, workflow.TunedCPFA, workflow.CPFAClassifier),
        *(workflow.ComponentImportance, workflow.ComponentWilksImportance),
        *(workflow.Performance, workflow.Simulation),
        *(workflow.Center, workflow.Scale, workflow.LogRatio, workflow.Screen),
        *(Alignment, Axis, Classifier, Features, Layout, Preprocessor, Replication, Rules),
    ],
}
CLASSES = {f"{part}.{cls.__name__}": cls for part, members in _BY_PART.items() for cls in members}
