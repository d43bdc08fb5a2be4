"""The table of functions that a formula can call. Nothing else is reachable, apart from `env`.

A function whose first parameter is `learn` keeps what it finds in the fit for later rows.
Parameters carry R's names, with `_` for a dot.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from lmkit.design import contrasts, expansions, factors
from lmkit.design.observed import Observed
from lmkit.design.operators import elementwise
from lmkit.design.values import (
    Columns,
    ConstantMatrix,
    Learn,
    Value,
    column,
    constant_numbers,
    constants,
    flag,
    numbers,
    numeric_column,
    truth,
    whole_number,
)
from lmkit.errors import FormulaError
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.sources.columns import missing_in

type Function = Callable[..., Value]


def _of_one(function: Callable[[Any], Any]) -> Function:
    return lambda x: elementwise(function, x)


def _summary(function: Callable[[Observed], Any]) -> Function:
    """A statistic of a column, which ignores missing values and is kept for later rows."""

    def summarise(learn: Learn, x: Value, *, na_rm: Value = True) -> float:
        _check_na_rm(learn, x, na_rm)
        return learn(lambda: float(function(Observed(learn, x))))

    return summarise


def _check_na_rm(learn: Learn, x: Value, na_rm: Value) -> None:
    is_undefined = na_rm is False and isinstance(x, np.ndarray) and bool(missing_in(x).any())
    learn.refuse(
        is_undefined, "with na.rm = FALSE this would be missing in every row. Leave that out."
    )


def _parallel(strict: np.ufunc, lenient: np.ufunc) -> Function:
    def extreme(x: Value, *more: Value, na_rm: Value = False) -> Value:
        pick = lenient if flag(na_rm, "na.rm") else strict
        return elementwise(lambda *values: reduce(pick, values), x, *more)

    return extreme


def _log(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    if isinstance(base, float) and base in (2, 10):
        return elementwise(np.log2 if base == 2 else np.log10, x)
    return elementwise(lambda a, b: np.log(a) / np.log(b), x, base)


def _round(x: Value, digits: Value = 0.0) -> Value:
    unit = 10.0 ** whole_number(digits, "digits", -100, 100)

    def nearer(values: Any) -> Any:
        # As in R, compare the two candidates as stored: 0.15 is a little under, so it goes down.
        steps = np.floor(values * unit)
        down, up = steps / unit, np.ceil(values * unit) / unit
        below, above = values - down, up - values
        return np.where((above < below) | ((above == below) & (steps % 2 == 1)), up, down)

    return elementwise(nearer, x)


def _quantile(learn: Learn, x: Value, probs: Value = None, *, na_rm: Value = True) -> Value:
    _check_na_rm(learn, x, na_rm)
    shares = np.linspace(0, 1, 5) if probs is None else constant_numbers(probs, "probs")
    if ((shares < 0) | (shares > 1)).any():
        raise FormulaError("probs must lie between 0 and 1.")
    found: list[Any] = learn(lambda: Observed(learn, x).quantiles(shares).tolist())
    return found[0] if len(found) == 1 else found


def _seq(from_: Value, to: Value, by: Value = 1.0) -> Value:
    if not (isinstance(from_, float) and isinstance(to, float) and isinstance(by, float)):
        raise FormulaError("seq takes three numbers: from, to and by.")
    if not (by and 0 <= (to - from_) / by < MAX_COLUMNS):
        raise FormulaError(f"by must lead from one end to the other within {MAX_COLUMNS:,} steps.")
    limit = min if by > 0 else max
    return [limit(from_ + by * i, to) for i in range(int((to - from_) / by + 1e-10) + 1)]


def _combine(*items: Value) -> Value:
    found = [value for item in items for value in constants(item, "what c() joins")]
    if len(found) > MAX_COLUMNS:
        raise FormulaError(f"c() can join at most {MAX_COLUMNS:,} constants.")
    return found


def _cbind(x: Value, *more: Value) -> Value:
    """The evaluator names the columns, since only it sees how they were written."""
    if all(isinstance(value, list) for value in (x, *more)):
        return ConstantMatrix(_rbind(x, *more).values.T)
    lines = [numeric_column(value) for value in (x, *more)]
    return Columns(np.array(lines), ("",) * len(lines))


def _rbind(x: Value, *more: Value) -> ConstantMatrix:
    lines = [constant_numbers(value, "each part of a matrix") for value in (x, *more)]
    if len(set(map(len, lines))) > 1:
        raise FormulaError("the parts of a matrix must have one length.")
    return ConstantMatrix(np.array(lines))


def _matrix(data: Value, nrow: Value = None, ncol: Value = None, byrow: Value = False) -> Value:
    values = constant_numbers(data, "a matrix")
    sizes = [
        -1 if n is None else whole_number(n, "nrow or ncol", 1, MAX_COLUMNS) for n in (nrow, ncol)
    ]
    shape = (-1, 1) if sizes == [-1, -1] else sizes
    is_by_row = flag(byrow, "byrow")
    try:
        return ConstantMatrix(values.reshape(shape, order="C" if is_by_row else "F"))
    except ValueError:
        raise FormulaError(f"{len(values)} numbers do not fill a matrix of that shape.") from None


_SHARED_WITH_NUMPY: dict[str, Function] = {
    name: _of_one(getattr(np, name))
    for name in [
        *("abs", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "floor", "trunc", "sign"),
        *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    ]
} | {
    "log": _log,
    "round": _round,
    "mean": _summary(lambda x: x.moments().mean),
    "median": _summary(lambda x: np.median(x.for_quantiles())),
    "min": _summary(lambda x: x.moments().low),
    "max": _summary(lambda x: x.moments().high),
    "sum": _summary(lambda x: x.moments().sum),
    "quantile": _quantile,
}
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

_NUMPY: dict[str, Function] = {
    **_SHARED_WITH_NUMPY,
    **{f"arc{name}": _of_one(getattr(np, f"arc{name}")) for name in _INVERSES},
    **{name: _of_one(getattr(np, name)) for name in ("ceil", "square", "cbrt", "absolute")},
    "power": lambda x, y: elementwise(np.power, x, y),
    "clip": lambda x, low, high: elementwise(np.clip, x, low, high),
    "minimum": _parallel(np.minimum, np.fmin),
    "maximum": _parallel(np.maximum, np.fmax),
    "where": factors.ifelse,
    "std": _summary(lambda x: ((m := x.moments()).squares / m.count) ** 0.5),
}

FUNCTIONS: dict[str, Function] = {
    **_SHARED_WITH_NUMPY,
    **{f"a{name}": _of_one(getattr(np, f"arc{name}")) for name in _INVERSES},
    **{f"np.{name}": function for name, function in _NUMPY.items()},
    "I": lambda x: x,
    "offset": lambda x: numbers(x),
    "c": _combine,
    "seq": _seq,
    "cbind": _cbind,
    "rbind": _rbind,
    "matrix": _matrix,
    "ceiling": _of_one(np.ceil),
    "atan2": lambda y, x: elementwise(np.arctan2, y, x),
    "gamma": _of_one(special.gamma),
    "lgamma": _of_one(special.gammaln),
    "plogis": _of_one(special.expit),
    "qlogis": _of_one(lambda p: np.log(p / (1 - p))),
    "pnorm": _of_one(special.ndtr),
    "qnorm": _of_one(special.ndtri),
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "sd": _summary(lambda x: x.moments().variance ** 0.5),
    "var": _summary(lambda x: x.moments().variance),
    "is.na": lambda x: truth(missing_in(column(x)), False),
    "ifelse": factors.ifelse,
    "factor": factors.used_levels,
    "as.factor": factors.factor,
    "ordered": factors.ordered,
    "as.ordered": factors.ordered,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "cut": factors.cut,
    "as.numeric": factors.as_numeric,
    "as.double": factors.as_numeric,
    "as.integer": lambda learn, x: elementwise(np.trunc, factors.as_numeric(learn, x)),
    "unclass": factors.unclass,
    "as.character": factors.as_text,
    "as.Date": factors.as_date,
    "as.logical": factors.as_logical,
    "C": contrasts.with_contrast,
    "scale": expansions.scale,
    "center": expansions.center,
    "standardize": expansions.standardize,
    "poly": expansions.poly,
    "bs": expansions.bs,
    "ns": expansions.ns,
}

PACKAGES = ("base", "stats", "splines")  # R's, whose prefix a function may have

# What to use in place of functions that formulas elsewhere have.
NOT_OFFERED = {
    name: advice
    for names, advice in {
        "s lo rcs cr pspline smooth.spline loess": "For a smooth curve, write ns(x, df = 4).",
        "te ti t2": "For a smooth surface, write ns(x, 3) * ns(z, 3).",
        "cc": "For a cycle of length k, write sin(2 * pi * x / k) + cos(2 * pi * x / k).",
        "pol polym": "Write poly(x, 2), or poly(x, z, degree = 2).",
        "lsp lspline": "For joined lines, write bs(x, knots = c(...), degree = 1).",
        "Error": "For error strata, use lmer with a term such as (1 | block/plot).",
        "strata": "To give each stratum its own level, write C(group).",
        "cluster": "Give cluster= beside the formula.",
        "Surv": "There are no survival models. The nearest is a Poisson glm of the events, with "
        "offset(log(time)).",
        "lag lead diff l d L": "Make it a column first, with pandas' shift() or diff().",
        "rank": "Make it a column first, with pandas' rank().",
        "paste paste0": "To join factors, write interaction(a, b).",
        "i fct_drop droplevels as_factor": "Write factor(x), which drops unused levels too.",
        "fct_relevel reorder": "Write relevel(x, 'level'), or factor(x, levels = c(...)).",
        "if_else case_when": "Write ifelse(test, yes, no).",
        "cut2 ntile qcut": "Write cut(x, quantile(x, seq(0, 1, 0.25)), include.lowest = TRUE).",
        "logit": "Write qlogis(p).",
    }.items()
    for name in names.split()
}

CONSTANTS: dict[str, Value] = {
    "pi": np.pi,
    "T": True,
    "F": False,
    "np.pi": np.pi,
    "np.e": np.e,
    "np.inf": np.inf,
    "np.nan": np.nan,
}

# What these learn does not change the span of a design's columns.
LEARN_ONLY_LEVELS = {"C", "factor", "as.factor", "ordered", "as.ordered", "relevel"}
LEARN_ONLY_SCALES = {"scale", "center", "standardize", "poly"}
