"""What absorbed factors add to a regression: their effects, their notes, and their part in CR2."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, FloatSeries, Ints
from lmkit.design.design import Design
from lmkit.errors import counted, listing
from lmkit.lazy import each, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.cluster_sums import Rows
from lmkit.linalg.few_clusters import Satterthwaite, adjusted_scores
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.within import Absorbed, Projection
from lmkit.models.regression.clusters import encode_clusters, encode_groups
from lmkit.models.regression.scores import list_members
from lmkit.models.regression.training import Regression
from lmkit.sources.columns import Groups, collation_key

_MOST_DUMMIES, _MOST_DUMMY_VALUES = 600, 5 * 10**7


def fixed_effects(design: Design, projection: Projection, coef: Floats) -> dict[str, FloatSeries]:
    """The first factor carries the overall level, and each other's first level is zero."""
    values, found = projection.of_fit(coef), {}
    for factor in design.absorbed:
        own, values = np.split(values, [len(factor.levels)])
        effects = pd.Series(own, factor.levels.set_names(list(factor.texts)), name=factor.name)
        is_text = effects.index.dtype == "str"
        found[factor.name] = effects.sort_index(
            key=(lambda x: x.map(collation_key)) if is_text else None
        )
    first, *others = found
    for name in others:
        shift = found[name].iloc[0]
        found[first], found[name] = found[first] + shift, found[name] - shift
    return found


def absorbed_line(design: Design) -> list[str]:
    sizes = [f"{f.name} ({counted(len(f.levels), 'level')})" for f in design.absorbed]
    return [f"Absorbed: {listing(sizes, 20)}"] if sizes else []


def why_explained(model: Regression, column: int) -> str:
    """Why a column is aliased: the first factor that explains it alone, or else all together."""
    data, absorbed = model.data, model.data.absorbed
    assert absorbed is not None
    names = [factor.name for factor in data.design.absorbed]
    matrix = each(Matrix.on_columns, data.matrix, [column])
    if not total(np.count_nonzero, each(Matrix.dense, matrix)):
        return "it is zero in every row that is kept"
    for f, name in enumerate(names):
        alone = absorbed.on_factors([f])
        if alone.within(matrix, model.observed, data.weights, 1e-15).projection.is_explained[0]:
            return f"it is absorbed by {name}"
    return f"it is absorbed by {listing(names)} together"


def nested_factors(absorbed: Absorbed, keys: list[Any]) -> list[bool]:
    """Whether each factor is nested in any clustering. `keys` has each one's codes by row."""
    n_levels = sum(absorbed.sizes)
    found = [total(_level_keys, absorbed.codes, own, n_levels, merge=_merge_keys) for own in keys]
    parts = absorbed.by_factor(np.array([is_mixed for _, is_mixed in found]))
    return [not part.any(axis=1).all() for part in parts]


def _level_keys(codes: Ints, keys: Ints, n_levels: int) -> tuple[Ints, Any]:
    """For each level, one of its rows' keys (or -1), and whether its rows have several."""
    examples, is_mixed = np.full(n_levels, -1), np.zeros(n_levels, bool)
    for line in codes:
        for rows in (slice(None, None, 50), slice(None)):  # a sample often disproves nesting
            examples[line[rows]] = keys[rows]
            if len(odd := line[rows][examples[line[rows]] != keys[rows]]):
                is_mixed[odd] = True
                break
    return examples, is_mixed


def _merge_keys(a: tuple[Ints, Any], b: tuple[Ints, Any]) -> tuple[Ints, Any]:
    differ = (a[0] >= 0) & (b[0] >= 0) & (a[0] != b[0])
    return np.maximum(a[0], b[0]), a[1] | b[1] | differ


def level_error(model: Regression) -> float:
    """The standard error of the effects' overall level, which every average prediction shares.

    The residuals of a level add up to zero, so a cluster that holds whole levels shows its share of
    the error only through their effects. Under HAC errors the first factor stands in for clusters.
    """
    data, absorbed, projection = model.data, model.data.absorbed, model.projection
    assert absorbed is not None
    assert projection is not None
    weights = (
        np.ones(data.counts.n_rows) if model.working_weights is None else model.working_weights
    )
    if not model.coefficients.robust:
        return float(np.sqrt(model.dispersion / weights.sum()))
    effects = projection.of_fit(model.solution.coef)
    variance: Any = 0.0
    unit = absorbed.codes[0] if data.sampling.is_serial else np.arange(len(weights))
    for codes in encode_clusters(data) or [unit]:
        nested_codes = absorbed.codes[nested_factors(absorbed, [codes])]
        values = model.solution.residuals + effects[nested_codes].sum(axis=0)
        sums = np.bincount(codes, weights * (values - np.average(values, weights=weights)))
        count = np.count_nonzero(np.bincount(codes, weights))
        correction = data.sample_size / model.df_resid if codes is unit else count / (count - 1)
        if data.frequencies is not None and codes is unit and not data.sampling.is_serial:
            sums /= np.sqrt(data.frequencies.clip(1))
        variance += sums @ sums * correction
    return float(np.sqrt(variance) / weights.sum())


def compute_cr2_scores(
    model: Regression, basis: Basis, matrix: Matrix, groups: Groups
) -> tuple[Floats, Satterthwaite]:
    data, members = model.data, each(list_members, groups, model.data.weights)
    by_row = model.solution.residuals, model.working_weights, model.working_variances
    return adjusted_scores(
        basis, Rows(matrix, *by_row, members), are_repeated=data.sampling.is_repeated
    )


def adjusted_with_dummies(model: Regression, groups: Groups) -> tuple[Floats, Satterthwaite]:
    """CR2, in which a factor that crosses the clusters takes a share of their residuals too.

    One that is nested in them changes nothing in unweighted least squares (Pustejovsky and Tipton).
    """
    absorbed, weights, rank = model.data.absorbed, model.working_weights, model.basis.rank
    assert absorbed is not None
    is_nested = nested_factors(absorbed, [encode_groups(groups)])
    starts, sizes = np.cumsum([0, *absorbed.sizes]), np.array(absorbed.sizes)

    def fits(factors: list[int]) -> bool:
        count = sizes[factors].sum()
        return bool(count <= _MOST_DUMMIES and count * model.data.nobs <= _MOST_DUMMY_VALUES)

    every = list(range(len(sizes)))
    explicit = (
        every if weights is not None and fits(every) else [f for f in every if not is_nested[f]]
    )
    matrix, basis = model.matrix, model.basis
    if explicit and fits(explicit):
        levels = np.concatenate([np.arange(starts[f], starts[f + 1]) for f in explicit])
        lines = each(_dummies, absorbed.codes, levels)
        if rest := [f for f in every if f not in explicit]:
            lines = absorbed.on_factors(rest).residuals(lines, weights)
        matrix = each(_beside, matrix, basis.kept.tolist(), lines)
        basis = decompose(matrix, model.solution.residuals, weights, 1e-9)[0]
    scores, satterthwaite = compute_cr2_scores(model, basis, matrix, groups)
    if not fits(explicit):  # each cluster has about an equal share of their information
        scores = scores * (len(scores) / (len(scores) - 1)) ** 0.5
    signs = np.sign(
        basis.triangle.inverse.diagonal()[:rank] * model.basis.triangle.inverse.diagonal()
    )
    clusters = [c._replace(rows=c.rows[..., :rank] * signs) for c in satterthwaite.clusters]
    blind = None
    if satterthwaite.blind is not None:  # with one treated cluster, it is not only of dummies
        blind = satterthwaite.blind[:rank] * signs[:, None]
        blind = blind if np.abs(blind).max() > 1e-6 else None
    return scores[:, :rank] * signs, replace(satterthwaite, clusters=clusters, blind=blind)


def _dummies(codes: Ints, levels: Ints) -> Floats:
    return np.asarray(sum(line == levels[:, None] for line in codes), np.float64)


def _beside(matrix: Matrix, columns: list[int], lines: Floats) -> Matrix:
    return matrix.on_columns(columns).beside(np.where(np.abs(lines) < 1e-9, 0.0, lines))
