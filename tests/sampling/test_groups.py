"""Clusters, absorbed factors and random terms, in errors, folds, searches and the bootstrap."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close
from tests.sampling.simulations import (
    draw_effects,
    make_absorbed,
    make_clustered,
    make_crossed,
    make_nested,
)

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")


@pytest.mark.parametrize("size", [3, 20])
def test_default_follows_effective_cluster_count(rng, size):
    """The larger size is past the row count at which a sample is tried first."""
    data = pd.DataFrame(make_clustered(rng, 2000, sizes=(size, size))[0])
    balanced = lk.lm("e ~ x", data, cluster="g")
    assert_close(balanced.tidy(), balanced.update(vcov="HC1").tidy())
    for treated in (data.g < 3, data.index.isin([0, 500, 1000])):
        few = balanced.update(". ~ x + treated", data.assign(treated=treated))
        assert_close(few.tidy(), few.update(vcov="CR2").tidy())


def test_intervals_approximate_cr2_past_its_cost_limit(rng):
    fit = lk.lm("e ~ x", make_clustered(rng, 6000, treated=4, sizes=(2, 2))[0], cluster="g")
    assert "6,000 clusters, HC1" in " ".join(str(fit.summary()).split())
    assert_close(np.diff(fit.confint()), np.diff(fit.update(vcov="CR2").confint()), 0.02)


@pytest.mark.parametrize(("count", "is_clustered"), [(9, False), (10, True)])
def test_first_absorbed_factor_clusters_from_ten_levels(rng, count, is_clustered):
    data = make_absorbed(rng, count, 4)[0]
    fit = lk.lm("e ~ x | firm + year", data)
    dummies = lk.lm("e ~ x + C(firm) + C(year)", data, cluster="firm" if is_clustered else None)
    assert_close(fit.confint(), dummies.confint("x"), 1e-7)
    assert ("clustered by firm" in str(fit.summary())) == is_clustered
    assert_close(fit.update(vcov="classical").confint(), dummies.update(cluster=None).confint("x"))
    assert ("clusters of firm" in str(lk.bootstrap(fit, n=10))) == is_clustered
    assert lk.evaluate(fit).folds.groupby(data["firm"]).nunique().min() > 1


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_treated_unit_of_a_panel_has_no_test(rng, family):
    data = make_absorbed(rng, 30, 1)[0]
    fit = lk.glm("y ~ x | firm + year", data | {"y": rng.poisson(5, 600)}, family=family)
    assert np.isnan(fit.tidy().p_value["x"])


def test_two_way_variance_is_at_least_each_one_way_variance(rng):
    for _ in range(5):
        fit = lk.lm("e ~ x", make_crossed(rng, (6, 8))[0], cluster=["a", "b"])
        assert all((fit.se >= fit.update(cluster=way).se * (1 - 1e-9)).all() for way in "ab")
        assert_close(fit.update(cluster=["b", "a"]).tidy(), fit.tidy())


def test_nested_two_way_clusters_are_the_outer_ones(rng):
    fit = lk.lm("e ~ x", make_nested(rng)[0], cluster="school")
    assert_close(fit.update(cluster=["room", "school"]).tidy(), fit.tidy())


@pytest.mark.parametrize("terms", ["(1 | room) + (1 | school)", "(1 | school / room)"])
def test_outermost_random_factor_is_resampled_and_held_out(rng, terms):
    data = make_nested(rng)[0]
    fit, expected = (lk.lmer(f"e ~ x + {t}", data) for t in (terms, "(1 | school) + (1 | room)"))
    assert_close(lk.bootstrap(fit, n=10).draws, lk.bootstrap(expected, n=10).draws, 1e-4)
    assert lk.evaluate(fit, cv=3).folds.groupby(data["school"]).nunique().eq(1).all()


def test_crossed_folds_use_the_factor_with_fewest_levels(rng):
    data = make_crossed(rng, (30, 8))[0]
    folds = lk.evaluate(lk.lm("e ~ x", data, cluster=["a", "b"])).folds
    assert folds.groupby(data["b"]).nunique().eq(1).all()


def test_crossed_bootstrap_counts_each_variance_once(rng):
    """With equal variances of 1/3, the mean has 1/90 from each factor, and z only the rows'."""
    a, b = np.indices((30, 30)).reshape(2, -1)
    draws = (
        {"a": a, "b": b, "z": rng.normal(size=900), "y": draw_effects(rng, a, b)} for _ in range(10)
    )
    errors = [
        lk.bootstrap(lk.lm("y ~ z", d, cluster=["a", "b"]), n=300).table.std_error for d in draws
    ]
    assert_close(np.mean(errors, axis=0), [(2 / 90 + 1 / 2700) ** 0.5, 1 / 30], 0.2)


def test_step_and_check_allow_for_clusters(rng):
    """AIC keeps a useless column 16% of the time, and a check flags 1% of sound fits."""
    fits = [
        lk.lm("e ~ x", make_clustered(rng, 40, sizes=(40, 40))[0], cluster="g") for _ in range(30)
    ]
    assert np.mean([len(lk.step(fit).terms) for fit in fits]) < 0.35
    assert sum(lk.check(fit).table.flagged["non-linearity in x"] for fit in fits) <= 2


def test_bootstrap_refuses_effects_of_resampled_levels(rng):
    data = pd.DataFrame(make_absorbed(rng, 12, 6)[0]).assign(e=rng.normal(size=240))
    fit = lk.lm("e ~ x | firm", data)
    for statistic in (lambda m: m.predict(data[:1]), lambda m: m.fixed_effects["firm"]):
        with pytest.raises(lk.DataError, match="single levels of firm"):
            lk.bootstrap(fit, statistic, n=30)
    by_row = lk.bootstrap(fit.update(vcov="classical"), lambda m: m.predict(data[-1:]), n=60)
    assert by_row.table.std_error.item() == pytest.approx(20**-0.5, rel=0.4)


def test_bootstrap_keeps_a_crossed_factor_of_two_levels_fixed(rng):
    fit = lk.lm("e ~ x", make_crossed(rng, (30, 2))[0], cluster=["a", "b"])
    assert_close(lk.bootstrap(fit, n=20).draws, lk.bootstrap(fit.update(cluster="a"), n=20).draws)


def test_anova_never_drops_clustering_that_both_models_have(rng):
    fit = lk.lm("e ~ x | firm", make_absorbed(rng, 12, 6)[0])
    with pytest.raises(lk.DataError, match=r"as a term, such as C\(year\)"):
        lk.anova(fit, lk.lm("e ~ x | firm + year", fit.data.table))


def test_bootstrap_refuses_a_binary_model_with_crossed_terms(rng):
    data = make_crossed(rng, (12, 10))[0]
    fit = lk.glmer("I(e > 0) ~ x + (1 | a) + (1 | b)", data, family="binomial")
    with pytest.raises(lk.DataError, match="crossed factors b and a"):
        lk.bootstrap(fit)
