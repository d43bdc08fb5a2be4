"""Sums and products in about twice float64's precision, as a value and its rounding error.

A single sum or product uses the error-free transformations of Knuth and Dekker. For a matrix,
Ozaki's scheme cuts both sides into slices of so few bits, on a common grid, that BLAS multiplies
and adds them with no rounding at all. Only the small remainders are rounded. All of it needs only
float64, so it is as accurate on every platform.
"""

import numpy as np

from lmkit.arrays import Floats

_SPLITTER = 2.0**27 + 1
_BITS = 19  # of a slice: a product has twice as many, which leaves 15 for the sum


def two_sum(a: Floats, b: Floats | float) -> tuple[Floats, Floats]:
    """a + b, and what rounding took from it."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a * b, and what rounding took from it."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


class Sliced:
    """Lines of values, whose products with a vector gain 19 bits for each of `count` slices.

    `errors` are what rounding took from the values. No sum may have over 2**15 terms.
    """

    def __init__(self, lines: Floats, count: int, errors: Floats | float = 0.0) -> None:
        sizes = np.maximum(lines.max(axis=1, initial=0), -lines.min(axis=1, initial=0))
        self._tops = _power_above(sizes)
        # A line of zeros adds nothing, so its coefficient must not coarsen the others' grid.
        self._scales = np.where(sizes > 0, self._tops, 0.0)
        self._slices = _slices(lines, self._tops[:, None], count)
        self._slices[-1] += errors

    def times(self, vector: Floats, error: Floats) -> tuple[Floats, Floats]:
        """lines @ vector, and what rounding took from it."""
        return _total(self._cut(vector, error) @ self._slices.transpose(0, 2, 1))

    def combined(self, coef: Floats, error: Floats) -> tuple[Floats, Floats]:
        """coef @ lines, likewise. The coefficients are cut so that all products share a grid."""
        slices = self._cut(coef * self._scales, error * self._scales) / self._tops
        return _total(slices @ self._slices)

    def _cut(self, vector: Floats, error: Floats) -> Floats:
        slices = _slices(vector, _power_above(np.abs(vector).max()), len(self._slices) - 1)
        slices[-1] += error
        return slices


def _power_above(sizes: Floats) -> Floats:
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _slices(values: Floats, top: Floats, count: int) -> Floats:
    """Parts that add up to the values. All but the last lie on ever finer grids."""
    slices, rest = np.empty((count + 1, *values.shape)), values
    for i in range(count):
        rounder = top * (1.5 * 2.0 ** (52 - _BITS * (i + 1)))  # adding it rounds to the grid
        np.add(rest, rounder, out=slices[i])
        slices[i] -= rounder
        rest = np.subtract(rest, slices[i], out=slices[-1])
    return slices


def _total(products: Floats) -> tuple[Floats, Floats]:
    """The sum over every pair of slices. Only the leading pairs need their rounding kept."""
    count, value, error = len(products) - 1, products[0, 0], np.zeros(products.shape[2])
    for i, j in list(np.ndindex(products.shape[:2]))[1:]:
        if i + j < count:
            value, lost = two_sum(value, products[i, j])
            error += lost
        else:
            error += products[i, j]
    return value, error


def _halves(a: Floats) -> tuple[Floats, Floats]:
    scaled = a * _SPLITTER
    high = scaled - (scaled - a)
    return high, a - high
