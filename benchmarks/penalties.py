"""The lasso and the ridge with ten folds, wide data, best subsets and the bootstrap."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Benchmark, InPython, InR

import lmkit as lk


def sparse_truth(rows, numbers, factors=False):
    rng = np.random.default_rng(11)
    x = rng.normal(size=(rows, numbers)) + 0.5 * rng.normal(size=(rows, 1))
    d, eta = pd.DataFrame(x).add_prefix("x"), x[:, :6] @ [1, -1, 0.5, -0.5, 0.3, 0.1]
    extra = {}
    for name, count in (("f", 50), ("g", 12)) if factors else ():
        codes = rng.integers(count, size=rows)
        extra[name] = pd.Categorical.from_codes(codes, [f"{name}{i:02}" for i in range(count)])
        eta = eta + (codes % 4 == 0) * 0.5
    return pd.concat([d, pd.DataFrame(extra | {"y": eta + rng.logistic(size=rows)})], axis=1)


def lasso(rows, numbers, target, factors=False, family="gaussian"):
    data = sparse_truth(rows, numbers, factors)
    if family != "gaussian":
        data["y"] = (data.y > 0) * 1 + (data.y > 2) * (family == "multinomial")
    call = {"gaussian": lk.lm, "multinomial": lk.multinom}.get(
        family, partial(lk.glm, family=family)
    )

    def with_lmkit():
        return call("y ~ .", data, penalty="lasso").path.deviance.min()

    def with_sklearn():
        from sklearn.linear_model import LassoCV
        from sklearn.preprocessing import scale

        x = scale(pd.get_dummies(data.drop(columns="y"), drop_first=True, dtype=float))
        return LassoCV(cv=10).fit(x, data.y).mse_path_.mean(axis=1).min()

    x = "model.matrix(y ~ ., d)[, -1]" if factors else "as.matrix(d[-ncol(d)])"
    work = f"min(cv.glmnet({x}, d$y, family = '{family}')$cvm)"
    peers = {"glmnet": InR(work, "library(glmnet)", "glmnet")}
    if family == "gaussian":
        peers["scikit-learn"] = InPython(with_sklearn, "sklearn")
    title = f"{family} lasso: {rows:,} rows, {numbers:,} numbers{', two factors' * factors}"
    return Benchmark(
        title, data, with_lmkit, peers if rows < 10**6 else {}, {"fastest": target}, rtol=0.15
    )


def wide(kind, numbers=9000):
    data = sparse_truth(100, numbers)
    data["y"] = data.y if kind == "ridge" else (data.y > 0) * 1.0
    call = partial(lk.lm, penalty="ridge") if kind == "ridge" else getattr(lk, kind)

    def with_sklearn():
        from sklearn.linear_model import RidgeCV

        RidgeCV().fit(data.drop(columns="y"), data.y)
        return ()

    peers = {"RidgeCV": InPython(with_sklearn, "sklearn")}
    return Benchmark(
        f"{kind}: 100 rows, {numbers:,} numbers", data, lambda: call("y ~ .", data).nobs, peers
    )


def reading(numbers=9000):
    data = sparse_truth(100, numbers)
    return Benchmark(
        f"only reading 100 rows of {numbers:,} numbers",
        data,
        lambda: lk.model_matrix("y ~ .", data).shape,
        {},
    )


def subsets(numbers):
    data = sparse_truth(263, numbers)

    def with_lmkit():
        return len(lk.select(lk.lm("y ~ .", data), direction="exhaustive", criterion="bic").terms)

    work = f"which.min(summary(regsubsets(y ~ ., d, nvmax = {numbers}))$bic)"
    return Benchmark(
        f"best subsets of {numbers} terms",
        data,
        with_lmkit,
        {"leaps": InR(work, "library(leaps)", "leaps")},
    )


def bootstrap(rows):
    data = sparse_truth(rows, 6)

    def with_lmkit():
        return lk.bootstrap(lk.lm("y ~ .", data)).table.std_error["x0"]

    work = "sd(boot(d, function(d, i) coef(lm(y ~ ., d[i, ])), 2000)$t[, 2])"
    peers = {"boot": InR(work, "library(boot)", "boot")}
    return Benchmark(
        f"2,000 resamples of {rows:,} rows", data, with_lmkit, peers, {"boot": 10}, rtol=0.1
    )


BENCHMARKS = {
    "lasso factors": partial(lasso, 200_000, 10, 10, factors=True),
    "lasso numbers": partial(lasso, 200_000, 70, 10),
    "logistic factors": partial(lasso, 200_000, 10, 3, factors=True, family="binomial"),
    "logistic numbers": partial(lasso, 200_000, 70, 3, family="binomial"),
    "lasso wide": partial(lasso, 200, 9000, 1.5),
    "logistic wide": partial(lasso, 200, 9000, 1.5, family="binomial"),
    "lasso small": partial(lasso, 300, 20, 2),
    "logistic small": partial(lasso, 300, 20, 2, family="binomial"),
    "classes": partial(lasso, 3000, 20, 2, family="multinomial"),
    "ridge wide": partial(wide, "ridge"),
    "discriminant wide": partial(wide, "discriminant"),
    "reading wide": reading,
    "subsets 19": partial(subsets, 19),
    "subsets 30": partial(subsets, 30),
    "bootstrap 60": partial(bootstrap, 60),
    "bootstrap 10,000": partial(bootstrap, 10_000),
    "tenfold rows": partial(lasso, 2_000_000, 10, 10, factors=True),
    "tenfold ridge": partial(wide, "ridge", 90_000),
    "tenfold discriminant": partial(wide, "discriminant", 90_000),
}
