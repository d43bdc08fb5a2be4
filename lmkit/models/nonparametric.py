"""What k-NN and trees share: plain variables for terms, and a class or a number to predict."""

from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Fit
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData
from lmkit.errors import FormulaError


def refuse_interactions(data: TrainingData) -> None:
    if any(len(term) > 1 for term in data.design.formula.terms):
        raise FormulaError(
            f"{data.name} takes no interactions: it allows for them anyway. "
            "Join the terms with '+'."
        )


class NonparametricFit(Fit):
    """Its "score" is the second class's probability, or past two classes each one's."""

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return ("class", "prob", "score") if data.classes else ("response",)

    def predict_columns(self, data: ModelData, type: str) -> dict[Any, Floats]:
        if data.classes is None:
            return super().predict_columns(data, type)
        log_probs = self.predict(data).log_probs
        assert log_probs is not None
        if len(data.classes.levels) == 2:
            return {"score": np.exp(log_probs[:, 1])}
        return dict(zip(data.classes.labels, np.exp(log_probs).T, strict=True))
