"""What a report says of one model, section by section."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot

from lmkit.core.contract import HasCoefficients, HasLinearPredictor
from lmkit.core.model import Model
from lmkit.core.notes import options_given, row_notes
from lmkit.design.row_options import option_name
from lmkit.display.document import Grid
from lmkit.errors import DataError, counted, listing
from lmkit.inference.averages import Averages, columns_used
from lmkit.inference.check import check
from lmkit.inference.comparisons import Comparer
from lmkit.inference.effects import GridEffects
from lmkit.inference.findings import ALLOWED_FOR
from lmkit.lazy import needs_memory
from lmkit.models.glm.model import GeneralizedEstimator
from lmkit.models.linear.model import LinearEstimator
from lmkit.models.regression.fit import EstimatedFit
from lmkit.reporting import page
from lmkit.reporting.findings import LEVEL, MOST_SENTENCES, ChosenEffects, coefficient_sentences
from lmkit.validation.folds import Splitter
from lmkit.validation.importance import Importance, importance

_KINDS = {
    "lm": "linear regression",
    "iv": "regression by instrumental variables",
    "glm": "generalised linear model",
    "multinom": "multinomial logistic regression",
    "ordinal": "regression of ordered classes",
    "lmer": "linear mixed model",
    "glmer": "generalised linear mixed model",
    "discriminant": "linear discriminant",
    "knn": "nearest-neighbour model",
    "tree": "decision tree",
}
_PLAINER: dict[str, Any] = {
    "iv": LinearEstimator,
    "lmer": LinearEstimator,
    "glmer": GeneralizedEstimator,
}
_OF_PENALTY = {"penalty", "strength", "mix", "keep", "cv", "lags"}
_MOST_VARIABLES = 500
_MOST_DESCRIBED, _MOST_DRAWN = 12, 6  # variables
_MOST_ROWS_DRAWN, _MOST_SHUFFLED = 2000, 20_000


class _Curve(GridEffects):
    """Effects that are only drawn, so their table is never computed."""

    points_drawn = 40

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame()


@dataclass(frozen=True)
class Scoring:
    """The options of `compare` that a report takes."""

    test: Any = None
    cv: Any = None
    repeats: int = 1
    seed: int = 0
    score: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return options_given(self)


class Study:
    def __init__(self, model: Model, scoring: Scoring) -> None:
        self.model, self.plain, self.data, self.scoring = model, model.final, model.data, scoring
        self.is_wide = len(self.data.terms) > _MOST_VARIABLES

    def fitted(self) -> Iterator[str]:
        data, fit = self.data, self.model.fit
        kind = _KINDS.get(data.name, f"{data.name} model")
        if isinstance(fit, EstimatedFit) and "family" in data.options:
            kind += f", {fit.training.kind},"
        terms = f"on {listing(data.terms, 12)}" if data.terms else "with no terms"
        yield page.paragraph(
            f"A {kind} of {data.response.short_name} {terms} was fitted to {data.nobs:,} of the "
            f"{counted(data.counts.n_table, 'row')}."
        )
        yield page.element("pre", self.model.formula)
        facts = [data.classes.counts_sentence(data.sample_size)] if data.classes else []
        groups: list[Any] = [*data.design.absorbed, *data.design.grouping_factors]
        facts += [
            f"Each of the {len(f.levels):,} levels of {f.name} has its own effect." for f in groups
        ]
        notes = dict.fromkeys([*facts, *row_notes(data), *self._remarks])
        yield page.bullets([note for note in notes if not note.startswith("Warning")])

    @cached_property
    def _remarks(self) -> list[str]:
        return list(self.plain.summary().remarks)

    def findings(self) -> Iterator[str]:
        yield from (page.paragraph(x, "caution") for x in self._remarks if x.startswith("Warning"))
        if self.plain is not self.model:
            caution = "A search on these rows chose the terms, so the intervals are too narrow."
            yield page.paragraph(caution, "caution")
        if self.data.design.instruments:
            caution = (
                "The estimates use only what the instruments predict, and rest on their validity."
            )
            yield page.paragraph(caution, "note")
        if not self.data.terms:
            raise DataError("the model has no terms.")
        fit = self.model.fit
        if isinstance(fit, HasCoefficients) and fit.coefficients.infinite is not None:
            raise DataError("some estimates are infinite, so their averages would mislead.")
        if self.data.has_rows and not (self.data.scan or self.is_wide):
            found = ChosenEffects(self.plain, self._variables[:_MOST_DESCRIBED])
            sentences, n_rows = found.sentences(), found.averages.n_rows
            notes = []
            if n_rows < self.data.nobs:
                notes.append(f"The averages are over a sample of {n_rows:,} rows.")
            if len(self._variables) > _MOST_DESCRIBED:
                notes.append(
                    f"These are {_MOST_DESCRIBED} of the {len(self._variables):,} variables."
                )
        elif isinstance(self.model.fit, HasLinearPredictor):
            sentences, notes = coefficient_sentences(self.plain), []
        else:
            raise DataError("averages need the training rows in memory, and fewer columns.")
        if not (isinstance(fit, HasCoefficients) and fit.coefficients.has_std_errors):
            notes.append("This model gives no intervals, so it cannot show what is only chance.")
        if len(sentences) > MOST_SENTENCES:
            notes.append(f"{len(sentences) - MOST_SENTENCES:,} more comparisons are left out.")
        yield page.bullets(sentences[:MOST_SENTENCES])
        yield from (page.paragraph(note, "note") for note in notes)

    @cached_property
    def _variables(self) -> list[str]:
        """The variables in the formula's order or, if too many to draw, by importance."""
        if self.data.scan:
            raise needs_memory()
        formula = self.data.design.formula
        unused = self.plain.fit.unused_terms(self.data)
        labelled = zip(formula.labels, formula.terms, strict=True)
        terms = [term for label, term in labelled if label not in unused] or formula.terms
        in_terms = {x.name for term in terms for i in term for x in formula.variables[i].names()}
        names = [name for name in columns_used(self.plain, absorbed=False) if name in in_terms]
        if len(names) > _MOST_DRAWN:
            with suppress(DataError):
                return [name for name in self._importance.table.index if name in names]
        return names

    def effects(self) -> Iterator[str]:
        self._refuse_wide("effects")
        if not (names := self._variables[:_MOST_DRAWN]):
            raise DataError("the model has no terms.")
        comparer = Comparer(self.plain, LEVEL, False)
        averages = Averages(self.plain, _MOST_ROWS_DRAWN)

        def drawn(name: str) -> Iterator[str]:
            plot = _Curve(comparer, averages, [name], {}, False).plot()
            yield page.picture(plot, f"The average prediction against {name}")

        yield page.side_by_side([attempted(partial(drawn, name)) for name in names])
        if len(names) < len(self._variables):
            yield page.paragraph(
                f"These are {len(names)} of the {len(self._variables):,} variables.", "note"
            )

    @property
    def groups_left_out(self) -> list[str]:
        """The factors that have an effect for each level, and whose levels folds keep whole."""
        if (cluster := self.data.cluster) is None or self.data.sampling.is_ordered:
            return []
        design, name = self.data.design, option_name(cluster)
        groups: list[Any] = [*design.absorbed, *design.grouping_factors]
        return [factor.name for factor in groups if factor.name.strip("`") == name]

    def without_terms(self) -> Model:
        """The null model. It keeps any offset, and has no groups, instruments or penalty."""
        data, estimator = self.data, self.plain.estimator
        kind = _PLAINER.get(data.name, type(estimator))
        known = {option.name for option in fields(kind)} - _OF_PENALTY
        options = {**data.options, "vcov": "classical"}  # only its predictions are used
        plain = kind(**{name: value for name, value in options.items() if name in known})
        right = replace(data.design.formula, intercept=True).right_side([])
        formula, env = f"{data.response.name} ~ {right}", data.design.env
        null = Model(plain, formula, data.table, env)
        classes = [x.classes and x.classes.levels for x in (data, null.data)]
        if data.scan or classes[0] == classes[1] or "subset" not in known:
            return null
        # Some class occurs only in rows that the model dropped.
        is_used = np.isin(np.arange(data.table.n_rows), data.frame.positions)
        return Model(replace(plain, subset=is_used), formula, data.table, env)

    def _refuse_wide(self, call: str) -> None:
        if self.is_wide:
            raise DataError(f"with so many columns, this would be slow. Call {call}() for it.")

    @cached_property
    def _importance(self) -> Importance:
        self._refuse_wide("importance")
        data, scoring = self.data, self.scoring
        measure = partial(importance, seed=scoring.seed, score=scoring.score)
        if scoring.test is not None or data.nobs <= _MOST_SHUFFLED or data.scan:
            return measure(self.model, test=scoring.test, cv=scoring.cv)
        # One refit in place of ten. Clusters are left out whole, as folds would leave them.
        is_loo = isinstance(scoring.cv, str) and scoring.cv == "loo"
        folds = Splitter([data], None if is_loo else scoring.cv).draw(scoring.seed)
        fold = 0 if folds.training is None else folds.n_folds - 1  # the latest, in time order
        rows = np.random.default_rng(0).permutation(folds.inside(fold))[:_MOST_SHUFFLED]
        trained = self.model.refit(folds.outside(fold))
        frame = trained.data.design.without_unseen(
            trained.data.design.frame(table := data.table.take(rows))
        )
        return measure(trained, test=table if frame.rows is None else table.take(frame.rows))

    def importance(self) -> Iterator[str]:
        heading, *rest = (found := self._importance).body
        yield page.paragraph(" ".join(str(heading).split()) + ".", "note")
        yield page.picture(found.plot(), "The importance of each variable")
        yield from (page.scrolling(block) for block in rest if isinstance(block, Grid))

    def checks(self) -> Iterator[str]:
        if isinstance(self.model.fit, EstimatedFit):
            # Without the rows the plot fails too, and the reason should be given once.
            yield from [attempted(self._verdicts)] if self.data.has_rows else self._verdicts()
        else:
            yield page.paragraph("This kind of model has no tests of its assumptions.", "note")
        if getattr(self.plain, "strength", None):
            plot = self.plain.plot("score")
        elif self.data.name in ("multinom", "ordinal"):
            plot = self.plain.plot("calibration")
        else:
            plot = self.plain.plot()
        yield page.picture(plot, "A picture of the fit")

    def _verdicts(self) -> Iterator[str]:
        self._refuse_wide("check")
        table = check(self.plain).table
        for name, row in table[table["flagged"]].iterrows():
            yield page.paragraph(f"Flagged, {name}: {row['verdict']} {row['next_step']}", "caution")
        is_allowed = table["verdict"].str.startswith(ALLOWED_FOR)
        if len(allowed := table.index[is_allowed]):
            yield page.paragraph(f"Present, but the standard errors allow for {listing(allowed)}.")
        if len(passed := table.index[~(table["flagged"] | is_allowed)]):
            yield page.paragraph(f"Not flagged: {listing(passed, 20)}.")


def attempted(section: Callable[[], Any]) -> str:
    """As much of a section as can be made, and then why the rest cannot."""
    pieces, figures = [], set(pyplot.get_fignums())
    try:
        pieces.extend(section())
    except DataError as error:
        pieces.append(page.paragraph(f"Not shown: {error}", "note"))
        for unfinished in set(pyplot.get_fignums()) - figures:
            pyplot.close(unfinished)
    return "\n".join(pieces)
