"""The deviance of a generalised mixed model, by Laplace's approximation or by quadrature.

The modes u minimise the deviance of the rows plus |u|^2, at eta = X b + Z R u. As in lme4,
Laplace's approximation adds log det M there, with M (see `structure`) under the expected weights W.

The first part is least at the modes, so its gradient ignores how they move. That of log det M does
not, since W follows eta. With h the variance of each row's Z R u given the data, a change in eta
adds c'd(eta), for c = h dW/d(eta). One more solve, t = M^-1 R'Z'c, accounts for the modes' part in
that, for all parameters at once. With r the rows' scores, the derivative in b is

    X'(c - W Z R t - 2 r),

and that in G, times R on both sides, is the sum of the levels' blocks of I - M^-1 - u u' + t u'.
Where the link is not canonical, the modes and t use the observed weights.

One scalar term makes the integral a product over the levels, and Gauss and Hermite's rule does
each, about its mode and on the scale M^(-1/2). Then r and u u' become means over the nodes. What
the rule misses shows in two more means, which are 0 and 1 when it has one node: the slope a of a
level's deviance in its mode, which joins R'Z'c, and the weight k of its log M.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import Floats
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import transposed_times
from lmkit.models.mixed.optimiser import Criterion, Point
from lmkit.models.mixed.parameters import Variances
from lmkit.models.mixed.structure import Inverse, Structure
from lmkit.models.regression.families import LINKS
from lmkit.models.regression.problem import Problem

_MOST_STEPS = 200


class Rows(NamedTuple):
    """The state of each row at a linear predictor."""

    eta: Floats
    deviances: Floats
    scores: Floats
    weights: Floats
    observed_weights: Floats
    means: Floats


@dataclass(frozen=True, kw_only=True)
class LaplacePoint(Point):
    rows: Rows


class _Integral(NamedTuple):
    value: float
    scores: Floats
    squares: Floats  # of the modes
    mode_slopes: Floats | float = 0.0
    level_weights: Floats | None = None


@dataclass(frozen=True)
class LaplaceDeviance(Criterion):
    """The free parameters are the change from the linear predictor `start`, along these `axes`
    among the whitened columns."""

    structure: Structure
    problem: Problem
    basis: Basis
    axes: Floats
    start: Floats
    n_nodes: int
    constant: float

    def at(
        self, variances: Variances, free: Floats, near: Point | None, scoring: bool = False
    ) -> LaplacePoint:
        structure, problem, whitener = self.structure, self.problem, self.basis.whitener @ self.axes
        root, inverse_root = self.parameters.root_and_inverse(variances)
        matrix = self.basis.centred(problem.matrix)
        fixed = self.start + matrix.times(whitener @ free)
        start = near.rows if isinstance(near, LaplacePoint) else self.rows_at(fixed)
        modes, rows, observed = self._modes(fixed, root, start)
        # The factor for the expected weights is used up, and the other is still needed for t.
        factor = structure.factorised(structure.cross_sums(rows.weights), root)
        value, coefficient_information = factor.log_determinant, None
        if scoring:
            coefficient_information = structure.explain(
                matrix, whitener, rows.weights, root, factor
            )[1]
        inverse = Inverse(structure, factor)

        found = self._integral(rows, modes, root, inverse)
        pulls = inverse.row_variances(root) * self._weight_slopes(rows)
        if found.level_weights is not None:
            pulls *= found.level_weights[structure.factors[0].codes]
        adjoint = observed.solve(structure.times(structure.sums(pulls), root) + found.mode_slopes)
        pulls -= rows.observed_weights * structure.on_rows(structure.times(adjoint, root.T))
        free_slope = transposed_times(matrix, (pulls - 2 * found.scores)[None])[0] @ whitener
        half = structure.squares(adjoint - found.mode_slopes / 2, modes)
        slope = inverse.traces(found.level_weights) - found.squares + (half + half.T) / 2
        return LaplacePoint(
            variances,
            free,
            value + found.value + self.constant,
            inverse_root.T @ slope @ inverse_root,
            free_slope,
            modes,
            coefficient_information,
            inverse.information(inverse_root) if scoring else None,
            1e-13,
            rows=rows,
        )

    def rows_at(self, eta: Floats) -> Rows:
        problem, link, y = self.problem, self.problem.link, self.problem.y
        given = 1.0 if problem.weights is None else problem.weights
        with np.errstate(all="ignore"):
            means = link.mean(eta.clip(-700, 300))
            deviances = given * problem.family.unit_deviance(y, means)
            scores, slopes = given * (y - means), link.slope(eta, means)
            if problem.is_canonical:
                weights = given * slopes
                return Rows(eta, deviances, scores, weights, weights, means)
            ratio, change, _ = self._bend(eta, means)
            weights = given * ratio * slopes
            observed = np.maximum(weights - scores * change, 0.0)
        return Rows(eta, deviances, scores * ratio, weights, observed, means)

    def _bend(self, eta: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
        """For a binomial: the link's slope over the variance, its derivative, and the slope's."""
        link, variances = self.problem.link, means * (1 - means)
        slopes = link.slope(eta, means)
        second = slopes * (-eta if link is LINKS["probit"] else 1 - np.exp(eta.clip(max=30)))
        ratio = slopes / variances
        return ratio, second / variances - ratio**2 * (1 - 2 * means), second

    def _weight_slopes(self, rows: Rows) -> Floats:
        problem = self.problem
        if problem.is_canonical:
            return (
                rows.weights * (1 - 2 * rows.means) if problem.family.is_binomial else rows.weights
            )
        with np.errstate(all="ignore"):
            ratio, change, second = self._bend(rows.eta, rows.means)
            slopes = problem.link.slope(rows.eta, rows.means)
        return rows.weights * (change / ratio + second / slopes)

    def _modes(self, fixed: Floats, root: Floats, rows: Rows) -> tuple[Floats, Rows, Any]:
        """The modes by Newton's method, from these rows' state, with their state and M's factor."""
        structure, modes, value, change = self.structure, None, np.inf, np.inf
        for _ in range(_MOST_STEPS):
            factor = structure.factorised(structure.cross_sums(rows.observed_weights), root)
            if change < 1e-6 and modes is not None:  # the error is about its square
                return modes, rows, factor
            working = rows.observed_weights * (rows.eta - fixed) + rows.scores
            target = factor.solve(structure.times(structure.sums(working), root))
            for _ in range(60):
                moved = self.rows_at(fixed + structure.on_rows(structure.times(target, root.T)))
                found = moved.deviances.sum() + np.square(target).sum()
                change = np.abs(moved.eta - rows.eta).max()
                if modes is None and change > 3:  # a long first step must beat having no effects
                    modes, rows = np.zeros_like(target), self.rows_at(fixed)
                    value = rows.deviances.sum()
                if found <= value or change < 1e-4:
                    break
                target = (target + (0 if modes is None else modes)) / 2
            modes, rows, value = target, moved, found
        raise np.linalg.LinAlgError("the modes were not found")

    def _integral(self, rows: Rows, modes: Floats, root: Floats, inverse: Inverse) -> _Integral:
        """All of the deviance but log det M."""
        structure = self.structure
        if self.n_nodes == 1:
            value = float(rows.deviances.sum() + np.square(modes).sum())
            return _Integral(value, rows.scores, structure.squares(modes, modes))
        (factor,), scales = structure.factors, np.sqrt(inverse.blocks[0][1][:, 0])
        nodes, weights = special.roots_hermitenorm(self.n_nodes)
        places, stride = modes + nodes[:, None] * scales, structure.on_rows(scales[None] * root)
        logs, pushes = np.empty((2, *places.shape))
        scores = np.empty((len(nodes), len(stride)))
        for i, node in enumerate(nodes):
            moved = self.rows_at(rows.eta + node * stride)
            logs[i] = -np.bincount(factor.codes, moved.deviances, factor.n_levels) / 2
            scores[i], pushes[i] = moved.scores, structure.sums(moved.scores) * root
        logs += (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None] - places**2 / 2
        totals = special.logsumexp(logs, axis=0)
        shares = np.exp(logs - totals)
        slopes = 2 * shares * (places - pushes)
        return _Integral(
            -2 * float(totals.sum()),
            np.einsum("ij,ij->j", shares[:, factor.codes], scores),
            np.sum(shares * pushes * places, keepdims=True),
            slopes.sum(axis=0, keepdims=True),
            1 - scales * (nodes @ slopes) / 2,
        )
