"""Predicting rows that a model has not seen: those of a test set, or its own, fold by fold.

Each function works on rows in memory, and gives a lazy result for rows in partitions.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.core.contract import HasQuickFolds, QuickPredictions
from lmkit.core.model import Model, without_rows
from lmkit.core.rows import Prediction
from lmkit.design.frame import Frame
from lmkit.display.progress import progress
from lmkit.errors import DataError, held_warnings
from lmkit.lazy import each, is_lazy, needs_memory
from lmkit.sources.table import Table
from lmkit.validation.folds import Folds, Splitter


class HeldOut(NamedTuple):
    """For each row of a table, NaN where there is none: the truth, and the model's prediction."""

    truth: Floats
    values: Floats
    log_probs: Floats | None
    replaced: Counter[str]  # rows with a level that the fit had not seen, by factor


class Part(NamedTuple):
    """What one fit predicts for some rows of a table. `classes` are as `_class_codes` gives."""

    rows: Ints | slice
    prediction: Prediction
    classes: Ints | None
    replaced: dict[str, int]


def on_test_rows(model: Model, table: Table, weights: Floats | None, lenient: bool) -> HeldOut:
    """With `lenient`, a level that the fit has not seen is taken as its commonest."""
    model = without_rows(model) if is_lazy(table) else model
    return each(_on_test_rows, model, table, weights, lenient)


def _on_test_rows(model: Model, table: Table, weights: Floats | None, lenient: bool) -> HeldOut:
    frame, replaced = scored_frame(model, table, weights), dict[str, int]()
    frame = frame if lenient else model.data.design.without_dropped(frame)
    if lenient:
        frame, replaced = model.data.with_seen_levels(frame)
    else:
        model.data.warn_of_extrapolation(frame)
    parts = []
    if frame.n_rows:
        prediction = model.fit.predict(model.data.on(frame))
        parts.append(part_of(model, model, frame, prediction)._replace(replaced=replaced))
    return assembled(model, model.data.response.by_table_row(frame), None, *parts)


def scored_frame(model: Model, table: Table, weights: Floats | None) -> Frame:
    return model.data.design.frame(
        table, response=True, inside=None if weights is None else weights > 0
    )


def part_of(
    model: Model, trained: Model, frame: Frame, prediction: Prediction, places: Ints | None = None
) -> Part:
    """`places` are where the rows of the frame's table stand in the model's."""
    rows = slice(None) if frame.rows is None else frame.rows
    classes = _class_codes(model, trained)
    return Part(rows if places is None else places[rows], prediction, classes, {})


def _class_codes(model: Model, trained: Model) -> Ints | None:
    """The model's code for each class of a refit, or None if the two have the same classes."""
    own, refitted = model.data.classes, trained.data.classes
    if not (own and refitted) or own.levels == refitted.levels:
        return None
    if not set(refitted.levels) <= set(own.levels):
        raise DataError(
            f"{model.data.response.name} has other classes in each fold, so the predictions "
            "cannot be scored. Give it fixed breaks, or make it a column of the data."
        )
    return np.array([own.levels.index(level) for level in refitted.levels])


def assembled(
    model: Model, truth: Floats, shortcut: QuickPredictions | None, *parts: Part
) -> HeldOut:
    """The parts put together, over whatever a fast path gave."""
    values = np.full(len(truth), np.nan) if shortcut is None else shortcut.values
    replaced, log_probs = Counter(shortcut.replaced if shortcut else {}), None
    if model.data.classes and all(part.prediction.log_probs is not None for part in parts):
        log_probs = np.full((len(truth), len(model.data.classes.levels)), -np.inf)
    for rows, prediction, classes, unseen in parts:
        values[rows] = prediction.values if classes is None else classes[prediction.values]
        if log_probs is not None:
            places: tuple[AnyArray, ...] | Ints | slice = rows
            if classes is not None:
                places = np.ix_(np.arange(len(truth))[rows], classes)
            log_probs[places] = prediction.log_probs
        replaced.update(unseen)
    return HeldOut(truth, values, log_probs, replaced)


def cross_validate(
    models: Sequence[Model], splitter: Splitter, draws: Sequence[Folds]
) -> tuple[list[list[HeldOut]], list[list[str]]]:
    """Each model's predictions under each draw of folds, and what its refits warned of."""
    cases = [(i, j) for i in range(len(models)) for j in range(len(draws))]
    notes: list[list[str]] = [[] for _ in models]
    first_warnings: list[list[str]] = [[] for _ in models]
    shortcuts, refits = {}, []
    for i, j in cases:
        with held_warnings() as caught:
            shortcuts[i, j], pending = _shortcut(models[i], splitter, draws[j])
        notes[i] += [note[0].upper() + note[1:] for note in caught]
        refits += [(i, j, k) for k in pending]
    parts: dict[tuple[int, int], list[Part]] = {case: [] for case in cases}
    # One bar for all the refits, so that the time it shows is that of the whole job.
    for i, j, k in progress(refits, "cross-validating"):
        with held_warnings() as caught:
            trained = refit_without(models[i], draws[j], k)
            table, rows = splitter.table_of(models[i].data), draws[j].inside(k)
            parts[i, j].append(each(_predicted, models[i], trained, table, rows))
        first_warnings[i] += caught[:1]
    found = []
    for i, model in enumerate(models):
        if warned := first_warnings[i]:
            n_fits = sum(draw.n_folds for draw in draws)
            notes[i].append(f"{len(warned):,} of {n_fits:,} folds warned. The first: {warned[0]}")
        truth = each(own_truth, model, model.data.frame)
        found.append(
            [
                each(assembled, model, truth, shortcuts[i, j], *parts[i, j])
                for j in range(len(draws))
            ]
        )
    return found, notes


def own_truth(model: Model, frame: Frame) -> Floats:
    return frame.spread_out(model.data.response.values(frame))


def _shortcut(model: Model, splitter: Splitter, folds: Folds) -> tuple[Any, Sequence[int]]:
    """What the model can predict with no refits, if anything, and the folds that need one."""
    found, is_by_row = None, folds.are_single_rows
    is_plain = model.final is model and folds.training is None  # a search must be repeated
    if is_plain and isinstance(model.fit, HasQuickFolds):
        same_rows = model.on_rows(splitter.rows) if model.data.nobs > splitter.n_rows else model
        assert isinstance(same_rows.fit, HasQuickFolds)
        found = same_rows.fit.held_out(None if is_by_row else folds.members, folds.n_folds)
    if found is None:
        if is_by_row and is_lazy(splitter.rows):
            raise needs_memory("for this model cv='loo', unlike cv=10,")
        return None, range(folds.n_folds)
    if is_by_row and not is_lazy(splitter.rows):
        return found[0], np.flatnonzero(np.isnan(found[0].values[splitter.rows])).tolist()
    return found


def refit_without(model: Model, folds: Folds, k: int) -> Model:
    try:
        return model.refit(folds.outside(k))
    except DataError as error:
        fold = f"fold {k}"
        if not is_lazy(folds.numbers):
            fold = f"the fold of {model.data.table.rows_named(folds.inside(k))}"
        raise DataError(f"without {fold}: {error}") from None


def _predicted(model: Model, trained: Model, table: Table, rows: Ints) -> Part:
    frame, replaced = trained.data.with_seen_levels(
        trained.data.design.frame(table.take(rows), response=True)
    )
    if not frame.n_rows:
        width = len(model.data.classes.levels) if model.data.classes else 0
        return Part(rows[:0], Prediction(np.empty(0), np.empty((0, width))), None, {})
    prediction = trained.fit.predict(trained.data.on(frame))
    return part_of(model, trained, frame, prediction, rows)._replace(replaced=replaced)
