"""Mixed models against brute force, at their edges, and in the verbs."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import lmkit as lk
from lmkit.errors import held_warnings
from lmkit.linalg import sparse_cholesky
from lmkit.models.mixed import optimiser
from tests.inference import mixed_simulations, simulations
from tests.reference import assert_close, r_data

SLEEP = "Reaction ~ Days + (Days | Subject)"


@pytest.fixture(scope="module")
def sleep():
    return r_data("sleepstudy")


@pytest.fixture(scope="module")
def fit(sleep):
    return lk.lmer(SLEEP, sleep)


@pytest.fixture
def crossed(rng):
    """Enough items for a dense tail, and classes within schools."""
    n = 900
    d = pd.DataFrame({"pupil": rng.integers(150, size=n), "item": rng.integers(70, size=n)})
    d = d.assign(school=d.pupil // 10, x=rng.normal(size=n), w=rng.uniform(0.5, 2, n))
    a, b, c, e = rng.normal(size=(4, 150))
    eta = a[d.pupil] + b[d.item] + c[d.school] + e[d.item] * d.x
    return d.assign(y=eta + rng.normal(size=n), n=rng.poisson(np.exp(eta / 2)))


@pytest.mark.parametrize("density", [0.02, 0.1, 0.6])
def test_the_sparse_factor(density, rng):
    rows, columns = np.nonzero(np.tril(rng.random((130, 130)) < density) | np.eye(130, dtype=bool))
    matrix = np.zeros((130, 130))
    matrix[rows, columns] = matrix[columns, rows] = rng.normal(size=len(rows)) + 40 * (
        rows == columns
    )
    pattern = sparse_cholesky.Pattern(130, rows.copy(), columns.copy())
    values = pattern.zeros()
    values[pattern.places] = matrix[rows, columns]
    factor, lines = pattern.factorised(values), rng.normal(size=(3, 130))
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert_close(factor.solve(lines) @ matrix, lines)
    assert_close(factor.inverse()[pattern.places], np.linalg.inv(matrix)[rows, columns])


def test_equals_generalised_least_squares_by_hand(crossed):
    d = crossed
    fit = lk.lmer("y ~ x + (1 | school/pupil) + (x | item)", d, weights="w", reml=False)
    assert fit.fit.training.structure.pattern.n_dense > 100
    sd, same = (
        fit.variances.set_index(["group", "term"]).sd,
        lambda g: np.equal.outer(*[g.to_numpy()] * 2),
    )
    x, (rho,) = np.c_[np.ones(len(d)), d.x], fit.correlations.correlation
    by_item = np.outer(sd["item"], sd["item"]) * [[1, rho], [rho, 1]]
    between = same(d.item) * (x @ by_item @ x.T) + same(d.school) * sd["school"].item() ** 2
    between += same(d.pupil) * sd["pupil:school"].item() ** 2
    whole = between + np.diag(fit.sigma**2 / d.w)
    covariance = np.linalg.inv(x.T @ np.linalg.solve(whole, x))
    coef = covariance @ x.T @ np.linalg.solve(whole, d.y)
    assert_close(fit.coef, coef)
    assert_close(fit.vcov, covariance)
    assert fit.loglik == pytest.approx(stats.multivariate_normal(x @ coef, whole).logpdf(d.y))
    assert_close(fit.fitted, x @ coef + between @ np.linalg.solve(whole, d.y - x @ coef))


def test_quadrature_reaches_the_integral():
    d = r_data("cbpp")
    fit = lk.glmer(
        "cbind(incidence, size - incidence) ~ period + (1 | herd)",
        d,
        family="binomial",
        quadrature=20,
    )
    eta, sd = fit.predict(groups=False, type="link"), fit.variances.sd.item()

    def likelihood(rows):
        def density(b):
            chances = stats.binom.pmf(
                rows.incidence, rows["size"], special.expit(eta[rows.index] + b)
            )
            return chances.prod() * stats.norm.pdf(b, scale=sd)

        return integrate.fixed_quad(np.vectorize(density), -7 * sd, 7 * sd, n=50)[0]

    total = sum(np.log(likelihood(rows)) for _, rows in d.groupby("herd"))
    assert fit.loglik == pytest.approx(total, abs=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(86400, 1.7e9), (1e-7, 0), (1e9, 0)])
def test_units_do_not_matter(scale, shift, fit, sleep):
    other = fit.update(
        data=sleep.assign(Days=sleep.Days * scale + shift, Reaction=sleep.Reaction / scale)
    )
    assert_close(other.fitted * scale, fit.fitted, 1e-7)
    columns = ["statistic", "df"]
    assert_close(other.tidy().loc["Days", columns], fit.tidy().loc["Days", columns], 1e-5)
    name = "sd_Days|Subject"
    assert_close(other.confint(name) * scale**2, fit.confint(name), 1e-4)


def test_units_do_not_matter_to_a_glmer(crossed):
    fit = lk.glmer("n ~ x + (1 | pupil) + (x | item)", crossed, family="poisson")
    other = fit.update(data=crossed.assign(x=crossed.x * 1e6 + 1e9))
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-7)
    assert other.se["x"] * 1e6 == pytest.approx(fit.se["x"], rel=1e-4)


@pytest.mark.parametrize("ratio", [30, 1e3, 1e4])
def test_groups_that_dwarf_the_noise(ratio, rng):
    y = ratio * rng.normal(size=(12, 1)) + rng.normal(size=(12, 5))
    fit = lk.lmer("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(60) // 5})
    within = y.var(axis=1, ddof=1).mean()
    assert_close(fit.variances.variance, [y.mean(axis=1).var(ddof=1) - within / 5, within], 1e-4)
    assert fit.tidy().df.item() == pytest.approx(11, rel=2e-3)


def test_a_variance_of_zero_is_exact():
    d = r_data("Dyestuff2")
    with pytest.warns(
        lk.FitWarning, match=r"variance of \(Intercept\) in Batch is zero.*'Yield ~ 1', by lm"
    ):
        fit = lk.lmer("Yield ~ 1 + (1 | Batch)", d)
    assert fit.variances.variance[0] == 0
    assert not fit.random_effects["Batch"].to_numpy().any()
    assert fit.confint().lower["sd_(Intercept)|Batch"] == 0
    assert_close(fit.se, lk.lm("Yield ~ 1", d).se)
    assert lk.anova(fit, lk.lm("Yield ~ 1", d)).p_value.iloc[1] == 1


def test_a_correlation_of_one_is_exact_and_its_simpler_formula_fits():
    with pytest.warns(
        lk.FitWarning, match=r"correlation of \(Intercept\) and log\(conc\) in Plant is -1"
    ):
        fit = lk.lmer("uptake ~ log(conc) + Type * Treatment + (log(conc) | Plant)", r_data("CO2"))
    assert fit.correlations.correlation.item() == -1
    with held_warnings():
        assert lk.lmer(fit.fit.training.troubles[0].split("'")[1], r_data("CO2")).correlations.empty


@pytest.mark.parametrize(
    "right", ["Worker + (1 | Worker)", "(Machine || Worker)", "(1 | Worker) + (1 | factor(Worker))"]
)
def test_variances_that_the_data_cannot_determine(right):
    with pytest.warns(lk.FitWarning, match=r"cannot determine the variances of \(1 \| Worker\)"):
        lk.lmer(f"score ~ {right}", r_data("Machines"))


def test_failure_to_converge_is_said(monkeypatch, sleep):
    monkeypatch.setattr(optimiser, "_MOST_SCORING", 0)
    monkeypatch.setattr(optimiser, "_MOST_NEWTON", 0)
    with pytest.warns(lk.FitWarning, match="did not converge"):
        fit = lk.lmer(SLEEP, sleep)
    assert not fit.converged
    assert "did not converge" in str(fit.summary())
    assert lk.check(fit).table.flagged["variances"]


def test_separation_spoils_only_its_own_coefficient():
    d = r_data("cbpp").assign(incidence=lambda d: d.incidence.where(d.period != "4", 0))
    with pytest.warns(lk.FitWarning, match="separation by period"):
        fit = lk.glmer(
            "cbind(incidence, size - incidence) ~ period + (1 | herd)", d, family="binomial"
        )
    rest = fit.update(subset="period != '4'")
    assert np.isnan(fit.se["period4"])
    assert_close(
        fit.tidy()[:3][["estimate", "std_error"]], rest.tidy()[["estimate", "std_error"]], 1e-4
    )


@pytest.mark.parametrize(
    ("call", "formula", "options", "words"),
    [
        (lk.lmer, "Reaction ~ Days", {}, "needs a random term"),
        (lk.lmer, "Reaction ~ Days | Subject", {}, "in parentheses"),
        (lk.lmer, "Reaction ~ (1 | Days:Subject)", {}, "180 random effects for 180 rows"),
        (lk.lmer, SLEEP, {"subset": "Days < 2"}, r"Try \(1 \| Subject\)"),
        (lk.lmer, SLEEP, {"subset": "Subject == '308'"}, "only one level"),
        (lk.lmer, "as.numeric(Subject) ~ Days + (1 | Subject)", {}, "hardly varies within"),
        (lk.lmer, "I(2 * Days) ~ Days + (1 | Subject)", {}, "perfectly"),
        (lk.lmer, "Reaction ~ (1 | Subjet)", {}, "Did you mean 'Subject'"),
        (lk.lmer, "Reaction ~ (factor(round(Reaction)) | Subject)", {}, "limit of 300"),
        (lk.lmer, SLEEP, {"reml": "no"}, "reml="),
        (lk.glmer, SLEEP, {"family": "gaussian"}, "Use lmer"),
        (lk.glmer, SLEEP, {"family": "poisson"}, "not whole numbers"),
        (
            lk.glmer,
            "Days ~ (Reaction | Subject)",
            {"family": "poisson", "quadrature": 5},
            "one column",
        ),
        (
            lk.glmer,
            "I(Days > 4) ~ Days + (1 | Subject)",
            {"family": "binomial"},
            "complete separation",
        ),
        (lk.glmer, "I(0 * Days) ~ (1 | Subject)", {"family": "poisson"}, "never varies"),
        (lk.glmer, "I(Days > 4) ~ (1 | Days)", {"family": "binomial"}, "has both outcomes"),
        (lk.lm, SLEEP, {}, r"Use lmer\('Reaction ~ Days \+ \(Days \| Subject\)', data\)"),
        (
            lk.lm,
            "Reaction ~ Days + Error(Subject/Days)",
            {},
            r"'Reaction ~ Days \+ \(1 \| Subject\)'",
        ),
        (lk.glm, SLEEP, {"family": "poisson"}, r"Use glmer\(.*family='poisson'\)"),
        (lk.tree, SLEEP, {}, "no random terms"),
    ],
)
def test_refusals(call, formula, options, words, sleep):
    with pytest.raises((lk.DataError, lk.FormulaError), match=words):
        call(formula, sleep, **options)


def test_too_many_crossed_levels_are_refused(rng, monkeypatch):
    monkeypatch.setattr(sparse_cholesky, "MOST_FILL", 10_000)
    d = pd.DataFrame({"a": rng.integers(2000, size=8000), "y": rng.normal(size=8000)})
    with pytest.raises(lk.DataError, match=r"a and b are crossed.*limit"):
        lk.lmer("y ~ (1 | a) + (1 | b)", d.assign(b=rng.integers(500, size=8000)))
    with held_warnings():
        nested = lk.lmer("y ~ (1 | b/a)", d.assign(b=d.a // 4))
    assert len(nested.fit.training.structure.pattern.rows) < 4500


@pytest.mark.parametrize("seed", range(8))
def test_a_few_events_all_in_one_arm(seed):
    d, rng = r_data("epil"), np.random.default_rng(seed)
    d["y"] = np.isin(np.arange(236), rng.choice(112, 1 + seed % 4)) * 1
    with held_warnings() as said:
        fit = lk.glmer("y ~ trt + (1 | subject)", d, family="poisson")
        plain = lk.glm("y ~ trt", d, family="poisson")
    assert "separation by trt" in said[0]
    assert plain.loglik - 1e-6 < fit.loglik < 0


def test_an_arm_with_one_outcome():
    """lme4 gives -64.0403 and 1.063."""
    d = r_data("bacteria").assign(y=lambda d: d.y.where(d.trt != "drug", "y"))
    with pytest.warns(lk.FitWarning, match="separation by trt"):
        fit = lk.glmer("y ~ trt + week + (1 | ID)", d, family="binomial")
    assert_close([fit.loglik, fit.variances.sd.item()], [-64.0403, 1.063], 1e-3)
    assert lk.check(fit).table.query("flagged").index.tolist() == ["separation"]
    assert lk.drop1(fit).p_value["trt"] < 0.01


def test_a_right_model_is_calibrated_in_its_binned_plot(rng):
    g, x = np.repeat(np.arange(1000), 4), rng.normal(size=4000)
    y = rng.random(4000) < special.expit(x / 2 + 1.2 * rng.normal(size=1000)[g])
    fit = lk.glmer("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, family="binomial", quadrature=9)
    means, residuals = fit.plot("binned").collections[1].get_offsets().T
    assert abs(np.polyfit(means, residuals, 1)[0]) < 0.1


def test_a_slope_that_repeats_another_is_named(fit):
    with pytest.warns(lk.FitWarning, match=r"I\(2 \* Days\) in .* repeats"):
        twice = fit.update("~ Days + (Days + I(2 * Days) | Subject)")
    assert_close(twice.confint().dropna(), fit.confint(), 1e-4)


def test_a_scope_takes_no_random_terms(fit):
    for verb in (lk.add1, lk.step):
        with pytest.raises(lk.FormulaError, match="give both fits to anova"):
            verb(fit, scope="~ . + (1 | Days)")


def test_folds_pass_over_a_factor_of_single_rows():
    d = r_data("epil").assign(row=range(236))
    fit = lk.glmer("y ~ lbase + (1 | row) + (1 | subject)", d, family="poisson")
    assert (lk.evaluate(fit, cv=3).folds.groupby(d.subject).nunique() == 1).all()


def test_missing_values_and_weights_of_zero_cost_their_rows(fit, sleep):
    d = sleep.assign(w=(sleep.Subject != "309") * 1.0)
    d.loc[3, "Subject"], d.loc[25, "Days"] = np.nan, np.nan
    found, expected = fit.update(data=d, weights="w"), fit.update(data=d.dropna().query("w > 0"))
    assert found.nobs == expected.nobs == 168
    assert_close(found.tidy(), expected.tidy(), 1e-5)
    assert_close(found.random_effects["Subject"], expected.random_effects["Subject"], 1e-5)


def test_predictions_for_seen_and_new_groups(fit):
    new = pd.DataFrame({"Days": 2, "Subject": [308, 999, None]})
    with pytest.warns(lk.FitWarning, match="never saw in row 1, so .* the population's"):
        found = fit.predict(new)
    own = fit.coef + fit.random_effects["Subject"].loc["308"]
    assert_close(found, [own @ [1, 2], fit.coef @ [1, 2], np.nan])
    assert_close(fit.predict(new, groups=False), [fit.coef @ [1, 2]] * 3)
    with pytest.warns(lk.FitWarning, match="no column for Subject"):
        assert fit.predict({"Days": [2]}).item() == pytest.approx(found[1])
    with pytest.raises(lk.DataError, match="groups=False"):
        fit.predict(new[:1], interval="confidence")
    ends = fit.predict({"Days": [0]}, groups=False, interval="confidence")
    assert_close(ends[["lower", "upper"]], fit.confint("(Intercept)"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . - Days", "Reaction ~ 1 + (Days | Subject)"),
        ("~ log1p(Days)", "Reaction ~ log1p(Days) + (Days | Subject)"),
        (". ~ .^2 - 1", "Reaction ~ Days - 1 + (Days | Subject)"),
        (". ~ . - (Days|Subject) + (Days || Subject)", "Reaction ~ Days + (Days || Subject)"),
        ("~ Days + (1 | Subject)", "Reaction ~ Days + (1 | Subject)"),
    ],
)
def test_update(change, expected, fit):
    with held_warnings():
        assert fit.update(change).formula == expected


def test_a_dot_leaves_out_the_groups(sleep):
    assert lk.lmer("Reaction ~ . + (1 | Subject)", sleep).terms == ["Days"]


def test_nested_models(fit, sleep):
    """lme4's deviances by ML are 1900.293, 1794.079, 1752.003 and 1751.939."""
    smaller = [fit.update(f"~ Days + ({x} Subject)") for x in ("Days ||", "1 |")]
    table = lk.anova(fit, *smaller, lk.lm("Reaction ~ Days", sleep))
    assert_close(-2 * table.loglik, [1900.293, 1794.079, 1752.003, 1751.939], 1e-6)
    assert table.boundary.tolist() == [False, True, True, False]
    assert_close(table.p_value[1:], stats.chi2.sf(table.statistic[1:], 1) * [0.5, 0.5, 1])
    both = lk.anova(smaller[1], fit).iloc[1]
    assert both.p_value == pytest.approx(stats.chi2.sf(both.statistic, [1, 2]).mean())
    with pytest.raises(lk.DataError, match="not nested"):
        lk.anova(
            smaller[0], fit.update("~ Days + (0 + Days | Subject) + (0 + I(Days^2) | Subject)")
        )


def test_equal_correlations_lie_within_free_ones():
    fit = lk.lmer("score ~ Machine + (1 | Worker/Machine)", r_data("Machines"))
    row = lk.anova(fit, fit.update("~ Machine + (Machine | Worker)")).iloc[1]
    assert (row.df, row.boundary) == (4, False)


def test_terms_of_a_glmer_are_tested_by_refits():
    fit = lk.glmer("y ~ trt + week + (1 | ID)", r_data("bacteria"), family="binomial")
    smaller = fit.update(". ~ . - trt")
    gain = 2 * (fit.loglik - smaller.loglik)
    found = lk.drop1(fit).statistic["trt"], lk.add1(smaller, ["trt"]).statistic["trt"]
    assert_close([*found, lk.anova(fit, smaller).statistic.iloc[1]], [gain] * 3, 1e-6)


def test_folds_keep_the_coarsest_factor_together_and_criteria_are_by_ml():
    oats = r_data("oats")
    fit = lk.lmer("Y ~ N * V + (1 | B/V)", oats)
    assert (lk.evaluate(fit).folds.groupby(oats.B).nunique() == 1).all()
    plots = fit.update("~ N + (1 | B:V)")
    assert (lk.evaluate(plots, cv=3).folds.groupby([oats.B, oats.V]).nunique() == 1).all()
    assert lk.compare(fit, lk.lm("Y ~ N", oats)).table.aic.iloc[0] == pytest.approx(
        fit.update(reml=False).aic
    )
    # REML's likelihood would rise with each term, in these units.
    assert lk.step(fit).formula == lk.select(fit).formula == "Y ~ N + (1 | B/V)"


def test_averages_are_over_the_population(crossed):
    fit = lk.glmer("n ~ x + (x | item)", crossed, family="poisson")
    (a, b), rho = fit.variances.sd, fit.correlations.correlation.item()
    mean = np.exp(fit.coef @ [1, 2] + (a**2 + 4 * b**2 + 4 * rho * a * b) / 2)
    assert lk.effects(fit, "x", at={"x": 2}).table.fit.item() == pytest.approx(mean)
    linear = lk.lmer("y ~ x + (x | item)", crossed)
    columns = ["estimate", "std_error", "p_value"]
    assert_close(lk.effects(linear).table.loc[0, columns], linear.tidy().loc["x", columns], 1e-5)


def test_check_finds_planted_faults(crossed, rng):
    def flagged(fit):
        return lk.check(fit).table.query("flagged").index.tolist()

    right = lk.lmer("y ~ x + (1 | school/pupil) + (x | item)", crossed)
    assert flagged(right) == []
    assert "missing random slopes" in flagged(right.update("~ x + (1 | pupil) + (1 | item)"))
    assert "non-linearity in x" in flagged(right.update("I(y + x^2 / 3) ~ ."))
    odd = crossed.assign(y=crossed.y + 8 * (crossed.pupil % 30 == 0))
    assert "non-normal random effects" in flagged(right.update(data=odd))
    counts = crossed.assign(n=rng.poisson(3 * crossed.n + 1))
    assert "overdispersion" in flagged(lk.glmer("n ~ x + (1 | pupil)", counts, family="poisson"))


def test_plots(fit, crossed):
    axes = fit.plot("random").axes
    assert axes[1].get_yticklabels()[0].get_text() == fit.random_effects["Subject"].Days.idxmax()
    many = lk.glmer("n ~ x + (1 | pupil)", crossed, family="poisson")
    assert many.plot("random", terms="pupil").get_ylabel() == "Theoretical quantiles"
    for kind in ("residuals", "qq", "scale", "predictors", "coefficients"):
        assert many.plot(kind).has_data()


@pytest.mark.parametrize(
    ("simulation", "runs", "arguments"),
    [
        (mixed_simulations.split_plot, 80, ()),
        (mixed_simulations.growth, 50, ()),
        (mixed_simulations.idle_terms, 60, (20,)),
        (mixed_simulations.generalized, 50, ("poisson",)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.slow
def test_a_true_null_is_seldom_rejected(simulation, runs, arguments):
    rates = simulations.rates(simulation, runs, *arguments)
    assert 0.01 < rates.mean() <= 0.08
    assert rates.max() <= 0.08 + 2 * (0.08 * 0.92 / runs) ** 0.5  # the error of so few runs
