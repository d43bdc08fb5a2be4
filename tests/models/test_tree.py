import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.models.tree.cart import growing, lines, nodes, pruning, splits, surrogates
from tests.reference import assert_close, r_data

STUMP = {"max_depth": 1, "cp": 0, "min_split": 2, "min_leaf": 1}


@pytest.fixture
def chile():
    return r_data("Chile")


def best_gini_gain(counts):
    """Over every subset of the levels, which are the rows of `counts`."""
    subsets = np.arange(1, 2 ** (len(counts) - 1))[:, None] >> np.arange(len(counts)) & 1
    left, total = subsets @ counts, counts.sum(axis=0)

    def purity(sums):
        return (sums**2).sum(axis=-1) / sums.sum(axis=-1)

    return (purity(left) + purity(total - left) - purity(total)).max()


@pytest.mark.parametrize(("n_levels", "n_classes"), [(9, 2), (12, 4), (19, 3), (20, 5)])
def test_a_factor_gets_its_best_subset(n_levels, n_classes, rng):
    counts = 1 + rng.poisson(8 * rng.exponential(size=(n_levels, n_classes)) ** 2)
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    data = {"g": cells // n_classes, "y": cells % n_classes}
    found = lk.tree("C(y) ~ C(g)", data, **STUMP).tidy().improvement[1]
    assert found == pytest.approx(best_gini_gain(counts))


def test_a_thousand_levels_and_several_classes(rng):
    g = rng.integers(1000, size=20_000)
    fit = lk.tree("C(g %% 4) ~ C(g)", {"g": g}, cv=0)
    assert fit.n_leaves == 4
    assert (fit.predict().astype(int) == g % 4).all()
    assert "a search chose among: g" in str(fit.summary())
    assert max(map(len, str(fit.summary()).splitlines())) < 120


def test_an_unseen_level_is_missing(cars):
    fit = lk.tree("Fuel ~ Type + Weight", cars.assign(Weight=cars.Weight.round(-3)))
    new = pd.DataFrame({"Type": ["Boat", None] * 2, "Weight": [2000, 2000, 4000, 4000]})
    light, also_light, heavy, also_heavy = fit.predict(new)
    assert light == also_light < heavy == also_heavy


def test_rows_need_a_response_and_one_predictor(chile):
    fit = lk.tree("vote ~ income + statusquo", chile)
    assert fit.nobs == (chile.vote.notna() & (chile.income.notna() | chile.statusquo.notna())).sum()
    assert fit.predict().notna().all()
    assert "placed by surrogates" in str(fit.summary())


def test_constant_and_empty_columns_are_harmless(cars):
    messy = cars.assign(one="a", none=np.nan, blank=pd.array([None] * 60, "str"))
    fit = lk.tree("Fuel ~ one + none + blank + Weight", messy)
    assert fit.predict().equals(lk.tree("Fuel ~ Weight", cars).predict())


@pytest.mark.parametrize("formula", ["Fuel ~ 1", "I(0 * Fuel) ~ Weight", "Type ~ 1"])
def test_a_root_alone(formula, cars):
    fit = lk.tree(formula, cars, cp="auto")
    assert fit.n_leaves == fit.predict().nunique() == 1
    assert "1) root 60" in str(fit.summary())
    for kind in ("tree", "cp", "importance"):
        fit.plot(kind).figure.canvas.draw()


def test_equal_splits_go_to_the_earlier_term(cars):
    twins = cars.assign(kg=cars.Weight * -0.4536)
    assert set(lk.tree("Fuel ~ Weight + kg", twins).tidy().variable.dropna()) == {"Weight"}
    assert set(lk.tree("Fuel ~ kg + Weight", twins).tidy().variable.dropna()) == {"kg"}


@pytest.mark.parametrize("response", ["vote", "statusquo"])
def test_row_order_and_threads_change_nothing(response, chile, monkeypatch):
    options = {"cp": 0.002, "cv": "region"}
    fit = lk.tree(f"{response} ~ . - region", chile, **options)
    table = fit.cp_table
    monkeypatch.setattr(growing, "WORTH_THREADS", 0)
    monkeypatch.setattr("lmkit.models.tree.grown.WORTH_THREADS", 0)
    shuffled = fit.update(data=chile.sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(shuffled.tidy(), fit.tidy())
    pd.testing.assert_frame_equal(shuffled.cp_table, table)


def test_the_origin_and_unit_of_the_response_change_no_split(cars):
    rules = [
        lk.tree(f"I({y}) ~ Weight + Type + HP", cars, cp=0, min_split=6, min_leaf=2).tidy().rule
        for y in ("Mileage", "Mileage + 1e12", "Mileage * 1e-30")
    ]
    assert rules[0].tolist() == rules[1].tolist() == rules[2].tolist()


def test_neighbouring_floats_are_told_apart():
    x = np.repeat([1.0, np.nextafter(1.0, 2)], 10)
    assert lk.tree("y ~ x", {"x": x, "y": x > 1}).predict().tolist() == (x > 1).tolist()


def test_a_row_of_no_weight_is_absent(cars):
    weights = np.arange(60) % 4
    fit = lk.tree("Fuel ~ Weight + Type", cars, weights=weights)
    without = lk.tree("Fuel ~ Weight + Type", cars[weights > 0], weights=weights[weights > 0])
    pd.testing.assert_frame_equal(fit.tidy(), without.tidy())
    pd.testing.assert_frame_equal(fit.cp_table, without.cp_table)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_unit_of_the_weights_does_not_choose_the_tree(unit, chile):
    plain = lk.tree("statusquo ~ .", chile, cp="auto")
    pd.testing.assert_frame_equal(plain.update(weights=np.full(900, unit)).cp_table, plain.cp_table)


def test_a_sparse_column_survives_folds_and_searches(cars):
    sparse = cars.assign(note=["recall"] + [None] * 59, tow=cars.HP.where(cars.Weight > 3000))
    fit = lk.tree("I(Weight > 3000) ~ note + tow + Fuel", sparse, cv=60)
    assert lk.evaluate(fit, cv=5).nobs == 60
    assert lk.evaluate(lk.select(fit, cv=3, max_terms=1), cv=3).nobs == 60


def test_a_printed_cut_keeps_every_row_on_its_side():
    x = 51.5 + np.arange(40) * 1e-7
    rule = lk.tree("y ~ x", {"x": x, "y": x > x[19]}).tidy().rule[2]
    assert x[19] < float(rule.removeprefix("x< ")) < x[20]
    hours = pd.date_range("2024-01-01", periods=40, freq="h", tz="America/New_York")
    rule = lk.tree("y ~ t", {"t": hours, "y": hours > hours[9]}).tidy().rule[2]
    assert rule == "t< 2024-01-01 09:30:00-05:00"


def test_dates_are_cut_as_dates():
    days = pd.date_range("2020-01-01", periods=40)
    fit = lk.tree("y ~ day", {"day": days, "y": days > "2020-01-20"})
    assert fit.tidy().rule[2] == "day< 2020-01-20 12:00:00"


def test_pruning_gives_each_row_of_the_table_with_no_refit(chile, monkeypatch):
    fit = lk.tree("statusquo ~ .", chile, cp=0.002)
    table = fit.cp_table
    monkeypatch.setattr("lmkit.models.tree.grown.grow", None)
    for i, row in table.iterrows():
        smaller = fit.prune(row.cp)
        residuals = smaller.augment().residual
        assert smaller.n_leaves == row.n_split + 1
        assert_close(residuals @ residuals / fit.tidy().loss[1], row.rel_error, rtol=0.01)
        pd.testing.assert_frame_equal(smaller.cp_table, table[: i + 1])
    with pytest.warns(lk.FitWarning, match="cannot add splits"):
        assert fit.prune(0.1).prune(0.002).n_leaves == fit.prune(0.1).n_leaves


def test_auto_takes_the_smallest_tree_within_one_standard_error(chile):
    fit = lk.tree("vote ~ .", chile, cp="auto")
    table = lk.tree("vote ~ .", chile, cp=0).cp_table
    bar = (table.x_error + table.x_std)[table.x_error.idxmin()]
    assert fit.n_leaves - 1 == table.n_split[table.x_error <= bar].min() > 0
    assert pickle.loads(pickle.dumps(fit)).cp_table.equals(table)
    assert lk.tree("vote ~ .", chile, cp=0).prune("auto").cp == fit.cp


def test_selection_scores_every_candidate_on_the_same_rows(chile):
    best = lk.select(lk.tree("vote ~ income + statusquo + age", chile), cv=3)
    assert best.terms[0] == "statusquo"
    assert best.candidates.score.notna().all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cp": -1}, "cp must be"),
        ({"cp": "best"}, "cp must be"),
        ({"min_leaf": 0}, "min_leaf must be"),
        ({"max_depth": 61}, "from 0 to 60"),
        ({"cv": 100}, "cv=100"),
        ({"cp": "auto", "cv": 0}, "needs cross-validation"),
        ({"losses": {"a": 1}}, "need classes"),
    ],
)
def test_bad_options(options, words, cars):
    with pytest.raises(lk.DataError, match=words):
        lk.tree("Fuel ~ Weight", cars, **options)


def test_no_labels_meet_at_thirty_leaves(chile):
    full = lk.tree("statusquo ~ .", chile, cp=0, cv=0)
    table = full.cp_table
    ax = full.prune(table.cp[table.n_split >= 29].max()).plot()
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) >= 4 * 30 - 1
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*box.max) for box in boxes)


def test_each_kernel_is_compiled_for_one_signature(chile, cars):
    lk.tree("vote ~ .", chile, weights="population", losses={"A": 2}).summary()
    lk.tree("Fuel ~ Weight", cars, cp="auto").predict(cars[:1])
    modules = growing, lines, nodes, pruning, splits, surrogates
    kernels = [f.dispatcher for m in modules for f in vars(m).values() if hasattr(f, "dispatcher")]
    assert max(len(kernel.signatures) for kernel in kernels) == 1
