"""Any models of one response, scored on the same rows."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.contract import HasLikelihood
from lmkit.core.data import share_rows
from lmkit.core.model import Model
from lmkit.display.document import (
    WIDE_LINE,
    Block,
    Grid,
    Report,
    shortened,
    width_of,
    wrapped,
)
from lmkit.display.statistics import score_cells
from lmkit.distributions import critical_value
from lmkit.errors import DataError, listing
from lmkit.lazy import Root
from lmkit.notation import format_numbers
from lmkit.sources.partitions.base import Partitions
from lmkit.validation.evaluate import check_same_task, evaluate_all
from lmkit.validation.evaluation import ClassEvaluation, Evaluation, heading, rule_of
from lmkit.validation.folds import common_rows
from lmkit.validation.holdout import Holdout, check_seed_applies
from lmkit.validation.naming import named_models
from lmkit.validation.scores import by_likelihood, check_ranking, default_ranking, refuse_undefined

_PRINTED = ("rmse", "mae", "r_squared", "error", "auc", "log_loss", "brier")
_FIT_DIGITS = {"df": 3, "aic": 4, "bic": 4}
_LEAST_NAME_WIDTH = 20


def compare(
    *models: Model | Mapping[str, Model],
    test: Any = None,
    cv: Any = None,
    repeats: int = 1,
    seed: int = 0,
    score: str | None = None,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    weights: Any = None,
) -> Comparison:
    """Score models on the same rows and folds, as `evaluate` does. A dict names them.

    `score` ranks them: "rmse" or "mae" for numbers, and for classes "error", "expected_loss",
    "log_loss", "brier" or "auc". The default suits the models and the classes, and is printed.

    >>> fit = lk.lm("Fuel ~ Weight + Type", lk.load("cars"))
    >>> lk.compare({"weight": fit.update(". ~ Weight"), "both": fit}, cv="loo").best
    'weight'
    """
    named = named_models(models, lambda _, model: _default_name(model))
    if not (fits := list(named.values())):
        raise DataError("compare needs fitted models.")
    check_same_task(fits)
    check_ranking(score, bool(fits[0].data.classes))
    check_seed_applies(seed, fits[0], test, cv)
    holdout = Holdout(fits, test, cv, seed, repeats, weights)
    evaluations = evaluate_all(fits, holdout, priors, losses)
    return Comparison(dict(zip(named, evaluations, strict=True)), score)


def _default_name(model: Any) -> str:
    return f"{model.data.name}: {model.formula}" if isinstance(model, Model) else ""


class Comparison(Report):
    """`table` has a row a model, in the order given, and `evaluations` has each one's details.

    Each score has a standard error, ending in `_se`. `difference` is how far a model lies behind
    the `best` in the `score` that ranks, with the standard error of the paired differences.
    `df`, `aic` and `bic` are of the fits, and are not held out.
    """

    def __init__(self, evaluations: dict[str, Evaluation], score: str | None) -> None:
        self.evaluations = evaluations
        first = next(iter(evaluations.values()))
        self._trial = trial = first.trial
        if isinstance(first, ClassEvaluation):
            sizes = first.counts.sum(axis=1)
            score = score or default_ranking(
                by_likelihood(trial.models), first.classes.priors_and_losses, sizes
            )
        self.score = score or "rmse"
        places = range(len(evaluations))
        values = {name: np.array([trial.value(name, i) for i in places]) for name in trial.scores}
        losses = np.array(list(map(trial.scores[self.score].as_loss, values[self.score])))
        refuse_undefined(self.score, losses.min())
        # Models that differ only in their thresholds tie in any score of the probabilities.
        best = int(np.lexsort((values.get("error", losses), losses))[0])
        self.best = list(evaluations)[best]
        values["difference"] = losses - losses[best]
        trial.own_errors = trial.standard_errors((self.score, best))  # evaluations share these
        errors, self._n_units = trial.own_errors
        distances = np.hypot(values["difference"], errors["difference"])
        is_rounding = distances < 1e-12 * abs(losses[best])
        values["difference"][is_rounding] = errors["difference"][is_rounding] = 0.0
        columns: dict[str, Any] = {}
        for name in values:
            columns |= {name: values[name], f"{name}_se": errors[name]}
        fits = _fit_statistics(trial.models)
        for name in _FIT_DIGITS:
            if any(name in fit for fit in fits):
                columns[name] = np.array([fit.get(name, np.nan) for fit in fits])
        table = pd.DataFrame(columns, pd.Index(list(evaluations), name="model"))
        body, remarks = self._report(columns)
        super().__init__(body, table, remarks)

    def _report(self, table: Mapping[str, Any]) -> tuple[list[Block], list[str]]:
        def with_errors(name: str) -> list[str]:
            pairs = map(score_cells, table[name], table[f"{name}_se"], strict=True)
            return [f"{value} ({error})" for value, error in pairs]

        names = list(self.evaluations)
        shown = dict.fromkeys([self.score, "difference", *(s for s in _PRINTED if s in table)])
        columns = {name: with_errors(name) for name in shown}
        columns["difference"][names.index(self.best)] = "best"
        # The last columns give way to the names, and are still in the table.
        needed = min(max(map(width_of, names)), _LEAST_NAME_WIDTH)
        while (width := WIDE_LINE - _width(columns)) < needed and len(columns) > 2:
            columns.popitem()
        labels, key = _short_names(names, width)
        better = "higher" if self._trial.scores[self.score].is_higher_better else "lower"
        blocks: list[Block] = [
            f"{heading(self._trial)}\nRanked by {self.score}, where {better} is better\n",
            Grid(list(columns), list(columns.values()), labels, width=WIDE_LINE),
        ]
        if fits := {name: _blank_for_nan(table, name) for name in _FIT_DIGITS if name in table}:
            rows = [i for i in range(len(names)) if not isnan(table["df"][i])]
            cells = [[column[i] for i in rows] for column in fits.values()]
            grid = Grid(list(fits), cells, [labels[i] for i in rows], width=WIDE_LINE)
            blocks += ["\nOf the fit to the training rows, and not held out:", grid]
        is_tied = "error" in table and np.ptp(table["error"][table["difference"] == 0]) > 0
        return [*blocks, *(["\n" + key] if key else [])], self._notes(labels, bool(is_tied))

    def _notes(self, labels: Sequence[str], is_tied: bool) -> list[str]:
        n_units, whose = self._n_units, dict[str, list[str]]()
        multiple = "two" if n_units > 30 else f"{critical_value(0.95, n_units - 1):.1f}"
        for name, evaluation in zip(labels, self.evaluations.values(), strict=True):
            rule = rule_of(evaluation.model)
            is_set = rule and rule.sentence and (rule.is_given or rule.is_searched)
            for note in [*([rule.sentence] if rule and is_set else []), *evaluation.model_notes()]:
                whose.setdefault(note, []).append(name)
        notes = [f"{listing(names)}: {note}" for note, names in whose.items()]
        if is_tied:
            notes.append(f"Some models tie in {self.score}, so the error decides among them.")
        notes.append(
            "Standard errors are in parentheses. A difference from the best of under "
            f"{multiple} of its own could be chance."
        )
        return [*notes, *self._trial.notes, *self._trial.holdout.unit_note(n_units)]

    def plot(self, *, ax: Any = None) -> Any:
        """Each model's ranking score, with a standard error on each side."""
        from lmkit.display.score_plots import plot_scores

        scores, errors = (self.table[self.score + end].to_numpy(np.float64) for end in ("", "_se"))
        is_higher_better = self._trial.scores[self.score].is_higher_better
        return plot_scores(list(self.evaluations), scores, errors, self.score, is_higher_better, ax)


def _fit_statistics(models: Sequence[Model]) -> list[dict[str, float]]:
    """df, AIC and BIC on the rows that all models share, since on others they do not compare."""
    own, datasets = list(map(_criteria, models)), [model.data for model in models]
    if not share_rows(datasets):
        return [{name: fit[name] for name in fit.keys() & {"df"}} for fit in own]
    table: Any = datasets[0].table
    table = Root(table, ()) if isinstance(table, Partitions) else table
    rows, count = common_rows(datasets, table)
    return [
        _criteria(model.on_rows(rows)) if fit and model.data.nobs > count > 0 else fit
        for model, fit in zip(models, own, strict=True)
    ]


def _criteria(model: Model) -> dict[str, float]:
    if not isinstance(model.fit, HasLikelihood):
        return {}
    likelihood = model.fit.comparable_likelihood()
    return {"df": likelihood.n_parameters, "aic": likelihood.aic, "bic": likelihood.bic}


def _blank_for_nan(table: Mapping[str, Any], name: str) -> list[str]:
    return [x.replace("NaN", "") for x in format_numbers(table[name].tolist(), _FIT_DIGITS[name])]


def _width(columns: Mapping[str, list[str]]) -> int:
    return 1 + sum(1 + max(map(len, [name, *cells])) for name, cells in columns.items())


def _short_names(names: Sequence[str], width: int) -> tuple[list[str], str]:
    """The names or, if some are too long, numbered beginnings of them and a key to those."""
    if max(map(width_of, names)) <= width:
        return list(names), ""
    numbered = [f"[{i}] {name}" for i, name in enumerate(names, 1)]
    key = "\n".join(wrapped(name, later="    ") for name in numbered if width_of(name) > width)
    return [shortened(name, width) for name in numbered], key
