"""The design's columns by any name that a user might give: a coefficient's, or a term's."""

from itertools import permutations, product

from lmkit.design.design import Design

_MOST_REORDERED = 4  # variables in an interaction


def columns_by_name(design: Design) -> dict[str, list[int]]:
    """The design columns that each name stands for.

    An interaction can have its variables in any order, and a call can do without its spaces.
    Where names clash, a coefficient's own name wins.
    """
    of_terms: dict[str, list[int]] = {}
    of_columns: dict[str, list[int]] = {}
    for label, term, span in zip(design.formula.labels, design.terms, design.spans, strict=True):
        of_terms[label] = list(span)
        if len(term) > _MOST_REORDERED:
            continue
        for order in permutations(p for p, _ in term):
            for spelling in product(*({p.name, p.text} for p in order)):
                of_terms.setdefault(":".join(spelling), list(span))
        pieces = product(*(p.column_names(in_full) for p, in_full in reversed(term)))
        for j, parts in zip(span, pieces, strict=True):
            of_columns |= {":".join(parts): [j] for parts in permutations(parts)}
    known = of_terms | of_columns | {name: [j] for j, name in enumerate(design.names)}
    tight = {
        name.replace(space, space.strip()): known[name]
        for name in known
        if "(" in name
        for space in (" ", ", ")
    }
    return tight | known


def coefficients_by_name(design: Design, n_predictors: int) -> dict[str, list[int]]:
    """As `columns_by_name`, for a model with a set of coefficients for each linear predictor."""
    starts = range(0, n_predictors * design.width, design.width)
    return {n: [s + j for s in starts for j in own] for n, own in columns_by_name(design).items()}
