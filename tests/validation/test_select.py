"""select and step, against R and against refits."""

from itertools import combinations

import pandas as pd
import pytest

import lmkit as lk
from tests.models.test_knn import tied
from tests.reference import assert_close, case_name, from_r, r_data


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("case", from_r("selection")["ends"], ids=case_name)
def test_step_ends_where_r_does(case, criterion):
    data, family = r_data(case["data"]), case["family"]
    fit = lk.glm(case["formula"], data, family=family) if family else lk.lm(case["formula"], data)
    end = lk.step(fit, scope=case["scope"] or None, criterion=criterion)
    as_sets = [
        {frozenset(term.split(":")) for term in terms}
        for terms in (end.terms, case[criterion]["terms"])
    ]
    assert as_sets[0] == as_sets[1]
    assert_close(end.aic, case[criterion]["aic"])


def refits(selection, whole):
    """Each candidate of each step, with the model that it stands for."""
    terms = set(whole.terms) if selection.path.action.iloc[0] == "drop" else set()
    for number, rows in selection.candidates.groupby("step"):
        for term, score in zip(rows.term, rows.score, strict=True):
            yield score, whole.update(". ~ " + (" + ".join(sorted(terms ^ {term})) or "1"))
        terms ^= set(selection.path.term[selection.path.step == number])


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_fast_criterion_for_lm_equals_refits(cars, direction):
    whole = lk.lm("Fuel ~ Weight * Type + HP + I(2 * HP) + poly(Price, 2)", cars, weights="Disp.")
    for score, fit in refits(
        lk.select(whole, criterion="bic", direction=direction, max_terms=6), whole
    ):
        assert_close(score, fit.bic)


@pytest.mark.parametrize("how", ["validation", "cv"])
@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "accuracy"),
        ({"losses": {"a": 3}}, "expected_loss"),
        ({"k": [1, 9]}, "accuracy"),
        *(({"score": name}, name) for name in ("error", "brier", "log_loss", "auc")),
    ],
)
def test_the_fast_path_for_knn_equals_refits(rng, how, options, name):
    options = {"k": 5, "score": None} | options
    search = {"score": options.pop("score"), "max_terms": 3}
    whole, valid = lk.knn("y ~ .", tied(rng, 150, 3), **options), tied(rng, 90, 3)
    selection = lk.select(whole, **search, **{how: valid if how == "validation" else 3})
    for score, fit in refits(selection, whole):
        result = lk.evaluate(fit, test=valid) if how == "validation" else lk.evaluate(fit, cv=3)
        assert_close(score, getattr(result, name))


def test_the_path_runs_to_max_terms_and_the_result_is_its_best_point(cars):
    selection = lk.select(
        lk.lm("Fuel ~ Price + HP + Weight + Disp.", cars), criterion="bic", max_terms=3
    )
    assert (selection.path.step.tolist(), selection.terms) == ([1, 2, 3], ["Weight"])
    assert selection.candidates.groupby("step").score.is_monotonic_increasing.all()
    assert "flattered" in str(selection.summary())
    assert lk.anova(selection).equals(lk.anova(selection.model))


def test_ties_go_to_the_earlier_term_and_the_smaller_model(cars):
    data = cars.assign(Copy=cars.Weight)
    for first, second in (("Weight", "Copy"), ("Copy", "Weight")):
        whole = lk.knn(f"Type ~ {first} + {second}", data, k=5)
        assert lk.select(whole, cv=3, max_terms=2).terms == [first]


@pytest.mark.parametrize("direction", ["forward", "backward", "both", "exhaustive"])
@pytest.mark.parametrize("max_terms", [None, 3])
def test_marginality_kept_terms_and_fixed_rows(cars, direction, max_terms):
    whole = lk.lm("Fuel ~ Weight * Disp. + Price + Reliability", cars)
    selection = lk.select(whole, cv=4, direction=direction, keep=["Price"], max_terms=max_terms)
    assert "Price" in selection.terms
    assert "Weight:Disp." not in selection.terms or {"Weight", "Disp."} <= set(selection.terms)
    assert (selection.nobs, len(selection.terms) <= (max_terms or 5)) == (49, True)


def test_an_exhaustive_search_finds_the_best_subset():
    whole = lk.lm("mpg ~ cyl + disp + hp + wt + qsec + am", r_data("mtcars"))
    subsets = [terms for size in range(1, 7) for terms in combinations(whole.terms, size)]
    best = min(subsets, key=lambda terms: whole.update(". ~ " + " + ".join(terms)).aic)
    assert lk.select(whole, criterion="aic", direction="exhaustive").terms == list(best)


def test_more_columns_than_rows(rng):
    data = pd.DataFrame(rng.normal(size=(30, 80))).add_prefix("x")
    data["y"] = 3 * data.x70 - 2 * data.x50 + rng.normal(size=30) / 5
    with pytest.warns(lk.FitWarning, match="more columns"):
        whole = lk.lm("y ~ .", data)
    assert lk.select(whole, criterion="bic", max_terms=2).terms == ["x70", "x50"]
    assert lk.step(lk.lm("y ~ 1", data), scope="~ .", direction="forward").df_resid >= 1
    with pytest.raises(lk.DataError, match="forward"):
        lk.step(whole)
    with pytest.raises(lk.DataError, match="85,401 subsets"):
        lk.select(whole, criterion="aic", direction="exhaustive", max_terms=3)


def test_cross_validation_repeats_the_search_so_noise_scores_as_chance(rng):
    data = pd.DataFrame(rng.normal(size=(100, 40))).assign(y=[0, 1] * 50)
    selection = lk.select(lk.knn("y ~ .", data, k=5), cv=3, max_terms=3)
    assert selection.path.score.max() > 0.66
    assert 0.38 < lk.evaluate(selection, cv=5).accuracy < 0.62


def test_an_exact_fit_does_not_go_on_to_choose_noise(cars):
    whole = lk.lm("I(2 * Weight) ~ HP + Weight + Price + Disp.", cars)
    assert lk.select(whole, criterion="aic").terms == ["Weight"]


@pytest.mark.parametrize("seed", range(10))
def test_a_scope_without_margins_never_leads_in_a_circle(made_up, seed):
    fit = lk.glm("s ~ x + z", made_up.sample(60, random_state=seed), family="poisson")
    assert len(lk.step(fit, scope="~ x:a + z + x + a:c").path) < 16
