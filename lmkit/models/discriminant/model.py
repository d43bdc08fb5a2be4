"""`discriminant`: its options, what it learns, and the model that users hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, Fit, HasLinearPredictor, HasRule, Rule
from lmkit.core.data import TrainingData
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.core.stored import WithoutRows
from lmkit.display.document import Summary
from lmkit.models.discriminant.summary import summarise
from lmkit.models.discriminant.training import Discrimination, ScoreRule


def discriminant(
    formula: str,
    data: Any,
    *,
    cut: str | float = "auto",
    shrinkage: str | float = "auto",
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Discriminant:
    """Regress the class on the predictors, and classify by the score.

    `cut` is "auto" for the least expected loss on leave-one-out scores, "two-sided" for the best
    pair of cuts, "gaussian" for the rule of LDA, or a number on the scale where the classes are
    0 and 1. `shrinkage` is a ridge penalty on standardised columns, or "auto" for the best by
    leave-one-out. `priors` and `losses` are dicts by class.

    >>> fit = lk.discriminant("digit ~ .", lk.load("digits_train"))
    >>> fit.predict(lk.load("digits_test").head(3)).tolist()
    [0, 0, 0]
    """
    estimator = DiscriminantEstimator(cut, shrinkage, priors, losses, subset)
    return Discriminant(estimator, formula, data, env)


@dataclass(frozen=True)
class DiscriminantEstimator(Estimator):
    name: ClassVar = "discriminant"
    needs: ClassVar = Needs("class", partitions=True, range_check=True, wide=True)

    cut: str | float = "auto"
    shrinkage: str | float = "auto"
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    subset: Any = None

    def fit(self, data: TrainingData) -> DiscriminantFit:
        training = Discrimination(data, self.cut, self.shrinkage)
        return DiscriminantFit(training.rule, self.cut, training)


@dataclass(frozen=True)
class DiscriminantFit(Fit, HasRule, HasLinearPredictor):
    scoring: ScoreRule
    given_cut: str | float
    training: Discrimination

    def predict(self, data: ModelData) -> Prediction:
        return self.scoring.classify(self.scoring.ridge.predict(data.matrix))

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return "class", "prob", "score"

    def predict_columns(self, data: ModelData, type: str) -> dict[Any, Floats]:
        names = ["score"] if self.scoring.band else self.scoring.classes.labels
        return dict(zip(names, self.scoring.ridge.predict(data.matrix).T, strict=True))

    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        names = ["score"] if self.scoring.band else self.scoring.classes.labels
        return {name: (0.0, c) for name, c in zip(names, self.scoring.ridge.coef.T, strict=True)}

    def to_store(self, data: TrainingData) -> Self:
        return replace(self, training=WithoutRows())  # type: ignore[arg-type]

    def rule(self) -> Rule:
        is_given = not isinstance(self.given_cut, str)
        return Rule("cut", is_given, self.given_cut in ("auto", "two-sided"))

    @property
    def cut(self) -> float | tuple[float, float] | None:
        if (band := self.scoring.band) is None:
            return None
        return band[:2] if self.given_cut == "two-sided" else band.lower

    def coef(self, data: TrainingData) -> Any:
        coef, names = self.scoring.ridge.coef, data.design.names
        if self.scoring.band:
            return pd.Series(coef[:, 0], names, name="coef", copy=True)
        return pd.DataFrame(coef, names, self.scoring.classes.labels, copy=True)

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        """A row for each coefficient: its `estimate`, with the `class` if there are several."""
        coef = self.coef(data)
        if not self.scoring.band:
            coef = coef.melt(var_name="class", value_name="estimate", ignore_index=False)
        return pd.DataFrame({"estimate": coef} if self.scoring.band else coef).rename_axis("term")

    def summary(self, data: TrainingData) -> Summary:
        return summarise(self.training)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        return {"shrinkage": self.scoring.shrinkage, "cut": self.cut, **self.training.error_rates()}

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        rule, rows = self.scoring, self.training
        columns: dict[str, Any] = {
            name: rule.classes.labels[rule.classify(scores).values].array
            for name, scores in (("fitted", rows.scores), ("loo_fitted", rows.rule_scores))
        }
        if rule.band:
            columns |= {"score": rows.scores[:, 0], "loo_score": rows.left_out[:, 0]}
        return columns

    def without_rows(self) -> Self:
        return replace(self, training=None)  # type: ignore[arg-type]


class Discriminant(Model):
    """A linear discriminant, made by `discriminant`. It can also predict each row's "score".

    >>> round(lk.discriminant("digit ~ .", lk.load("digits_train")).cut, 2)
    0.48
    """

    fit: DiscriminantFit

    @property
    def coef(self) -> Any:
        """The score's coefficients: a Series, or with more than two classes a column for each."""
        return self.fit.coef(self.data)

    @property
    def cut(self) -> float | tuple[float, float] | None:
        """Above it lies the second class. It is a pair if two-sided, and None past two classes."""
        return self.fit.cut

    @property
    def shrinkage(self) -> float:
        return self.fit.scoring.shrinkage

    def plot(  # type: ignore[override]
        self,
        kind: str = "scores",
        *,
        data: Any = None,
        shape: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the "scores" by class, the "loss" against the cut, or the "coefficients".

        If the columns are the pixels of an image of `shape`, or plainly of a square one, the
        coefficients are drawn as one, and there are "samples" and "mistakes". These, the scores
        and the loss are of the rows of `data`, or else of the model's own, each left out in turn.
        """
        from lmkit.models.discriminant.plots import plot_discriminant

        return plot_discriminant(self.fit.training, kind, data, shape, ax)
