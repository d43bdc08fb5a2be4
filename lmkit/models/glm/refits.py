"""What takes more fits of a glm: profile intervals, and leaving out each row."""

from dataclasses import replace
from math import copysign, inf, nan, sqrt

import numpy as np

from lmkit.arrays import Floats
from lmkit.lazy import each, total
from lmkit.linalg.matrix import Matrix
from lmkit.models.glm.irls import IrlsFit
from lmkit.models.glm.maximum import edge_link, maximise
from lmkit.models.regression.problem import Problem


def profile_bound(problem: Problem, fit: IrlsFit, column: int, root_rise: float) -> float:
    """The coefficient at which the deviance has risen by `root_rise` squared, on its side.

    The root of the rise is nearly linear in the coefficient, and its slope is known from the
    score, so Newton's method needs two or three refits. Bisection takes over if it strays.
    """
    basis = fit.solution.basis
    others = problem.on_columns([j for j in basis.kept.tolist() if j != column])
    centred = basis.centred(problem.matrix)
    x = each(Matrix.times, centred, np.eye(1, len(basis.norms), column)[0])
    error = float(basis.unit_errors[column])
    # eta's path, to first order
    along = each(Matrix.times, centred, basis.whitener @ basis.root[column] / error**2)
    estimate = float(fit.solution.coef[column])
    side = copysign(1, root_rise)
    target = abs(root_rise)
    near, far, distance = 0.0, inf, target * error
    has_edge, last, is_bracketed = edge_link(problem) is not None, (0.0, 0.0), False
    for _ in range(100 if has_edge else 40):
        moved = problem.with_offset(each(np.multiply, x, estimate + side * distance))
        start = each(np.add, fit.point.eta, each(np.multiply, along, side * distance))
        refit = maximise(replace(others, offset=moved), start)
        root = sqrt(max(refit.point.deviance - fit.point.deviance, 0.0))
        if root < target and refit.converged:
            near = distance
        else:
            far, is_bracketed = distance, refit.converged or root == inf
        if has_edge:  # at a bound on the means the score is not the slope, so use a secant
            slope, last = (root - last[1]) / (distance - last[0]), (distance, root)
        else:
            scores = each(np.multiply, refit.point.weights, refit.point.residuals)
            slope = -side * float(total(np.dot, scores, along)) / (root or nan)
        better = distance + (target - root) / slope if 0 < slope < inf else nan
        if abs(root - target) < 1e-4 * target and abs(better - distance) < 1e-2 * distance:
            return estimate + side * better
        if far - near < 1e-7 * max(near, target * error):  # as where the link's range ends first
            return estimate + side * near if is_bracketed else nan
        distance = (
            better
            if near < better < min(far, 4 * distance)
            else min((near + far) / 2, 4 * distance if has_edge else 2 * distance)
        )
    return nan


def left_out_links(eta: Floats, residuals: Floats, leverage: Floats) -> Floats:
    """Each row's linear predictor from the fit without it, by one Newton step."""
    leverage = leverage.clip(max=1 - 1e-9)
    return eta - residuals * leverage / (1 - leverage)
