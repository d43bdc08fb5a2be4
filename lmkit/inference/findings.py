"""What one check of a model has found, and when that is flagged.

A check is flagged when its fault is both beyond chance and large enough to matter. Without the
second condition, every large data set would fail every test.
"""

from math import sqrt
from typing import NamedTuple

from lmkit.arrays import Floats
from lmkit.distributions import chi_square_tail
from lmkit.models.regression.training import Regression

LEVEL, HINT = 0.01, 0.05
_LEAST_SKEW, _LEAST_KURTOSIS = 0.2, 0.5
_WEAK = "There is a hint of this, short of the 1% level that a flag needs."
ALLOWED_FOR = "Present, but the standard errors allow for it"
_TOO_SMALL = "Detectable, but too small to matter."


class Finding(NamedTuple):
    check: str
    test: str
    statistic: float
    p_value: float
    flagged: bool
    verdict: str
    next_step: str = ""


def judged(
    name: str,
    test: str,
    statistic: float,
    p_value: float,
    matters: bool,
    words: tuple[str, str, str],
) -> Finding:
    """`words` are the verdict when all is well, the verdict when not, and the next step."""
    if not p_value < LEVEL:
        verdict = _WEAK if p_value < HINT and matters else words[0]
        return Finding(name, test, statistic, p_value, False, verdict)
    if not matters:
        return Finding(name, test, statistic, p_value, False, _TOO_SMALL)
    return Finding(name, test, statistic, p_value, True, *words[1:])


def allowed_for(finding: Finding, model: Regression) -> Finding:
    if not (finding.flagged and model.coefficients.robust):
        return finding
    verdict = f"{ALLOWED_FOR} ({model.coefficients.robust.kind})."
    return finding._replace(flagged=False, verdict=verdict, next_step="")


def curve_words(name: str) -> tuple[str, str, str]:
    step = f"Try poly({name}, 2), ns({name}, 3) or a log, and see plot('predictors')."
    return "No sign of a curve.", "The residuals follow a curve.", step


class Normality(NamedTuple):
    test: str
    statistic: float
    p_value: float
    shape: str
    matters: bool


def normality_test(values: Floats) -> Normality:
    centred = values - values.mean()
    squares = centred * centred
    variance = float(squares.mean())
    skew = float(squares @ centred) / len(values) / variance**1.5
    kurtosis = float(squares @ squares) / len(values) / variance**2
    if len(values) <= 5000:
        from scipy.stats import shapiro

        test, (statistic, p_value) = "Shapiro-Wilk W", shapiro(values)
    else:
        test, statistic = "Jarque-Bera", len(values) * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24)
        p_value = chi_square_tail(statistic, 2)
    shape = "have heavy tails" if kurtosis > 3 else "have light tails"
    if abs(skew) / _LEAST_SKEW > sqrt(abs(kurtosis - 3) / _LEAST_KURTOSIS):
        shape = f"are skewed to the {'right' if skew > 0 else 'left'}"
    matters = len(values) < 500 or abs(skew) > _LEAST_SKEW or abs(kurtosis - 3) > _LEAST_KURTOSIS
    return Normality(test, statistic, p_value, shape, matters)
