"""Choosing terms for any model: `select`, `step`, and the model that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import pandas as pd

from lmkit.arrays import Ints
from lmkit.core.contract import Estimator, Fit, HasCoefficients, Subset
from lmkit.core.data import Rows, TrainingData
from lmkit.core.individuals import Resample
from lmkit.core.model import Model
from lmkit.core.notes import row_notes
from lmkit.design.row_options import on_rows, pin
from lmkit.display.document import Summary, wrapped
from lmkit.errors import (
    DataError,
    check_choice,
    counted,
    held_warnings,
    needs_package,
    suggestion,
    warn,
)
from lmkit.formula.syntax import quote_name
from lmkit.formula.terms import read_formula
from lmkit.formula.update import read_scope
from lmkit.sources.intake import opened, sized
from lmkit.sources.table import Table, Use
from lmkit.validation import scorers
from lmkit.validation.holdout import Holdout, check_seed_applies
from lmkit.validation.path import SearchPath
from lmkit.validation.scores import check_ranking
from lmkit.validation.search import Search


def select(
    model: Model,
    *,
    validation: Any = None,
    cv: Any = None,
    repeats: int = 1,
    criterion: str | None = None,
    score: str | None = None,
    direction: str = "forward",
    max_terms: int | None = None,
    keep: str | Sequence[str] = (),
    seed: int = 0,
) -> Selection:
    """Search among a model's terms, scored on `validation` rows, by `cv`, or by "aic" or "bic".

    The default is ten folds, with `score` and `repeats` as in `compare`. `direction` is "forward"
    or "both", which start from `keep`, "backward" or "exhaustive". With `max_terms` the path runs
    that far, and its best point is the result. Without it, the search stops when nothing helps.

    >>> fit = lk.lm("Fuel ~ HP + Weight + Price", lk.load("cars"))
    >>> lk.select(fit, criterion="bic").terms
    ['Weight']
    """
    whole = _plain(model)
    if sum(option is not None for option in (validation, cv, criterion)) > 1:
        raise DataError("give only one of validation=, cv= and criterion=.")
    if criterion is not None and (score is not None or repeats != 1):
        raise DataError("score= and repeats= need held-out rows. Leave out criterion=.")
    check_seed_applies(seed, whole, validation if criterion is None else criterion, cv)
    check_ranking(score, bool(whole.data.classes))
    if max_terms is not None and not (isinstance(max_terms, Integral) and max_terms >= 0):
        raise DataError(f"max_terms must be a whole number, not {max_terms!r}.")
    if not (cv is None or isinstance(cv, str | Integral)):
        cv = pin(cv, "cv", whole.data.table)
    kept = _with_margins(whole, _named_terms(whole, keep))
    start = tuple(whole.terms) if direction == "backward" else kept
    table = None
    if validation is not None:
        table = sized(opened(validation), whole.columns_read()).for_use(
            whole.data.table.use or Use(())
        )
    scoring = criterion, table, cv, max_terms, seed, score, repeats
    return Selection(
        TermSearch(whole.estimator, type(whole), direction, kept, start, *scoring), whole
    )


def step(
    model: Model, *, scope: Any = None, direction: str | None = None, criterion: str = "aic"
) -> Selection:
    """R's `step`: from this model, backward, or both ways when there is a `scope`.

    `scope` is a formula such as "~ .^2 + x", where a dot is the model's terms, a list of terms,
    or a dict of those under "lower" and "upper".

    >>> lk.step(lk.lm("Fuel ~ Weight", lk.load("cars")), scope="~ . + Type + Disp.").terms
    ['Type', 'Disp.']
    """
    model = whole = _plain(model)
    check_choice("criterion", criterion, ("aic", "bic"))
    limits = scope if isinstance(scope, Mapping) else {"upper": scope}
    for name in limits:
        check_choice("scope's key", name, ("lower", "upper"))
    if (upper := limits.get("upper")) is not None:
        wider = read_scope(
            model.data.design.formula,
            upper if isinstance(upper, str) else _texts(upper),
            model.data.table.names,
        )
        with held_warnings():  # nobody asked for the fit of the whole scope
            whole = model.with_terms([*model.terms, *wider.labels], model.data.rows)
        if lost := model.data.counts.n_rows - whole.data.counts.n_rows:
            warn(f"the scope is missing in {counted(lost, 'row')}, which every fit leaves out.")
    kept = _with_margins(whole, _named_terms(whole, limits.get("lower")))
    start = _in_order((*_named_terms(whole, model.terms), *kept))
    direction = direction or ("backward" if scope is None else "both")
    if direction in ("forward", "exhaustive") and upper is None:
        raise DataError(
            f"direction={direction!r} needs a scope= with terms to add. Or use select()."
        )
    if direction == "backward" and len(start) < len(whole.terms):
        raise DataError("direction='backward' never adds the terms of scope=. Give 'both'.")
    return Selection(
        TermSearch(whole.estimator, type(whole), direction, kept, start, criterion), whole
    )


def _plain(model: Any) -> Model:
    if not isinstance(model, Model):
        raise DataError(f"this needs a fitted model, not a {type(model).__name__}.")
    if model.data.design.instruments:
        raise DataError("a search would prefer the biased fit without instruments. Use test().")
    return model.final


def _texts(terms: Any) -> list[str]:
    if terms is None or isinstance(terms, Model):
        return terms.terms if terms else []
    texts = list(terms) if pd.api.types.is_list_like(terms) else [terms]
    if not all(isinstance(text, str) for text in texts):
        raise DataError(f"give terms as a formula or a list of names, not {terms!r}.")
    return texts


def _in_order(terms: Sequence[str]) -> Subset:
    return tuple(dict.fromkeys(terms))


def _named_terms(whole: Model, given: Any) -> Subset:
    """The model's own labels for terms that may be spelt otherwise, as `b:a` is for `a:b`."""
    formula, found = whole.data.design.formula, []
    labels = dict(zip(formula.variable_sets, formula.labels, strict=True))
    for text in _texts(given):
        if text in formula.labels:
            found.append(text)
            continue
        text = quote_name(text) if text in whole.data.table else text
        for term in read_formula(text if "~" in text else f"~ {text}").variable_sets:
            if term not in labels:
                name = ":".join(sorted(term))
                raise DataError(
                    f"no term {name!r} to keep. {suggestion(name, formula.labels, 'terms')}"
                )
            found.append(labels[term])
    return _in_order(found)


def _margins(whole: Model) -> dict[str, set[str]]:
    formula = whole.data.design.formula
    terms = dict(zip(formula.labels, formula.variable_sets, strict=True))
    return {
        label: {other for other, part in terms.items() if part < term} if len(term) > 1 else set()
        for label, term in terms.items()
    }


def _with_margins(whole: Model, terms: Subset) -> Subset:
    margins = _margins(whole) if terms else {}
    return _in_order([*terms, *(t for t in margins if any(t in margins[kept] for kept in terms))])


@dataclass(frozen=True)
class TermSearch(Estimator):
    """An estimator that chooses the terms of another, whose models are of this `kind`."""

    estimator: Estimator
    kind: type[Model]
    direction: str
    keep: Subset
    start: Subset
    criterion: str | None = None
    validation: Any = None
    cv: Any = None
    max_terms: int | None = None
    seed: int = 0
    score: str | None = None
    repeats: int = 1

    def fit(self, data: TrainingData) -> Fit:
        return self.search(self.kind.of(self.estimator, data))[0].fit

    def search(self, whole: Model) -> tuple[Model, SearchPath]:
        """From the model of all the terms, the chosen one and the way to it."""
        check_choice("direction", self.direction, ("forward", "backward", "both", "exhaustive"))
        if self.max_terms is not None and self.max_terms < len(self.keep):
            raise DataError(
                f"max_terms={self.max_terms} is fewer than the {len(self.keep)} kept terms."
            )
        if self.criterion is not None:
            scorer = scorers.by_criterion(whole, self.criterion)
        else:
            holdout = Holdout([whole], self.validation, self.cv, self.seed, self.repeats)
            scorer = scorers.on_held_out(whole, holdout, self.score)
        search = Search(_margins(whole), self.keep, scorer, self.max_terms)
        if self.direction == "exhaustive":
            first, steps = search.exhaustive(self.start)
        else:
            first, steps = search.greedy(self.start, self.direction)
        best = search.best(first, steps, self.direction)
        path = SearchPath(first, steps, best, scorer.measure)
        return whole.with_terms(best.terms, whole.data.rows), path


def _searched(
    search: TermSearch, estimator: Estimator, formula: str, data: Any, env: Any
) -> Selection:
    return Selection(search, search.kind(estimator, formula, data, env))


class Selection(Model):
    """The chosen model, with the search that found it. Cross-validating it repeats the search.

    Its data and its fit are those of `model`, the plain one, whose own attributes, such as `coef`,
    can be read here too.

    >>> lk.step(lk.lm("Fuel ~ Weight + Price", lk.load("cars"))).path.term.tolist()
    ['Price']
    """

    estimator: TermSearch
    model: Model
    whole: Model
    _path: SearchPath

    def __init__(self, search: TermSearch, whole: Model) -> None:
        if isinstance(search.cv, str):  # which a pickle must keep, to search again
            data = whole.data.replace(table=whole.data.table.also_for([search.cv]))
            whole = whole.of(whole.estimator, data, whole.fit)
        search = replace(search, estimator=whole.estimator)
        model, path = search.search(whole)
        vars(self).update(vars(model), estimator=search, model=model, whole=whole, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model" not in vars(self):
            raise AttributeError(name)
        return getattr(self.model, name)

    @property
    def path(self) -> pd.DataFrame:
        """The moves that were made: `step`, `term`, `score`, `action` and `n_terms`."""
        return self._path.table([[step.taken] for step in self._path.steps if step.taken])

    @property
    def candidates(self) -> pd.DataFrame:
        """Every move that was scored, best first within each step."""
        return self._path.table([step.candidates for step in self._path.steps])

    def predict(self, new: Any = None, *, type: str | None = None, **options: Any) -> Any:
        """As the chosen model predicts. It needs only the chosen columns."""
        return self.model.predict(new, type=type, **options)

    def tidy(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """The chosen model's own table."""
        return self.model.tidy(*arguments, **options)

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Any:
        """The search again, on other data or with the model's options changed.

        With a formula, it is a plain refit of the result.
        """
        if formula is not None:
            return self.model.update(formula, data, **options)
        whole, cv = self.whole.update(None, data, **options), self.estimator.cv
        cv = pin(cv, "cv", whole.data.table) if isinstance(cv, pd.Series) else cv
        return Selection(replace(self.estimator, cv=cv), whole)

    def plot(self, kind: str = "path", *, ax: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """The "path" with the candidates at each step, or any of the chosen model's own plots."""
        if kind != "path":
            return self.model.plot(kind, ax=ax, **options)
        if options:
            raise DataError(f"the path takes no {next(iter(options))}=. Name the kind of plot.")
        return self._path.plot(ax)

    def summary(self) -> Summary:
        """Each step's candidates, best first, then the path, and then any coefficients."""
        direction, measure = self.estimator.direction, self._path.measure
        search = "Stepwise" if direction == "both" else direction.capitalize()
        title = f"{search} selection for {self.data.name}, by {measure.score} on {measure.source}"
        body = [wrapped(title), *self._path.blocks(), "\n" + wrapped(f"Chosen: {self.formula}")]
        remark = (
            "The path's scores are flattered by the search, since they chose the terms, and so are "
            "any p-values. For an honest score, use evaluate(), which repeats the search in each "
            "fold, or give it test rows."
        )
        own = Summary(body, [remark, *row_notes(self.whole.data)])
        if not isinstance(self.fit, HasCoefficients):
            return own
        return Summary([*own.blocks, "", *self.model.summary().blocks])

    @property
    def final(self) -> Model:
        return self.model

    def to_sklearn(self) -> Any:
        """An unfitted estimator that repeats the search in each fit."""
        needs_package("sklearn", "to_sklearn", "sklearn")
        from lmkit.scikit import as_estimator

        return as_estimator(
            partial(_searched, self.estimator), self.whole.estimator, self.whole.data
        )

    def refit(self, rows: Rows, resample: Resample | None = None) -> Selection:
        search = replace(self.estimator, cv=on_rows(self.estimator.cv, rows))
        return Selection(search, self.whole.refit(rows, resample))

    def on_rows(self, rows: Rows) -> Selection:
        return Selection(self.estimator, self.whole.on_rows(rows))

    def with_options(self, changes: Mapping[str, Any]) -> Selection:
        return Selection(self.estimator, self.whole.with_options(changes))

    def columns_read(self) -> list[str]:
        cv = self.estimator.cv
        return [*self.whole.columns_read(), *([cv] if isinstance(cv, str) else [])]

    def rows_seen(self) -> list[tuple[Table, Ints | None]]:
        validation = self.estimator.validation
        return [*self.whole.rows_seen(), *([] if validation is None else [(validation, None)])]
