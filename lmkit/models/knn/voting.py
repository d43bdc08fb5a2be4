"""The training rows as neighbours: their coordinates, their votes, and leave-one-out scores."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.contract import Subset
from lmkit.core.data import TrainingData
from lmkit.core.pickling import LightPickle
from lmkit.core.rows import Prediction
from lmkit.design.decision import most_likely
from lmkit.design.design import factor_of
from lmkit.design.frame import Frame
from lmkit.design.values import Columns
from lmkit.display.progress import progress
from lmkit.lazy import add, merged
from lmkit.models.knn.neighbours import Axis, Voters
from lmkit.sources.columns import as_floats
from lmkit.threads import in_threads
from lmkit.validation.scores import PredictedRows, default_ranking, score_table

_BLOCK_TOTALS = 2**21


class Neighbours(LightPickle):
    def __init__(self, data: TrainingData, is_scaled: bool) -> None:
        self.data, self.scales = data, dict[str, Floats]()
        for predictor in data.design.predictors.values():
            if not predictor.levels and is_scaled and data.nobs > 1:
                lines = _lines(data.frame.variables[predictor.text])
                is_constant = np.ptp(lines, axis=1) <= 1e-15 * np.abs(lines[:, 0])
                self.scales[predictor.text] = np.where(
                    is_constant, np.inf, lines.std(axis=1, ddof=1)
                )

    def _axes(self, frame: Frame) -> dict[str, list[Axis]]:
        """The coordinates of each term."""
        axes = {}
        for label, (variable,) in zip(self.data.terms, self.data.design.formula.terms, strict=True):
            predictor = self.data.design.predictors[variable]
            value = frame.variables[predictor.text]
            scales = self.scales.get(predictor.text)
            if isinstance(value, np.ndarray):
                axes[label] = [
                    Axis(as_floats(value) if scales is None else as_floats(value) / scales)
                ]
            elif factor := factor_of(value):
                axes[label] = [
                    Axis(factor.with_levels(predictor.levels).codes, len(predictor.levels))
                ]
            else:
                lines = _lines(value) if scales is None else _lines(value) / scales[:, None]
                axes[label] = [Axis(line) for line in lines]
        return axes

    @cached_property
    def own_axes(self) -> dict[str, list[Axis]]:
        return self._axes(self.data.frame)

    @cached_property
    def truth(self) -> Floats:
        return self.data.y

    def is_sound(self) -> bool:
        data, axes = self.data, _joined(self.own_axes, self.data.terms)
        lines = [self.truth, *(axis.values for axis in axes)]
        codes = range(len(data.classes.levels)) if data.classes else None
        return (
            all(line.shape == (data.nobs,) and np.isfinite(line).all() for line in lines)
            and len(axes) == sum(len(p.suffixes) for p in data.design.predictors.values())
            and (codes is None or bool(np.isin(self.truth, codes).all()))
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() if self.data.has_rows else vars(self)

    def _voters_on(self, axes: Sequence[Axis]) -> Voters:
        if self.data.classes:
            return Voters(axes, self._codes, None, len(self.data.classes.levels))
        return Voters(axes, np.zeros(self.data.nobs, np.intp), self.truth, 1)

    @cached_property
    def _codes(self) -> Ints:
        return self.truth.astype(np.intp)

    @cached_property
    def _voters(self) -> Voters:
        return self._voters_on(_joined(self.own_axes, self.data.terms))

    def predict(self, frame: Frame, k: int) -> Prediction:
        totals, sets = self._voters.poll(
            _joined(self._axes(frame), self.data.terms), frame.n_rows, [k]
        )
        return self._voted(totals[:, 0], sets, with_probabilities=True)

    def _voted(self, totals: Floats, rows: Ints | slice, with_probabilities: bool) -> Prediction:
        """What these rows of the totals vote for: a class, or their mean."""
        if (classes := self.data.classes) is None:
            return Prediction((totals[:, 0] / totals[:, 1])[rows])
        votes, log_probs = totals[:, :-1], None
        if with_probabilities:
            with np.errstate(divide="ignore"):
                log_votes = np.log(votes)
                log_probs = classes.priors_and_losses.log_posterior(log_votes, classes.shares)[rows]
        chosen = most_likely(votes * classes.costs, classes.shares)
        return Prediction(chosen[rows], log_probs)

    def predict_subsets(
        self, frame: Frame, k: int, subsets: Sequence[Subset], with_probabilities: bool
    ) -> Sequence[Prediction]:
        own, new = self.own_axes, self._axes(frame)

        def prediction(terms: Sequence[str]) -> Prediction:
            voters = self._voters_on(_joined(own, terms))
            totals, sets = voters.poll(_joined(new, terms), frame.n_rows, [k], threads=False)
            return self._voted(totals[:, 0], sets, with_probabilities)

        return in_threads(prediction, subsets)

    @property
    def score_name(self) -> str:
        classes = self.data.classes
        return (
            default_ranking(False, classes.priors_and_losses, classes.shares) if classes else "rmse"
        )

    def leave_one_out(self, ks: list[int]) -> dict[str, Floats]:
        """Each k's scores, from one search for k + 1 neighbours, less each row's own vote."""
        axes, truth = _joined(self.own_axes, self.data.terms), self.truth
        usable, classes = [k + 1 for k in ks if k < self.data.nobs], self.data.classes
        is_brier, n_classes = self.score_name == "brier", len(classes.levels) if classes else 0
        table = score_table(classes.priors_and_losses if classes else None)
        names = ["brier", "error"] if is_brier else [self.score_name]
        scores = {name: table[name] for name in names}
        sums: dict[str, list[Any]] = {name: [None] * len(ks) for name in scores}
        step = max(_BLOCK_TOTALS // (len(ks) * (max(n_classes, 1) + 1)), 1)
        for start in progress(range(0, self.data.nobs if usable else 0, step), "leave-one-out"):
            rows = slice(start, start + step)
            y = truth[rows]
            block = [Axis(axis.values[rows], axis.n_levels) for axis in axes]
            totals, sets = self._voters.poll(block, len(y), usable)
            for a in range(len(usable)):
                others = totals[sets, a]
                others[:, -1] -= 1
                if classes:
                    others[np.arange(len(y)), self._codes[rows]] -= 1
                else:
                    others[:, 0] -= y
                found = PredictedRows(y, *self._voted(others, slice(None), is_brier), n_classes)
                for name, score in scores.items():
                    sums[name][a] = merged(add, sums[name][a], score.sums(found))
        return {
            name: np.array([np.nan if own is None else score.value(own) for own in sums[name]])
            for name, score in scores.items()
        }


def _lines(value: Any) -> Floats:
    return value.values if isinstance(value, Columns) else as_floats(value)[None]


def _joined(axes: Mapping[str, list[Axis]], terms: Sequence[str]) -> list[Axis]:
    return [axis for term in terms for axis in axes[term]]
