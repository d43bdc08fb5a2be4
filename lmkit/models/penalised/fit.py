"""What a penalised model learns, how it predicts, and what it prints."""

from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.contract import HasPenalty
from lmkit.core.data import TrainingData
from lmkit.display.document import Block
from lmkit.display.statistics import named_numbers
from lmkit.errors import counted
from lmkit.models.penalised.coefficients import ShrunkCoefficients
from lmkit.models.penalised.training import PenalisedEstimation
from lmkit.models.regression.fit import EstimatedFit
from lmkit.models.regression.summary import baseline_note

_MOST_SHOWN = 60


class PenalisedFit(EstimatedFit, HasPenalty):
    coefficients: ShrunkCoefficients
    training: PenalisedEstimation

    def path(self) -> pd.DataFrame:
        return self.training.path_table.copy()

    def unused_terms(self, data: TrainingData) -> set[str]:
        is_used = np.count_nonzero(self.coefficients.fit.coef, axis=1)
        pairs = zip(data.terms, data.design.spans, strict=True)
        return {term for term, span in pairs if not is_used[span].any()}

    def _coefficient_blocks(self) -> list[Block]:
        names, values = self.coefficients.names, self.coefficients.values
        shown, title = np.flatnonzero(values), "\nCoefficients:"
        if len(shown) < len(names):
            title += f" ({len(names) - len(shown):,} of {len(names):,} are zero, and not shown)"
        if len(shown) > _MOST_SHOWN:
            sizes = np.abs(self.coefficients.fit.coef.T * self.training.column_spreads).ravel()
            title = (
                f"\nCoefficients: (the {_MOST_SHOWN} with most effect, of {len(shown):,} in use)"
            )
            shown = np.sort(np.argsort(-sizes)[:_MOST_SHOWN])
        return (
            [title, named_numbers([names[j] for j in shown], values[shown].tolist())]
            if len(shown)
            else [title]
        )

    def _notes(self, data: TrainingData) -> list[str]:
        model, given = self.training, data.options["strength"]
        kind, how = data.options["penalty"].replace("_", " ").capitalize(), "as given"
        if given is None or isinstance(given, str):
            path = model.path
            step = path.within_one_error if given else path.best
            rule = "the greatest within a standard error of the best" if given else "chosen"
            how = f"{rule} by {path.method}, where the mean deviance is {path.scores[step]:.4g}"
        mix = f" and mix {model.finder.mix:g}" if kind == "Elastic net" else ""
        penalty = f"{kind} penalty of strength {self.strength:.3g}{mix}, {how}."
        if data.options["keep"] is not None:
            kept = counted(int(np.sum(~model.finder.shape.is_penalised[1:])), "column")
            penalty += f" It leaves alone the {kept} of keep=."
        return [
            penalty,
            "The estimates are shrunk, so no standard errors are given. For an honest score, use "
            "evaluate(), which chooses the strength again in each fold.",
            *baseline_note(data.design),
        ]

    def plot(
        self, data: TrainingData, kind: str = "path", *, terms: Any = None, ax: Any = None
    ) -> Any:
        from lmkit.models.penalised.plots import plot_penalised

        return plot_penalised(self.training, kind, terms, ax)
