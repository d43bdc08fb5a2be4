"""Clustered standard errors for few clusters: Bell and McCaffrey's CR2, equal to clubSandwich's.

Residuals are smaller than errors, and a cluster's are much smaller if it has a high leverage in the
fit. CR2 multiplies those of cluster j by a matrix A that would undo this exactly, were the errors
independent with the variances T. If B is the covariance that the residuals then have, and D the
root of T, A = D (D B D)^(-1/2) D. Nothing here is as large as A: all of it follows from sums.

Least squares has T = I. With U the cluster's whitened rows, V = W U, and S = V'V over all rows,

    B = I - U V' - V U' + U S U'.

That is the identity outside the columns of U and V. So any few rows with the same cross-products
of U, V and the residuals give the same answer, and those are used.

A glm has T = variance / weight. With Q the weighted, whitened rows, D B D = T (I - Q Q') T, whose
root has no such form. But x^(-1/2) is a sum of c / (x + t^2) over a few nodes, to nine digits
(Hale, Higham and Trefethen), and at each node Woodbury's identity needs only two cross-products,

    F = Q' t^2 / (T^2 + t^2) Q,    G = Q' T / (T^2 + t^2) Q,    N = I - Q'Q + F.

With f and g the same sums for the residuals r, the cluster's score is the sum over the nodes of
c (g + G N^-1 (Q'r - f)).

For a direction d, the estimated variance is a sum of squares, one for each cluster. Let P be the
covariance of the things that are squared. Satterthwaite's degrees of freedom are
tr(P)^2 / sum(P^2). Off its diagonal, P[i, j] = m[i]' J m[j], for a short vector m that is linear in
d. For several directions each P[i, j] is a matrix, and the same matching of variances is
Pustejovsky and Tipton's test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil, log
from typing import NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import AnyArray, Floats
from lmkit.lazy import extremes, total, widest
from lmkit.linalg.basis import Basis
from lmkit.linalg.cluster_sums import Rows, Weigher, iter_cluster_products

_LEAST_EIGENVALUE = 1e-9  # of B: below it, a cluster determines that direction alone
_MOST_VALUES = 2**21  # in a batch of directions


class Cluster(NamedTuple):
    """With u = `rows @ d`, m is `loadings.T @ adjusting @ u`, and P[j, j] is `u' own u`.

    Each array can have a first axis for a batch of clusters.
    """

    rows: Floats
    loadings: Floats
    adjusting: Floats
    own: Floats


@dataclass(frozen=True)
class Satterthwaite:
    clusters: list[Cluster]
    coupling: Floats | None  # J, or None for minus the identity
    blind: Floats | None = None  # columns for the directions that one cluster determines alone

    def iter_batches(self) -> Iterator[Cluster]:
        for cluster in self.clusters:
            yield Cluster(*(np.array(array, copy=None, ndmin=3) for array in cluster))

    def df(self, directions: Floats) -> Floats:
        return self._df_of_sets(directions[:, None])

    def joint(self, directions: Floats) -> tuple[float, float]:
        """Hotelling's T-squared, for a Wishart matrix with the estimate's total variance."""
        return convert_hotelling_df(self._df_of_sets(directions[None]).item(), len(directions))

    def _df_of_sets(self, directions: Floats) -> Floats:
        """For each set of directions, given as sets x directions x effects."""
        size = sum(len(batch.rows) for batch in self.iter_batches()) * directions.shape[1]
        width = self.clusters[0].loadings.shape[-1] * directions.shape[1]
        step = max(_MOST_VALUES // max(size * width, min(size, width) ** 2), 1)
        batches = (directions[i : i + step] for i in range(0, len(directions), step))
        return np.concatenate([np.empty(0), *map(self._df, batches)])

    def _df(self, directions: Floats) -> Floats:
        n_sets, count, _ = directions.shape
        flat, m, own = directions.reshape(n_sets * count, -1), [], []
        for rows, loadings, adjusting, kept in self.iter_batches():
            u = flat @ rows.mT
            m.append((u @ adjusting.mT @ loadings).reshape(len(rows), n_sets, count, -1))
            shape = len(rows), n_sets, count, rows.shape[1]
            own.append((u @ kept).reshape(shape) @ u.reshape(shape).mT)
        right, diagonal = np.concatenate(m).swapaxes(0, 1), np.concatenate(own).swapaxes(0, 1)
        # Scale the directions so that the expected estimate is the identity.
        sizes, axes = np.linalg.eigh(diagonal.sum(axis=1))
        scale = (axes / np.sqrt(np.where(sizes > 0, sizes, np.nan))[:, None])[:, None]
        right, diagonal = scale.mT @ right, scale.mT @ diagonal @ scale
        left = -right if self.coupling is None else right @ self.coupling
        spread = _sum_over_pairs(left, right) - _variance_terms(left @ right.mT)
        found: Floats = count * (count + 1) / (spread + _variance_terms(diagonal))
        return found


def convert_hotelling_df(df: float, direction_count: int) -> tuple[float, float]:
    """Return the factor on F and its degrees of freedom, for Hotelling's T-squared on `df`."""
    df_resid = df - direction_count + 1
    return df_resid / df, df_resid if df_resid > 0 else np.nan


def _variance_terms(blocks: Floats) -> Floats:
    """The sum of tr(P P) + tr(P)^2, over blocks given as sets x blocks x q x q."""
    traces = np.einsum("nbss->nb", blocks)
    found: Floats = np.einsum("nbst,nbts->n", blocks, blocks) + np.square(traces).sum(axis=1)
    return found


def _sum_over_pairs(left: Floats, right: Floats) -> Floats:
    """`_variance_terms` of left[i] @ right[j].T for all pairs of clusters, by the shorter way."""
    n_sets, n_clusters, count, width = left.shape
    if n_clusters <= width:
        a, b = (side.reshape(n_sets, n_clusters * count, width) for side in (left, right))
        pairs = (a @ b.mT).reshape(n_sets, n_clusters, count, n_clusters, count).swapaxes(2, 3)
        return _variance_terms(pairs.reshape(n_sets, -1, count, count))
    a, b = (side.reshape(n_sets, n_clusters, count * width) for side in (left, right))
    a, b = ((side.mT @ side).reshape(n_sets, count, width, count, width) for side in (a, b))
    found: Floats = np.einsum("nsatb,ntasb->n", a, b) + np.einsum("nsatb,nsatb->n", a, b)
    return found


def adjusted_scores(
    basis: Basis, rows: Rows, *, are_repeated: bool
) -> tuple[Floats, Satterthwaite]:
    """Each cluster's CR2 score, and what gives the degrees of freedom.

    `are_repeated` says that the weights of least squares are frequencies.
    """
    whitener = np.eye(basis.rank) if basis.is_ill_conditioned else basis.whitener

    def iter_batches(weigh: Weigher) -> Iterator[tuple[Floats, Floats]]:
        batches = iter_cluster_products(basis, weigh, rows)
        return ((values, whitener[columns]) for columns, values in batches)

    coupling = None
    if rows.variances is not None:
        eigenvalues = np.concatenate([_axes(*batch)[0].ravel() for batch in iter_batches(_plain)])
        least, most = total(_variance_range, rows.variances, rows.weights, merge=widest)
        nodes, factors = _quadrature(
            least**2 * eigenvalues[eigenvalues > 0].min(initial=1), most**2
        )
        found = [_of_glm(*batch, factors) for batch in iter_batches(partial(_at_nodes, nodes))]
    elif rows.weights is None or are_repeated:
        found = [_of_least_squares(*batch, None) for batch in iter_batches(_plain)]
    else:
        batches, identity = list(iter_batches(_powers)), np.eye(basis.rank)
        squares = np.zeros_like(identity)
        for values, own in batches:
            squares += np.tensordot(own, values[:, 2, :-1, :-1] @ own, ((0, 1), (0, 1)))
        found = [_of_least_squares(*batch, squares) for batch in batches]
        coupling = np.block([[squares, -identity], [-identity, 0 * identity]])
    scores, clusters, exact = zip(*found, strict=True)
    blind = np.linalg.qr(np.vstack(exact).T)[0] if any(map(len, exact)) else None
    return np.vstack(scores), Satterthwaite(list(clusters), coupling, blind)


def adjusted_by_information(scores: Floats, information: Floats) -> tuple[Floats, Satterthwaite]:
    """The same for any likelihood, from each cluster's whitened score and information."""
    shares, axes = np.linalg.eigh(information)
    is_free = (shares > 1e-14) & (1 - shares > _LEAST_EIGENVALUE)
    shares, axes = shares * is_free, axes.mT * is_free[..., None]
    rows, enlarging = np.sqrt(shares)[..., None] * axes, 1 / np.sqrt(1 - shares)
    cluster = Cluster(rows, rows, _make_diagonal(enlarging), _make_diagonal(is_free * 1.0))
    return np.vecmat(np.matvec(axes, scores) * enlarging, axes), Satterthwaite([cluster], None)


def _make_diagonal(values: AnyArray) -> Floats:
    return values[..., None] * np.eye(values.shape[-1])


def _plain(weights: Floats, _: Floats) -> list[Floats]:
    return [weights]


def _powers(weights: Floats, _: Floats) -> list[Floats]:
    return [np.ones(len(weights)), weights, weights**2]


def _at_nodes(nodes: Floats, weights: Floats, variances: Floats) -> Iterator[Floats]:
    yield from (weights, weights / variances, weights / variances**2)
    for node in nodes:
        damped = weights / (variances**2 + node**2)
        yield from (damped * node**2, damped * variances)


def _variance_range(variances: Floats, weights: Floats) -> tuple[float, float]:
    return extremes(variances[weights > 0])


def _quadrature(low: float, high: float) -> tuple[Floats, Floats]:
    """Nodes t and factors c with sum(c / (x + t^2)) = x^(-1/2), for x from `low` to `high`."""
    low = min(low, high / 2)
    half, period = ceil((log(high / low) + 3) * 0.55), special.ellipkm1(low / high)
    step = period / (2 * half)
    sn, cn, dn, _ = special.ellipj((np.arange(half) + 0.5) * step, 1 - low / high)
    # The upper nodes mirror the lower ones, where the elliptic functions are accurate.
    nodes = np.append(low**0.5 * sn / cn, high**0.5 * cn / sn)
    return nodes, 2 / np.pi * step * nodes * np.tile(dn / (sn * cn), 2)


# A batch's scores, its part of the degrees of freedom, and its clusters' blind directions as rows.
type _Adjusted = tuple[Floats, Cluster, Floats]


def _rows_like(products: Floats) -> Floats:
    """For each cluster, the fewest rows that have these cross-products, padded with zeros."""
    diagonal = products.diagonal(axis1=1, axis2=2)
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))[:, None]
    squares, axes = np.linalg.eigh(products / (sizes.mT * sizes))
    is_real = squares > 1e-14 * squares.shape[1]
    rows: Floats = np.sqrt(squares * is_real)[..., None] * axes.mT * sizes
    return rows[:, is_real.any(axis=0)]


def _of_least_squares(sums: Floats, whitener: Floats, squares: Floats | None) -> _Adjusted:
    size = sums.shape[-1]
    if squares is None:
        rows = _rows_like(sums[:, 0])
        loadings = unweighted = weighted = rows[..., :-1] @ whitener
        shrinkage = weighted @ weighted.mT
    else:
        plain, once, twice = sums.swapaxes(0, 1)
        rows = _rows_like(np.block([[plain, once[..., :-1]], [once[:, :-1], twice[:, :-1, :-1]]]))
        unweighted, weighted = rows[..., : size - 1] @ whitener, rows[..., size:] @ whitener
        loadings, cross = np.concatenate([unweighted, weighted], axis=2), unweighted @ weighted.mT
        shrinkage = cross + cross.mT - unweighted @ squares @ unweighted.mT
    eigenvalues, axes = np.linalg.eigh(np.eye(rows.shape[1]) - shrinkage)
    exact = (axes.mT @ unweighted)[eigenvalues <= _LEAST_EIGENVALUE]
    axes *= (eigenvalues > _LEAST_EIGENVALUE)[:, None]
    adjusting = axes / np.sqrt(eigenvalues.clip(_LEAST_EIGENVALUE))[:, None] @ axes.mT
    scores = np.vecmat(np.vecmat(rows[..., size - 1], adjusting), weighted)
    return scores, Cluster(weighted, loadings, adjusting, axes @ axes.mT), exact


def _axes(sums: Floats, whitener: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of I - Q'Q, and as rows the vectors of those that are under one."""
    rows = _rows_like(sums[:, 0, :-1, :-1]) @ whitener
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    is_real = sizes > 1e-7
    eigenvalues = 1 - (sizes * is_real) ** 2
    return np.where(eigenvalues > _LEAST_EIGENVALUE, eigenvalues, 0.0), axes * is_real[..., None]


def _of_glm(sums: Floats, whitener: Floats, factors: Floats) -> _Adjusted:
    eigenvalues, axes = _axes(sums, whitener)
    to_axes, is_free, sums = whitener @ axes.mT, eigenvalues > 0, sums.swapaxes(0, 1)
    products = to_axes.mT @ sums[..., :-1, :-1] @ to_axes
    scores = np.vecmat(sums[..., -1, :-1], to_axes)
    inverses = np.linalg.inv(_make_diagonal(eigenvalues) + products[3::2])
    solved = np.matvec(inverses, scores[0] * is_free - scores[3::2])
    score = np.tensordot(factors, scores[4::2] + np.matvec(products[4::2], solved), 1)
    adjusting = np.tensordot(factors, inverses @ products[4::2], 1) * is_free[..., None]
    # What the cluster determines alone is left out of the inverse root.
    once = products[1] * ~is_free[:, None]
    twice = products[2] * ~is_free[:, None] * ~is_free[..., None] + _make_diagonal(is_free * 1.0)
    own = _make_diagonal(1 - eigenvalues) - once @ np.linalg.solve(twice, once.mT)
    return np.vecmat(score, axes), Cluster(axes, axes, adjusting, own), axes[~is_free]
