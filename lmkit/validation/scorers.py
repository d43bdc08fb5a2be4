"""The ways to score a subset of a model's terms. Within the search, lower is always better."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import inf, isnan, log
from operator import attrgetter
from typing import Any, NamedTuple

from lmkit.arrays import Floats, Ints
from lmkit.core.contract import (
    HasCoefficients,
    HasLikelihood,
    HasQuickLikelihoods,
    HasQuickSubsets,
    Subset,
)
from lmkit.core.model import Model
from lmkit.design.frame import Frame
from lmkit.display.progress import progress
from lmkit.errors import DataError, check_choice, held_warnings, warn
from lmkit.lazy import each, is_lazy, soon, total
from lmkit.sources.table import Table
from lmkit.validation.holdout import Holdout
from lmkit.validation.predicting import (
    HeldOut,
    Part,
    assembled,
    own_truth,
    part_of,
    refit_without,
    scored_frame,
)
from lmkit.validation.scores import by_likelihood, default_ranking, refuse_undefined, score_table
from lmkit.validation.trial import mean_value, replacement_note, scored_rows, sums_of

_MOST_PREDICTIONS = 2**23  # that are held at once


class Measure(NamedTuple):
    score: str
    source: str
    is_higher_better: bool = False

    def shown(self, loss: float) -> float:
        return 1 - loss if self.is_higher_better else loss


class Scorer(NamedTuple):
    """`losses` scores subsets that lie near a current one, with a rank for each if it is known."""

    measure: Measure
    losses: Callable[[Subset, Sequence[Subset]], list[tuple[float, float | None]]]
    # For an exhaustive search: the best subset of each size on the training rows, if that is quick.
    shortlist: Callable[[Sequence[str], Mapping[str, set[str]], int], list[Subset] | None]
    is_shortlist_exact: bool


def _shortlist(
    whole: Model, penalty: float, free: Sequence[str], margins: Mapping[str, set[str]], most: int
) -> list[Subset] | None:
    fit = whole.fit
    return (
        fit.best_subsets(free, margins, penalty, most)
        if isinstance(fit, HasQuickLikelihoods)
        else None
    )


def by_criterion(whole: Model, criterion: str) -> Scorer:
    check_choice("criterion", criterion, ("aic", "bic"))
    if not isinstance(whole.fit, HasLikelihood) or isnan(whole.fit.likelihood().loglik):
        raise DataError(
            f"{whole!r} has no likelihood, and so no {criterion.upper()}. Use select() with cv=."
        )
    penalty = 2.0 if criterion == "aic" else log(whole.fit.likelihood().n)
    sampling = whole.data.sampling
    is_adjusted = sampling.has_dependent_errors or (sampling.is_survey and sampling.is_robust)
    quick = None
    if isinstance(whole.fit, HasQuickLikelihoods) and not is_adjusted:
        quick = whole.fit.subset_likelihoods()

    def refitted(terms: Subset) -> tuple[float, float]:
        fit = _smaller(whole, terms).fit
        assert isinstance(fit, HasLikelihood)
        likelihood, excess = fit.comparable_likelihood(), 0.0
        if is_adjusted and isinstance(fit, HasCoefficients):
            excess = fit.coefficients.excess_parameter_count
        count = likelihood.n_parameters - excess * sampling.is_survey  # a survey's includes it
        return -2 * likelihood.loglik + penalty * excess, round(count, 6)

    def losses(current: Subset, subsets: Sequence[Subset]) -> list[tuple[float, float | None]]:
        fits = quick(current, subsets) if quick else map(refitted, progress(subsets, "selecting"))
        # A fit through every row has an infinite likelihood, and says nothing.
        return [(misfit + penalty * df if misfit > -inf else inf, df) for misfit, df in fits]

    if is_adjusted:
        source = "the training rows, with each coefficient counted by its design effect"
        return Scorer(
            Measure(criterion.upper(), source), losses, partial(_shortlist, whole, penalty), False
        )
    return Scorer(
        Measure(criterion.upper(), "the training rows"),
        losses,
        partial(_shortlist, whole, penalty),
        True,
    )


def on_held_out(whole: Model, holdout: Holdout, name: str | None) -> Scorer:
    """Scoring by held-out predictions, on the same rows and folds for every subset."""
    classes = whole.data.classes
    if name is None:
        name = (
            default_ranking(by_likelihood([whole]), classes.priors_and_losses, classes.shares)
            if classes
            else "rmse"
        )
        name = name.replace("error", "accuracy")
    candidates = _Candidates(whole, holdout, name)
    measure = Measure(name, candidates.source, candidates.score.is_higher_better)
    return Scorer(measure, candidates.losses, partial(_shortlist, whole, 2.0), False)


class _Candidates:
    def __init__(self, whole: Model, holdout: Holdout, name: str) -> None:
        self.whole, self.holdout, self.name = whole, holdout, name
        classes = whole.data.classes
        self.score = score_table(classes.priors_and_losses if classes else None)[name]
        self.n_classes = len(classes.levels) if classes else 0
        self.draws = holdout.draws_to_rank() if name == "auc" else holdout.draws
        self.eligible: Ints | None = None
        self.has_warned = False
        self.source = holdout.method
        if self.draws is not holdout.draws:
            self.source = f"{self.draws[0].n_folds}-fold cross-validation"
        self.is_quick = (
            isinstance(whole.fit, HasQuickSubsets)
            and len(self.draws) < 2
            and not is_lazy(holdout.table)
        )
        if holdout.splitter is None:
            self._read_validation_rows()

    def _read_validation_rows(self) -> None:
        whole, table = self.whole, self.holdout.table
        self.frame = each(_validation_frame, whole, table, self.holdout.weights)
        self.eligible = each(attrgetter("positions"), self.frame)
        total(whole.data.warn_of_extrapolation, self.frame)
        (overlap,), n_table = self.holdout.overlaps([whole]), soon(attrgetter("n_rows"), table)
        if not (count := total(len, self.eligible)):
            raise DataError(
                "no validation row is complete. Give rows with the response and every term."
            )
        self.source = f"{count:,} validation rows"
        if seen := overlap.description(n_table.value):
            warn(
                f"of the validation set, the model was fitted to {seen}, which flatters the "
                "larger subsets. Use cv=, or other rows."
            )

    def losses(self, _: Subset, subsets: Sequence[Subset]) -> list[tuple[float, float | None]]:
        found = self._at_once(subsets) if self.is_quick else self._one_by_one(subsets)
        return [(self._loss(*result), None) for result in found]

    def _loss(self, held_out: list[HeldOut], fit_warnings: list[str]) -> float:
        scored = scored_rows([held_out], self.draws, self.holdout, self.n_classes, self.eligible)
        replaced = soon(attrgetter("replaced"), held_out[0])
        value = mean_value(self.score, total(sums_of, scored, self.score)[0])
        refuse_undefined(self.name, value)
        if self.draws and not self.has_warned:
            for note in replacement_note(replaced.value) + fit_warnings:
                self.has_warned = True
                warn(note)
        return self.score.as_loss(value)

    def _one_by_one(self, subsets: Sequence[Subset]) -> Iterator[tuple[list[HeldOut], list[str]]]:
        for terms in progress(subsets, "selecting"):
            model = _smaller(self.whole, terms)
            (held_out,), (fit_warnings,) = self.holdout.predict([model], self.draws, lenient=True)
            yield held_out, fit_warnings

    def _at_once(self, subsets: Sequence[Subset]) -> Iterator[tuple[list[HeldOut], list[str]]]:
        """Predictions by the model's fast path, which predicts for many subsets from one fit."""
        whole, with_probabilities = self.whole, self.score.needs_probabilities
        truth = own_truth(whole, whole.data.frame if self.draws else self.frame)
        width = len(truth) * (1 + self.n_classes * with_probabilities)
        step = max(_MOST_PREDICTIONS // width, 8)
        for start in range(0, len(subsets), step):
            some = subsets[start : start + step]
            parts: list[list[Part]] = [[] for _ in some]
            for trained, frame, places in self._fits():
                assert isinstance(trained.fit, HasQuickSubsets)
                predictions = trained.fit.subset_predictions(
                    trained.data.on(frame), some, with_probabilities
                )
                for own, prediction in zip(parts, predictions, strict=True):
                    own.append(part_of(whole, trained, frame, prediction, places))
            yield from (([assembled(whole, truth, None, *own)], []) for own in parts)

    def _fits(self) -> Iterator[tuple[Model, Frame, Any]]:
        """Each fit of all the terms, with the rows that it must predict and their places."""
        if not self.draws:
            yield self.whole, self.frame, None
            return
        (folds,) = self.draws
        for k in progress(range(folds.n_folds), "selecting"):
            fit, rows = refit_without(self.whole, folds, k), folds.members[k]
            yield fit, _validation_frame(fit, self.whole.data.table.take(rows)), rows


def _validation_frame(model: Model, table: Table, weights: Floats | None = None) -> Frame:
    return model.data.with_seen_levels(scored_frame(model, table, weights))[0]


def _smaller(whole: Model, terms: Subset) -> Model:
    with held_warnings():  # the chosen model will give its own warnings
        return whole.with_terms(terms, whole.data.rows)
