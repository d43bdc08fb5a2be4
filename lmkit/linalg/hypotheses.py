"""Linear hypotheses as directions among the effects, so that no test needs a refit.

The coefficients are B e, where the effects e are uncorrelated with one variance. So L b = 0
says that e has no part along the rows of L B. With an orthonormal basis H of those rows, the
rise in the sum of squares under the hypothesis is |H e|^2, on as many degrees of freedom as H
has rows.

Dropping the columns S is the hypothesis b[S] = 0. If some columns are aliased, others can stand
in for those dropped, and only the part of it that is estimable restricts the fit: the L over S
with L n = 0 for each null vector n. Testing T once S is gone, as a type II table does, leaves
the part of the directions for S and T that is orthogonal to those for S.
"""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.linalg.basis import Basis
from lmkit.linalg.triangle import invert, triangle_of


def dropping(basis: Basis, columns: Sequence[int], already_gone: Sequence[int] = ()) -> Floats:
    """Orthonormal rows for what `columns` add to the model that lacks `already_gone`."""
    if not basis.triangle.null.size:
        both = orthonormal(basis.root[[*already_gone, *columns]])
        return both[len(already_gone) :]
    return beyond(_estimable(basis, [*already_gone, *columns]), _estimable(basis, already_gone))


def _estimable(basis: Basis, columns: Sequence[int]) -> Floats:
    from scipy.linalg import null_space

    columns = list(columns)
    scale = np.where(basis.norms > 0, basis.norms, 1.0)[columns, None]
    null = basis.relations[columns] * scale
    null = null[:, null.any(axis=0)]
    free = null_space((null / np.abs(null).max(axis=0)).T, 1e-8) if null.size else np.eye(len(null))
    return orthonormal(free.T @ (basis.root[columns] * scale))


def orthonormal(rows: Floats) -> Floats:
    """Gram-Schmidt, in order, on independent rows."""
    if len(rows) == 1:
        return rows / float(np.linalg.norm(rows))
    return np.linalg.qr(rows.T)[0].T


def beyond(larger: Floats, smaller: Floats) -> Floats:
    """The part of one space that is orthogonal to another within it. All rows are orthonormal."""
    rest: Floats = np.linalg.qr(larger @ smaller.T, mode="complete")[0][:, len(smaller) :]
    return rest.T @ larger


def inflation_factors(basis: Basis, groups: Sequence[Sequence[int]], has_intercept: bool) -> Floats:
    """Fox and Monette's GVIF of each group of kept columns, among those groups alone.

    It is det(G[t, t]) det(G^-1[t, t]), where G is the columns' cross-products about their means.
    """
    first = int(has_intercept)
    upper = invert(basis.root[basis.kept])[first:]
    chosen = np.searchsorted(basis.kept, [j for group in groups for j in group])
    upper = triangle_of(upper[:, chosen])
    inverse = invert(upper)
    ends = np.cumsum([len(group) for group in groups])
    spans = [slice(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
    with np.errstate(over="ignore"):
        return np.exp(
            [_log_volume(upper[:, span]) + _log_volume(inverse[span].T) for span in spans]
        )


def _log_volume(columns: Floats) -> float:
    """log det(C'C)."""
    return float(2 * np.log(np.abs(triangle_of(columns).diagonal())).sum())
