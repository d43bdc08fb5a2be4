"""Fitting a generalised linear model by iteratively reweighted least squares.

Near the current linear predictor eta, with mean mu and slope s = d mu / d eta, the likelihood is
that of a least-squares fit of z = eta + (y - mu) / s with weights w s^2 / V(mu). Solving that,
over and over, is Fisher scoring. A step that leaves the family's range, or makes things worse,
is halved. The start is not a linear predictor of the model, nor is any point between it and one, so
nothing counts as a fit until a whole step has been taken.

R stops when the deviance changes by under 1e-8, and takes its standard errors from the weights of
the step before, which can leave them right to only four digits. The start here is R's, and
`iterations` is the count at which R's rule is met, but the steps go on until they vanish. A large
fit starts from a fit to a sample of its rows, which saves passes over all of them.

R measures a change against the deviance plus 0.1, which has the unit of the response. Here that
floor is kept within bounds that scale with the data, so that the fit does not depend on the unit.

Firth's penalty, half the log determinant of the information, has for the logit the same score as
giving each row h / 2 more successes in h more trials, where h is its leverage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf, nan
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.lazy import Promise, each, extremes, sampled, soon, total, widest
from lmkit.linalg.basis import Basis
from lmkit.linalg.least_squares import (
    Solution,
    coefficients,
    decompose,
    start_decomposing,
    sum_of_squares,
)
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.within import Within
from lmkit.models.regression.problem import (
    Point,
    Problem,
    at_the_mean,
    evaluate_at,
    point_of,
    sample_of,
    typical_sizes,
    working_values,
)

_MOST_ITERATIONS = 100
_TOLERANCE = 1e-8
_POLISHED = 1e-18  # a step's weighted sum of squares, per deviance
_FIRTH_ITERATIONS = 2000
_MOST_HALVINGS = 30
_WARM_START_ROWS = 200_000


class IrlsFit(NamedTuple):
    solution: Solution  # its residuals are the working ones, at `point`
    weights: Floats  # of the last least-squares problem
    point: Point
    last_step: Floats | None  # in eta, if some row was still moving
    iterations: int
    converged: bool
    is_polished: bool = True  # if not, it may have stopped short of the maximum


type Solve = Callable[[], tuple[Solution, Floats]]


class _State(NamedTuple):
    """A point that was reached. One pass gives its deviance and the next step's cross-products."""

    point: Point
    coef: Floats
    objective: float  # the deviance with any penalty; infinite until a whole step is taken
    solve: Solve
    pearson: Promise[float]
    step: _Step | None = None


class _Step(NamedTuple):
    """How eta changed, with the weighted sum of squares of that, and its least and greatest."""

    eta: Floats
    size: Promise[float]
    ends: Promise[tuple[float, float]]

    @classmethod
    def between(cls, before: Point, after: Point) -> _Step:
        eta = each(np.subtract, after.eta, before.eta)
        return cls(eta, soon(sum_of_squares, eta, after.weights), soon(extremes, eta, merge=widest))


def irls(problem: Problem, start: Floats | None = None, *, polish: bool = True) -> IrlsFit:
    """The fit, from the linear predictor `start` if given. Without `polish`, it stops as R does.

    Its deviance is infinite if no coefficients were found that keep every mean in range.
    """
    typical, floor = typical_sizes(problem)
    state, is_warm = _first_state(problem, start, typical)
    # A sample that is not separated shows that the whole is not, so no row needs watching.
    watch, settled_at, size, is_tiny = not is_warm, 0, inf, False
    for iteration in range(1, 1 + (_FIRTH_ITERATIONS if problem.firth else _MOST_ITERATIONS)):
        before = state.point
        solution, eta = state.solve()
        previous = before.deviance if iteration == 1 else state.objective
        state, share = _step_towards(problem, state, eta, solution.coef, floor, watch=watch)
        if share < 1 and iteration == 1 and start is None:
            return irls(problem, at_the_mean(problem), polish=polish)
        if state.objective == inf:
            if share:
                continue
            break
        gain, scale = abs(state.objective - previous), abs(state.objective) + floor
        # A step that was cut short gains little even far from the maximum.
        if share and not settled_at and gain < _TOLERANCE * scale * share**2:
            settled_at = iteration
        if is_warm and share == 1 and _is_negligible(problem, state):
            solution, before = state.solve()[0], state.point
            settled_at, is_tiny = settled_at or iteration + 1, True
            break
        if not polish and share == 1 and _gain_left(problem, state.step) < _TOLERANCE / 10 * scale:
            settled_at = settled_at or iteration + 1
        last_size = size
        size = state.step.size.value if state.step else gain  # near the end, the two are equal
        # Steps that stop shrinking are rounding, or lead off to infinity.
        is_slow = problem.firth or not (
            problem.is_canonical or (problem.can_separate and _is_moving(state.step))
        )
        is_stuck = size > (0.99 if is_slow else 0.3) * last_size
        is_tiny = watch and size < _POLISHED * scale
        if not share or (settled_at and (not polish or is_tiny or is_stuck)):
            break
    point, weights, step = state.point, before.weights, state.step
    if state.objective == inf:
        return IrlsFit(solution, weights, evaluate_at(problem, eta), None, iteration, False, False)
    if share < 1 or problem.firth:
        weights, solution = point.weights, _solution_at(problem, point)
    solution = replace(solution, residuals=point.residuals, rss=state.pearson.value)
    moving = step.eta if step and _is_moving(step) and problem.can_separate else None
    return IrlsFit(
        solution, weights, point, moving, settled_at or iteration, bool(settled_at), is_tiny
    )


def _solution_at(problem: Problem, point: Point) -> Solution:
    """The coefficients of a point that was reached by less than a whole step."""
    still = point._replace(residuals=each(np.zeros_like, point.eta))
    return _start_solving(problem, still)()[0]


def refit_at(problem: Problem, other: IrlsFit) -> IrlsFit:
    """This problem's state at the linear predictor that a fit to another found."""
    point = evaluate_at(problem, other.point.eta)
    pearson = total(sum_of_squares, point.residuals, point.weights)
    solution = replace(_solution_at(problem, point), residuals=point.residuals, rss=pearson)
    return other._replace(solution=solution, weights=point.weights, point=point)


def _is_moving(step: _Step | None) -> bool:
    return step is not None and max(map(abs, step.ends.value)) > 0.01


def _gain_left(problem: Problem, step: _Step | None) -> float:
    """Roughly the most that later steps can gain, after a whole step of Newton's.

    Under the logit and the log, a weight changes by no larger a share than eta moves.
    """
    if step is None or problem.firth or not (problem.is_canonical and problem.can_separate):
        return inf
    return max(map(abs, step.ends.value)) ** 2 * step.size.value / 4


def _is_negligible(problem: Problem, state: _State) -> bool:
    """Whether the next step is too small to be worth a pass over the rows."""
    ahead = state.solve()[0]
    errors = ahead.basis.unit_errors * (state.pearson.value / problem.n_rows) ** 0.5
    # Only under the canonical link does that step square what error is left.
    leeway = 2e-7 if problem.is_canonical else 1e-9
    return bool((abs(ahead.coef - state.coef) <= 5e-9 * abs(state.coef) + leeway * errors).all())


def _first_state(problem: Problem, start: Floats | None, typical: float) -> tuple[_State, bool]:
    """Where the steps begin, and whether that is the fit to a sample."""
    is_warm = False
    if start is None:
        start = _warm_start(problem)
        is_warm = start is not None
    state = _state_at(
        problem, each(_usual_start, problem.rows, typical) if start is None else start
    )
    if state.point.deviance == inf:
        return _state_at(problem, at_the_mean(problem)), False
    return state, is_warm


def _state_at(problem: Problem, eta: Floats) -> _State:
    point, coef = evaluate_at(problem, eta), np.zeros(sampled(problem.matrix).n_columns)
    pearson = soon(sum_of_squares, point.residuals, point.weights)
    return _State(point, coef, inf, _start_solving(problem, point), pearson)


def _step_towards(
    problem: Problem, state: _State, eta: Floats, coef: Floats, floor: float, *, watch: bool
) -> tuple[_State, float]:
    """The state after the step, halved until the objective does not rise, and the share taken."""
    limit = state.objective + _TOLERANCE * (abs(state.objective) + floor)
    for halvings in range(_MOST_HALVINGS):
        point = evaluate_at(problem, eta)
        pearson = soon(sum_of_squares, point.residuals, point.weights)
        step = _Step.between(state.point, point) if watch else None
        objective, solve = _penalised(problem, point)
        if objective < limit:
            objective = inf if halvings and state.objective == inf else objective
            return _State(point, coef, objective, solve, pearson, step), 0.5**halvings
        eta, coef = each(_halfway, eta, state.point.eta), _halfway(coef, state.coef)
    return state._replace(step=None), 0.0


def _halfway(a: Floats, b: Floats) -> Floats:
    return (a + b) / 2


def _start_solving(problem: Problem, point: Point) -> Solve:
    """One least-squares step, which gives also the linear predictor that it leads to."""
    z = each(_working_response, point.eta, point.residuals, problem.offset)
    if problem.absorbed:
        return cache(partial(_solve_within, problem, z, point.weights))
    finish = start_decomposing(problem.matrix, z, point.weights, problem.precision, None)

    @cache
    def solve() -> tuple[Solution, Floats]:
        basis, shifted, _ = finish()
        shifted_coef, coef = coefficients(basis)
        eta = each(_fitted, shifted, shifted_coef, basis.centring.response_shift)
        return Solution(basis, coef, shifted_coef, np.empty(0), 0.0), problem.with_offset(eta)

    return solve


@dataclass(frozen=True)
class WithinSolution(Solution):
    within: Within | None = None


def _solve_within(problem: Problem, z: Floats, weights: Floats) -> tuple[Solution, Floats]:
    assert problem.absorbed is not None
    # Only Newton's steps soon correct what an inexact one leaves.
    within = problem.absorbed.within(
        problem.matrix, z, weights, problem.precision, is_step=problem.is_canonical
    )
    basis, shifted, _ = decompose(within.matrix, within.y, weights, within.projection.precision)
    shifted_coef, coef = coefficients(basis)
    eta = each(np.add, each(np.subtract, z, within.y), each(Matrix.times, shifted, shifted_coef))
    solution = WithinSolution(basis, coef, shifted_coef, np.empty(0), 0.0, None, within)
    return solution, problem.with_offset(eta)


def _working_response(eta: Floats, residuals: Floats, offset: Floats | None) -> Floats:
    return eta + residuals if offset is None else eta + residuals - offset


def _fitted(shifted: Matrix, coef: Floats, shift: float) -> Floats:
    fitted = shifted.times(coef)
    fitted += shift
    return fitted


def _penalised(problem: Problem, point: Point) -> tuple[float, Solve]:
    """What is minimised, and the step from this point."""
    if not problem.firth or point.deviance == inf:
        solve = _start_solving(problem, point)
        return point.deviance, solve
    basis = decompose(problem.matrix, point.eta, point.weights, problem.precision)[0]
    found = each(_with_firth, problem.rows, point.eta, point.weights, basis)
    penalty = 2 * float(np.log(np.abs(basis.triangle.inverse.diagonal())).sum())
    return point.deviance + penalty, _start_solving(problem, point_of(point.eta, found))


def _with_firth(
    problem: Problem, eta: Floats, weights: Floats, basis: Basis
) -> tuple[Floats, Floats, float]:
    leverage = basis.leverage(problem.matrix, weights)
    trials = 1.0 if problem.weights is None else problem.weights
    more = trials + leverage
    y = np.divide(trials * problem.y + leverage / 2, more, out=problem.y.copy(), where=more > 0)
    return working_values(replace(problem, y=y, weights=more), eta)


def newton_step(problem: Problem, eta: Floats) -> Floats | None:
    """The linear predictor after one whole step, or None if this one is out of range."""
    point = evaluate_at(problem, eta)
    solve = _start_solving(problem, point)
    return None if point.deviance == inf else solve()[1]


def _warm_start(problem: Problem) -> Floats | None:
    """For a large problem, the fit to a sample."""
    if problem.firth or (sample := sample_of(problem, _WARM_START_ROWS)) is None:
        return None
    fit = irls(sample, polish=False)
    # A sample that lacks or separates a rare level would start those rows far off.
    is_whole = fit.solution.basis.rank == sample.matrix.n_columns
    if not (fit.converged and is_whole and fit.last_step is None):
        return None
    solution = replace(fit.solution, residuals=np.empty(0))
    return problem.with_offset(each(solution.predict, problem.matrix))


def _usual_start(problem: Problem, typical: float) -> Floats:
    # R's start for counts adds 0.1, which suits no other unit.
    is_ordinary = problem.family.is_binomial or 1e-3 < typical < 1e6
    unit = 1.0 if is_ordinary else typical
    with np.errstate(all="ignore"):
        weights = 1.0 if problem.weights is None else problem.weights
        eta = problem.link.link(unit * problem.family.start(problem.y / unit, weights))
    eta[np.isinf(eta)] = nan  # as for the log of zero, which then counts as out of range
    return eta
