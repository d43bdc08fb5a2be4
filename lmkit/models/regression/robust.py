"""The robust standard errors that a fit's sampling design calls for."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.coefficients import RobustErrors
from lmkit.design.frame import Frame
from lmkit.errors import DataError, warn
from lmkit.lazy import each, total
from lmkit.linalg import sandwich
from lmkit.linalg.basis import Basis
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.matrix import Matrix
from lmkit.models.regression.absorbed import (
    adjusted_with_dummies,
    compute_cr2_scores,
    nested_factors,
)
from lmkit.models.regression.clusters import compute_clustered_errors, encode_clusters
from lmkit.models.regression.scores import FitScores
from lmkit.models.regression.serial import compute_serial_errors
from lmkit.models.regression.survey import compute_survey_errors
from lmkit.models.regression.training import Regression


def compute_design_errors(fit: FitScores, df_classical: float) -> RobustErrors:
    """Return the errors of any design. HC2 and HC3 need scores that are already enlarged."""
    data, vcov = fit.data, fit.data.sampling.vcov
    if fit.df_resid < 1:
        raise DataError("robust standard errors need more rows than coefficients. Use fewer terms.")
    if vcov == "linearized":
        return compute_survey_errors(fit)
    if data.sampling.error_clusters:
        return compute_clustered_errors(fit)
    if data.sampling.is_serial:
        return compute_serial_errors(fit, df_classical)
    meat = total(_sum_squares, fit.scores, data.frequencies)
    meat *= data.sample_size / fit.df_resid if vcov == "HC1" else 1
    problem = "unequal spread" if data.name in ("lm", "glm", "iv") else "a wrong likelihood"
    return RobustErrors(Covariance.of(meat, df_classical), vcov, f"{vcov}, robust to {problem}")


def _sum_squares(scores: sandwich.RowScores, frequencies: Floats | None) -> Floats:
    return (scores if frequencies is None else scores.scale(frequencies.clip(1) ** -0.5)).squares()


def robust_errors(model: Regression, cluster_default: str) -> RobustErrors | None:
    """The standard errors that the model's design calls for, or None for classical ones."""
    data, sampling = model.data, model.data.sampling
    if not (sampling.is_robust and model.basis.rank) or data.only_predicts:
        return None
    if not model.df_resid:
        raise DataError("robust standard errors need more rows than coefficients. Use fewer terms.")
    weights, residuals = model.working_weights, model.solution.residuals
    scores = residuals if weights is None else each(np.multiply, weights, residuals)
    needs_leverage = sampling.vcov in ("HC2", "HC3") and not sampling.error_clusters
    if needs_leverage:
        if data.absorbed and (data.scan or not data.absorbed.dummies(weights).has_exact_leverage):
            raise DataError(
                f"{sampling.vcov} needs leverages, which these absorbed factors make too costly. "
                "Use 'HC1'."
            )
        scores = each(_enlarged, scores, model.observation_leverage, sampling.vcov)
    errors = compute_design_errors(_collect_scores(model, scores, cluster_default), model.df_tests)
    covariance = errors.covariance
    if not errors.is_clustered and (
        needs_leverage or sandwich.is_singular(covariance.matrix(np.eye(model.basis.rank)))
    ):
        covariance = _without_exact_rows(model, covariance, sampling.vcov)
    return errors._replace(covariance=covariance)


def _collect_scores(model: Regression, scores: Floats, cluster_default: str) -> FitScores:
    data, basis, columns = model.data, model.basis, (model.matrix, model.working_weights)
    rows = each(sandwich.LinearScores, basis, *columns, scores)
    adjust: Any = partial(compute_cr2_scores, model, basis, model.matrix)
    fit = FitScores(data, rows, basis.root[basis.kept], basis, *columns, adjust, cluster_default)
    if data.absorbed is None or not data.sampling.error_clusters:
        return replace(fit, absorbed_count=model.n_absorbed)
    # As in fixest, the levels of a factor that is nested in the clusters are not counted.
    is_nested = nested_factors(data.absorbed, encode_clusters(data))
    count = 1 + int((np.array(data.absorbed.sizes) - 1) @ np.logical_not(is_nested))
    adjust = partial(adjusted_with_dummies, model)
    return replace(fit, adjust=adjust, many_clusters_vcov="HC1", absorbed_count=count)


def _without_exact_rows(model: Regression, covariance: Covariance, kind: str) -> Covariance:
    """Mark as untestable what rests on rows of leverage 1, whose residuals are always zero."""
    rows = model.basis, model.matrix, model.data.frame, model.observation_leverage
    if not (found := total(_at_leverage_one, *rows)):
        return covariance
    if is_undefined := kind in ("HC2", "HC3"):
        warn(
            f"{kind} is undefined for a leverage of 1, as in {found[0][0]}. "
            "Coefficients that rest on those rows get no standard error. Merge rare levels."
        )
    directions = np.vstack([rows for _, rows in found]).T
    blind = directions / np.linalg.norm(directions, axis=0)
    return replace(covariance, blind=blind, hides_blind=is_undefined)


def _enlarged(scores: Floats, leverage: Floats, kind: str) -> Floats:
    room = 1 - leverage
    room[room == 0] = np.inf
    return scores / (room if kind == "HC3" else np.sqrt(room))


def _at_leverage_one(
    basis: Basis, matrix: Matrix, frame: Frame, leverage: Floats
) -> list[tuple[str, Floats]]:
    """The names and whitened columns of the rows of leverage 1, if there are any."""
    rows = np.flatnonzero(leverage == 1)
    return [(frame.rows_named(rows), basis.whitened_rows(matrix.take(rows)))] if len(rows) else []
