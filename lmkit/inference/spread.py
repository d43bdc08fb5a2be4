"""Tests of whether the size of the residuals depends on anything in the model."""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.design.inputs import plain_predictors
from lmkit.distributions import chi_square_tail
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.matrix import Matrix, Part
from lmkit.models.mixed.linear import LinearMixedRegression
from lmkit.models.regression.training import Regression


class SpreadTest(NamedTuple):
    name: str
    against: str
    statistic: float  # n times the R-squared of a regression of the residuals' size
    df: int

    @property
    def p_value(self) -> float:
        return chi_square_tail(self.statistic, self.df)


def spread_tests(model: Regression) -> list[SpreadTest]:
    """Koenker's form of Breusch and Pagan's test, and Glejser's for each numeric predictor.

    The first finds a variance that differs by level, or peaks in the middle. The second finds one
    that grows steadily, and needs far fewer rows to do so.
    """
    residuals, fitted_values, share = model.influence.pearson, model.link_values, 1.0
    if isinstance(model, LinearMixedRegression):
        # Residuals within a small group mirror each other, so they are worth fewer rows.
        residuals, fitted_values = np.nan_to_num(model.influence.std_residual), model.fixed_part
        share = model.influence.df_resid / model.data.nobs
    residuals = residuals / np.linalg.norm(residuals)
    predictors = plain_predictors(model.data.design, model.data.frame)
    numeric = {name: x for name, x in predictors.items() if isinstance(x, np.ndarray)}
    fitted = None
    if not (model.is_shrunk or model.data.absorbed):
        fitted = _standardised(fitted_values[model.data.counted])
    matrix = model.data.counted_matrix
    if not model.data.design.formula.intercept:
        matrix = matrix.with_intercept()
    tests = _breusch_pagan(matrix, residuals, "the predictors")
    if fitted is not None and model.basis.rank > 1:
        curve = Matrix(model.data.nobs, [Part([0])]).beside([fitted, fitted**2])
        tests += [t for t in _breusch_pagan(curve, residuals, "the fitted values") if t.df == 2]
    # Im's (2000) correction, without which skewed errors would set Glejser's test off.
    sizes = _standardised(np.abs(residuals) - np.sign(residuals).mean() * residuals)
    for name, values in numeric.items():
        counted = values[model.data.counted]
        mean = float(counted.mean())
        x = counted - mean
        if sizes is not None and (squares := float(x @ x)) > len(x) * (1e-14 * mean) ** 2:
            tests.append(SpreadTest("Glejser", name, float(sizes @ x) ** 2 / squares, 1))
    return [test._replace(statistic=test.statistic * share) for test in tests]


def _breusch_pagan(matrix: Matrix, residuals: Floats, against: str) -> list[SpreadTest]:
    """The test, or none if nothing varies. statsmodels' own would need every dummy built."""
    squares = residuals * residuals
    squares -= squares.mean()
    basis = decompose(matrix, squares, None, EPSILON)[0]
    effects, whole, df = basis.triangle.effects[1:], float(squares @ squares), basis.rank - 1
    if not df or whole < 1e-20 / matrix.n_rows:
        return []
    statistic = matrix.n_rows * float(effects @ effects) / whole
    return [SpreadTest("Breusch-Pagan", against, statistic, df)]


def _standardised(values: Floats) -> Floats | None:
    """The values with mean 0 and standard deviation 1, or None if they are constant."""
    mean = float(values.mean())
    centred = values - mean
    spread = float(np.linalg.norm(centred)) / len(values) ** 0.5
    return np.divide(centred, spread, out=centred) if spread > 1e-14 * abs(mean) else None
