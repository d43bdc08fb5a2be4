"""Centring, polynomials and splines: the functions that learn numbers from the data."""

from itertools import product
from math import comb
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.design.observed import Observed, line_of
from lmkit.design.values import (
    Columns,
    Learn,
    Value,
    constant_numbers,
    flag,
    numbered,
    numbers,
    numeric_column,
    whole_number,
)
from lmkit.errors import DataError, FormulaError, counted, warn
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.lazy import each, is_lazy, total
from lmkit.linalg.triangle import invert

_MOST_DEGREE = 100


def scale(learn: Learn, x: Value, center: Value = True, scale: Value = True) -> Value:
    return _rescaled(learn, x, center, scale, lost_df=1)


def center(learn: Learn, x: Value) -> Value:
    return _rescaled(learn, x, True, False, lost_df=0)


def standardize(
    learn: Learn, x: Value, center: Value = True, rescale: Value = True, ddof: Value = 0.0
) -> Value:
    """patsy's `standardize`, whose variance divides by n where R's `scale` divides by n - 1."""
    learn.refuse(rescale is not True and ddof != 0, "ddof needs rescale = TRUE. Leave it out.")
    return _rescaled(learn, x, center, rescale, whole_number(ddof, "ddof", 0, 1))


def _rescaled(learn: Learn, x: Value, center: Value, scale: Value, lost_df: int) -> Value:
    if not (isinstance(center, bool | float) and isinstance(scale, bool | float)):
        raise FormulaError("center and scale must each be TRUE, FALSE or one number.")

    def find(line: int | None) -> tuple[float, float]:
        known = Observed(learn, x, line).moments()
        middle = known.mean if center is True else numbers(center)
        if not isinstance(scale, bool):
            size = numbers(scale)
        elif scale:
            squares = known.squares + known.count * (known.mean - middle) ** 2
            size = np.sqrt(squares / max(known.count - lost_df, 1))
        else:
            size = 1.0
        if size == 0 or (scale is center is True and known.low == known.high):
            raise DataError("a constant cannot be scaled. Leave the column out.")
        return float(middle), float(size)

    if isinstance(x, Columns):
        middles, sizes = np.transpose(learn(lambda: list(map(find, range(len(x.values))))))
        return x._replace(values=(x.values - middles[:, None]) / sizes[:, None])
    values = numeric_column(x)
    middle, size = learn(lambda: find(None))
    return (values - middle) / size


class Polynomials(NamedTuple):
    """Polynomials that are orthonormal over some points, and can be evaluated anywhere."""

    middle: float
    constant: float
    steps: Floats
    mix: Floats | None = None  # takes those of a sample to those of all the points

    def at(self, x: Floats) -> Floats:
        """A line for each degree from one up."""
        basis = self.from_zero(x)
        return basis[1:] if self.mix is None else np.einsum("jk,ki->ji", self.mix[1:], basis)

    def from_zero(self, x: Floats) -> Floats:
        basis = np.full((len(self.steps) + 1, len(x)), self.constant)
        centred = x - self.middle
        for k, step in enumerate(self.steps):
            # Unlike BLAS, einsum gives equal values of x equal bits, so no tree splits them.
            projection = np.einsum("k,ki->i", step[: k + 1], basis[: k + 1])
            basis[k + 1] = (centred * basis[k] - projection) / step[k + 1]
        return basis


def orthogonal_polynomials(x: Floats, degree: int) -> tuple[Polynomials, Floats]:
    """The polynomials that are orthonormal over `x`, and their values there.

    Each is x times the one before, less its parts along all earlier ones (Arnoldi's process).
    Keeping those parts lets new points repeat the same steps.
    """
    found = Polynomials(float(x.mean()), len(x) ** -0.5, np.zeros((degree, degree + 1)))
    basis = np.full((degree + 1, len(x)), found.constant)
    centred = x - found.middle
    for k, step in enumerate(found.steps):
        line = centred * basis[k]
        for _ in range(2):  # the second round removes what rounding left
            parts = basis[: k + 1] @ line
            line -= parts @ basis[: k + 1]
            step[: k + 1] += parts
        step[k + 1] = np.linalg.norm(line)
        basis[k + 1] = line / step[k + 1]
    return found, basis[1:]


def poly(learn: Learn, x: Value, *more: Value, degree: Value = 1.0, raw: Value = False) -> Columns:
    if more and isinstance(more[-1], float):
        learn.refuse(degree not in (1.0, more[-1]), "the degree is given twice. Leave one out.")
        more, degree = more[:-1], more[-1]
    order = whole_number(degree, "degree", 1, _MOST_DEGREE)
    sources: list[tuple[Value, int | None]] = [(value, None) for value in (x, *more)]
    if isinstance(x, Columns) and not more:
        sources = [(x, line) for line in range(len(x.values))]
    variables = [line_of(*source) for source in sources]
    if comb(order + len(variables), order) > MAX_COLUMNS or (order + 1) ** len(variables) > 1e6:
        raise FormulaError(f"this passes the limit of {MAX_COLUMNS:,} columns. Lower the degree.")
    if flag(raw, "raw"):
        bases = [np.array([v**k for k in range(1, order + 1)]) for v in variables]
    else:
        fitted = learn(lambda: [_fit_polynomials(Observed(learn, *v), order) for v in sources])
        bases = [polynomials.at(v) for polynomials, v in zip(fitted, variables, strict=True)]
    if len(bases) == 1:
        return numbered(bases[0])
    powers = [p[::-1] for p in product(range(order + 1), repeat=len(bases)) if 0 < sum(p) <= order]
    lines = [
        np.prod([b[k - 1] for b, k in zip(bases, p, strict=True) if k], axis=0) for p in powers
    ]
    return Columns(np.array(lines), tuple(".".join(map(str, p)) for p in powers))


def _fit_polynomials(observed: Observed, degree: int) -> Polynomials:
    x = observed.in_memory()
    if len(np.unique(x[:1000])) <= degree and (distinct := len(np.unique(x))) <= degree:
        raise DataError(
            f"degree {degree} needs more than the {counted(distinct, 'distinct value')} here. "
            "Lower the degree."
        )
    found = orthogonal_polynomials(x, degree)[0]
    if not is_lazy(observed.values):
        return found
    lines = each(found.from_zero, observed.values)
    return found._replace(mix=invert(np.linalg.cholesky(total(np.inner, lines, lines)).T).T)


def bs(
    learn: Learn,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3.0,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Columns:
    values, order = numeric_column(x), whole_number(degree, "degree", 1, _MOST_DEGREE)
    first = 0 if flag(intercept, "intercept") else 1
    grid = learn(
        lambda: _knots(Observed(learn, x), df, knots, Boundary_knots, order, order + 1 - first)
    )
    if (values < grid[0]).any() or (values > grid[-1]).any():
        warn(
            f"bs() is used outside its range, {grid[0]:g} to {grid[-1]:g}, where it swings "
            "widely. ns() goes on in a straight line."
        )
    return numbered(_splines(grid, order, np.eye(len(grid) - order - 1)[:, first:])(values).T)


def ns(
    learn: Learn,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Columns:
    """Cubic splines with no curvature at the two ends, and straight beyond them."""
    values = numeric_column(x)
    first = 0 if flag(intercept, "intercept") else 1
    grid = learn(lambda: _knots(Observed(learn, x), df, knots, Boundary_knots, 3, 2 - first))
    identity = np.eye(len(grid) - 4)[:, first:]
    curvature = _splines(grid, 3, identity)(grid[[0, -1]], 2)
    natural = _splines(grid, 3, identity @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:])
    inside = values.clip(grid[0], grid[-1])
    basis = natural(inside)
    beyond = np.flatnonzero(np.abs(values - inside) > 0)
    basis[beyond] += natural(inside[beyond], 1) * (values - inside)[beyond, None]
    return numbered(basis.T)


def _splines(grid: Floats, degree: int, combinations: Floats) -> Any:
    from scipy.interpolate import BSpline

    # Ties can put inner knots on an end. The splines that they add there are zero throughout.
    first = int(grid.searchsorted(grid[0], "right")) - degree - 1
    last = int(grid.searchsorted(grid[-1])) + degree + 1
    return BSpline(grid[first:last], combinations[first : last - degree - 1].copy(), degree)


def _knots_at_quantiles(x: Observed, count: int, ends: Floats) -> Floats:
    if not count or not len(known := x.for_quantiles(*ends)):
        return np.empty(0)
    return np.quantile(known, np.linspace(0, 1, count + 2)[1:-1])


def _knots(
    x: Observed, df: Value, knots: Value, boundary: Value, degree: int, fewest_df: int
) -> Floats:
    """All knots in order, with each end repeated. Each inner knot adds one to `fewest_df`."""
    moments = x.moments()
    if boundary is None:
        ends = np.array([moments.low, moments.high])
    else:
        ends = np.sort(constant_numbers(boundary, "Boundary.knots"))
    if len(ends) != 2 or not (ends[0] < ends[1] and np.isfinite(ends).all()):
        raise DataError("a spline needs two different ends. Is the column constant?")
    if knots is not None:
        inner = np.sort(constant_numbers(knots, "knots"))
        if df is not None and df != len(inner) + fewest_df:
            raise FormulaError(f"these knots give df = {len(inner) + fewest_df}. Leave df out.")
    elif df is not None:
        inner = _knots_at_quantiles(
            x, whole_number(df, "df", fewest_df, MAX_COLUMNS) - fewest_df, ends
        )
    else:
        inner = np.empty(0)
    if len(inner) and not ends[0] <= inner[0] <= inner[-1] <= ends[1]:
        raise DataError(
            f"knots must lie inside the range, {ends[0]:g} to {ends[1]:g}, but they run from "
            f"{inner[0]:g} to {inner[-1]:g}. Give other knots, or a lower df."
        )
    return np.concatenate([ends[:1].repeat(degree + 1), inner, ends[1:].repeat(degree + 1)])
