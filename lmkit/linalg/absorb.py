"""Least squares on the dummies of several factors, which are never built.

Write D for the dummies of the factor with the most levels, E for all the others', and M for taking
weighted means out within the levels of D. D'WD is diagonal, so its effects are eliminated exactly,
which leaves

    S e = E'W M y,    S = E'W M E.

With the rows in order of D's levels, S times a vector is one pass over them, and conjugate
gradients end in a few steps if the factors are well mixed. If they are not, as when few workers
change firms, S is sparse, so it is built and, where that is cheap, factorised. S is singular, but
the system is consistent, and any solution gives the same fit.

An error in the effects lies within the dummies' span, to which the true residuals are orthogonal.
So it reaches the coefficients of a regression on those residuals only when squared.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import log
from typing import Any

import numpy as np
from scipy import sparse

from lmkit.arrays import Floats, Ints
from lmkit.compiled import compiled
from lmkit.errors import DataError
from lmkit.threads import in_threads

_TOLERANCE = 1e-20  # of the squared residual of S e, per sum of squares
_STEP_TOLERANCE = 1e-6  # the same, per that at the start of a step of an outer iteration
_CHAIN_TOLERANCE = 1e-4  # a further factor, where a small residual can hide a large error
_MOST_SLOW_STEPS, _MOST_STEPS = 30, 10_000
_MOST_EXACT_VALUES = 2 * 10**8
_ROWS_FOR_THREADS = 100_000


@compiled
def _sweep(
    ends: Ints, codes: Any, weights: Floats, values: Floats, others: Floats, means: Floats
) -> Floats:
    """E'W M (values - E others), on rows in order of D's levels. M's means are left in `means`."""
    sums, left, start = np.zeros(len(others)), np.empty(np.diff(ends).max()), 0
    for level, stop in enumerate(ends[1:]):
        amount = weight = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            value = values[i] if len(values) else 0.0
            for line in codes:
                value -= others[line[i]]
            left[i - np.uint64(start)] = value
            amount += weights[i] * value
            weight += weights[i]
        mean = means[level] = amount / weight if weight > 0 else 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            value = weights[i] * (left[i - np.uint64(start)] - mean)
            for line in codes:
                sums[line[i]] += value
        start = stop
    return sums


@compiled
def _subtract(codes: Any, effects: Floats, values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        value = values[i]
        for line in codes:
            value -= effects[line[i]]
        out[i] = value


@compiled
def _counting_order(codes: Ints, ends: Ints) -> Ints:
    order, places = np.empty(len(codes), np.intp), ends[:-1].copy()
    for i, level in enumerate(codes):
        order[places[level]] = i
        places[level] += 1
    return order


def _for_lines[T](work: Callable[[int], T], count: int, n_rows: int) -> list[T]:
    return list((map if n_rows < _ROWS_FOR_THREADS else in_threads)(work, range(count)))


def less_effects(codes: Ints, effects: Floats, lines: Floats) -> Floats:
    """Each line of values, less the effects of each row's levels."""
    out, unsigned = np.empty((len(lines), codes.shape[1])), _unsigned(codes)
    _for_lines(
        lambda j: _subtract(unsigned, _writable(effects[j]), _writable(lines[j]), out[j]),
        *out.shape,
    )
    return out


def _unsigned(codes: Ints) -> tuple[Any, ...]:
    """The codes as numba runs them fastest.

    It unrolls a loop over a tuple, and does not test whether an unsigned index is negative.
    """
    return tuple(np.require(codes, np.int32, ["C", "W"]).view(np.uint32))


def _writable(values: Floats) -> Floats:
    """The values as a writable C array, since numba compiles anew for any other layout."""
    return np.require(values, np.float64, ["C", "W"])


class Layout:
    """The rows in order of the largest factor's levels, with the other levels numbered anew.

    `codes` has a line for each factor, and numbers the levels of all factors in one run.
    """

    def __init__(self, codes: Ints, sizes: Sequence[int]) -> None:
        first = int(np.argmax(sizes))
        self.is_first = np.repeat(np.arange(len(sizes)), sizes) == first
        own = codes[first] - sum(sizes[:first])
        self.ends = np.append(0, np.bincount(own, minlength=sizes[first]).cumsum())
        is_sorted = (own[1:] >= own[:-1]).all()
        self.order = slice(None) if is_sorted else _counting_order(own, self.ends)
        self.codes = np.empty((len(sizes) - 1, len(own)), np.int32)
        for line, f in zip(self.codes, np.delete(np.arange(len(sizes)), first), strict=True):
            np.subtract(codes[f][self.order], sizes[first] * int(f > first), out=line)
        self.is_poorly_connected = False


class Dummies:
    """The absorbed factors' dummies under given weights, which can be fitted to any values."""

    def __init__(self, layout: Layout, weights: Floats | None) -> None:
        self._layout, self._n_rows = layout, layout.codes.shape[1]
        self._weights = np.ones(self._n_rows) if weights is None else self._sorted(weights)
        self._width = int(np.count_nonzero(~layout.is_first))
        totals = np.zeros(self._width)
        for line in layout.codes:
            totals += np.bincount(line, self._weights, self._width)
        self._inverse = _reciprocal(totals)

    def _sorted(self, values: Floats, shift: float = 0.0) -> Floats:
        """A large mean is taken out, since its rounding would never converge."""
        return _writable((values - shift if shift else values)[self._layout.order])

    def _swept(self, lines: Sequence[Floats] | None, others: Floats) -> tuple[Floats, Floats]:
        """For each line, the residual of its equations, and the effects of the largest factor."""
        layout, means = self._layout, np.empty((len(others), len(self._layout.ends) - 1))
        codes = _unsigned(layout.codes) or np.empty((0, 0), np.uint32)

        def sweep(j: int) -> Floats:
            values = np.empty(0) if lines is None else lines[j]
            return _sweep(layout.ends, codes, self._weights, values, others[j], means[j])

        return np.reshape(_for_lines(sweep, len(others), self._n_rows), others.shape), means

    def effects(self, lines: Sequence[Floats], start: Floats | None = None) -> Floats:
        """Each level's least-squares effect, with a line of effects for each line of values.

        `start` is for a step of an outer iteration: its last effects, which need only be improved.
        """
        is_first = self._layout.is_first
        effects = np.empty((len(lines), len(is_first)))
        centres, spreads = self._moments(lines)
        shifts = np.where(centres**2 * self._weights.sum() > 100 * spreads, centres, 0.0)
        lines = _for_lines(lambda j: self._sorted(lines[j], shifts[j]), len(lines), self._n_rows)
        others = (
            np.zeros((len(lines), self._width)) if start is None else start[:, ~is_first].copy()
        )
        residual, means = self._swept(lines, others)
        if self._width:
            sizes = np.vecdot(residual, residual * self._inverse)
            limits = _TOLERANCE * np.maximum(
                spreads + 1e-13 * shifts**2 * self._weights.sum(), sizes
            )
            self._solve(others, residual, limits, 0 if start is None else _STEP_TOLERANCE * sizes)
            means = self._swept(lines, others)[1]
        effects[:, is_first], effects[:, ~is_first] = means + shifts[:, None], others
        return effects

    def _moments(self, lines: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The means, and the weighted sums of squares about them, roughly."""
        step, order = max(self._n_rows // 5000, 1), self._layout.order
        rows = slice(None, None, step) if isinstance(order, slice) else order[::step]
        some, weights = np.array([line[rows] for line in lines]), self._weights[::step]
        centres = some @ weights / (weights.sum() or 1)
        return centres, np.square(some - centres[:, None]) @ weights * step

    def _solve(self, others: Floats, residual: Floats, limits: Floats, step_limits: Any) -> None:
        layout, inverse = self._layout, self._inverse
        solve = partial(_conjugate_gradients, others, residual, inverse)
        if not layout.is_poorly_connected:
            if solve(limits + step_limits, lambda x: -self._swept(None, x)[0], _MOST_SLOW_STEPS):
                return
            layout.is_poorly_connected = True
        system = self._system()
        strict = limits * _CHAIN_TOLERANCE
        if not _is_narrow(system) and solve(strict, lambda x: x @ system, _MOST_STEPS):
            return
        _refine(others, residual, inverse, strict, system)
        if (np.vecdot(residual, residual * inverse) > limits).any():
            raise DataError(
                "the effects of the absorbed factors did not converge. Check for weights of "
                "very different sizes, or absorb fewer factors."
            )

    def _blocks(self) -> tuple[Any, Any, Floats]:
        """E, D'WE, and the inverse of D'WD's diagonal."""
        n_rows, codes, ends = self._n_rows, self._layout.codes, self._layout.ends
        entries = np.ones(codes.size), codes.T.ravel(), np.arange(n_rows + 1) * len(codes)
        dummies = sparse.csr_array(entries, (n_rows, self._width))
        first = sparse.csr_array((self._weights, np.arange(n_rows), ends), (len(ends) - 1, n_rows))
        return dummies, first @ dummies, _reciprocal(first.sum(axis=1))

    def _system(self) -> Any:
        dummies, crossed, inverse = self._blocks()
        plain = dummies.T.multiply(self._weights).tocsr() @ dummies
        return plain - crossed.T.multiply(inverse).tocsr() @ crossed

    @property
    def has_exact_leverage(self) -> bool:
        return self._width <= 3000 and self._width * self._n_rows <= _MOST_EXACT_VALUES

    def leverage(self) -> Floats:
        """Each row's leverage on the dummies. If not exact, it assumes evenly mixed factors."""
        (dummies, crossed, inverse), weights = self._blocks(), self._weights
        first = np.repeat(np.arange(len(inverse)), np.diff(self._layout.ends))
        own: Floats = weights * inverse[first]
        if self._width and self.has_exact_leverage:
            scale = np.sqrt(self._inverse)
            sizes, axes = np.linalg.eigh(self._system().toarray() * np.outer(scale, scale))
            root = scale[:, None] * axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])
            means = crossed @ root * inverse[:, None]
            for start in range(0, len(own), 4096):
                rows = slice(start, start + 4096)
                left = dummies[rows] @ root - means[first[rows]]
                own[rows] += weights[rows] * np.vecdot(left, left)
        else:
            own += (1 - own) * (
                1 - np.prod(1 - weights * self._inverse[self._layout.codes], axis=0)
            )
        own[self._layout.order] = own.copy()
        return own


def _reciprocal(totals: Floats) -> Floats:
    return np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)


def _is_narrow(system: Any) -> bool:
    """Whether a band holds all but its fullest rows, so that it is cheap to factorise."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    thin = np.flatnonzero(np.diff(system.indptr) < 10 * system.shape[0] ** 0.5)
    if system.shape[0] - len(thin) > 1000:
        return False
    system = sparse.csr_array(system[thin][:, thin] + sparse.eye_array(len(thin)))
    places = np.argsort(reverse_cuthill_mckee(system, symmetric_mode=True))
    widths = places - np.minimum.reduceat(places[system.indices], system.indptr[:-1])
    return bool(np.square(widths, dtype=float).sum() < 2e9)


def _refine(x: Floats, residual: Floats, inverse: Floats, limits: Floats, system: Any) -> None:
    """Each solve with a tiny ridge, which makes S definite, removes nearly all of the error."""
    from scipy.sparse.linalg import splu

    ridge = sparse.diags_array(1e-12 / np.where(inverse > 0, inverse, 1))
    options = {"SymmetricMode": True}
    factors = splu(sparse.csc_array(system + ridge), "MMD_AT_PLUS_A", 0, options=options)
    for count in range(50):
        step = factors.solve(residual.T).T
        x += step
        residual -= step @ system
        if count and (np.vecdot(residual, residual * inverse) <= limits).all():
            return


def _conjugate_gradients(
    x: Floats,
    residual: Floats,
    inverse: Floats,
    limits: Floats,
    times: Callable[[Floats], Floats],
    most_steps: int,
) -> bool:
    """Improves each line of `x`, and its residual, in place. It gives up if it is too slow."""
    directions, last, history = np.zeros_like(x), np.ones(len(x)), []
    for step in range(most_steps + 1):
        sizes = np.vecdot(residual, residual * inverse)
        if not len(active := np.flatnonzero(sizes > limits)):
            return True
        history.append(log((sizes[active] / limits[active]).max()))
        rate = (history[-3] - history[-1]) / 2 if step > 3 else np.inf
        if most_steps <= _MOST_SLOW_STEPS and history[-1] > rate * (most_steps - step):
            return False
        pulled = residual[active] * inverse
        product = np.vecdot(residual[active], pulled)
        direction = pulled + directions[active] * (product / last[active])[:, None]
        moved = times(np.ascontiguousarray(direction))
        length = (product * _reciprocal(np.vecdot(direction, moved)))[:, None]
        x[active] += direction * length
        residual[active] -= moved * length
        directions[active], last[active] = direction, np.where(product > 0, product, 1.0)
    return False
