"""glm, the discriminant and cross-validation."""

from functools import partial

import numpy as np
from fitting import FIXEST, NUMBERS, simulated
from harness import Benchmark, InPython, InR

import lmkit as lk


def binary(data):
    noise = np.random.default_rng(2).logistic(0, 2, len(data))
    return data.assign(y=(data.y - data.y.mean() + noise > 0) * 1.0)


def with_lmkit(formula, data):
    fit = lk.glm(formula, data, family="binomial")
    return fit.coef["x1"], fit.se["x1"]


def with_glum(formula, data):
    import glum

    options = {"family": "binomial", "drop_first": True, "robust": False}
    fit = glum.GeneralizedLinearRegressor(formula=formula, **options).fit(data)
    return fit.coef_table(data, data.y.to_numpy()).loc["x1", "coef"]


def logistic():
    data, formula = binary(simulated(a=50, b=12)), f"y ~ {NUMBERS} + a + b"

    def with_statsmodels():
        import statsmodels.formula.api as smf

        fit = smf.logit(formula, data).fit(disp=False)
        return fit.params["x1"], fit.bse["x1"]

    absorbed = f"feglm(y ~ {NUMBERS} | a + b, d, 'binomial', vcov = 'iid')"
    peers = {
        "glum": InPython(partial(with_glum, formula, data), "glum"),
        "fixest": InR(f"unlist(coeftable({absorbed})['x1', 1:2])", FIXEST, "fixest"),
        "statsmodels": InPython(with_statsmodels, "statsmodels"),
        "R": InR(f"coef(summary(glm({formula}, binomial, d)))['x1', 1:2]"),
    }
    title = "logistic with standard errors: 1,000,000 rows, 71 columns"
    return Benchmark(
        title, data, partial(with_lmkit, formula, data), peers, {"fastest": 3}, rtol=1e-3
    )


def digits():
    """The methods differ, so there is no answer to compare."""
    data = lk.load("digits_train")

    def ours():
        lk.discriminant("digit ~ .", data).glance()
        return []

    def with_scikit_learn():
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.model_selection import TunedThresholdClassifierCV

        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        TunedThresholdClassifierCV(lda).fit(data.drop(columns="digit"), data.digit)
        return []

    peers = {
        "scikit-learn": InPython(with_scikit_learn, "sklearn"),
        "MASS": InR("MASS::lda(digit ~ ., d, CV = TRUE); NULL", package="MASS"),
    }
    title = "the digits: fit, shrinkage, cut and leave-one-out error"
    return Benchmark(title, data, ours, peers, {"scikit-learn": 20, "MASS": 3})


def comparison(factors):
    data = simulated(a=50, b=12)
    folds = np.random.default_rng(3).integers(10, size=len(data))
    numbers = NUMBERS.split(" + ")
    choices = (
        [numbers, [*numbers, "a"], [*numbers, "a", "b"]]
        if factors
        else [numbers[:3], numbers[:6], numbers]
    )

    def ours():
        fits = [lk.lm("y ~ " + " + ".join(names), data) for names in choices]
        return lk.compare(*fits, cv=folds).table.rmse

    def with_scikit_learn():
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import LinearRegression
        from sklearn.model_selection import PredefinedSplit, cross_val_predict
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder

        scores = []
        for names in choices:
            coded = (OneHotEncoder(drop="first"), [name for name in names if name not in numbers])
            model = make_pipeline(
                make_column_transformer(coded, remainder="passthrough"), LinearRegression()
            )
            predicted = cross_val_predict(model, data[names], data.y, cv=PredefinedSplit(folds))
            scores.append(np.sqrt(np.mean((predicted - data.y) ** 2)))
        return scores

    title = f"ten-fold comparison of three lm fits: 1,000,000 rows{', two factors' * factors}"
    peers = {"scikit-learn": InPython(with_scikit_learn, "sklearn")}
    return Benchmark(title, data, ours, peers, {"scikit-learn": 10}, rtol=1e-4)


BENCHMARKS = {
    "logistic": logistic,
    "digits": digits,
    "compare-numbers": partial(comparison, False),
    "compare-factors": partial(comparison, True),
}
