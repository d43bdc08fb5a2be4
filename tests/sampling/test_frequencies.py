"""Frequency weights and binomial trials, held to the table of repeated rows."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")


@pytest.fixture
def counted(rng):
    data = pd.DataFrame(rng.normal(size=(90, 2)), columns=["x", "z"])
    data["a"], data["g"] = rng.choice(list("pqr"), 90), rng.integers(12, size=90)
    data["w"], data["y"] = rng.integers(0, 6, 90), data.x + data.g % 3 + rng.normal(size=90)
    data["p"], data["k"] = data.z + rng.normal(size=90), rng.poisson(np.exp(0.3 * data.y))
    data.loc[0, ["g", "w"]] = 99, 3  # one row, but not a singleton
    data.loc[5, "x"] = np.nan
    return data.assign(o=np.digitize(data.y, [0, 2]))


def collect_results(fit):
    results = [fit.tidy(), fit.glance(), lk.evaluate(fit, cv=3).table]
    if hasattr(fit, "coef") and fit.strength is None:
        checks = lk.check(fit).table.filter(regex="^(?!autocorrelation|serial)", axis=0)
        results += [checks, lk.anova(fit, type=2)]
    return [table.select_dtypes("number") for table in results]


@pytest.mark.parametrize(
    ("call", "formula", "options"),
    [
        (lk.lm, "y ~ ns(x, 3) + scale(z)", {}),
        (lk.lm, "y ~ x + a", {"vcov": "HC3"}),
        (lk.lm, "y ~ x + a", {"cluster": "g"}),
        (lk.lm, "y ~ x + a | g", {}),
        (lk.lm, "y ~ x + z + a", {"penalty": "lasso", "cv": 3}),
        (lk.iv, "y ~ x | p ~ z", {}),
        (lk.glm, "k ~ x + a", {"family": "poisson", "cluster": "g"}),
        (lk.glm, "y ~ x", {"family": "gaussian"}),
        (lk.glm, "I(y > 1) ~ x", {"family": "binomial"}),
        (lk.multinom, "o ~ x", {"vcov": "HC1"}),
        (lk.lmer, "y ~ x + (1 | g)", {}),
        (lk.tree, "y ~ x + a", {"cp": "auto"}),
    ],
)
def test_results_equal_those_of_repeated_rows(counted, call, formula, options):
    fit = call(formula, counted, weights="w", weight_type="frequency", **options)
    repeated = call(formula, counted.loc[counted.index.repeat(counted.w)], **options)
    for actual, expected in zip(collect_results(fit), collect_results(repeated), strict=True):
        assert_close(actual, expected, 1e-5, 1e-8)
    assert fit.predict().index.equals(counted.index)


def test_summary_influence_and_test_scores_equal_those_of_repeated_rows(counted):
    rows = counted.loc[counted.index.repeat(counted.w)]
    fit, repeated = (
        lk.lm("y ~ z + a", counted, weights="w", weight_type="frequency"),
        lk.lm("y ~ z + a", rows),
    )
    actual, expected = (
        str(m.summary()).split("Residuals:")[1].split("Notes:")[0] for m in (fit, repeated)
    )
    assert actual == expected
    assert_close(fit.to_statsmodels().pvalues, repeated.tidy().p_value)
    assert_close(lk.influence(fit), lk.influence(repeated).groupby(level=0).first())
    assert_close(lk.evaluate(fit, test=counted).table, lk.evaluate(repeated, test=rows).table)
    assert_close(lk.importance(fit).table, lk.importance(repeated).table)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 10**7])
def test_counts_of_any_size_are_split_and_resampled(rng, scale):
    """Holding out whole cells of a saturated model would leave them with no estimate."""
    table = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "n": 400 * scale})
    table["yes"] = rng.binomial(table.n, [0.2, 0.5, 0.7, 0.3])
    long = pd.concat([table.assign(y=1, n=table.yes), table.assign(y=0, n=table.n - table.yes)])
    fits = [
        lk.glm("cbind(yes, n - yes) ~ a * b", table, family="binomial"),
        lk.glm("yes / n ~ a * b", table, family="binomial", weights="n"),
        lk.glm("y ~ a * b", long, family="binomial", weights="n"),
    ]
    share = table.yes / table.n
    for fit in fits:
        result = lk.compare({"full": fit, "additive": fit.update(". ~ a + b")})
        scores = result.table.loc["full"]
        assert result.best == "full"
        brier = scores.brier if "brier" in scores else scores.rmse**2
        assert brier == pytest.approx((share * (1 - share)).mean(), rel=0.01)
        assert_close(lk.bootstrap(fit, n=100).table.std_error, fit.se, 0.25)


def test_bootstrap_draws_individuals_of_an_ordinal_table(rng):
    x, rating = np.divmod(np.arange(24), 3)
    data = {"x": x, "rating": rating, "count": rng.integers(200, 400, 24)}
    fit = lk.ordinal("rating ~ x", data, weights="count")
    assert_close(lk.bootstrap(fit, n=100).table.std_error, fit.se, 0.25)


def test_overdispersed_trials_are_resampled_by_row(rng):
    data = {"yes": rng.binomial(100, rng.beta(2, 2, 60))}
    fit = lk.glm("cbind(yes, 100 - yes) ~ 1", data, family="quasibinomial")
    assert_close(lk.bootstrap(fit, n=100).table.std_error, fit.se, 0.25)
