"""Equal rows tie wherever scores are ranked or cut, whatever the BLAS kernel does to last bits."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import lmkit as lk
from lmkit.linalg.matrix import Matrix
from lmkit.models.regression.plots import quantile_bins
from tests.reference import assert_close

MODELS = {
    "glm": lambda data, **options: lk.glm("y ~ x", data, family="binomial", **options),
    "multinom": lambda data: lk.multinom("y ~ x", data),
    "ordinal": lambda data: lk.ordinal("y ~ x", data),
    "discriminant": lambda data, **options: lk.discriminant("y ~ x", data, **options),
}


def add_position_noise(values):
    """Add an error that grows with the row index, up to 2e-14 times max(1, |value|)."""
    errors = np.linspace(-2e-14, 2e-14, len(values))
    return values + (errors * np.maximum(np.abs(values), 1).T).T


@pytest.fixture
def data():
    """Three values of x, sorted by the response, whose share at x = 0 is exactly one half."""
    x = np.repeat([-1, 0, 1, -1, 0, 1], [30, 20, 10, 10, 20, 30])
    return pd.DataFrame({"x": x, "y": np.repeat([0, 1], 60)})


@pytest.fixture
def install_noise(monkeypatch):
    """Return a function that makes linear predictors and log odds depend on the row index."""

    def install():
        from lmkit.design.classes import Classes

        times, times_all, decide = Matrix.times, Matrix.times_all, Classes.decide

        def decide_with_noise(self, log_odds):
            noisy = np.column_stack([log_odds[:, :-1], add_position_noise(log_odds[:, -1])])
            return decide(self, noisy)

        monkeypatch.setattr(Matrix, "times", lambda *args: add_position_noise(times(*args)))
        monkeypatch.setattr(Matrix, "times_all", lambda *args: add_position_noise(times_all(*args)))
        monkeypatch.setattr(Classes, "decide", decide_with_noise)

    return install


@pytest.mark.filterwarnings("ignore:Of the test set")
@pytest.mark.parametrize("kind", MODELS)
def test_auc_and_roc_curve_count_equal_rows_as_ties(kind, data, install_noise):
    fit = MODELS[kind](data)
    expected = lk.evaluate(fit, test=data)
    install_noise()
    assert fit.predict(data, type="prob")[1].nunique() > 3
    actual = lk.evaluate(fit, test=data)
    assert_close(actual.auc, mannwhitneyu(data.x[60:], data.x[:60]).statistic / 60**2)
    assert_close(actual.table.to_numpy(), expected.table.to_numpy())
    for plot in ("roc", "calibration"):
        assert_close(*(result.plot(plot).lines[0].get_xydata() for result in (actual, expected)))


@pytest.mark.parametrize(
    ("kind", "options"), [("glm", {}), ("glm", {"threshold": 0.5}), ("discriminant", {"cut": 0.5})]
)
def test_equal_rows_on_the_cut_get_one_class(kind, options, data, install_noise):
    fit = MODELS[kind](data, **options)
    install_noise()
    assert fit.predict(data, type="class").tolist() == (data.x > 0).astype(int).tolist()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_quantile_bins_keep_equal_rows_together(unit):
    levels = np.repeat([0, 1, 2], [50, 30, 20])
    bins = quantile_bins(add_position_noise(levels + 1.0) * unit, 10)
    assert bins.tolist() == levels.tolist()


@pytest.mark.parametrize("row_count", [61, 203, 1001])
def test_poly_gives_equal_values_equal_bits(row_count, rng):
    x = rng.normal(size=9)[np.arange(row_count) % 9]
    assert len(lk.model_matrix("~ poly(x, 7)", {"x": x}).drop_duplicates()) == 9
