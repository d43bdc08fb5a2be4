"""What a mixed model prints."""

from collections import Counter
from math import isnan

import numpy as np

from lmkit.core.notes import missingness_line
from lmkit.display.document import Block, Grid, Summary, padded, printable, shortened, wrapped
from lmkit.display.statistics import DIGITS, named_numbers
from lmkit.errors import listing
from lmkit.models.mixed.components import variance_table
from lmkit.models.mixed.generalized import GeneralizedMixedRegression
from lmkit.models.mixed.linear import LinearMixedRegression
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.summary import (
    coefficient_blocks,
    column_notes,
    modelled_class_note,
    residual_quartiles,
)
from lmkit.notation import format_numbers

_MOST_CORRELATED = 12
_FEW_LEVELS, _FEW_TRIALS = 5, 10


def summarise_linear(model: LinearMixedRegression) -> Summary:
    method, shares = "REML" if model.reml else "maximum likelihood", model.shares
    opening: list[Block] = [
        f"Linear mixed model fit by {method}. t-tests use Satterthwaite's method\n"
    ]
    opening += [
        f"REML criterion at convergence: {model.deviance:.1f}" if model.reml else _criteria(model)
    ]
    closing = (
        f"\nIntraclass correlation: {shares['icc']:.4f}\n"
        f"Marginal R-squared: {shares['marginal_r_squared']:.4f},\t"
        f"Conditional R-squared: {shares['conditional_r_squared']:.4f}"
    )
    return Summary([*opening, *_body(model), closing], _notes(model))


def summarise_generalized(model: GeneralizedMixedRegression) -> Summary:
    method, notes = "Laplace Approximation", []
    if model.n_nodes > 1:
        method = f"Adaptive Gauss-Hermite Quadrature, {model.n_nodes} points"
    title = wrapped(
        f"Generalized linear mixed model fit by maximum likelihood ({method})", later="  "
    )
    opening = f"{title}\n Family: {model.plain.family.name}  ( {model.plain.link} )\n"
    data, counts = model.data, [len(term.design.factor.levels) for term in model.terms]
    if classes := data.classes:
        notes.append(modelled_class_note(data.response.name, classes))
        notes += classes.priors_and_losses_notes()
        if model.n_nodes == 1 and data.sample_size < _FEW_TRIALS * max(counts):
            advice = " Use update(quadrature=15)." if model.structure.parameters.size == 1 else ""
            notes.append(
                f"With {data.sample_size / max(counts):.1f} rows a level, Laplace's approximation "
                "can "
                f"misjudge the variances.{advice}"
            )
    if model.coefficients.has_own_df:
        notes.append(
            "What is compared between a few groups has a t test, on their number less the "
            "coefficients that they share. The rest have z tests, with infinite df."
        )
    return Summary([opening, _criteria(model), *_body(model)], _notes(model) + notes)


def _criteria(model: MixedRegression) -> Grid:
    fit = model.likelihood()
    values = [round(x, 1) for x in (fit.aic, fit.bic, fit.loglik, model.deviance)]
    table = named_numbers(["AIC", "BIC", "logLik", "deviance"], values, 15)
    return Grid([*table.headers, "df.resid"], [*table.columns, [str(model.df_resid)]])


def _body(model: MixedRegression) -> list[Block]:
    data = model.data
    scaled = model.weighted_residuals[0] / model.dispersion**0.5
    levels = {term.group: len(term.design.factor.levels) for term in model.terms}
    groups = "; ".join(f"{name}, {count}" for name, count in levels.items())
    return [
        "\nScaled residuals:",
        residual_quartiles(
            data, scaled if data.sampling.is_repeated else scaled[data.counted], None
        ),
        "\nRandom effects:",
        _random_table(model),
        "\n".join(
            [
                wrapped(f"Number of obs: {data.sample_size}, groups:  {groups}", later="  "),
                *missingness_line(data),
            ]
        ),
        *coefficient_blocks(model, "Fixed effects"),
        *_correlations(model),
    ]


def _random_table(model: MixedRegression) -> Grid:
    table = variance_table(model.components, model.dispersion if model.has_normal_errors else None)
    groups, lower, seen = [], list[list[str]](), Counter[str]()
    for component in model.components:
        name, correlations = component.columns.group, component.correlations.tolist()
        groups.append(f"{name}.{seen[name]}" if seen[name] else name)
        groups += [""] * (len(correlations) - 1)
        lower += [
            ["NaN" if isnan(x) else f"{x:z.2f}" for x in row[:i]]
            for i, row in enumerate(correlations)
        ]
        seen[name] += 1
    if model.has_normal_errors:
        groups, lower = [*groups, "Residual"], [*lower, []]
    width = max(map(len, lower))
    numbers = [format_numbers(table[name].tolist(), DIGITS) for name in ("variance", "sd")]
    numbers += [[row[j] if j < len(row) else "" for row in lower] for j in range(width)]
    headers = ["Groups", "Name", "Variance", "Std.Dev.", *["Corr", *[""] * width][:width]]
    texts = [
        list(map(printable, groups)),
        list(map(printable, table["term"])),
        *map(padded, numbers),
    ]
    columns = [
        padded([head, *cells], left=True) for head, cells in zip(headers, texts, strict=True)
    ]
    return Grid([c[0] for c in columns], [c[1:] for c in columns], [""] * len(table))


def _correlations(model: MixedRegression) -> list[Block]:
    coefficients = model.coefficients
    kept = np.flatnonzero(np.isfinite(coefficients.std_errors))
    if not 1 < len(kept) <= _MOST_CORRELATED:
        return []
    matrix = coefficients.covariance.matrix(
        (coefficients.root / coefficients.std_errors[:, None])[kept]
    )
    names = [coefficients.names[j] for j in kept]
    columns = [
        [f"{x:z.3f}" * (i > j) for i, x in enumerate(matrix[j])][1:] for j in range(len(kept) - 1)
    ]
    headers = ["(Intr)" if name == "(Intercept)" else _abbreviated(name) for name in names[:-1]]
    return [
        "\nCorrelation of Fixed Effects:",
        Grid(headers, columns, [shortened(n, 24) for n in names[1:]]),
    ]


def _abbreviated(name: str) -> str:
    """The first and last three letters, since a factor's levels differ at the end."""
    return name if len(name) <= 6 else name[:3] + name[-3:]


def _notes(model: MixedRegression) -> list[str]:
    notes = [f"Warning: {trouble}" for trouble in model.troubles] + column_notes(model)
    if few := {t.group: None for t in model.terms if len(t.design.factor.levels) < _FEW_LEVELS}:
        notes.append(
            f"With under {_FEW_LEVELS} levels, the variance of {listing(few)} is very uncertain. "
            "See confint()."
        )
    return notes
