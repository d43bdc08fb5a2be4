"""`importance`, `bootstrap`, and best subsets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmkit as lk
from lmkit.errors import held_warnings
from lmkit.validation import search
from tests.reference import assert_close, r_data
from tests.validation import simulations


@pytest.fixture
def known(rng):
    d = pd.DataFrame(rng.normal(size=(4000, 4)), columns=["x", "z", "noise", "e"])
    return d.assign(y=2 * d.x + d.x * d.z + d.e)


def test_importance_is_the_rise_that_theory_gives(known):
    """Shuffling x adds 2 var(x) E(2 + z)^2 to a mean square of 1, and shuffling z adds 2."""
    fit = lk.lm("y ~ poly(x, 2) * z + noise", known[:2000])
    for found in (lk.importance(fit, test=known[2000:]), lk.importance(fit)):
        table = found.table
        assert table.index.tolist() == ["x", "z", "noise"]
        assert (
            np.abs(table.importance - (np.sqrt([11, 3, 1]) - 1)) < 3 * table.std_error + 1e-3
        ).all()
    assert found.baseline == pytest.approx(lk.evaluate(fit).rmse)
    assert found.plot().get_yticklabels()[0].get_text() == "x"


def test_importance_under_leave_one_out_and_other_scores(known):
    fit = lk.glm("y > 0 ~ x + noise", known[:60], family="binomial")
    for options in ({"cv": "loo"}, {"score": "auc"}, {"score": "error"}):
        with held_warnings():
            table = lk.importance(fit, **options).table
        assert table.importance["x"] > 2 * table.std_error["x"]
    with pytest.warns(lk.FitWarning, match="has seen"):
        lk.importance(fit, test=known[:60])


@pytest.mark.parametrize("kind", ["lm", "knn"])
def test_noise_is_unimportant(kind):
    distances = np.array([simulations.noise_importance(seed, kind) for seed in range(25)])
    assert np.mean(np.abs(distances) > 2) <= 0.08
    assert abs(distances.mean()) < 0.5


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "s"}])
def test_the_quick_draws_are_those_of_refits(options, made_up):
    made_up.loc[3, "x"] = np.nan
    fit = lk.lm("y ~ x * a + I(2 * x) + offset(z)", made_up.assign(w=made_up.f % 4), **options)
    with held_warnings():
        quick, slow = lk.bootstrap(fit, n=15), lk.bootstrap(fit, lambda m: m.coef, n=15)
    assert_close(quick.draws, slow.draws)
    assert_close(quick.table, slow.table)


def test_the_interval_is_scipys_bca(rng):
    y = rng.exponential(size=90)
    found = lk.bootstrap(lk.lm("y ~ 1", {"y": y}), n=40_000).table.iloc[0]
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 89) * (90 / 89) ** 0.5) - 1
    expected = stats.bootstrap([y], np.mean, n_resamples=40_000, confidence_level=level, rng=rng)
    assert found.std_error == pytest.approx(y.std() / 90**0.5, rel=0.02)
    assert (
        np.abs(found[["lower", "upper"]] - list(expected.confidence_interval)).max()
        < 0.06 * found.std_error
    )


@pytest.mark.parametrize("shape", [(200,), (15, 5)])
@pytest.mark.slow
def test_it_covers(shape):
    assert np.mean([simulations.bootstrap_covers(seed, *shape) for seed in range(80)]) > 0.87


def test_failed_draws_are_counted(cars):
    """Three cars of 60 are large."""
    with pytest.warns(lk.FitWarning, match="draws failed"):
        found = lk.bootstrap(lk.lm("Fuel ~ Type", cars), n=4000)
    assert found.n_failed == 4000 - len(found.draws) == pytest.approx(4000 * 0.95**60, rel=0.25)
    assert len(found.plot().axes) == 6


def test_a_seed_gives_its_draws(cars):
    fit = lk.lm("Fuel ~ Weight", cars)
    first, again, other = (lk.bootstrap(fit, n=50, seed=seed).draws for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_search_is_made_again(cars):
    draws = lk.bootstrap(lk.step(lk.lm("Fuel ~ Weight + HP", cars)), n=30).draws
    assert 0 < (draws.HP == 0).mean() < 1


def test_copies_of_a_group_are_groups():
    fit = lk.lmer("Reaction ~ Days + (1 | Subject)", r_data("sleepstudy"))
    found = lk.bootstrap(
        fit, lambda m: {"groups": len(m.random_effects["Subject"]), "n": m.nobs}, n=10
    )
    assert (found.draws == [18, 180]).all(axis=None)
    assert "18 clusters of Subject" in str(found)


def test_a_row_is_never_tuned_on_its_own_copy(rng):
    d = pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("x").assign(y=rng.normal(size=40))
    fit = lk.lm("y ~ .", d, penalty="lasso", cv=3)
    shares = lk.bootstrap(fit, lambda m: m.path.deviance.min() / m.path.deviance[0], n=10).draws
    assert shares.mean().item() > 0.8


def test_refusals(cars):
    with pytest.raises(lk.DataError, match="give a statistic"):
        lk.bootstrap(lk.tree("Fuel ~ Weight", cars))
    with pytest.raises(lk.DataError, match="must give numbers"):
        lk.bootstrap(lk.lm("Fuel ~ Weight", cars), lambda m: m.formula)
    with pytest.raises(lk.DataError, match="no terms"):
        lk.importance(lk.lm("Fuel ~ 1", cars))


@pytest.mark.parametrize("seed", range(6))
def test_pruning_finds_what_listing_all_subsets_finds(seed, made_up, monkeypatch):
    rng = np.random.default_rng(seed)
    d = made_up.assign(
        y=rng.normal(size=240) + seed / 10 * (made_up.x * made_up.l + (made_up.c == "c2"))
    )
    fit = lk.lm("y ~ x * l + a * b + c + z + s + o", d, weights="z")
    options = {
        "direction": "exhaustive",
        "criterion": ["aic", "bic"][seed % 2],
        "keep": ["s"] * (seed > 2),
    }
    listed = lk.select(fit, max_terms=7, **options)
    monkeypatch.setattr(search, "_FEW_SUBSETS", 0)
    pruned = lk.select(fit, max_terms=7, **options)
    assert len(pruned.candidates) < len(listed.candidates)
    pd.testing.assert_frame_equal(pruned.path, listed.path)


def test_thirty_terms(rng):
    x = rng.normal(size=(80, 30)) + rng.normal(size=(80, 1))
    y = x[:, 0] - x[:, 1] + rng.normal(size=80)
    fit = lk.lm("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y))
    best = min(
        combinations(range(30), 3),
        key=lambda own: np.linalg.lstsq(np.c_[x[:, own], y * 0 + 1], y)[1],
    )
    for options in ({"criterion": "bic"}, {"cv": 3}):
        found = lk.select(fit, direction="exhaustive", **options)
        assert found.path.term[2] == " + ".join(f"x{j}" for j in best)


@pytest.mark.parametrize("statistic", [None, lambda m: m.coef["gb"], lambda m: m.coef["gc"]])
def test_draws_without_the_baseline_fail(rng, statistic):
    g = np.array(["a"] * 2 + ["b", "c"] * 20)
    fit = lk.lm("y ~ g", {"g": g, "y": 10 * (g == "a") + rng.normal(size=42) / 10})
    with pytest.warns(lk.FitWarning, match="draws failed"):
        found = lk.bootstrap(fit, statistic, n=60)
    assert found.draws.iloc[:, -1].between(-11, -9).all()


def test_bootstrap_of_breaks_and_of_rows(cars):
    fit = lk.lm("Fuel ~ cut(Weight, 2)", cars)
    assert lk.bootstrap(fit, n=20).n_failed == 0
    with pytest.raises(lk.DataError, match="name the rows"):
        lk.bootstrap(fit, lambda m: m.fitted, n=10)
