"""A linear predictor, term by term, as R's `predict(type = "terms")` has it."""

from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import HasLinearPredictor
from lmkit.core.rows import ModelData


def by_term(fit: HasLinearPredictor, data: ModelData, means: Floats) -> pd.DataFrame:
    """With an intercept, each part is measured from its mean in the fit, at the column `means`."""
    design, frame, predictors = data.design, data.frame, fit.linear_coefficients(data)
    means = means * design.formula.intercept
    columns, constants = dict[str, Floats](), dict[Any, float]()
    for name, (intercept, coef) in predictors.items():
        parts = _parts(data, coef, means) | fit.beyond_terms(data)
        prefix = f"{name}:" if len(predictors) > 1 else ""
        columns |= {prefix + term: values for term, values in parts.items()}
        constants[name] = float(intercept + means @ coef)
    found = pd.DataFrame({n: frame.spread_out(v) for n, v in columns.items()}, frame.table.index)
    found.attrs["constant"] = constants if len(constants) > 1 else constants.popitem()[1]
    return found


def _parts(data: ModelData, coef: Floats, means: Floats) -> dict[str, Floats]:
    design = data.design
    pairs = list(zip(design.formula.labels, design.spans, strict=True))
    parts = {term: np.full(data.frame.n_rows, -means[span] @ coef[span]) for term, span in pairs}
    term_of = {j: term for term, span in pairs for j in span}
    for part in data.matrix.parts[design.formula.intercept :]:
        own = coef[list(part.columns)]
        values = (part.coding @ own)[part.cells(slice(None))] if part.factors else own[0]
        multiplier = part.multiplier(slice(None)) if part.numbers else 1
        parts[term_of[part.columns[0]]] += values * multiplier
    return parts
