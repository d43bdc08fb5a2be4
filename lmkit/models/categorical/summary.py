"""What multinomial and ordinal models print, which is laid out as by R's nnet and MASS."""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.notes import missingness_line
from lmkit.display.document import Block, Grid, Summary, padded, printable
from lmkit.models.categorical.training import CategoricalRegression
from lmkit.models.regression.summary import column_notes, priors_notes
from lmkit.notation import format_number, format_numbers


def _cells(values: Floats, digits: int) -> list[str]:
    return [cell.replace("NaN", " NA") for cell in format_numbers(values.tolist(), digits)]


def _matrix(rows: Sequence[str], names: Sequence[str], values: Floats, digits: int) -> Grid:
    return Grid(list(map(printable, names)), [_cells(column, digits) for column in values.T], rows)


def _deviance_block(model: CategoricalRegression) -> str:
    deviance, aic = (format_number(x, 7) for x in (model.deviance, model.likelihood().aic))
    return f"\nResidual Deviance: {deviance} \nAIC: {aic} "


def _notes(model: CategoricalRegression, meaning: str) -> list[str]:
    notes = [meaning, *priors_notes(model.classes)]
    if model.trouble:
        notes.append(f"Warning: {model.trouble}")
    return notes + column_notes(model)


def summarise_multinomial(model: CategoricalRegression) -> Summary:
    (baseline, *levels), names = model.classes.levels, model.data.design.names
    both = np.array([model.coefficients.estimates, model.coefficients.shown_errors])
    if len(levels) == 1:
        body: list[Block] = ["Coefficients:", _matrix(names, ["Values", "Std. Err."], both.T, 7)]
    else:
        estimates, errors = (_matrix(levels, names, v.reshape(len(levels), -1), 7) for v in both)
        body = ["Coefficients:", estimates, "\nStd. Errors:", errors]
    meaning = (
        f"Modelled: the log odds of each {model.data.response.name} against {baseline}. tidy() has "
        "p-values and relative risk ratios, and anova() tests each term in all classes."
    )
    return Summary([*body, _deviance_block(model)], _notes(model, meaning))


def summarise_ordinal(model: CategoricalRegression) -> Summary:
    coefficients, levels = model.coefficients, model.classes.levels
    names, n_slopes = coefficients.names, len(coefficients.names) + 1 - len(levels)
    headers = ["Value", "Std. Error", "t value"]
    table = np.array([coefficients.estimates, coefficients.shown_errors, coefficients.tests()[0]]).T
    body: list[Block] = ["No coefficients"]
    if n_slopes:
        body = ["Coefficients:", _matrix(names[:n_slopes], headers, table[:n_slopes], 4)]
    # R gives the cut points the layout of the whole table, rounded, and sets them to the left.
    cells = np.reshape(padded(_cells(table.round(4).ravel(), 7)), table.shape)[n_slopes:]
    columns = [padded([name, *own], left=True) for name, own in zip(headers, cells.T, strict=True)]
    cuts = Grid(
        [column[0] for column in columns], [column[1:] for column in columns], names[n_slopes:]
    )
    body += [
        "\nIntercepts:",
        cuts,
        _deviance_block(model),
        *map(str.strip, missingness_line(model.data)),
    ]
    meaning = (
        f"Order: {' < '.join(levels) if len(levels) <= 12 else f'{levels[0]} to {levels[-1]}'}. A "
        f"positive coefficient favours a higher {model.data.response.short_name}. tidy() has "
        "p-values, and check() tests whether each coefficient holds at every cut point."
    )
    return Summary(body, _notes(model, meaning))
