"""Whether an ordinal model's slopes hold at every cut point: for the logit, proportional odds.

The wider model gives each cut point j its own linear predictor, so that the probability of class j
or a lower one is F(t[j]). This is Rao's score test against it, which needs no fit of that model,
and so exists even where a rare class would make that fit separate. With f the density at each t,
and P the probabilities, the score of t[j] is f[j] (y[j] / P[j] - y[j + 1] / P[j + 1]). The expected
information is f[j]^2 (1 / P[j] + 1 / P[j + 1]) for t[j], and -f[j] f[j + 1] / P[j + 1] with the
next.

Robust standard errors take a row as one unit, whatever its weight. The score's variance then has
the squares of the weights, and the p-value is of the statistic over its mean design effect, which
is Rao and Scott's correction.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.distributions import chi_square_tail
from lmkit.models.categorical.likelihood import Columns
from lmkit.models.categorical.ordinal import OrdinalRegression


class ScoreTest(NamedTuple):
    statistic: float
    df: int
    design_effect: float = 1.0

    @property
    def p_value(self) -> float:
        return chi_square_tail(self.statistic / self.design_effect, self.df)


def parallel_slope_tests(model: OrdinalRegression) -> tuple[ScoreTest, dict[str, ScoreTest]]:
    """The score test of all terms together, and that of each term on its own."""
    rows = model.rows.take(model.data.counted)
    basis, n_cuts = model.basis, model.model.n_classes - 1
    probs, densities = model.model.probabilities(
        rows.columns, rows.offset, model.maximum.parameters
    )
    columns, size = Columns(basis, rows.columns.matrix, 0), n_cuts * basis.rank
    score = columns.sums(model.model.scores(rows, model.maximum.parameters)[1]).ravel()

    def expected_information(weights: Floats) -> Floats:
        blocks, weighted = np.zeros((n_cuts, basis.rank, n_cuts, basis.rank)), weights * densities
        own = columns.products(weighted * (densities / probs[:-1] + densities / probs[1:]))
        shared = columns.products(weighted[1:] * densities[:-1] / probs[1:-1])
        for j in range(n_cuts):
            blocks[j, :, j] = own[j]
        for j in range(1, n_cuts):
            blocks[j, :, j - 1] = blocks[j - 1, :, j] = -shared[j - 1]
        return blocks.reshape(size, size)

    information, identity = expected_information(rows.weights), np.eye(basis.rank)
    is_survey = model.data.sampling.is_survey and model.data.weights is not None
    variance = expected_information(rows.weights**2) if is_survey else None
    fitted = np.vstack([np.kron(np.eye(n_cuts), identity[:1]), np.tile(identity[1:], n_cuts)])

    def whitened(span: Floats) -> Floats:
        """Directions in this span whose information is the identity."""
        sizes, axes = np.linalg.eigh(span @ information @ span.T)
        is_seen = sizes > 1e-10 * sizes[-1]
        found: Floats = (axes[:, is_seen] / np.sqrt(sizes[is_seen])).T @ span
        return found

    def freeing(directions: Floats) -> ScoreTest:
        wider = whitened(np.vstack([fitted, np.kron(np.eye(n_cuts)[1:], directions)]))
        statistic, df = float(np.sum((wider @ score) ** 2)), len(wider) - len(fitted)
        if variance is None or df < 1:
            return ScoreTest(statistic, df)
        more, less = (np.sum(span @ variance * span) for span in (wider, whitened(fitted)))
        return ScoreTest(statistic, df, float(more - less) / df)

    coordinates, kept, by_term = basis.coordinates().T, set(basis.kept.tolist()), {}
    for term, span in zip(model.data.terms, model.data.design.spans, strict=True):
        if own_columns := [j for j in span if j in kept]:
            by_term[term] = freeing(
                np.linalg.qr(coordinates[own_columns, 1:].T)[0].T @ identity[1:]
            )
    return freeing(identity[1:]), by_term
