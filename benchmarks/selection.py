"""k-NN, greedy selection and step. Peers break ties otherwise, so answers are compared loosely."""

from functools import partial

import numpy as np
import pandas as pd
from fitting import simulated
from harness import Benchmark, InPython, InR

import lmkit as lk


def continuous(rows):
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(rows, 14))).add_prefix("x")
    signal = data.x3 + data.x7**2 - 1 + data.x11 / 2
    return data.assign(Class=np.where(signal + rng.normal(size=rows) > 0, "yes", "no"))


def search(sizes, target, has_ties=True):
    """The answer is the validation accuracy of the three features."""
    data = lk.load("treecover").drop(columns="Soil") if has_ties else continuous(sum(sizes))
    train, valid = lk.split(data, sizes, seed=1)
    both = pd.concat([train, valid])
    x, y = (
        both.drop(columns="Class").to_numpy(float),
        both.Class.astype("category").cat.codes.to_numpy(),
    )
    rows = [(np.arange(sizes[0]), np.arange(sizes[0], sum(sizes)))]

    def ours():
        fit = lk.knn("Class ~ .", train, k=15, scale=False)
        return lk.select(fit, validation=valid, max_terms=3).path.score.iloc[-1]

    def with_scikit_learn():
        from sklearn.feature_selection import SequentialFeatureSelector
        from sklearn.neighbors import KNeighborsClassifier

        SequentialFeatureSelector(KNeighborsClassifier(15), n_features_to_select=3, cv=rows).fit(
            x, y
        )
        return []

    peers = {"scikit-learn": InPython(with_scikit_learn, "sklearn")}
    title = f"three steps of k-NN selection: {sizes[0]:,} and {sizes[1]:,} rows"
    return Benchmark(
        f"{title} of {'treecover' if has_ties else 'continuous data'}",
        None,
        ours,
        peers,
        {"fastest": target},
    )


def predict(name):
    """Fit and predict. The answer is the accuracy."""
    if name == "digits":
        train, test, response, target = lk.load("digits_train"), lk.load("digits_test"), "digit", 1
    else:
        train, test = lk.split(lk.load("treecover").drop(columns="Soil"), (100_000, 20_000), seed=1)
        response, target = "Class", 2.5

    def ours():
        return (
            lk.knn(f"{response} ~ .", train, k=15, scale=False).predict(test) == test[response]
        ).mean()

    def with_scikit_learn():
        from sklearn.neighbors import KNeighborsClassifier

        model = KNeighborsClassifier(15, n_jobs=-1).fit(
            train.drop(columns=response), train[response]
        )
        return (model.predict(test.drop(columns=response)) == test[response]).mean()

    peers = {"scikit-learn": InPython(with_scikit_learn, "sklearn")}
    title = f"k-NN: predict {len(test):,} rows from {len(train):,}, {name}"
    return Benchmark(title, None, ours, peers, {"fastest": target}, rtol=1e-3)


def backward():
    """Ten of the forty terms matter. The answer is how many are kept."""
    data = simulated(20_000, 10).join(
        simulated(20_000, 40).sample(frac=1, random_state=0, ignore_index=True).iloc[:, 11:]
    )
    leaps = "which.min(summary(leaps::regsubsets(y ~ ., d, nvmax = 40, method = 'backward'))$cp)"
    peers = {
        "R's step": InR("length(coef(step(lm(y ~ ., d), trace = 0))) - 1"),
        "leaps": InR(leaps, package="leaps"),
    }
    title, targets = "backward step: 20,000 rows, 40 terms", {"R's step": 200, "leaps": 1}
    return Benchmark(title, data, lambda: len(lk.step(lk.lm("y ~ .", data)).terms), peers, targets)


def backward_logistic():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.normal(size=(200_000, 10))).add_prefix("x")
    data["y"] = 1.0 * (data.iloc[:, :5].sum(axis=1) / 2 + rng.logistic(size=len(data)) > 0)

    def ours():
        return len(lk.step(lk.glm("y ~ .", data, family="binomial")).coef)

    peers = {"R's step": InR("length(coef(step(glm(y ~ ., binomial, d), trace = 0)))")}
    return Benchmark("step of a logistic model: 200,000 rows, 10 terms", data, ours, peers)


BENCHMARKS = {
    "search-small": partial(search, (1000, 500), 4),
    "search-medium": partial(search, (60_000, 30_000), 10),
    "search-all": partial(search, (247_570, 123_785), 50),
    "search-continuous": partial(search, (60_000, 30_000), 3, has_ties=False),
    "predict-treecover": partial(predict, "treecover"),
    "predict-digits": partial(predict, "digits"),
    "step": backward,
    "step-logistic": backward_logistic,
}
