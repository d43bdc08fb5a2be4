"""The one engine of validation: from held-out predictions to scores and their standard errors.

It is written with `each` and `total`, so rows in memory are just one partition. One pass gives the
scores, and a second their standard errors.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints, Mask
from lmkit.core.model import Model
from lmkit.errors import DataError, counted, held_warnings, listing, warn
from lmkit.lazy import NoRows, add_by_label, each, is_lazy, soon, total
from lmkit.sources.columns import Groups
from lmkit.validation.folds import Folds
from lmkit.validation.holdout import Holdout
from lmkit.validation.predicting import HeldOut
from lmkit.validation.scores import PredictedRows, Score


class Scored(NamedTuple):
    """The rows of a table that every model predicted, and the predictions by model and draw."""

    rows: Ints | slice
    predictions: list[list[PredictedRows]]


def scored_rows(
    held_out: Sequence[Sequence[HeldOut]],
    draws: Sequence[Folds],
    holdout: Holdout,
    n_classes: int,
    eligible: Ints | None = None,
) -> Scored:
    """`eligible` limits the rows, as it does for all the candidates of a search."""
    shape = _Shape(len(held_out), [d.n_folds for d in draws], n_classes, is_lazy(holdout.table))
    numbers, flat = [d.numbers for d in draws], [one for some in held_out for one in some]
    return each(_scored_rows, shape, eligible, holdout.weights, *numbers, *flat)


class _Shape(NamedTuple):
    n_models: int
    n_folds: list[int]  # of each draw
    n_classes: int
    is_partition: bool


def _scored_rows(
    shape: _Shape, eligible: Ints | None, weights: Floats | None, *rest: Any
) -> Scored:
    numbers, held_out = rest[: len(shape.n_folds)], rest[len(shape.n_folds) :]
    is_scored = np.ones(len(held_out[0].truth), bool) if weights is None else weights > 0
    n_draws = len(held_out) // shape.n_models
    # The draws of a user's splitter can each hold out other rows.
    is_held_out = [lot >= 0 for lot in numbers] if n_draws > 1 else []
    if are_uneven := any(not np.array_equal(mask, is_held_out[0]) for mask in is_held_out):
        is_scored &= np.any(is_held_out, axis=0)
        held_out = tuple(_fill(one, ~is_held_out[i % n_draws]) for i, one in enumerate(held_out))
    for one in held_out:
        is_scored &= np.isfinite(one.values)
    if eligible is not None:
        is_scored &= np.bincount(eligible, minlength=len(is_scored)) > 0
    rows = slice(None) if is_scored.all() else np.flatnonzero(is_scored)
    truth = held_out[0].truth[rows]
    if not all(np.array_equal(truth, other.truth[rows]) for other in held_out[n_draws::n_draws]):
        raise DataError("the models' responses differ in their values. Fit all to the same data.")
    weights = None if weights is None else weights[rows]
    folds = [(lot[rows], count) for lot, count in zip(numbers, shape.n_folds, strict=True)]

    def predictions(one: HeldOut, draw: int) -> PredictedRows:
        log_probs = None if one.log_probs is None else one.log_probs[rows]
        by_row = weights
        if are_uneven:
            by_row = is_held_out[draw][rows] * (1.0 if weights is None else weights)
        own = truth, one.values[rows], log_probs, shape.n_classes, by_row
        numbers, n_folds = folds[draw] if folds else (None, 1)
        return PredictedRows(*own, numbers, n_folds, shape.is_partition)

    by_model = (held_out[i : i + n_draws] for i in range(0, len(held_out), n_draws))
    return Scored(rows, [[predictions(one, j) for j, one in enumerate(some)] for some in by_model])


def _fill(held_out: HeldOut, is_absent: Mask) -> HeldOut:
    """Give the rows that a draw lacks a finite prediction, which gets no weight."""
    log_probs = held_out.log_probs
    log_probs = None if log_probs is None else np.where(is_absent[:, None], -1.0, log_probs)
    return held_out._replace(values=np.where(is_absent, 0, held_out.values), log_probs=log_probs)


def sums_of(scored: Scored, score: Score) -> tuple[tuple[Any, ...], ...]:
    """The score's sums, by model and then by draw."""
    return tuple(tuple(map(score.sums, draws)) for draws in scored.predictions)


def mean_value(score: Score, sums: Sequence[Any]) -> float:
    return sum(map(score.value, sums)) / len(sums)


def replacement_note(replaced: Counter[str]) -> list[str]:
    where = listing(f"{name} ({counted(n, 'row')})" for name, n in replaced.items())
    note = (
        "A level absent from a fold's training rows was taken as their average if absorbed, and "
        f"otherwise as their commonest: {where}."
    )
    return [note] if replaced else []


class Trial:
    """Several models' scores on the same held-out rows."""

    def __init__(self, models: Sequence[Model], holdout: Holdout, scores: Mapping[str, Score]):
        self.models, self.holdout, self.scores = models, holdout, scores
        self.notes = list(holdout.notes)
        classes, draws = models[0].data.classes, holdout.draws
        self._n_classes = len(classes.levels) if classes else 0
        held_out, fit_warnings = holdout.predict(models, draws)
        self.scored = scored_rows(held_out, draws, holdout, self._n_classes)
        self._scored_for = dict.fromkeys(scores, self.scored)
        if "auc" in scores and (larger := holdout.draws_to_rank()) is not draws:
            self._rank_in(larger)
        elif "auc" in scores and holdout.splitter and holdout.splitter.are_given:
            self.notes.append("auc ranks rows within each given fold.")

        # One pass over the rows counts the overlaps and unseen levels, and sums every score.
        overlaps, n_table = holdout.overlaps(models), soon(attrgetter("n_rows"), holdout.table)
        replaced = [soon(attrgetter("replaced"), some[0]) for some in held_out]
        sums = {name: soon(sums_of, self._scored_for[name], scores[name]) for name in scores}
        self.nobs: int = total(_count_rows, self.scored) or 0
        if not self.nobs:
            raise DataError("no row can be scored: each lacks the response or a predictor.")
        self.sums = {name: promise.value for name, promise in sums.items()}

        n_rows = holdout.count_candidate_rows(models) if holdout.splitter else n_table.value
        self._note_rows_left_out(n_rows)
        self.seen = [overlap.description(n_rows) for overlap in overlaps] or [""] * len(models)
        self.model_notes = [
            replacement_note(unseen.value) + warned + _seen_note(seen)
            for unseen, warned, seen in zip(replaced, fit_warnings, self.seen, strict=True)
        ]
        for note in dict.fromkeys(note for notes in self.model_notes for note in notes):
            warn(note)

    def _rank_in(self, draws: list[Folds]) -> None:
        try:
            with held_warnings():
                held_out = self.holdout.predict(self.models, draws)[0]
        except DataError as error:  # larger folds leave fewer rows to fit to
            self.notes.append(f"For auc, the folds are too small, and larger ones failed {error}")
            return
        self._scored_for["auc"] = scored_rows(held_out, draws, self.holdout, self._n_classes)
        self.notes.append(
            f"auc ranks rows within a fold, so it comes from {draws[0].n_folds} larger folds."
        )

    def _note_rows_left_out(self, n_rows: int) -> None:
        if left_out := n_rows - self.nobs:
            whose = "some" if len(self.models) > 1 else "the"
            cause = "they have no weight or " if self.holdout.has_own_weights else ""
            rows = counted(left_out, "row")
            self.notes.append(f"Left out, as {cause}{whose} model cannot use them: {rows}.")
        splitter = self.holdout.splitter
        if (
            splitter
            and (lost := splitter.test_row_count - self.nobs)
            and not self.holdout.has_own_weights
        ):
            self.notes.append(
                f"No prediction for {counted(lost, 'row')}, as when outside a fold's own breaks."
            )
            warn(self.notes[-1])

    def value(self, name: str, model: int) -> float:
        """A score of one of the models, averaged over the draws."""
        return mean_value(self.scores[name], self.sums[name][model])

    def standard_errors(self, ranking: tuple[str, int] | None = None) -> StandardErrors:
        """The standard error of each score, for each model.

        `ranking` names a score and the best model, and adds those of the differences from it.
        """
        arguments = self.scores, self.sums, ranking, self.holdout.groups
        with held_warnings():  # the pass for the scores gave the same warnings
            if self.holdout.groups is None:
                squares = total(_influence_sums, *arguments, *self._scored_for.values())
                n_units = self.nobs
            else:
                by_group = total(
                    _influence_sums, *arguments, *self._scored_for.values(), merge=add_by_label
                )
                squares, n_units = np.square(by_group.to_numpy()).sum(axis=0), len(by_group)
        errors = np.sqrt(squares * n_units / (n_units - 1 or np.nan)).reshape(-1, len(self.models))
        return StandardErrors(
            dict(zip([*self.scores, "difference"], errors, strict=False)), n_units
        )

    @cached_property
    def own_errors(self) -> StandardErrors:
        return self.standard_errors()


class StandardErrors(NamedTuple):
    by_score: dict[str, Floats]  # for each model
    n_units: int


def _count_rows(scored: Scored) -> int:
    return len(scored.predictions[0][0].truth)


def _seen_note(seen: str) -> list[str]:
    advice = "so this score flatters it. Use cv=, or rows that had no part in the fit or search"
    return [f"Of the test set, the model has seen {seen}, {advice}."] if seen else []


def _influence_sums(
    scores: Mapping[str, Score],
    sums: Mapping[str, Any],
    ranking: tuple[str, int] | None,
    groups: Groups | None,
    *scored_by_score: Scored,
) -> Any:
    """For each score and model, the sum of squared influences, or their sums by group."""
    if not _count_rows(scored_by_score[0]):
        raise NoRows
    lines, differences = [], []
    for (name, score), scored in zip(scores.items(), scored_by_score, strict=True):
        pairs = zip(sums[name], scored.predictions, strict=True)
        found = [_influence(score, own, draws) for own, draws in pairs]
        if groups is not None:
            found = [groups.sums(line, scored.rows) for line in found]
        if ranking and ranking[0] == name:
            differences = [line - found[ranking[1]] for line in found]
        lines += found if groups is not None else [line @ line for line in found]
    if groups is None:
        return np.array([*lines, *(line @ line for line in differences)])
    is_scored = groups.sums(None, scored_by_score[0].rows) > 0
    return pd.DataFrame(np.transpose([*lines, *differences]), groups.labels).loc[is_scored]


def _influence(score: Score, sums: Sequence[Any], draws: Sequence[PredictedRows]) -> Floats:
    """Each row's influence on the score, averaged over the draws, which score the same rows."""
    found = np.zeros(len(draws[0].truth))
    for own, rows in zip(sums, draws, strict=True):
        influence = score.influence(own, rows)
        found += influence if rows.weights is None else influence * rows.weights
    return found if len(draws) == 1 else found / len(draws)
