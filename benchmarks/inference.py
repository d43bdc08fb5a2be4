"""What follows the fit. Every time includes the fit, since models keep what they have computed."""

from functools import partial

from fitting import FIXEST, NUMBERS, simulated
from harness import Benchmark, InPython, InR

import lmkit as lk


def setting(size):
    """The title, data, formula and target."""
    if size == "cars":
        return "the 60 cars", lk.load("cars"), "Fuel ~ Weight + Type", 1
    if size == "numbers":
        return "1,000,000 rows, 10 numbers", simulated(), f"y ~ {NUMBERS}", 5
    title = "1,000,000 rows, 10 numbers, factors of 50 and 12 levels"
    return title, simulated(a=50, b=12), f"y ~ {NUMBERS} + a + b", 5


def ols(formula, data, **options):
    import statsmodels.formula.api as smf

    return smf.ols(formula, data).fit(**options)


def benchmark(verb, size, ours, in_statsmodels, in_r):
    title, data, formula, target = setting(size)
    peers = {
        "statsmodels": InPython(partial(in_statsmodels, formula, data), "statsmodels"),
        "R": InR(f"m <- lm({formula}, d); {in_r}", package="sandwich"),
    }
    return Benchmark(
        f"{verb}: {title}", data, partial(ours, formula, data), peers, {"fastest": target}
    )


def anova(size):
    def in_statsmodels(formula, data):
        from statsmodels.stats.anova import anova_lm

        return anova_lm(ols(formula, data)).sum_sq.iloc[-1]

    def ours(formula, data):
        return lk.anova(lk.lm(formula, data)).sum_sq.iloc[-1]

    return benchmark("anova", size, ours, in_statsmodels, "tail(anova(m)$`Sum Sq`, 1)")


def influence(size):
    def in_statsmodels(formula, data):
        # Its DFBETAS and studentised residuals refit once a row, so it is spared them.
        found = ols(formula, data).get_influence()
        return found.cooks_distance[0][0]

    def ours(formula, data):
        return lk.influence(lk.lm(formula, data)).iat[0, 3]

    in_r = (
        "i <- lm.influence(m); rstandard(m, i); rstudent(m, i); dffits(m, i); dfbetas(m, i); "
        "cooks.distance(m, i)[1]"
    )
    return benchmark("influence", size, ours, in_statsmodels, in_r)


def hc3(size):
    return benchmark(
        "HC3",
        size,
        lambda formula, data: lk.lm(formula, data, vcov="HC3").se.iloc[0],
        lambda formula, data: ols(formula, data, cov_type="HC3").bse.iloc[0],
        "sqrt(sandwich::vcovHC(m)[1, 1])",
    )


def clustered(factors):
    data, start = simulated(a=50, b=12, firm=10_000), f"y ~ {NUMBERS}"
    formula, absorbed = (f"{start} + a + b", f"{start} | a + b") if factors else (start, start)
    title = f"10,000 clusters: 1,000,000 rows, 10 numbers{', two factors' * factors}"
    peers = {"fixest": InR(f"se(feols({absorbed}, d, cluster = ~firm))['x1']", FIXEST, "fixest")}
    return Benchmark(
        title, data, lambda: lk.lm(formula, data, cluster="firm").se["x1"], peers, {"fixest": 4}
    )


def few_clusters(family):
    """clubSandwich forms the square of each cluster, so it could not take more rows."""
    data, formula = simulated(10_000, firm=20), f"y ~ {NUMBERS}"
    options = {"family": family} if family else {}
    data = data.assign(y=(data.y > data.y.median()) * 1.0) if family else data
    fit = f"glm({formula}, {family}, d)" if family else f"lm({formula}, d)"
    work = f"unlist(clubSandwich::coef_test({fit}, 'CR2', cluster = d$firm)[2, c('SE', 'df_Satt')])"

    def ours():
        table = (lk.glm if family else lk.lm)(formula, data, cluster="firm", **options).tidy()
        return table.loc["x0", ["std_error", "df"]]

    title = f"CR2 for {family or 'lm'}: 20 clusters, 10,000 rows, 10 numbers"
    peers = {"clubSandwich": InR(work, package="clubSandwich")}
    return Benchmark(title, data, ours, peers, {"fastest": 2}, rtol=1e-4)


def average_effects(rows):
    data, formula = simulated(rows, a=5), f"y ~ {NUMBERS} + a"
    data = data.assign(y=(data.y > data.y.median()) * 1.0)
    work = (
        f"subset(marginaleffects::avg_slopes(glm({formula}, binomial, d)), term == 'x0')$estimate"
    )

    def ours():
        return lk.effects(lk.glm(formula, data, family="binomial")).slopes.estimate[0]

    peers = {"marginaleffects": InR(work, package="marginaleffects")}
    title = f"every average effect of a logistic model: {rows:,} rows"
    return Benchmark(title, data, ours, peers, {"fastest": 2}, rtol=1e-3)


BENCHMARKS = {
    f"{make.__name__}-{size}": partial(make, size)
    for make in (anova, influence, hc3)
    for size in ("cars", "numbers", "factors")
} | {
    "clustered-numbers": partial(clustered, False),
    "clustered-factors": partial(clustered, True),
    "cr2-lm": partial(few_clusters, None),
    "cr2-logistic": partial(few_clusters, "binomial"),
    "average-effects-small": partial(average_effects, 400),
    "average-effects-large": partial(average_effects, 100_000),
}
