"""Fits as statsmodels would hold them, on the rows that have weight."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from lmkit.arrays import Floats
from lmkit.core.coefficients import Coefficients
from lmkit.core.data import TrainingData
from lmkit.core.response import Counts
from lmkit.errors import warn

_LINKS = {
    "cloglog": "CLogLog",
    "inverse": "InversePower",
    "cauchit": "Cauchy",
    "1/mu^2": "InverseSquared",
}


def least_squares_result(
    data: TrainingData, columns: pd.DataFrame, target: Floats, coefficients: Coefficients
) -> Any:
    y = pd.Series(target[data.counted], columns.index, name=data.response.name)
    options = {"hasconst": data.design.formula.intercept}
    if data.weights is None:
        model = OLS(y, columns, **options)
    else:
        model = WLS(y, columns, data.weights[data.counted], **options)
    model.df_resid = coefficients.classical.df  # which counts frequency weights
    return _with_robust_errors(model.fit(method="qr"), coefficients)


def glm_result(
    data: TrainingData,
    columns: pd.DataFrame,
    observed: Floats,
    coefficients: Coefficients,
    family: str,
    link: str,
    theta: float | None,
) -> Any:
    rows = data.counted
    weights, offset = (None if v is None else v[rows] for v in (data.weights, data.offset))
    y: Any = pd.Series(observed[rows], columns.index, name=data.response.name)
    if family == "binomial" and weights is not None:  # its likelihood counts the trials
        response = data.response
        trials = response.trials(data.frame)[rows] if isinstance(response, Counts) else weights
        y = pd.DataFrame({y.name: y * trials, "failures": (1 - y) * trials})
        weights = weights / trials
    family = "poisson" if theta == np.inf else family.removeprefix("quasi")
    kind = getattr(families, family.title().replace("_", ""))
    options = {"alpha": 1 / theta} if theta and theta < np.inf else {}
    with warnings.catch_warnings(action="ignore"):  # it warns of gamma's usual link
        own = kind(getattr(families.links, _LINKS.get(link, link.capitalize()))(), **options)
        model = GLM(y, columns, own, offset, var_weights=weights)
    start, use_t = coefficients.values[coefficients.kept], coefficients.classical.df < np.inf
    model.df_resid += data.sample_size - data.nobs
    result = model.fit(start, scale=coefficients.dispersion, use_t=use_t)
    return _with_robust_errors(result, coefficients)


def _with_robust_errors(result: Any, coefficients: Coefficients) -> Any:
    if (robust := coefficients.robust) is None:
        return result
    # Its public calls take a kind of standard error, but no ready covariance.
    inner, kept = vars(result)["_results"], coefficients.kept
    inner.cov_params_default = coefficients.vcov().to_numpy()[np.ix_(kept, kept)]
    inner.cov_type = robust.kind
    inner.cov_kwds = {"description": f"Standard errors: {robust.description}"}
    if coefficients.has_own_df:
        inner.use_t, inner.df_resid_inference = True, robust.covariance.df
    if not robust.is_clustered and robust.covariance.satterthwaite:  # it takes only one value
        inner.df_resid_inference = float(np.nanmin(np.asarray(coefficients.df)[kept]))
    elif robust.covariance.satterthwaite:
        warn(
            "statsmodels has these standard errors but not their degrees of freedom, so its "
            "p-values and intervals are too sure. Take those from tidy()."
        )
    return result
