"""Kernel estimates of the variance of a sum of scores that are correlated in time.

The meat is the sum of k(|i - j|) u[i] u[j]', for the scores u of periods i and j. It is too small
and too variable in a persistent series. If a coefficient's scores are an autoregression with the
slope r, and the sums run over all lags j of either sign, then to first order

    its expected value over the truth is   sum(k r^|j|) / sum(r^|j|) * (1 - m (sum(k) - 1) / n),
    its degrees of freedom are             n / (sum(k^2) + c sum(k r^|j|) / 2),

where c is the scores' excess kurtosis, and the fit removes
m slowly varying directions from the scores, such as their mean.
"""

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.approximate_df import calibrate_df

_SLOW_DIRECTIONS = 2  # a mean and a trend
_MAX_DIRECT_LAGS = 24  # past which the FFT is faster
_MAX_AUTOCORRELATION = 0.99


def separate_series(scores: Floats, units: Ints, periods: Ints, lags: int) -> Floats:
    """Lay sorted scores on one time axis, with zeros for missing periods and between units."""
    steps = np.where(np.diff(units) != 0, lags + 1, np.diff(periods).clip(max=lags + 1))
    positions = np.append(0, np.cumsum(steps))
    padded = np.zeros((positions[-1] + 1, scores.shape[1]))
    padded[positions] = scores
    return padded


def estimate_autocorrelation(scores: Floats) -> Floats:
    """Return each column's slope on its own last value, from 0 to just under 1."""
    squares = np.square(scores).sum(axis=0).clip(1e-300)
    slopes: Floats = np.einsum("ij,ij->j", scores[1:], scores[:-1]) / squares
    # Kendall's correction for the slope's bias, once for each direction that was removed.
    slopes += _SLOW_DIRECTIONS * (1 + 2 * slopes) / len(scores)
    return slopes.clip(0, _MAX_AUTOCORRELATION)


def compute_kernel_df(scores: Floats, kernel: Floats) -> Floats:
    """Return the degrees of freedom for each column of `scores`, which has a row a period."""
    count, lags, slopes = len(scores), np.arange(len(kernel)), estimate_autocorrelation(scores)
    # A persistent series rejects wrongly when its slope is underestimated, so add a margin of up
    # to three standard errors.
    slopes = (slopes + 3 * slopes * np.sqrt((1 - slopes**2) / count)).clip(max=_MAX_AUTOCORRELATION)
    two_sided = np.where(lags > 0, 2 * kernel, kernel)
    captured_sum = np.array([two_sided[:2000] @ slope ** lags[:2000] for slope in slopes])
    retained = max(1 - _SLOW_DIRECTIONS * (two_sided.sum() - 1) / count, 0.25)
    squares = np.square(scores)
    excess = (
        count * np.square(squares).sum(axis=0) / squares.sum(axis=0).clip(1e-150) ** 2 - 3
    ).clip(0)
    df = np.clip(count / (two_sided @ kernel + excess / 2 * captured_sum), 1, count - 1)
    return calibrate_df(df, captured_sum * (1 - slopes) / (1 + slopes) * retained)


def by_lag(row_scores: Floats, kernel: Floats) -> Floats:
    """The HAC meat, from whitened scores in time order and the kernel's weights from lag 0 up."""
    if len(kernel) <= _MAX_DIRECT_LAGS:
        half = kernel[0] / 2 * (row_scores.T @ row_scores)
        for lag in range(1, len(kernel)):
            half += kernel[lag] * (row_scores[lag:].T @ row_scores[:-lag])
        return np.asarray(half + half.T)
    from scipy import fft

    # Padded with zeros, the kernel's matrix is a circulant, which the FFT applies.
    size = fft.next_fast_len(len(row_scores) + len(kernel), real=True)
    gain = 2 * fft.rfft(kernel, size).real - kernel[0]
    meat = np.empty((row_scores.shape[1],) * 2)
    for start in range(0, len(meat), 8):
        spectrum = fft.rfft(row_scores[:, start : start + 8].T, size) * gain
        meat[start : start + 8] = fft.irfft(spectrum, size)[:, : len(row_scores)] @ row_scores
    return meat


def bartlett_kernel(lags: int) -> Floats:
    """Newey and West's weights."""
    return 1 - np.arange(lags + 1) / (lags + 1)


def andrews_bandwidth(scores: Floats) -> float:
    """Andrews' (1991) rule, from a first-order autoregression of each line of `scores`."""
    above = below = 0.0
    for line in scores:
        past, present = line[:-1] - line[:-1].mean(), line[1:] - line[1:].mean()
        if size := float(past @ past):
            slope = float(past @ present) / size
            noise = float(np.mean((present - slope * past) ** 2))
            above += 4 * slope**2 * noise**2 / (1 - slope) ** 8
            below += noise**2 / (1 - slope) ** 4
    return float(1.3221 * (scores.shape[1] * above / below) ** 0.2) if below else 0.0


def quadratic_spectral_kernel(bandwidth: float, n_rows: int) -> Floats:
    """Andrews' weights, as far as the last that is above 1e-7."""
    if not bandwidth:
        return np.ones(1)
    angle = 1.2 * np.pi * np.arange(1, n_rows) / bandwidth
    kernel = np.append(1.0, 3 / angle**2 * (np.sin(angle) / angle - np.cos(angle)))
    return kernel[: np.flatnonzero(np.abs(kernel) > 1e-7)[-1] + 1]
