"""Which rows move a fit, and which terms repeat each other: `influence` and `vif`."""

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.model import Model
from lmkit.errors import DataError, check_flag, warn
from lmkit.inference.terms import estimation_of, frame_of
from lmkit.linalg.hypotheses import inflation_factors
from lmkit.models.regression.training import Estimation, Regression

_MEASURES = ("leverage", "std_residual", "student_residual", "cooks_d", "dffits")
_MOST_DFBETAS = 500_000_000


def influence(model: Model, *, dfbetas: bool = True) -> pd.DataFrame:
    """What each row does to the fit, under the data's own labels.

    The columns are `leverage`, `std_residual`, `student_residual`, `cooks_d`, `dffits`, and
    `dfbetas_<name>` for each coefficient that is not aliased. A row of leverage 1 has NaN for
    the rest, and a row of no weight is left out.

    >>> cars = lk.load("cars").set_index("Model")
    >>> lk.influence(lk.lm("Fuel ~ Weight", cars)).leverage.idxmax()
    'Ford Festiva 4'
    """
    fit = estimation_of(model, "influence")
    if not isinstance(fit, Regression):
        raise DataError(
            f"influence needs one residual for each row, which {fit.data.name} lacks. Use it on "
            "a binomial glm of one class against the others."
        )
    if fit.data.design.instruments:
        raise DataError(
            "influence is for least squares and glm. Use it on each stage, fitted by lm."
        )
    if fit.data.design.random:
        raise DataError("influence is for least squares and glm. See augment() and check().")
    names = list(_MEASURES)
    check_flag("dfbetas", dfbetas)
    if dfbetas:
        names += [f"dfbetas_{name}" for name in fit.solved_names]
    if fit.data.nobs * (len(names) - len(_MEASURES)) > _MOST_DFBETAS:
        raise DataError(
            f"DFBETAS would be {fit.data.nobs:,} x {fit.basis.rank:,} numbers, past the "
            f"limit of {_MOST_DFBETAS:,}. Give dfbetas=False."
        )
    values = np.empty((len(names), fit.data.nobs))
    for line, name in zip(values, _MEASURES, strict=False):
        line[:] = getattr(fit.influence, name)
    if len(names) > len(_MEASURES):
        _fill_dfbetas(values[len(_MEASURES) :], fit)
    return pd.DataFrame(values.T, fit.data.frame.index[fit.data.counted], names, copy=False)


def _fill_dfbetas(out: Floats, model: Regression) -> None:
    basis, weights = model.basis, model.working_weights
    deleted = model.influence.deleted_residual
    if weights is not None:
        deleted = deleted * np.sqrt(weights[model.data.counted] / model.influence.weights)
        deleted *= model.influence.deletion_weights
    in_std_errors = basis.root[basis.kept] / basis.unit_errors[basis.kept, None]
    for rows, moves in basis.centred(model.counted_matrix).products(
        basis.whitener @ in_std_errors.T
    ):
        np.multiply(moves.T, deleted[rows], out=out[:, rows])


def vif(model: Model) -> pd.DataFrame:
    """How much the other terms inflate each term's variance, as in R's car.

    `gvif` is the generalised factor, and `adjusted` is gvif ** (1 / (2 * df)): how many times
    wider the term's intervals are. A term that has a part in an aliasing gets infinity.

    >>> lk.vif(lk.lm("Fuel ~ Weight + Type", lk.load("cars"))).round(2)
            gvif  df  adjusted
    term
    Weight  4.34   1      2.08
    Type    4.34   5      1.16
    """
    fit = estimation_of(model, "vif")
    if not fit.data.design.formula.has_constant:
        warn("with no intercept, these factors are about zero and not the mean, and run high.")
    spans = fit.data.design.spans
    factors = group_inflation(fit, [list(span) for span in spans])
    df = [len(span) for span in spans]
    adjusted = factors ** (0.5 / np.array(df, dtype=float))
    return frame_of(
        fit.data.terms, "term", gvif=factors.tolist(), df=df, adjusted=adjusted.tolist()
    )


def group_inflation(model: Estimation, groups: list[list[int]]) -> Floats:
    """The GVIF of each group of columns, among these groups."""
    basis = model.data_basis
    aliased = set(basis.aliased)
    kept = [[j for j in group if j not in aliased] for group in groups]
    factors = np.ones(len(groups))
    if any(kept):
        factors = inflation_factors(basis, kept, model.data.design.formula.intercept)
    held = {j for group in groups for j in group}
    involved = {j for k, sources in basis.repeats().items() if k in held for j in (k, *sources)}
    factors[[not involved.isdisjoint(group) for group in groups]] = np.inf
    return factors
