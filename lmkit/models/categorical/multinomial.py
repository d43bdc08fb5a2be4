"""The multinomial logit.

Each class but the first has a linear predictor, which is its log odds against the first. With y the
shares of a row's outcomes and p the probabilities, the score of predictor k is w (y[k] - p[k]).

The information between predictors k and l is minus the cross-products of the columns under the
weights w p[k] p[l]. Since the probabilities add up to one, that of k with itself is the sum of
those cross-products over all other classes. So there is one for each pair of classes, and nothing
cancels.
"""

import numpy as np

from lmkit.arrays import Floats
from lmkit.linalg.basis import Basis
from lmkit.models.categorical.likelihood import CategoricalLikelihood, Columns, Observations, Sums


class Multinomial(CategoricalLikelihood):
    first_column = 0

    def __init__(self, n_classes: int) -> None:
        self.n_classes, self.n_predictors = n_classes, n_classes - 1

    def start(self, basis: Basis, shares: Floats, ones: Floats) -> Floats:
        return np.outer(np.log(shares[1:] / shares[0]), ones).ravel()

    def _exponentials(self, columns: Columns, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """The log odds less each row's greatest, their exponentials, and the sum of those."""
        logs = np.zeros((self.n_classes, columns.matrix.n_rows))
        logs[1:] = columns.times(parameters.reshape(self.n_predictors, -1))
        logs -= logs.max(axis=0)
        odds = np.exp(logs)
        return logs, odds, odds.sum(axis=0)

    def log_probs(self, columns: Columns, offset: Floats | None, parameters: Floats) -> Floats:
        logs, _, totals = self._exponentials(columns, parameters)
        return logs - np.log(totals)

    def sums(self, rows: Observations, parameters: Floats, with_information: bool) -> Sums:
        logs, probs, totals = self._exponentials(rows.columns, parameters)
        probs /= totals
        shares, weights = self._shares(rows), rows.weights
        loglik = float(weights @ (np.einsum("ki,ki->i", shares, logs) - np.log(totals)))
        gradient = rows.columns.sums((shares[1:] - probs[1:]) * weights).ravel()
        if not with_information:
            return Sums(loglik, gradient)
        count, width = self.n_classes, len(gradient) // self.n_predictors
        blocks = np.zeros((count, width, count, width))
        for k in range(count - 1):
            pairs = rows.columns.products(weights * probs[k] * probs[k + 1 :])
            for other, products in enumerate(pairs, k + 1):
                blocks[k, :, other] = blocks[other, :, k] = -products
                blocks[k, :, k] += products
                blocks[other, :, other] += products
        return Sums(loglik, gradient, blocks[1:, :, 1:].reshape(len(gradient), len(gradient)))

    def _shares(self, rows: Observations) -> Floats:
        outcomes = rows.outcomes
        found: Floats = (
            outcomes if outcomes.ndim == 2 else outcomes == np.arange(self.n_classes)[:, None]
        )
        return found

    def scores(self, rows: Observations, parameters: Floats) -> tuple[Floats, Floats]:
        _, odds, totals = self._exponentials(rows.columns, parameters)
        lines = (self._shares(rows)[1:] - odds[1:] / totals) * rows.weights
        return lines, lines[:0]

    def gradient_of_logs(
        self, columns: Columns, offset: Floats | None, parameters: Floats, amounts: Floats
    ) -> Floats:
        _, odds, totals = self._exponentials(columns, parameters)
        return columns.sums(amounts[1:] - odds[1:] / totals * amounts.sum(axis=0)).ravel()

    def to_coefficients(self, basis: Basis) -> Floats:
        return np.kron(np.eye(self.n_predictors), basis.root).astype(np.float64)

    def coefficient_names(self, columns: list[str], levels: tuple[str, ...]) -> list[str]:
        return [f"{level}:{column}" for level in levels[1:] for column in columns]
