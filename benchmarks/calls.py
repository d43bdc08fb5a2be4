"""Every public call and command, small and large, from pandas and Polars, beside R.

The other benchmarks have the fastest peers in Python. No answers are compared here.
"""

import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
from harness import Benchmark, InPython, InR, rscript_with
from large import FOLDER
from sklearn.linear_model import Ridge

import lmkit as lk

matplotlib.use("Agg")

NUMBERS = "age + log(income) + hours"
TERMS = f"{NUMBERS} + region + job"
SIZES = {"small": 400, "large": 100_000}


def survey(rows):
    rng = np.random.default_rng(9)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows) * 1.0,
            "income": rng.lognormal(10, 0.7, rows),
            "hours": rng.gamma(9, 4, rows),
            "region": pd.Categorical(rng.choice([f"r{i}" for i in range(8)], rows)),
            "job": rng.choice([f"j{i:02}" for i in range(15)], rows),
        }
    )
    signal = data.age / 40 + np.log(data.income) - 11 + (data.region == "r2") - data.hours / 90
    data["y"] = signal + rng.normal(size=rows)
    data["visits"] = rng.poisson(np.exp(signal / 2)) * 1.0
    data["town"] = rng.integers(0, rows // 20, rows)
    data["y"] += rng.normal(size=rows)[data.town] / 2
    data["offer"] = data.hours + rng.normal(0, 10, rows)
    data["grade"] = pd.cut(data.y, [-99, -1, 0, 1, 99], labels=list("dcba"))
    return data.assign(owner=np.where(data.y > 0, "yes", "no"))


def folds(fit, predict="predict(g, d[k == i, ])"):
    """R's code for ten folds."""
    return (
        f"k <- sample(nrow(d)) %% 10; for (i in 0:9) {{ t <- d[k != i, ]; g <- {fit}; {predict} }}"
    )


def summary(fit, formula, **options):
    return lambda d, f: str(fit(formula, d, **options).summary())


def saved(fit):
    fit.save(FOLDER / "fit.lmkit")
    return lk.load_model(FOLDER / "fit.lmkit")


def drawn(picture):
    picture.figure.savefig(io.BytesIO(), format="png", dpi=100)
    matplotlib.pyplot.close("all")


def png(code):
    return f"png(tempfile(), 920, 720); {code}; dev.off()"


# Each has lmkit's call, given the data and its lm, and then R's, given d and f.
CALLS = {
    "lm": (lambda d, f: str(lk.lm(f.formula, d).summary()), "print(summary(lm(formula(f), d)))"),
    "summary": (lambda d, f: str(f.summary()), "print(summary(f))"),
    "update": (lambda d, f: f.update(". ~ . - hours"), "update(f, . ~ . - hours)"),
    "predict": (lambda d, f: f.predict(d), "predict(f, d)"),
    "intervals": (
        lambda d, f: f.predict(d, interval="prediction"),
        "predict(f, d, interval = 'p')",
    ),
    "confint": (lambda d, f: f.confint(), "confint(f)"),
    "pickle": (lambda d, f: pickle.loads(pickle.dumps(f)), "unserialize(serialize(f, NULL))"),
    "plot-fit": (lambda d, f: drawn(f.plot()), png("par(mfrow = c(2, 2)); plot(f)")),
    "plot-data": (
        lambda d, f: drawn(lk.plot("y ~ hours", d)),
        png("plot(y ~ hours, d); lines(lowess(d$hours, d$y))"),
    ),
    "describe": (lambda d, f: str(lk.describe(d)), "print(summary(d))"),
    "split": (
        lambda d, f: lk.split(d, 0.7, seed=1),
        "k <- sort(sample(nrow(d), 0.7 * nrow(d))); list(d[k, ], d[-k, ])",
    ),
    "model_matrix": (lambda d, f: lk.model_matrix(f.formula, d), "model.matrix(formula(f), d)"),
    "anova": (lambda d, f: lk.anova(f), "anova(f)"),
    "anova-2": (lambda d, f: lk.anova(f, type=2), "car::Anova(f)"),
    "drop1": (lambda d, f: lk.drop1(f), "drop1(f, test = 'F')"),
    "add1": (
        lambda d, f: lk.add1(f, "~ . + visits + age:region"),
        "add1(f, ~ . + visits + age:region, test = 'F')",
    ),
    "step": (lambda d, f: lk.step(f), "step(f, trace = 0)"),
    "vif": (lambda d, f: lk.vif(f), "car::vif(f)"),
    "test": (lambda d, f: f.test("age = hours"), "car::linearHypothesis(f, 'age = hours')"),
    "influence": (
        lambda d, f: lk.influence(f.update()),
        "g <- update(f); h <- lm.influence(g, FALSE);"
        "cbind(rstandard(g, h), rstudent(g, h), cooks.distance(g, h), dffits(g, h))",
    ),
    "effects": (
        lambda d, f: lk.effects(f, "region").pairs,
        "summary(pairs(emmeans::emmeans(f, 'region')))",
    ),
    "poisson": (
        lambda d, f: str(lk.glm(f"visits ~ {TERMS}", d, family="poisson").summary()),
        f"print(summary(glm(visits ~ {TERMS}, poisson, d)))",
    ),
    "discriminant": (
        lambda d, f: lk.discriminant(f"owner ~ {TERMS}", d).predict(d),
        f"predict(MASS::lda(owner ~ {TERMS}, d), d)",
    ),
    "tree": (
        lambda d, f: str(lk.tree(f"owner ~ {TERMS}", d).summary()),
        f"t <- rpart::rpart(owner ~ {TERMS}, d); print(t); rpart::printcp(t)",
    ),
    "tidy": (lambda d, f: (f.tidy(), f.glance()), "broom::tidy(f); broom::glance(f)"),
    "augment": (lambda d, f: f.update().augment(), "broom::augment(update(f))"),
    "terms": (lambda d, f: f.predict(d, type="terms"), "predict(f, d, type = 'terms')"),
    "check": (
        lambda d, f: str(lk.check(f.update())),
        "g <- update(f); lmtest::resettest(g); lmtest::bptest(g); car::outlierTest(g); car::vif(g)",
    ),
    "slopes": (lambda d, f: str(lk.effects(f)), "print(marginaleffects::avg_slopes(f))"),
    "evaluate": (lambda d, f: str(lk.evaluate(f)), folds("lm(formula(f), t)")),
    "compare": (
        lambda d, f: str(lk.compare(f, f.update(". ~ . - job"))),
        folds("lm(formula(f), t)") + ";" + folds("lm(update(formula(f), . ~ . - job), t)"),
    ),
    "select": (
        lambda d, f: lk.select(f, criterion="bic"),
        "step(lm(y ~ 1, d), formula(f), direction = 'forward', k = log(nrow(d)), trace = 0)",
    ),
    "importance": (
        lambda d, f: str(lk.importance(f)),
        folds(
            "lm(formula(f), t)",
            "for (v in all.vars(formula(f))) "
            "{ s <- d[k == i, ]; s[[v]] <- sample(s[[v]]); predict(g, s) }",
        ),
    ),
    "bootstrap": (
        lambda d, f: lk.bootstrap(f, lambda m: m.r_squared, n=100),
        "boot::boot(d, function(d, i) summary(lm(formula(f), d[i, ]))$r.squared, 200)",
    ),
    "table": (lambda d, f: str(lk.table(f, f)), "print(fixest::etable(g, g))"),
    "save": (lambda d, f: saved(f), "p <- tempfile(); saveRDS(f, p); readRDS(p)"),
    "report": (lambda d, f: lk.report(f, path=FOLDER / "report.html"), None),
    "to_statsmodels": (lambda d, f: f.to_statsmodels(), None),
    "to_sklearn": (lambda d, f: f.to_sklearn().fit(d, d["y"]), "update(f)"),
    "from_sklearn": (lambda d, f: lk.from_sklearn(f.formula, d, Ridge()).predict(d), None),
    "profile": (
        lambda d, f: lk.glm("visits ~ age + hours", d, family="poisson").confint(),
        "suppressMessages(confint(glm(visits ~ age + hours, poisson, d)))",
    ),
    "clusters": (
        summary(lk.lm, f"y ~ {TERMS}", cluster="town", vcov="HC1"),
        f"print(fixest::feols(y ~ {TERMS}, d, ~town))",
    ),
    "absorbed": (
        summary(lk.lm, f"y ~ {NUMBERS} | town + job"),
        f"print(fixest::feols(y ~ {NUMBERS} | town + job, d))",
    ),
    "iv": (
        summary(lk.iv, "y ~ age + region | hours ~ offer"),
        "print(fixest::feols(y ~ age + region | hours ~ offer, d))",
    ),
    "negative-binomial": (
        summary(lk.glm, f"I(visits^2) ~ {TERMS}", family="negative_binomial"),
        f"print(fixest::fenegbin(I(visits^2) ~ {TERMS}, d))",
    ),
    "multinom": (
        summary(lk.multinom, f"grade ~ {NUMBERS} + region"),
        f"print(summary(nnet::multinom(grade ~ {NUMBERS} + region, d)))",
    ),
    "ordinal": (
        summary(lk.ordinal, f"grade ~ {TERMS}"),
        f"print(summary(ordinal::clm(grade ~ {TERMS}, data = d)))",
    ),
    "lmer": (
        summary(lk.lmer, f"y ~ {TERMS} + (1 | town)"),
        f"print(summary(lme4::lmer(y ~ {TERMS} + (1 | town), d)))",
    ),
    "glmer": (
        summary(lk.glmer, "visits ~ scale(age) + (1 | town)", family="poisson"),
        "print(summary(lme4::glmer(visits ~ scale(age) + (1 | town), d, poisson)))",
    ),
    "lasso": (
        summary(lk.lm, f"y ~ {TERMS}", penalty="lasso"),
        "print(glmnet::cv.glmnet(model.matrix(formula(f), d), d$y))",
    ),
    "knn": (
        lambda d, f: lk.knn(f"owner ~ {NUMBERS}", d, k=9).predict(d),
        f"x <- scale(model.matrix(~ 0 + {NUMBERS}, d)); FNN::knn(x, x, d$owner, 9)",
    ),
}


def call(name, size):
    """The time from Polars is shown as a peer's, so above 1x it is the slower."""
    data, (ours, in_r) = survey(SIZES[size]), CALLS[name]

    def work(given):
        fit = lk.lm(f"y ~ {TERMS}", given)
        return lambda: [ours(given, fit)][:0]

    grades = {"grade": pl.Enum(data.grade.cat.categories)}
    peers = {"from Polars": InPython(work(pl.from_pandas(data).cast(grades)))}
    if in_r:
        package = next(iter(re.findall(r"(\w+)::", in_r)), "stats")
        setup = f"f <- lm(y ~ {TERMS}, d)" + "; g <- fixest::feols(formula(f), d)" * (
            name == "table"
        )
        peers["R"] = InR(f"{in_r}; NULL", setup, package)
    return Benchmark(f"{name}: {size}", data, work(data), peers)


# Each has the command's words before the file, and the call above whose R code does the same.
COMMANDS = {
    "describe": ([], "describe"),
    "glm": ([f"visits ~ {TERMS}", "--family", "poisson"], "poisson"),
    "iv": (["y ~ age + region | hours ~ offer"], "iv"),
    "multinom": ([f"grade ~ {NUMBERS} + region"], "multinom"),
    "ordinal": ([f"ordered(grade, levels = c('d', 'c', 'b', 'a')) ~ {TERMS}"], "ordinal"),
    "lmer": ([f"y ~ {TERMS} + (1 | town)"], "lmer"),
    "glmer": (["visits ~ scale(age) + (1 | town)", "--family", "poisson"], "glmer"),
    "discriminant": ([f"owner ~ {TERMS}"], "discriminant"),
    "knn": ([f"owner ~ {NUMBERS}", "--k", "9"], "knn"),
    "tree": ([f"owner ~ {TERMS}"], "tree"),
    "select": ([f"y ~ {TERMS}", "--criterion", "bic"], "select"),
    "compare": ([f"y ~ {TERMS}", f"y ~ {NUMBERS} + region"], "compare"),
    "predict": ([FOLDER / "fit.lmkit"], "predict"),
}


def run(*words):
    return lambda: [subprocess.run(words, check=True, capture_output=True)][:0]


def command(name, size):
    (words, twin), data = COMMANDS[name], survey(SIZES[size])
    data.to_csv(path := FOLDER / "survey.csv", index=False)
    saved(lk.lm(f"y ~ {TERMS}", data))
    in_r, peers = CALLS[twin][1], {}
    fit = f"f <- lm(y ~ {TERMS}, d);" * bool(re.search(r"\(f\b", in_r))
    if rscript := rscript_with(next(iter(re.findall(r"(\w+)::", in_r)), "stats")):
        script = f"d <- read.csv('{path}', stringsAsFactors = TRUE); {fit} {in_r}"
        peers["Rscript"] = InPython(run(rscript, "-e", script))
    ours = run(sys.executable, "-m", "lmkit", name, *words, path)
    return Benchmark(f"lmkit {name}: {size}", None, ours, peers)


def command_line(size):
    survey(SIZES[size]).to_csv(path := FOLDER / "survey.csv", index=False)

    script = (
        "from numpy import log; import pandas, statsmodels.formula.api as s;"
        f"print(s.ols('y ~ {TERMS}', pandas.read_csv('{path}')).fit().summary())"
    )
    peers = {
        "Rscript": InPython(run("Rscript", "-e", f"summary(lm(y ~ {TERMS}, read.csv('{path}')))")),
        "statsmodels": InPython(run(sys.executable, "-c", script)),
    }
    ours = run(sys.executable, "-m", "lmkit", "lm", f"y ~ {TERMS}", path)
    return Benchmark(f"lmkit lm: {size}", None, ours, peers, {"fastest": 1})


def first_use(name):
    """A script with nothing compiled on disk, beside one that needs no compiler."""

    def script(fit):
        call = f"lk.{fit}('Fuel ~ Weight + Type', lk.load('cars'))"
        program = f"import lmkit as lk; print({call}.summary())"
        empty = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=FOLDER)}
        subprocess.run(
            [sys.executable, "-c", program], env=os.environ | empty, check=True, capture_output=True
        )
        return []

    peers = {"lm": InPython(partial(script, "lm"))}
    return Benchmark(f"the first {name}", None, partial(script, name), peers, {"lm": 1 / 3})


def read(size):
    survey(SIZES[size]).to_csv(path := FOLDER / "survey.csv", index=False)
    peers = {"pandas": InPython(lambda: [pd.read_csv(path)][:0])}
    return Benchmark(f"read: {size}", None, lambda: [lk.read(path)][:0], peers, {"pandas": 1})


BENCHMARKS = {f"{name}/{size}": partial(call, name, size) for name in CALLS for size in SIZES}
BENCHMARKS |= {
    f"command-{name}/{size}": partial(command, name, size) for name in COMMANDS for size in SIZES
}
BENCHMARKS |= {
    f"{f.__name__}/{size}": partial(f, size) for f in (command_line, read) for size in SIZES
}
BENCHMARKS |= {f"first-use/{name}": partial(first_use, name) for name in ("tree", "knn")}
