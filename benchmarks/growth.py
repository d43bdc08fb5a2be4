"""How time and memory grow at ten times the rows, terms, levels, classes or groups.

python benchmarks/growth.py [rows] [terms] [levels] [classes] [groups] [columns]
"""

import sys
import time
import tracemalloc

import numpy as np
from fitting import simulated

import lmkit as lk


def classes(count):
    data = simulated(20_000, a=count)
    return data.assign(x0=data.x0 + data.a.cat.codes / 5)


def rows(count):
    return simulated(count, a=50, b=12)


def terms(count):
    return simulated(20_000, count)


def levels(count):
    return simulated(200_000, 3, a=count, b=4)


def groups(count):
    """Ten rows in each."""
    data = simulated(10 * count, 3, a=count, b=12)
    return data.assign(y=data.y + np.sin(data.a.cat.codes))


def columns(count):
    return simulated(100, count)


def summary(function, formula, **options):
    return lambda data: str(function(formula, data, **options).summary())


LINEAR, TREE = summary(lk.lm, "y ~ ."), summary(lk.tree, "y ~ .", cv=0)
LOGISTIC = summary(
    lk.glm, "I(y > median(y)) ~ .", family="binomial", penalty="ridge", strength=1e-6
)
GRADES = "cut(y + 9 * sin(x9 * 99), c(-Inf, -6, -2, 2, 6, Inf))"
COUNTS = "round(exp(y / 4 + sin(x9 * 9))) ~ ."
WORK = [
    ("lm", rows, 1_000_000, LINEAR),
    ("HC3", rows, 300_000, lambda d: lk.lm("y ~ .", d, vcov="HC3").se),
    ("check", rows, 100_000, lambda d: lk.check(lk.lm("y ~ .", d))),
    ("logistic", rows, 300_000, lambda d: lk.glm("I(y > -1) ~ .", d, family="binomial").se),
    ("discriminant", rows, 100_000, summary(lk.discriminant, "I(y > -1) ~ .")),
    ("ten folds of lm", rows, 300_000, lambda d: lk.evaluate(lk.lm("y ~ .", d)).rmse),
    ("knn", rows, 30_000, lambda d: lk.knn("y ~ x0 + x1 + b", d, k=15).predict(d)),
    ("tree", rows, 200_000, TREE),
    ("multinom", rows, 100_000, summary(lk.multinom, f"{GRADES} ~ .")),
    ("ordinal", rows, 200_000, summary(lk.ordinal, f"{GRADES} ~ .")),
    ("neg. binomial", rows, 200_000, summary(lk.glm, COUNTS, family="negative_binomial")),
    ("iv", rows, 300_000, summary(lk.iv, "y ~ x0 + a | x1 ~ I(x1 + x2)")),
    ("lasso", rows, 200_000, summary(lk.lm, "y ~ .", penalty="lasso")),
    ("CR2", rows, 100_000, summary(lk.lm, "y ~ x0 + x1 + a", cluster="b")),
    ("effects", rows, 100_000, lambda d: str(lk.effects(lk.lm("y ~ .", d)))),
    ("importance", rows, 30_000, lambda d: lk.importance(lk.lm("y ~ .", d))),
    ("bootstrap", rows, 10_000, lambda d: lk.bootstrap(lk.lm("y ~ x0 + b", d), n=200)),
    ("absorbed", groups, 50_000, summary(lk.lm, "y ~ x0 + x1 | a + b", cluster="a")),
    ("lmer", groups, 50_000, summary(lk.lmer, "y ~ x0 + x1 + (x0 | a)")),
    ("glmer", groups, 5_000, summary(lk.glmer, "I(y > 0) ~ x0 + (1 | a)", family="binomial")),
    ("lasso", columns, 3_000, summary(lk.lm, "y ~ .", penalty="lasso")),
    ("lm", terms, 100, LINEAR),
    ("lasso", terms, 50, summary(lk.lm, "y ~ .", penalty="lasso")),
    ("multinom", classes, 5, summary(lk.multinom, "a ~ .")),
    ("logistic", terms, 50, LOGISTIC),
    ("check", terms, 30, lambda d: lk.check(lk.lm("y ~ .", d))),
    ("step", terms, 20, lambda d: lk.step(lk.lm("y ~ .", d))),
    ("tree", terms, 100, TREE),
    ("lm", levels, 200, LINEAR),
    ("logistic", levels, 100, LOGISTIC),
    ("effects", levels, 20, lambda d: lk.effects(lk.lm("y ~ .", d[:20_000]), "a").pairs),
    ("tree", levels, 1000, TREE),
    ("tree of classes", levels, 1000, summary(lk.tree, "b ~ .", cv=0)),
    ("discriminant", classes, 30, summary(lk.discriminant, "a ~ .")),
    ("knn", classes, 30, summary(lk.knn, "a ~ x0 + x1")),
    ("tree", classes, 30, summary(lk.tree, "a ~ .", cv=0)),
    (
        "evaluate",
        classes,
        30,
        lambda d: str(lk.evaluate(lk.knn("a ~ x0", d, k=5), test=d[::2].assign(x0=d.x0 + 1e-3))),
    ),
]


def measure(work, data):
    start = time.perf_counter()
    work(data)
    seconds = time.perf_counter() - start
    tracemalloc.start()
    work(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


for name, make, size, work in WORK:
    if sys.argv[1:] and make.__name__ not in sys.argv[1:]:
        continue
    work(make(size))  # imports and compiles
    (t, m), (t10, m10) = (measure(work, make(n)) for n in (size, 10 * size))
    growth = f"{t10:5.2f} s ({t10 / t:5.1f}x), {m10 / 1e6:4.0f} MB ({m10 / m:4.1f}x)"
    print(f"{name:16}{10 * size:12,} {make.__name__:8} {growth}", flush=True)
