"""The matrices that turn a factor's levels into design columns, and `C`, which picks one."""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.design.expansions import orthogonal_polynomials
from lmkit.design.factors import factor, level_named
from lmkit.design.values import (
    Coded,
    ConstantMatrix,
    Contrast,
    Learn,
    Value,
    constant_numbers,
    whole_number,
)
from lmkit.errors import DataError, FormulaError, listing, suggestion
from lmkit.formula.algebra import MAX_COLUMNS

_NAMES = {
    spelling: name
    for name in ("treatment", "sum", "helmert", "poly", "SAS")
    for spelling in (name, f"contr.{name}", name.capitalize())
}
_MOST_POLYNOMIAL_LEVELS = 95


def with_contrast(
    learn: Learn,
    x: Value,
    contr: Value = None,
    how_many: Value = None,
    *,
    base: Value = None,
    reference: Value = None,
    levels: Value = None,
    n: Value = None,
) -> Value:
    """`C(x, contr, how.many)`. R's `base` counts levels from 1; patsy's `reference` names one."""
    levelled = factor(learn, x, levels)
    # The n of contr.treatment(n, base) is the number of levels, of which some rows may lack some.
    is_too_few = isinstance(n, float) and n < len(levelled.present())
    learn.refuse(is_too_few, "n must be the number of levels. For a baseline, write base = k.")
    learn.refuse(base is not None and reference is not None, "give base or reference, not both.")
    has_baseline = base is not None or reference is not None
    if contr is None and how_many is None and not has_baseline:
        return levelled
    count = None if how_many is None else whole_number(how_many, "how.many", 1, MAX_COLUMNS)
    if isinstance(contr, list):
        contr = ConstantMatrix(constant_numbers(contr, "a contrast")[:, None])
    if isinstance(contr, ConstantMatrix):
        if has_baseline:
            raise FormulaError("a contrast matrix has no baseline level to choose. Leave that out.")
        return Coded(levelled, Contrast("matrix", None, count, contr))
    usual = "poly" if levelled.kind == "ordered" and not has_baseline else "treatment"
    name = usual if contr is None else contr
    if not isinstance(name, str) or name not in _NAMES:
        advice = suggestion(str(name), ["Treatment", "Sum", "Helmert", "Poly"], "contrasts")
        raise FormulaError(
            f"the second argument of C must be a matrix, or name a contrast. {advice}"
        )
    if not has_baseline:
        return Coded(levelled, Contrast(_NAMES[name], None, count))
    if _NAMES[name] != "treatment":
        raise FormulaError("only treatment contrasts have a baseline level to choose.")
    chosen, first = (base, 1) if reference is None else (reference, 0)
    baseline = learn(lambda: level_named(levelled, chosen, first, by_label=first == 0))
    return Coded(levelled, Contrast("treatment", baseline, count))


def baseline_of(contrast: Contrast, levels: Sequence[str]) -> str | None:
    """The level that has no column of its own, if the others are measured from one."""
    if contrast.name == "treatment":
        return levels[0] if contrast.base is None else contrast.base
    return levels[-1] if contrast.name == "SAS" else None


def contrast_suffixes(contrast: Contrast, levels: Sequence[str], name: str) -> list[str]:
    """What R adds to the factor's name for each column."""
    if contrast.count and contrast.count >= len(levels):
        raise DataError(
            f"{name} has {len(levels)} levels, so it can have at most {len(levels) - 1} contrasts. "
            "Lower how.many."
        )
    if contrast.matrix:
        _completed(contrast.matrix, levels, name)
        given = [*contrast.matrix.suffixes, *[""] * len(levels)][: len(levels) - 1]
        return [suffix or str(i) for i, suffix in enumerate(given, 1)][: contrast.count]
    return _all_suffixes(contrast, levels, name)[: contrast.count]


def _all_suffixes(contrast: Contrast, levels: Sequence[str], name: str) -> list[str]:
    if (baseline := baseline_of(contrast, levels)) is not None:
        if baseline not in levels:
            raise DataError(
                f"no complete row has {baseline!r}, the baseline of {name}. Pick another."
            )
        return [level for level in levels if level != baseline]
    if contrast.name != "poly":
        return [str(i) for i in range(1, len(levels))]
    if len(levels) > _MOST_POLYNOMIAL_LEVELS:
        raise DataError(
            f"{name} has {len(levels):,} levels, and polynomial contrasts allow "
            f"{_MOST_POLYNOMIAL_LEVELS}. Write C({name}, Treatment)."
        )
    return [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(levels)))][: len(levels) - 1]


def contrast_matrix(contrast: Contrast, levels: Sequence[str]) -> Floats:
    """A line for each level, and one column fewer unless the contrast has a count."""
    return _all_columns(contrast, levels)[:, : contrast.count]


def summing_to_zero(contrast: Contrast, levels: Sequence[str]) -> Contrast:
    """A contrast that gives the same model, and whose columns add up to zero."""
    if not contrast.count:
        return Contrast("sum")
    columns = contrast_matrix(contrast, levels)
    return Contrast("matrix", None, contrast.count, ConstantMatrix(columns - columns.mean(axis=0)))


def _completed(given: ConstantMatrix, levels: Sequence[str], name: str = "the factor") -> Floats:
    """As in R, columns that are left out are filled in, orthogonal to the rest."""
    values, (n_rows, n_columns) = given.values, given.values.shape
    if n_rows != len(levels) or n_columns >= n_rows:
        raise DataError(
            f"the contrast matrix of {name} is {n_rows} x {n_columns}. It needs a row for each of "
            f"{listing(map(repr, levels))}, and fewer columns than that."
        )
    if set(given.levels) == set(levels):
        values = values[[given.levels.index(level) for level in levels]]
    with_constant = np.column_stack([np.ones(n_rows), values])
    if np.linalg.matrix_rank(with_constant) <= n_columns:
        raise DataError(f"a contrast of {name} is constant, or repeats others. Drop it.")
    rest = _complement(with_constant)
    return np.hstack([values, np.where(np.abs(rest) < 1e-15, 0.0, rest)])


def _complement(columns: Floats) -> Floats:
    """An orthonormal basis for what the columns do not span, by Householder reflections.

    LAPACK's QR would let rounding pick the sign of a zero pivot.
    """
    axes = np.eye(len(columns))
    for j, column in enumerate(columns.T):
        mirror = column @ axes[:, j:]
        size = np.linalg.norm(mirror)
        mirror[0] += size if mirror[0] > -1e-12 * size else -size
        axes[:, j:] -= np.outer(axes[:, j:] @ mirror, 2 * mirror / (mirror @ mirror))
    return axes[:, columns.shape[1] :]


def _all_columns(contrast: Contrast, levels: Sequence[str]) -> Floats:
    n = len(levels)
    if contrast.matrix:
        return _completed(contrast.matrix, levels)
    if contrast.name == "poly":
        matrix = orthogonal_polynomials(np.arange(float(n)), n - 1)[1].T
        return np.where(np.abs(matrix) < 1e-15, 0.0, matrix)  # or noise could pass for a column
    if contrast.name == "helmert":
        return np.eye(n, n - 1, -1) * np.arange(1, n) - np.triu(np.ones((n, n - 1)))
    if contrast.name == "sum":
        matrix = np.eye(n, n - 1)
        matrix[-1] = -1.0
        return matrix
    matrix = np.eye(n, n - 1, -1)
    if base := levels.index(baseline_of(contrast, levels)):
        matrix[: base + 1, :base] = np.eye(base + 1, base)
    return matrix
