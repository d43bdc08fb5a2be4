"""How much a model's held-out score suffers when a variable is shuffled.

Each held-out row takes the variable from another, its donor, and is predicted again by the same
fit. The rise in the loss is a mean over such pairs, so a row has a part in its standard error both
as itself and as a donor. A variable cannot be worth less than nothing, so where its estimate is
below zero, the standard error is at least that large.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.model import Model, without_rows
from lmkit.core.rows import Prediction
from lmkit.design.evaluator import Evaluator
from lmkit.design.frame import Frame, build_frame
from lmkit.display.document import Grid, Report, wrapped
from lmkit.display.progress import progress
from lmkit.display.statistics import score_cells
from lmkit.errors import DataError, counted, held_warnings, warn
from lmkit.formula.syntax import Node, names_in
from lmkit.lazy import is_lazy, needs_memory
from lmkit.sources.table import Table
from lmkit.validation.evaluate import check_same_task
from lmkit.validation.folds import seeded
from lmkit.validation.holdout import Holdout
from lmkit.validation.predicting import (
    HeldOut,
    assembled,
    own_truth,
    part_of,
    refit_without,
    scored_frame,
)
from lmkit.validation.scores import (
    by_likelihood,
    check_ranking,
    default_ranking,
    refuse_undefined,
    score_table,
)
from lmkit.validation.trial import Scored, scored_rows

_ENOUGH_PAIRS, _MOST_SHUFFLES = 5000, 10
_MOST_SHOWN = 30


def importance(
    model: Model, *, test: Any = None, cv: Any = None, seed: int = 0, score: str | None = None
) -> Importance:
    """How much worse the held-out score is when each variable is shuffled, through all its terms.

    The rows and the `score` are as in `compare`. The result prints, and has `table` and `plot()`.

    >>> lk.importance(lk.lm("Fuel ~ log(Weight) * HP", lk.load("cars"))).table.index.tolist()
    ['Weight', 'HP']
    """
    check_same_task([model])
    check_ranking(score, bool(classes := model.data.classes))
    holdout = Holdout([model], test, cv, seed)
    if is_lazy(holdout.table):
        raise needs_memory("importance")
    if score is None and classes:
        score = default_ranking(by_likelihood([model]), classes.priors_and_losses, classes.shares)
    if score == "auc":
        holdout.draws = holdout.draws_to_rank()
    if len(holdout.draws) > 1:
        raise DataError("importance needs splits whose test rows do not overlap. Give another cv=.")
    for overlap in holdout.overlaps([model]):
        if seen := overlap.description(holdout.table.n_rows):
            warn(
                f"of the test set, the model has seen {seen}, so what it overfits looks important."
            )
    return Importance(_Shuffler(holdout.prepare(model), holdout, score or "rmse", seeded(seed)))


class _Fold(NamedTuple):
    """A fit, and the rows that it is scored on, once for each shuffle."""

    model: Model
    frame: Frame
    rows: Ints  # in the scored table
    uses: dict[str, list[Node]]  # the variables that each column has a part in


def _fold(model: Model, frame: Frame, rows: Ints) -> _Fold:
    formula, unused = model.data.design.formula, model.fit.unused_terms(model.data)
    used = {
        i
        for label, term in zip(formula.labels, formula.terms, strict=True)
        if label not in unused
        for i in term
    }
    uses: dict[str, list[Node]] = {}
    for node in (*(formula.variables[i] for i in sorted(used)), *formula.random_slope_nodes):
        for name in {x.name for x in node.names()} & model.data.design.memory.columns.keys():
            uses.setdefault(name, []).append(node)
    return _Fold(without_rows(model), frame, rows, uses)


class _Shuffler:
    def __init__(self, model: Model, holdout: Holdout, name: str, rng: np.random.Generator) -> None:
        self.model, self.holdout, self.name, self.table = model, holdout, name, holdout.table
        classes = model.data.classes
        self.score = score_table(classes.priors_and_losses if classes else None)[name]
        self.n_classes = len(classes.levels) if classes else 0
        with held_warnings() as caught:
            self.folds = self._own_folds() if holdout.draws else [self._test_fold()]
        for message in caught[:1]:
            warn(f"a fit to some of the rows warned: {message}")
        self.rows = np.sort(np.concatenate([fold.rows for fold in self.folds]))
        if len(self.rows) < 2:
            raise DataError(
                "too few rows can be scored: each needs the response and every predictor."
            )
        self.count = min(max(_ENOUGH_PAIRS // len(self.rows), 1), _MOST_SHUFFLES)
        self.donors = np.zeros((self.count, self.table.n_rows), np.intp)
        self.donors[:, self.rows] = [self._draw_donors(rng) for _ in self.donors]
        self.baseline = self._held_out(None, None)[0]
        self.scored = self._scored([self.baseline])
        self.value, self.influence = self._loss(self.scored, 0)
        refuse_undefined(name, self.value)

    def _draw_donors(self, rng: np.random.Generator) -> Ints:
        """Where weights say how common a row is, donors are as common."""
        if self.holdout.weights is None or self.model.data.sampling.weight_type == "precision":
            return rng.permutation(self.rows)
        weights = self.holdout.weights[self.rows]
        return rng.choice(self.rows, len(self.rows), p=weights / weights.sum())

    def _own_folds(self) -> list[_Fold]:
        (folds,), found = self.holdout.draws, []
        self.truth = own_truth(self.model, self.model.data.frame)
        for k in progress(range(folds.n_folds), "fitting"):
            trained, rows = refit_without(self.model, folds, k), folds.inside(k)
            frame = trained.data.design.frame(self.table.take(rows))
            found.append(_fold(trained, frame, rows[frame.positions]))
        return found

    def _test_fold(self) -> _Fold:
        frame = self.model.data.design.without_dropped(
            scored_frame(self.model, self.table, self.holdout.weights)
        )
        self.truth = own_truth(self.model, frame)
        return _fold(self.model, frame, frame.positions)

    def _shuffled(self, fold: _Fold, name: str) -> Frame:
        """The fold's rows again for each shuffle, with only the column's variables made anew."""
        nodes, design = fold.uses[name], fold.model.data.design
        frame, own = fold.frame, np.tile(fold.rows, self.count)
        frame = (
            frame.take(np.tile(np.arange(frame.n_rows), self.count)) if self.count > 1 else frame
        )
        names = set(names_in(nodes)) & design.memory.columns.keys()
        columns = {
            other: self.table.series(self.table.spelling_of(other)).array.take(
                self.donors[:, fold.rows].ravel() if other == name else own
            )
            for other in names
        }
        evaluator = Evaluator(
            design.formula.full_text,
            Table(pd.DataFrame(columns, copy=False)),
            design.env,
            design.memory,
        )
        made = build_frame(evaluator, nodes, None, [node.text for node in nodes])
        return replace(frame, variables=frame.variables | made.variables)

    def _held_out(self, name: str | None, baseline: HeldOut | None) -> list[HeldOut]:
        """The predictions for each shuffle of the column, or with None those of no shuffle."""
        count = 1 if name is None else self.count
        parts: list[list[Any]] = [[] for _ in range(count)]
        for fold in self.folds:
            is_used, data = name in fold.uses, fold.model.data
            if name is not None and not is_used:
                continue
            frame = data.with_seen_levels(self._shuffled(fold, name) if name else fold.frame)[0]
            with held_warnings():  # a shuffled row may be like none that the fit has seen
                found = fold.model.fit.predict(data.on(frame))
            whole = part_of(self.model, fold.model, frame, found)
            for i, own in enumerate(parts):
                some = slice(i * len(fold.rows), (i + 1) * len(fold.rows))
                prediction = Prediction(
                    found.values[some], None if found.log_probs is None else found.log_probs[some]
                )
                own.append(whole._replace(rows=fold.rows, prediction=prediction))
        return [_over(assembled(self.model, self.truth, None, *own), baseline) for own in parts]

    def _scored(self, held_out: Sequence[HeldOut]) -> Scored:
        return scored_rows(
            [[one] for one in held_out], self.holdout.draws, self.holdout, self.n_classes
        )

    def _loss(self, scored: Scored, which: int) -> tuple[float, Floats]:
        (rows,), sign = scored.predictions[which], -1 if self.score.is_higher_better else 1
        sums = self.score.sums(rows)
        influence = self.score.influence(sums, rows) * (1 if rows.weights is None else rows.weights)
        return self.score.as_loss(self.score.value(sums)), sign * influence

    def rise(self, name: str) -> tuple[float, float]:
        """The rise in the loss when this column is shuffled, and its standard error."""
        if not any(name in fold.uses for fold in self.folds):
            return 0.0, 0.0
        scored = self._scored(self._held_out(name, self.baseline))
        total, parts = 0.0, np.zeros(self.table.n_rows)
        for i, donors in enumerate(self.donors):
            value, influence = self._loss(scored, i)
            total, change = total + value - self.value, influence - self.influence
            parts[scored.rows] += change
            parts[donors[scored.rows]] += change
        units, groups = parts[self.rows] / self.count, self.holdout.groups
        if groups is not None:
            units = groups.sums(units, self.rows)[groups.sums(None, self.rows) > 0]
        error = float(units @ units * len(units) / (len(units) - 1)) ** 0.5
        return total / self.count, max(error, -total / self.count)


def _over(found: HeldOut, baseline: HeldOut | None) -> HeldOut:
    """The baseline's predictions stand for the rows that have no other."""
    if baseline is not None and (is_same := np.isnan(found.values)).any():
        found.values[is_same] = baseline.values[is_same]
        if found.log_probs is not None and baseline.log_probs is not None:
            found.log_probs[is_same] = baseline.log_probs[is_same]
    return found


class Importance(Report):
    """`table` has each variable's `importance` and `std_error`, the greatest first.

    The importance is how much the `score` worsens from its `baseline`.
    """

    def __init__(self, shuffler: _Shuffler) -> None:
        model, holdout = shuffler.model, shuffler.holdout
        formula = model.data.design.formula
        own = (x.name for i in formula.used for x in formula.variables[i].names())
        used = (name for fold in shuffler.folds for name in fold.uses)
        names = list(
            dict.fromkeys([*(n for n in own if n in model.data.design.memory.columns), *used])
        )
        if not names:
            raise DataError("the model has no terms, so nothing can be shuffled.")
        rises = [shuffler.rise(name) for name in progress(names, "shuffling")]
        table = pd.DataFrame(rises, pd.Index(names, name="term"), ["importance", "std_error"])
        table = table.sort_values("importance", ascending=False, kind="stable")
        self.score, self.baseline = shuffler.name, shuffler.score.as_loss(shuffler.value)
        self._title = (
            f"{'Fall' if shuffler.score.is_higher_better else 'Rise'} in {self.score} when shuffled"
        )
        shown = table[:_MOST_SHOWN]
        pairs = map(score_cells, shown["importance"], shown["std_error"], strict=True)
        cells = zip(*pairs, strict=True)
        rows = counted(len(shuffler.rows), "row")
        heading = f"{self._title}, from {self.baseline:.4g}, on {rows}, by {holdout.method}"
        notes = [
            "It shows what this model relies on. Variables that repeat each other can share or "
            "hide their importance, and none is shown to be a cause.",
        ]
        if len(table) > len(shown):
            notes.append(f"The other {len(table) - len(shown):,} variables are in .table.")
        grid = Grid(["Importance", "Std. Error"], list(cells), list(shown.index))
        super().__init__([wrapped(heading) + "\n", grid], table, [*notes, *holdout.notes])

    def plot(self, *, ax: Any = None) -> Any:
        """The most important variables, in order, with two standard errors on each side."""
        from lmkit.display.effect_plots import plot_estimates

        values, errors = self.table[:_MOST_SHOWN].to_numpy().T
        bounds = values + np.outer([0, -2, 2], errors)
        return plot_estimates(
            list(self.table.index[:_MOST_SHOWN]), bounds, f"{self._title}, ± 2 standard errors", ax
        )
