"""Testing for a curve that the model misses, by adding a variable's square and cube.

With Z the added columns, Q the model's orthonormal ones and r its residuals, the part of Z that
is new has cross-products S = Z'WZ - (Q'WZ)'(Q'WZ), and adding it lowers the sum of squares by
g' S^-1 g, for g = Z'Wr. One pass gives that for every variable at once.

Unequal spread alone can make that F test fire. So where it does, the test is made again with
HC3 standard errors, or with those of the sampling design if rows are correlated, and
the larger p-value stands.
"""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.distributions import f_tail
from lmkit.errors import held_warnings
from lmkit.linalg import sandwich
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.least_squares import Solution, least_squares
from lmkit.linalg.matrix import Matrix
from lmkit.models.regression.robust import robust_errors
from lmkit.models.regression.training import Regression


class Curvature(NamedTuple):
    statistic: float
    p_value: float
    share: float  # of the residual sum of squares that the curve would explain
    is_robust: bool = False


class _Powers:
    """A standardised variable's square and cube, less what any absorbed factors explain."""

    def __init__(self, values: Floats, model: Regression) -> None:
        counted = values[model.data.counted]
        self._values, self._mean = values, counted.mean()
        self.spread = np.linalg.norm(counted - self._mean) / np.sqrt(len(counted))
        self._slopes: Floats | None = None  # of each power on the variable itself
        self._within: Floats | None = None  # all rows of the powers, within absorbed levels
        if self.spread and model.is_shrunk:  # the powers must not just undo the shrinking
            x = (counted - self._mean) / self.spread
            self._slopes = np.array([[np.mean(x**3)], [np.mean(x**4)]])
        if self.spread and model.data.absorbed:
            plain = self.at(slice(None))
            left = model.within(plain)
            is_explained = np.vdot(left, left) <= 1e-12 * np.vdot(plain, plain)
            self._within = np.zeros_like(left) if is_explained else left

    def at(self, rows: slice, out: Floats | None = None) -> Floats:
        """The two powers on these rows, a line each."""
        x = self._values[rows] - self._mean
        out = np.empty((2, len(x))) if out is None else out
        if self._within is not None:
            out[:] = self._within[:, rows]
            return out
        x *= 1 / self.spread
        np.multiply(np.multiply(x, x, out=out[0]), x, out=out[1])
        if self._slopes is not None:
            out -= self._slopes * x
        return out


def _sums(model: Regression, powers: list[_Powers]) -> tuple[Floats, Floats, Floats]:
    """Z'WZ, Z'WQ and Z'Wr for each variable."""
    count, weights = len(powers), model.working_weights
    sums, gradients = np.zeros((count, 2, 2)), np.zeros(2 * count)
    projected = np.zeros((2 * count, model.basis.rank))
    for rows, whitened in model.basis.whitened(model.matrix):
        pairs = np.empty((count, 2, len(whitened)))
        for own, pair in zip(powers, pairs, strict=True):
            own.at(rows, pair)
        weighted = pairs if weights is None else pairs * weights[rows]
        sums += np.vecdot(weighted[:, :, None], pairs[:, None])
        projected += weighted.reshape(2 * count, -1) @ whitened
        gradients += weighted.reshape(2 * count, -1) @ model.solution.residuals[rows]
    return sums, projected.reshape(count, 2, -1), gradients.reshape(count, 2)


def curvatures(
    model: Regression, variables: Mapping[str, Floats], level: float
) -> dict[str, Curvature]:
    """The test for each variable whose powers add something, with Bonferroni's p-values.

    A test whose p-value is below `level` is made again with robust standard errors.
    """
    powers = {name: _Powers(x, model) for name, x in variables.items()}
    if not (powers := {name: own for name, own in powers.items() if own.spread > 0}):
        return {}
    squares, df_resid = model.left_to_explain
    found, new_axes = {}, {}
    totals = zip(powers, *_sums(model, list(powers.values())), strict=True)
    for name, sums, projected, gradient in totals:
        sizes, axes = np.linalg.eigh(sums - projected @ projected.T)
        is_new = sizes > 1e-9 * sums.trace()
        df, df_left = int(is_new.sum()), df_resid - int(is_new.sum())
        if not df or df_left < 1:
            continue
        new_axes[name] = axes[:, is_new]
        gain = float(np.sum((gradient @ new_axes[name]) ** 2 / sizes[is_new]))
        left = max(squares - gain, 1e-15 * gain)
        statistic = gain / df / (left / df_left)
        found[name] = Curvature(statistic, float(f_tail(statistic, df, df_left)), gain / squares)
    for name, test in found.items():
        if test.p_value * len(found) < level:
            added = new_axes[name].T @ powers[name].at(slice(None))
            statistic, p_value = _robust_test(model, added)
            if p_value > test.p_value:
                test = Curvature(statistic, p_value, test.share, is_robust=True)
        found[name] = test._replace(p_value=min(1.0, test.p_value * len(found)))
    return found


def _robust_test(model: Regression, added: Floats) -> tuple[float, float]:
    """Wald's F for the added columns under HC3, and its p-value."""
    matrix, weights = model.matrix.beside(added), model.working_weights
    fit = least_squares(matrix, model.solution.residuals, weights, refined=False)
    is_added = fit.basis.kept >= model.matrix.n_columns
    directions = np.eye(fit.basis.rank)[is_added]
    if model.data.sampling.has_dependent_errors:
        return _compute_design_covariance(model, matrix, fit).test(
            directions, fit.effects[is_added]
        )[:2]
    # A curve is seen best by the rows at the ends, whose leverage the added columns raise to
    # nearly 1. HC3 with that leverage would hide it, so the model's own leverage is used.
    scores = fit.residuals / np.where(model.leverage < 1, 1 - model.leverage, np.inf)
    meat = sandwich.by_row(fit.basis, matrix, scores if weights is None else scores * weights)
    covariance = Covariance.of(meat, model.df_resid - len(directions))
    return covariance.test(directions, fit.effects[is_added])[:2]


def _compute_design_covariance(model: Regression, matrix: Matrix, fit: Solution) -> Covariance:
    wider = copy(model)  # which leaves out all that is cached
    wider.matrix, wider.solution = matrix, fit
    with held_warnings():
        errors = robust_errors(wider, cluster_default="HC1")
    assert errors is not None
    return errors.covariance
