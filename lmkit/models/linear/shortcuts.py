"""What least squares can give with no refits: held-out predictions, subsets and resamples."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, log, nan
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.contract import QuickPredictions, Subset, SubsetLikelihoods
from lmkit.design.frame import Frame
from lmkit.distributions import normal_loglik
from lmkit.errors import counted, warn
from lmkit.lazy import each
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.matrix import Matrix
from lmkit.models.linear.best_subsets import MOST_TERMS, best_subsets
from lmkit.models.linear.held_out import held_out_residuals, left_out_residuals, predict_without
from lmkit.models.linear.subsets import Subsets
from lmkit.models.linear.training import LinearRegression

_MOST_PRODUCTS = 2**23  # of pairs of columns by row, that are kept


def held_out(
    model: LinearRegression, folds: list[Ints] | None, n_folds: int
) -> tuple[QuickPredictions, list[int]] | None:
    if not model.data.design.has_fixed_span:
        return None
    if folds is None:
        rows = model.data.frame, model.data.matrix, model.observed, model.solution.residuals
        return each(_left_out, model, *rows, model.leverage, model.data.weights), []
    folds = each(Frame.places_of, model.data.frame, folds)
    found = held_out_residuals(
        model.solution, model.data.matrix, model.data.weights, folds, n_folds
    )
    return each(_less_residuals, model.data.frame, model.observed, found[0]), found[1]


def _left_out(
    model: LinearRegression, frame: Frame, matrix: Matrix, *by_row: Any
) -> QuickPredictions:
    observed, residuals, leverage, weights = by_row
    values, replaced = observed - left_out_residuals(residuals, leverage), dict[str, int]()
    if len(rows := np.flatnonzero(leverage == 1)):
        # A level that has only this row is unseen in the fit without it.
        counts = {
            text: {level: count * (count > 1) for level, count in levels.items()}
            for text, levels in model.data.level_counts.items()
        }
        new, replaced = model.data.design.with_seen_levels(frame.take(rows), counts)
        own, asked = matrix.take(rows), model.data.design.matrix(new)
        values[rows], is_estimable = predict_without(model.solution, own, asked)
        if (offset := model.data.design.offset(new)) is not None:
            values[rows] += offset
        if count := int(np.sum(~is_estimable)):
            warn(
                f"the prediction is not estimable for {counted(count, 'row')} that alone "
                "determine a coefficient. It was made with zero in place of that coefficient."
            )
    if weights is not None:
        values[weights == 0] = nan
    return QuickPredictions(frame.spread_out(values), replaced)


def _has_plain_subsets(model: LinearRegression) -> bool:
    return model.data.design.has_stable_coding and model.basis.centring.anchors.tolist() == [0]


def best_terms(
    model: LinearRegression,
    free: Sequence[str],
    margins: Mapping[str, set[str]],
    charge: float,
    most: int,
) -> list[Subset] | None:
    is_regular = (
        not model.basis.aliased and model.df_resid and model.basis.triangle.inflation < 1e10
    )
    if not (is_regular and len(free) <= MOST_TERMS and _has_plain_subsets(model)):
        return None
    spans = dict(zip(model.data.terms, model.data.design.spans, strict=True))
    needs = [[k for k, other in enumerate(free) if other in margins[term]] for term in free]
    found = best_subsets(
        model.solution, [spans[t] for t in free], needs, charge / model.data.sample_size, most
    )
    return [tuple(free[i] for i in subset) for subset in found]


def resampler(model: LinearRegression) -> Callable[[Ints], Floats] | None:
    """A resample weighs each row by its count. In whitened columns, its fit is a small change."""
    data, basis = model.data, model.basis
    if not (data.design.has_fixed_columns and basis.rank):
        return None
    matrix, residuals = basis.centred(model.counted_matrix), model.solution.residuals[data.counted]
    weights, size = 1.0 if data.weights is None else data.weights[data.counted], basis.rank
    lower, products = np.tril_indices(size + 1), None
    if data.nobs * len(lower[0]) <= _MOST_PRODUCTS:
        lines = np.vstack([matrix.times_all(basis.whitener).T, residuals])
        products = (lines[lower[0]] * lines[lower[1]] * weights).T
    turn = np.zeros((matrix.n_columns + 1, size + 1))
    turn[:-1, :-1], turn[-1, -1] = basis.whitener, 1.0

    def coefficients(counts: Ints) -> Floats:
        if products is None:
            sums = (
                turn.T
                @ np.array([cross_products(matrix, residuals, own * weights) for own in counts])
                @ turn
            )
        else:
            sums = np.empty((len(counts), size + 1, size + 1))
            sums[:, lower[0], lower[1]] = sums[:, lower[1], lower[0]] = (
                counts.astype(np.float64) @ products
            )
        inverses = np.linalg.inv(sums[:, :-1, :-1] + 1e-13 * np.eye(size))
        changes = (inverses @ sums[:, :-1, -1:])[..., 0] @ basis.root.T
        is_lost = ~(np.abs(inverses).max(axis=(1, 2)) < 1e9)
        return np.where(is_lost[:, None], nan, model.coefficients.estimates + changes)

    return coefficients


def subset_likelihoods(model: LinearRegression) -> SubsetLikelihoods | None:
    if not _has_plain_subsets(model):
        return None
    subsets, n = Subsets(model.solution), model.data.sample_size
    spans = dict(zip(model.data.terms, model.data.design.spans, strict=True))
    constant = -2 * normal_loglik(n, model.log_weights, 1.0)

    def likelihoods(current: Subset, others: Sequence[Subset]) -> list[tuple[float, float]]:
        held, columns = set(current), [j for term in current for j in spans[term]]
        one_away, found = subsets.neighbours(columns), []
        for terms in others:
            moved = [j for term in held.symmetric_difference(terms) for j in spans[term]]
            if one_away is not None and len(moved) == 1 and (rss := one_away.item(moved[0])) > 0:
                rank = len(columns) + len(terms) - len(held)
            else:
                rss, rank = subsets.fit([j for term in terms for j in spans[term]])
            rss = max(rss, subsets.least)
            found.append((constant + n * log(rss) if rss and rank + 1 < n else -inf, rank + 2.0))
        return found

    return likelihoods


def _less_residuals(frame: Frame, observed: Floats, residuals: Floats) -> QuickPredictions:
    return QuickPredictions(frame.spread_out(observed - residuals), {})
