import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import lmkit as lk
from tests.reference import assert_close

KINDS = ["diagnostics", "predictors", "added", "coefficients"]


def test_four_panels_with_the_extreme_rows_named(cars):
    fit = lk.lm("Fuel ~ Weight", cars.set_index("Model"))
    style = dict(matplotlib.rcParams)
    axes = fit.plot().axes
    titles = ["Residuals vs Fitted", "Normal Q-Q", "Scale-Location", "Residuals vs Leverage"]
    assert [ax.get_title() for ax in axes] == titles
    assert_close(axes[0].collections[0].get_offsets(), np.c_[fit.fitted, fit.residuals])
    assert {text.get_text() for text in axes[0].texts} == set(fit.residuals.abs().nlargest(3).index)
    assert dict(matplotlib.rcParams) == style


def test_an_added_variable_plot_shows_two_sets_of_residuals(cars):
    fit = lk.lm("Fuel ~ Weight + HP", cars, weights="Price")
    x, y = (fit.update(f"{name} ~ Weight").residuals for name in ("HP", "Fuel"))
    assert_close(fit.plot("added", terms="HP").collections[0].get_offsets(), np.c_[x, y])


def test_predictors_are_shown_once_each_and_factors_as_boxes(cars):
    axes = (
        lk.lm("Fuel ~ HP + I(HP^2) + poly(Weight, 2) + log(Price) * C(Type)", cars)
        .plot("predictors")
        .axes
    )
    assert [ax.get_xlabel() for ax in axes] == ["HP", "Weight", "log(Price)", "Type"]
    assert len(axes[-1].patches) == 6


def test_given_axes_are_used(cars):
    figure, axes = pyplot.subplots(2, 2)
    fit = lk.lm("Fuel ~ Weight + HP", cars)
    assert fit.plot(ax=axes) is figure
    assert len(pyplot.get_fignums()) == 1
    with pytest.raises(lk.DataError, match="2 panel"):
        fit.plot("added", ax=axes[0, 0])


@pytest.mark.parametrize("kind", KINDS)
def test_text_of_users_is_not_read_as_mathematics(cars, kind):
    data = cars.assign(**{r"$\oops$": np.where(cars.HP > 120, r"$\a$", r"$\b$")})
    figure = (
        lk.lm(r"Fuel ~ `$\\oops$` + HP", data.set_index(r"$\c$" + cars.Model)).plot(kind).figure
    )
    figure.canvas.draw()
    assert any("oops" in text.get_text() for text in figure.findobj(matplotlib.text.Text))


@pytest.mark.filterwarnings("ignore:there are more columns")
@pytest.mark.parametrize("right", ["1", "Country * Type", "0 + Type", "Model"])
def test_awkward_fits_are_drawn(cars, right):
    figure = lk.lm(f"Fuel ~ {right}", cars, weights=cars.index % 9).plot()
    figure.canvas.draw()
    assert len(figure.axes) == 4


def test_many_rows_make_few_marks(rng):
    data = {"y": rng.standard_t(3, 50_000), "x": rng.normal(size=50_000), "g": ["a", "b"] * 25_000}
    for kind in KINDS:
        for ax in lk.lm("y ~ x + g", data).plot(kind).figure.axes:
            marks = [c.get_offsets() for c in ax.collections] + [n.get_xydata() for n in ax.lines]
            assert sum(map(len, marks)) < 5000
