"""The parts of a summary that regressions share: the coefficients, and notes on the columns."""

from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.individuals import MAX_INDIVIDUALS
from lmkit.core.sampling import get_declared_weight_type
from lmkit.design.classes import Classes
from lmkit.design.design import Design
from lmkit.display.document import Block, Grid
from lmkit.display.statistics import coefficient_table, quartile_table
from lmkit.distributions import quartiles
from lmkit.errors import counted, listing
from lmkit.lazy import Promise, extremes, fairly_sampled, soon, widest
from lmkit.linalg.grouping import repeat_indices
from lmkit.models.regression.absorbed import why_explained
from lmkit.models.regression.training import Estimation, Regression

# R's lm drops a column when less than this share of it is new.
_R_TOLERANCE = 1e-7
_MOST_NOTES = 10


def residual_quartiles(
    data: TrainingData, residuals: Floats, ends: Promise[tuple[float, float]] | None
) -> Grid:
    """For partitions the quartiles are a sample's, and `ends` has the true minimum and maximum."""
    values = fairly_sampled(residuals)
    if data.frequencies is not None:
        values = values[repeat_indices(fairly_sampled(data.frequencies), MAX_INDIVIDUALS)]
    if data.sampling.has_replication_weights:  # `ends` may be of weighted residuals
        ends = soon(_find_counted_extremes, residuals, data.weights, merge=widest)
    found = quartiles(values)
    if ends:
        found[0], found[-1] = ends.value
    return quartile_table(found)


def _find_counted_extremes(residuals: Floats, weights: Floats | None) -> tuple[float, float]:
    return extremes(residuals if weights is None else residuals[weights > 0])


def coefficient_blocks(model: Regression, title: str = "Coefficients") -> list[Block]:
    coefficients = model.coefficients
    if not (names := coefficients.names):
        return [f"\nNo {title}"]
    aliased = len(names) - coefficients.rank
    remark = f" ({aliased} not defined because of singularities)" if aliased else ""
    numbers = coefficients.estimates, coefficients.shown_errors, *coefficients.tests()
    columns: list[Any] = [column.tolist() for column in numbers]
    table = coefficient_table(
        names,
        *columns,
        letter="z" if np.isinf(coefficients.df).all() else "t",
        df=np.asarray(coefficients.df).tolist() if coefficients.covariance.satterthwaite else None,
        is_withheld=model.df_resid > 0 and model.deviance > 0,
    )
    return [f"\n{title}:{remark}", *table]


def baseline_note(design: Design) -> list[str]:
    pairs = [f"{name} = {level}" for name, level in design.baselines().items()]
    return [f"Baseline level{'s' * (len(pairs) > 1)}: {listing(pairs, 50)}."] if pairs else []


def weights_note(data: TrainingData) -> list[str]:
    if data.sampling.is_repeated:
        return [
            f"Weights are frequencies: {data.nobs:,} rows hold {data.sample_size:,} observations."
        ]
    if not (data.sampling.is_survey and data.is_weighted):
        return []
    reason = "" if get_declared_weight_type(data.options) else " (they are not whole numbers)"
    return [f"Weights are sampling weights{reason}, scaled to a mean of 1."]


def priors_notes(classes: Classes) -> list[str]:
    """The priors and losses, and that priors change the probabilities but not the coefficients."""
    notes = classes.priors_and_losses_notes()
    if classes.priors_and_losses.priors is not None:
        notes.append("Probabilities are under those priors. The coefficients are of these rows.")
    return notes


def modelled_class_note(response: str, classes: Classes) -> str:
    first, second = classes.levels
    return f"Modelled: the probability that {response} is {second}, not {first}."


def column_notes(model: Estimation) -> list[str]:
    """What a summary says about standard errors, baselines, and columns that repeat others."""
    names, basis, coefficients = model.data.design.names, model.basis, model.coefficients
    notes = []
    if robust := coefficients.robust:
        notes.append(f"Standard errors and tests: {robust.description}.")
        is_lost = np.isnan(coefficients.df) | (coefficients.vcov().to_numpy().diagonal() < 0)
        if lost := [coefficients.names[j] for j in coefficients.kept if is_lost[j]]:
            notes.append(robust.why_untestable(listing(lost, 4)))
    elif model.data.options.get("vcov") == "classical" and model.data.sampling.has_structure:
        notes.append("Standard errors are classical, as given: they take the rows as independent.")
    notes += weights_note(model.data)
    notes += baseline_note(model.data.design)
    repeats = basis.repeats() if basis.rank < len(names) else {}
    for aliased, sources in list(repeats.items())[:_MOST_NOTES]:
        others = listing(names[j] for j in sources)
        if (
            isinstance(model, Regression)
            and model.projection
            and model.projection.is_explained[aliased]
        ):
            cause = why_explained(model, aliased)
        elif not sources:
            cause = "it is zero in every row"
        elif others == "(Intercept)":
            cause = "it is constant, so it repeats (Intercept)"
        else:
            cause = f"it repeats {'a combination of ' * (len(sources) > 1)}{others}"
        notes.append(f"{names[aliased]} is aliased: {cause}.")
    if len(repeats) > _MOST_NOTES:
        notes.append(f"Also aliased: {counted(len(repeats) - _MOST_NOTES, 'more column')}.")
    if close := [names[j] for j in basis.nearly_aliased(_R_TOLERANCE)]:
        notes.append(
            f"R would drop {listing(close)} as collinear. The difference from earlier columns "
            "is small, but more than rounding, so it is kept here."
        )
    return notes
