"""Trees. The answer is the number of leaves and the relative error, which only rpart can share."""

from functools import partial

import pandas as pd
from harness import Benchmark, InPython, InR
from selection import continuous

import lmkit as lk


def grow(load, formula, cp, targets, depth=10, folds=0):
    data = load()
    x = pd.get_dummies(data.drop(columns=formula.split()[0]), dtype="float32")
    y = data[formula.split()[0]]

    def ours():
        fit = lk.tree(formula, data, cp=cp, cv=folds)
        table = fit.cp_table if folds else fit.glance()
        return fit.n_leaves, table.rel_error.iloc[-1]

    def with_scikit_learn():
        from sklearn import tree

        kind = tree.DecisionTreeRegressor if y.dtype.kind == "f" else tree.DecisionTreeClassifier
        kind(max_depth=depth, min_samples_split=20, min_samples_leaf=7).fit(x, y)
        return []

    rpart = (
        f"t <- tail(rpart({formula}, d, cp = {cp}, xval = {folds})$cptable, 1); c(t[2] + 1, t[3])"
    )
    peers = {"rpart": InR(rpart, "library(rpart)", "rpart")}
    if not folds:
        peers["scikit-learn"] = InPython(with_scikit_learn, "sklearn")
    title = f"tree of {formula} on {len(data):,} rows, cp = {cp}, {folds} folds"
    return Benchmark(title, data, ours, peers, targets)


def predict():
    from sklearn.tree import DecisionTreeClassifier

    data = lk.load("treecover").drop(columns="Soil")
    fit = lk.tree("Class ~ .", data, cp=0.001)
    peer = DecisionTreeClassifier(max_leaf_nodes=fit.n_leaves)
    peer.fit(data.drop(columns="Class"), data.Class)
    setup = "library(rpart); f <- rpart(Class ~ ., d, cp = 0.001, xval = 0)"
    peers = {
        "rpart": InR("length(predict(f, d, type = 'class'))", setup, "rpart"),
        "scikit-learn": InPython(lambda: len(peer.predict(data.drop(columns="Class")))),
    }
    return Benchmark(
        "a tree's predictions for treecover", data, lambda: len(fit.predict(data)), peers
    )


def cars():
    return lk.load("cars")[["Fuel", "Weight", "Disp.", "HP", "Price", "Reliability", "Type"]]


treecover, digits = partial(lk.load, "treecover"), partial(lk.load, "digits_train")
smooth = partial(continuous, 500_000)

BENCHMARKS = {
    "treecover": partial(grow, treecover, "Class ~ .", 0.001, {"fastest": 3}),
    "continuous": partial(grow, smooth, "Class ~ .", 0.001, {"fastest": 2}),
    "continuous-numbers": partial(grow, smooth, "x3 ~ .", 0.001, {"fastest": 2}),
    "digits": partial(grow, digits, "digit ~ .", 0.001, {}),
    "cars": partial(grow, cars, "Fuel ~ .", 0.01, {"rpart": 1}),
    "cars-folds": partial(grow, cars, "Fuel ~ .", 0.01, {}, folds=10),
    "predict": predict,
}
