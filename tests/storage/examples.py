"""One small object of every kind that can be saved, and the numbers that each gives."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

import pyimp

METHODS = ["PLR", "SVM", "RF", "NN", "RDA", "GBM"]
GRIDS = {"alpha": 0.5, "lambda": [0.1, 0.01], "gamma": 0.1, "cost": 1, "ntree": 5, "nodesize": 8, "size": 2}
GRIDS |= {
    "decay": 0.1,
    "rda_alpha": 0.5,
    "delta": 0,
    "eta": 0.3,
    "max_depth": 2,
    "subsample": 1,
    "nrounds": 5,
}
REGRESSION_GRIDS = {key: value for key, value in GRIDS.items() if key not in ("rda_alpha", "delta")}


def inputs():
    cube = pyimp.simcpfa((4, 3, 30), corresp=[0.6, 0.2], meanpred=3, random_state=0)
    slices = pyimp.simcpfa((2, 4, 12), model="parafac2", technical={"distE": {"sd": 0.1}}, random_state=0)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=["a", "b", "c", "d é", "$e"])
    return {"cube": cube, "slices": slices, "frame": frame, "flow": 9 + 2 * frame["a"] + frame["b"] ** 2}


def fitted(given):
    cube, frame, flow = given["cube"], given["frame"], given["flow"]
    X = xr.DataArray(
        cube.X, dims=["id", "gene", "day"], coords={"day": pd.date_range("2020-01-01", periods=3)}
    )
    y, small = np.array(["no", "yes"])[cube.y], {"n_estimators": 4, "random_state": 0}
    steps = [
        pyimp.LogRatio("gene", pseudocount=99),
        pyimp.Screen("gene", keep=3),
        pyimp.Center(),
        pyimp.Scale(),
    ]
    methods = [*METHODS, pyimp.SCEClassifier(**small)]
    with warnings.catch_warnings(action="ignore", category=pyimp.FitWarning):
        result = pyimp.cpfa(
            X, y, frame[["a"]], nfac=2, nrep=2, nfolds=3, method=methods, parameters=GRIDS, preprocess=steps
        )
        smooth = pyimp.Constraint("unismo", df=3, degree=2)
        forest = pyimp.SCE(**small).fit(frame, flow)
        return {
            "cpfa": result,
            "pficpfa": pyimp.pficpfa(result, random_state=0),
            "component wilks": pyimp.wilks_importance(result),
            "cpm": pyimp.cpm(y, y[::-1]),
            "levels": pyimp.level_importance(result, X, "day", n_repeats=1, random_state=0),
            "chance": pyimp.chance_test(result, X, n_permutations=1, random_state=0),
            "baselines": pyimp.baselines(result, X),
            "cells": pyimp.cell_effects(result, X),
            "classifier": pyimp.CPFAClassifier(nfac=2, parameters=GRIDS, random_state=0).fit(X, y),
            "regression": pyimp.cpfa(
                X, flow, model="npls", nfac=2, nrep=2, nfolds=3, parameters=REGRESSION_GRIDS, splits="blocks"
            ),
            "regressor": pyimp.CPFARegressor(nfac=2, random_state=0).fit(X, flow),
            "parafac": pyimp.Parafac(2, constraints={"A": smooth}, random_state=0).fit(cube.X),
            "parafac2": pyimp.Parafac2(2, random_state=0).fit(given["slices"].X),
            "pca": pyimp.PCA(2, rotation="varimax").fit(cube.X),
            "npls": pyimp.NPLS(2).fit(X, y),
            "sca": pyimp.SCA().fit(frame, flow),
            "sce": forest,
            "summary": forest.summary(),
            "wilks": pyimp.wilks_importance(forest, n_permutations=3, random_state=0),
            "comparison": pyimp.compare_importance({"Wilks": pyimp.wilks_importance(forest)}),
            "goodness": pyimp.goodness_of_fit(forest, frame, flow),
            "elimination": pyimp.rfe_sce(frame, flow, **small),
            "permutation": pyimp.permutation_importance(
                result.replications[0].classifiers[2]["RF"].estimator,
                frame.to_numpy()[:, :3],
                cube.y,
                random_state=0,
            ),
        }


def answers(models, given):
    """Return, as arrays of numbers, what the objects predict and report."""
    cube, frame, result = given["cube"], given["frame"], models["cpfa"]
    replication = result.replications[0]
    found = {
        "measures": result.measures.loc[:, :"fs"],
        "diagnostics": result.diagnostics().drop(columns="split_half"),
        "tuning": result.tuning,
        "weights": pyimp.plotcpfa(result).weights["day"],
        "steps": replication.preprocessor.transform(cube.X),
        "wilks again": pyimp.wilks_importance(result).to_frame(),
        "component test": models["pficpfa"].test(),
        "simulation": given["cube"].weights["A"],
        "row test": models["permutation"].test(),
        "classifier": models["classifier"].predict_proba(cube.X),
        "parafac": models["parafac"].transform(cube.X),
        "parafac2": models["parafac2"].transform(given["slices"].X),
        "pca": models["pca"].transform(cube.X),
        "sca": models["sca"].predict(frame),
        "sce": models["sce"].predict(frame.iloc[:, ::-1]),
        "sce out of bag": models["sce"].oob_prediction_,
        "sce importance": models["sce"].feature_importances_,
    }
    found |= {
        name: each.predict_proba(frame.to_numpy()[:, :3]) for name, each in replication.classifiers[2].items()
    }
    found |= {name: each.to_frame() for name, each in models.items() if hasattr(each, "to_frame")}
    return {
        name: np.asarray(each.select_dtypes("number") if hasattr(each, "columns") else each, float)
        for name, each in found.items()
    }
