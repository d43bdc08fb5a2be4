"""Likelihood-ratio tests between nested models, of which some have random terms.

A variance cannot be negative, so under the hypothesis that it is zero its estimate is zero half the
time. The ratio then follows an even mixture of chi-squares, on its degrees of freedom and one fewer
(Stram and Lee 1994). Where several variances are added at once, that mixture is on the safe side.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import nan

import numpy as np
import pandas as pd

from lmkit.distributions import chi_square_tail
from lmkit.errors import DataError, listing, warn
from lmkit.inference.nested import check_nested, check_same_data, not_nested
from lmkit.inference.terms import frame_of
from lmkit.models.mixed.generalized import GeneralizedMixedRegression
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.training import Estimation


def boundary_p_value(statistic: float, df: int) -> float:
    fewer = chi_square_tail(statistic, df - 1) if df > 1 else float(statistic < 1e-6)
    return (fewer + chi_square_tail(statistic, df)) / 2 if statistic >= 1e-6 else 1.0


def compare_mixed(models: Sequence[Estimation]) -> pd.DataFrame:
    """A row a model, smallest first, each fitted by ML and tested against the one before."""
    if len(kinds := dict.fromkeys(_plain(model).kind for model in models)) > 1:
        raise DataError(f"the likelihoods of {listing(kinds)} do not compare. Use compare().")
    for other in models[1:]:
        check_same_data(_plain(models[0]), _plain(other))
    if len({m.n_nodes for m in models if isinstance(m, GeneralizedMixedRegression)}) > 1:
        raise DataError("the models' likelihoods do not compare. Give all the same quadrature=.")
    if robust := [model for model in models if model.coefficients.robust]:
        raise DataError(
            f"a likelihood ratio would ignore the robust standard errors of "
            f"{robust[0].data.formula!r}. Refit it without them."
        )
    models = [model.by_ml if isinstance(model, MixedRegression) else model for model in models]
    if any(isinstance(model, MixedRegression) and not model.converged for model in models):
        warn("a fit by ML did not converge, so its test cannot be trusted.")
    models.sort(key=lambda model: model.likelihood().n_parameters)
    fits, rows = [model.likelihood() for model in models], [(nan, nan, nan, False)]
    for (smaller, larger), (before, after) in zip(pairwise(models), pairwise(fits), strict=True):
        check_nested(_plain(smaller), _plain(larger))
        df = int(after.n_parameters - before.n_parameters)
        statistic = max(2 * (after.loglik - before.loglik), 0)
        is_boundary = _adds_a_variance(smaller, larger)
        tail = boundary_p_value if is_boundary else chi_square_tail
        p_value = tail(statistic, df) if df else nan
        rows.append((df, statistic, p_value, is_boundary))
    dfs, statistics, p_values, are_boundary = zip(*rows, strict=True)
    return frame_of(
        [model.data.formula for model in models],
        "model",
        n_parameters=[fit.n_parameters for fit in fits],
        **{name: [getattr(fit, name) for fit in fits] for name in ("aic", "bic", "loglik")},
        df=dfs,
        statistic=statistics,
        p_value=p_values,
        boundary=are_boundary,
    )


def _plain(model: Estimation) -> Estimation:
    return model.plain if isinstance(model, MixedRegression) else model


def _adds_a_variance(smaller: Estimation, larger: Estimation) -> bool:
    """Whether the smaller model lies on the boundary of the larger, where a variance is zero.

    It raises if the larger cannot make every covariance of the smaller, as they are not nested.
    """
    if not isinstance(smaller, MixedRegression):
        return isinstance(larger, MixedRegression)
    if not isinstance(larger, MixedRegression):
        raise not_nested(smaller, larger)
    rng, data = np.random.default_rng(0), smaller.data
    own, parameters = smaller.structure.parameters, larger.structure.parameters
    probe = rng.normal(size=data.frame.n_rows) * (1 if data.weights is None else data.weights > 0)
    root = own.lower(rng.uniform(0.5, 1, own.count) / own.multiples**2)
    wanted = own.entries(root @ root.T) @ smaller.structure.covariance_changes(probe)
    wanted = wanted[data.counted]
    lines = larger.structure.covariance_changes(probe)[:, data.counted]
    entries = np.linalg.lstsq(lines.T, wanted, rcond=1e-10)[0].astype(np.float64)
    if np.linalg.norm(wanted - entries @ lines) > 1e-6 * np.linalg.norm(wanted):
        raise not_nested(smaller, larger)
    values = np.linalg.eigvalsh(parameters.symmetric(entries))
    return bool(values[0] < 1e-9 * values[-1])
