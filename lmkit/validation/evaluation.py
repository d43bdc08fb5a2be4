"""What `evaluate` gives: one model's held-out scores and predictions, to read, print and draw."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, AnyIndex, AnySeries, Floats
from lmkit.core.contract import HasRule, Rule
from lmkit.core.model import Model
from lmkit.design.classes import Classes
from lmkit.display.document import Block, Grid, Summary, wrapped
from lmkit.display.statistics import confusion_table, score_cells
from lmkit.distributions import critical_value
from lmkit.errors import DataError, counted
from lmkit.lazy import is_lazy, total
from lmkit.sources.partitions.base import Partitions, Piece
from lmkit.sources.partitions.sampling import Sample
from lmkit.validation.scores import PredictedRows, ranked_classes
from lmkit.validation.trial import Scored, Trial


class _Score:
    """An attribute that reads the score of its own name."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, evaluation: Evaluation | None, _: type) -> Any:
        return self if evaluation is None else evaluation.trial.value(self._name, evaluation.place)


class Evaluation:
    """The scores of held-out predictions. It prints as a report.

    With `repeats`, the scores are means over the draws, and the rows are those of the first.
    """

    def __init__(self, trial: Trial, place: int) -> None:
        self.trial, self.place, self.model = trial, place, trial.models[place]
        self.nobs = trial.nobs

    @property
    def table(self) -> pd.DataFrame:
        """A row a score: its `estimate` and `std_error`, and the 95% `lower` and `upper`."""
        trial = self.trial
        errors, n_units = trial.own_errors
        critical, rows = critical_value(0.95, n_units - 1), []
        for name, score in trial.scores.items():
            value, error = trial.value(name, self.place), errors[name][self.place]
            rows.append([value, error, *score.interval(value, critical * error)])
        columns = ["estimate", "std_error", "lower", "upper"]
        return pd.DataFrame(rows, pd.Index(list(trial.scores), name="score"), columns)

    @property
    def notes(self) -> list[str]:
        """What the report remarks on."""
        trial = self.trial
        n_groups = 0 if trial.holdout.groups is None else trial.own_errors.n_units
        return [*self.model_notes(), *trial.notes, *trial.holdout.unit_note(n_groups)]

    def model_notes(self) -> list[str]:
        """The notes that are about this model, and not about the rows."""
        return self.trial.model_notes[self.place]

    @property
    def _rows(self) -> PredictedRows:
        if is_lazy(self.trial.scored):
            raise DataError(
                "the predictions of rows in partitions are not kept. Use the model's predict()."
            )
        return self.trial.scored.predictions[self.place][0]

    @property
    def _index(self) -> AnyIndex:
        index: AnyIndex = self.trial.holdout.table.index[self.trial.scored.rows]
        return index

    def _labelled(self, values: Any, name: str) -> AnySeries:
        rows = self._is_in_first_draw
        series: AnySeries = pd.Series(values[rows], self._index[rows], name=name, copy=True)
        return series

    @property
    def _is_in_first_draw(self) -> Any:
        return slice(None) if (folds := self._rows.folds) is None else folds >= 0

    @property
    def predictions(self) -> AnySeries:
        """The held-out prediction of each row that was scored, under its label."""
        return self._labelled(self._shown(self._rows.values), "predicted")

    @property
    def observed(self) -> AnySeries:
        """The true response of those rows."""
        return self._labelled(self._shown(self._rows.truth), "observed")

    @property
    def folds(self) -> AnySeries | None:
        """The fold of those rows, or None for a test set."""
        return self._labelled(self._rows.folds, "fold") if self.trial.holdout.draws else None

    def _shown(self, values: Floats) -> Any:
        return values

    def _details(self) -> list[Block]:
        return []

    def summary(self) -> Summary:
        model, table = self.model, self.table
        cells = list(map(score_cells, table["estimate"], table["std_error"], strict=True))
        title = wrapped(f"{model.data.name}: {model.formula}")
        blocks: list[Block] = [
            f"{title}\n{heading(self.trial)}\n",
            Grid(["Score", "Std. Error"], list(zip(*cells, strict=True)), list(table.index)),
        ]
        return Summary([*blocks, *self._details()], self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def rule_of(model: Model) -> Rule | None:
    return model.fit.rule() if isinstance(model.fit, HasRule) else None


def heading(trial: Trial) -> str:
    caveat = ", which is NOT all held out" if any(trial.seen) else ""
    return wrapped(f"Scored on {counted(trial.nobs, 'row')}, by {trial.holdout.method}{caveat}")


class NumberEvaluation(Evaluation):
    """The evaluation of a model that predicts numbers."""

    rmse = _Score("The root of the mean squared error.")
    mae = _Score("The mean absolute error.")
    r_squared = _Score("One less the squared errors' share of the scored rows' variation.")

    def plot(self, *, ax: Any = None) -> Any:
        """The truth against the held-out predictions: of a random sample, from partitions."""
        from lmkit.display.score_plots import plot_agreement

        trial = self.trial
        if isinstance(source := trial.holdout.source, Partitions):
            arguments = trial.holdout.table, trial.scored, self.place, source.n_parts
            values, truth = total(_sampled, *arguments, merge=Sample.merge).rows.to_numpy().T
        else:
            values, truth = self.predictions.to_numpy(), self.observed.to_numpy()
        return plot_agreement(
            values, truth, self.model.data.response.name, ax, "Held-out prediction"
        )


def _sampled(piece: Piece, scored: Scored, place: int, n_parts: int) -> Sample:
    rows = scored.predictions[place][0]
    pairs = pd.DataFrame({"value": rows.values, "truth": rows.truth})
    return Sample.of(Piece(pairs, piece.start), n_parts)


class ClassEvaluation(Evaluation):
    """The evaluation of a classifier.

    Of two classes, the second is the `positive` one. Past two, `auc`, `precision`, `recall` and
    `specificity` are means over the classes, each against the rest.
    """

    error = _Score("The share of rows that are misclassified.")
    accuracy = _Score("The share of rows that are classified correctly.")
    expected_loss = _Score("The sum over classes of prior times loss times the share missed.")
    auc = _Score("The area under the ROC curve, from pairs of rows that share a fold.")
    log_loss = _Score("The mean of minus the log of the true class's probability, or of 1e-15.")
    brier = _Score("The mean squared error of the probabilities. Past two, summed over classes.")
    precision = _Score("The share of the rows predicted positive that are positive.")
    recall = _Score("The share of the positive rows that are predicted so: the sensitivity.")
    specificity = _Score("The share of the other rows that are not predicted positive.")

    def __init__(self, trial: Trial, place: int, classes: Classes) -> None:
        super().__init__(trial, place)
        self.classes = classes

    @property
    def positive(self) -> Any:
        """The second of two classes, or None."""
        labels = self.classes.labels
        return labels.tolist()[1] if len(labels) == 2 else None

    @cached_property
    def counts(self) -> AnyArray:
        by_draw = self.trial.sums["error"][self.place]
        counts: AnyArray = by_draw[0] if len(by_draw) == 1 else np.mean(by_draw, axis=0)
        return counts

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts or weights, with the true classes down and the predicted ones across."""
        labels = self.classes.labels
        return pd.DataFrame(
            self.counts, labels.rename("true"), labels.rename("predicted"), copy=True
        )

    @property
    def probabilities(self) -> pd.DataFrame:
        """The held-out probability of each class."""
        values = np.exp(self._rows.log_probabilities())
        rows = self._is_in_first_draw
        return pd.DataFrame(values[rows], self._index[rows], self.classes.labels)

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """The "confusion" table, the "roc" curve and the "calibration", or by default all three.

        With two classes, a mark beside the curve shows the rates of the model's own decisions.
        """
        from lmkit.display.score_plots import ClassCurves, plot_classification

        levels, rankings = self.classes.levels, self.trial.sums["auc"][self.place][0]
        curves = {
            levels[k]: ClassCurves(*ranking.curve(), *ranking.pooled())
            for k, ranking in zip(ranked_classes(len(levels)), rankings, strict=True)
            if ranking.pairs
        }
        point = (1 - self.specificity, self.recall) if len(levels) == 2 else None
        return plot_classification(kind, self.counts, levels, curves, self.auc, point, ax)

    def _shown(self, values: Floats) -> Any:
        return self.classes.labels[values.astype(np.intp)].array

    def model_notes(self) -> list[str]:
        found, model = list(super().model_notes()), self.model
        assert model.data.classes is not None
        if not model.data.classes.priors_and_losses.equals(self.classes.priors_and_losses):
            found.append(
                "It is scored by priors or losses that it was not fitted with, and does not decide "
                "by them. Give them to compare(), and every model will."
            )
        elif (
            self.classes.priors_and_losses.are_given and (rule := rule_of(model)) and rule.is_given
        ):
            found.append(f"Its {rule.option} was given, so priors and losses do not move it.")
        predicted = np.flatnonzero(self.counts.any(axis=0))
        if len(predicted) == 1 and model.terms and self.counts.any(axis=1).sum() > 1:
            found.append(
                f"It predicts {self.classes.levels[predicted[0]]} for every row. If missing "
                "another class costs more, give losses=."
            )
        return found

    def _details(self) -> list[Block]:
        levels = self.classes.levels
        lines = ["auc, precision, recall and specificity are means over the classes."]
        if len(levels) == 2:
            lines = [f"Positive class: {levels[1]}."]
            if (rule := rule_of(self.model)) and rule.sentence:
                lines.append(rule.sentence)
                if self.trial.holdout.draws and rule.is_searched:
                    lines.append("Each fold chose its own.")
        return ["\n" + wrapped(" ".join(lines)), confusion_table(self.counts.tolist(), levels)]
