"""Every option takes effect or is refused."""

import numpy as np
import pytest

import lmkit as lk
from tests.reference import assert_close

CARS = lk.load("cars").assign(heavy=lambda cars: cars.Weight > 3000)
FIT = lk.lm("Fuel ~ Weight + Type", CARS)


def fit_lasso(**options):
    return lk.lm("Fuel ~ Weight + HP", CARS, penalty="lasso", strength=0.1, **options)


def fit_logistic():
    return lk.glm("heavy ~ HP", CARS, family="binomial")


REFUSED = {  # by a part of the message
    "seed= .* random folds": [
        lambda: lk.evaluate(FIT, cv="loo", seed=1),
        lambda: lk.compare(FIT, test=CARS, seed=1),
        lambda: lk.select(FIT, criterion="bic", seed=1),
        lambda: lk.tree("Fuel ~ HP", CARS, cv=0, seed=1),
    ],
    "level= has no effect": [
        lambda: FIT.predict(level=0.5),
        lambda: fit_logistic().predict(level=0.5),
        lambda: FIT.confint(0.9, level=0.5),
        lambda: FIT.test("Type", level=0.5),
        lambda: lk.effects(fit_lasso(), "HP", level=0.5),
    ],
    "weights= has no effect": [lambda: FIT.predict(interval="confidence", weights="HP")],
    "contrast= has no effect": [
        lambda: lk.effects(FIT, "Weight", contrast="baseline"),
        lambda: lk.effects(lk.knn("Fuel ~ Type", CARS), "Type", contrast="baseline"),
    ],
    "never saw": [lambda: lk.effects(FIT.update(". ~ Type"), at={"Type": "Bus"})],
    "scope=": [
        lambda: lk.step(FIT, direction="forward"),
        lambda: lk.step(FIT, scope="~ . + HP", direction="backward"),
    ],
    "lags=": [lambda: fit_lasso(lags=2)],
    "one column": [lambda: fit_lasso(cluster=["Type", "Country"])],
    "cv=-3": [lambda: fit_lasso(cv=-3)],
    "labels= has no effect": [lambda: lk.table(FIT, labels={"Wieght": "Mass"})],
    "intervals= has no effect": [lambda: lk.table(fit_lasso(), intervals=True)],
    "terms= has no effect": [lambda: fit_logistic().plot("loss", terms="HP")],
    "shape= has no effect": [lambda: lk.discriminant("heavy ~ HP", CARS).plot(shape=(1, 1))],
    "span= has no effect": [lambda: lk.plot("Fuel ~ Type", CARS, span=0.5)],
    "True or False": [
        lambda: FIT.plot("coefficients", sort="no"),
        lambda: lk.influence(FIT, dfbetas="no"),
        lambda: lk.table(FIT, FIT, exponentiate="no"),
    ],
    "digits=True": [lambda: lk.table(FIT, digits=True)],
}


@pytest.mark.parametrize(
    ("message", "call"), [(message, call) for message, calls in REFUSED.items() for call in calls]
)
def test_an_option_without_effect_is_refused(message, call):
    with pytest.raises(lk.DataError, match=message):
        call()


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(HP, knots = 100, df = 8)", "df = 4"),
        ("poly(HP, 2, degree = 4)", "given twice"),
        ("C(Type, contr.treatment(2))", "number of levels"),
        ("C(Type, reference = 'Van', base = 3)", "not both"),
        ("I(HP - mean(Reliability, na.rm = FALSE))", "na.rm"),
        ("cut(HP, 3, labels = FALSE, ordered_result = TRUE)", "no factor"),
    ],
)
def test_an_argument_without_effect_is_refused(term, message):
    with pytest.raises(lk.FormulaError, match=message):
        lk.lm(f"Fuel ~ {term}", CARS)


def test_a_loaded_model_refuses_another_constant(tmp_path):
    lk.lm("Fuel ~ I(HP^k)", CARS, env={"k": 2}).save(tmp_path / "model.lmkit")
    with pytest.raises(lk.DataError, match="'k' another value"):
        lk.load_model(tmp_path / "model.lmkit", env={"k": 3})


def test_at_chooses_the_levels_that_effects_compares():
    table = lk.effects(FIT, at={"Type": ["Small", "Van"]}).table.query("variable == 'Type'")
    assert table.contrast.tolist() == ["Van - Small"]
    assert_close(table.estimate.item(), FIT.coef.TypeVan - FIT.coef.TypeSmall)


def test_the_loss_plot_of_a_discriminant_is_of_the_given_rows():
    fit, test = lk.discriminant("heavy ~ HP", CARS), CARS[:21]
    cuts, losses = fit.plot("loss", data=test).lines[0].get_data()
    scores = fit.predict(test, type="score").to_numpy()
    assert_close(losses, np.mean((scores > cuts[:, None]) != test.heavy.to_numpy(), axis=1))
