"""What an lm prints."""

import numpy as np

from lmkit.core.notes import missingness_line, sample_note
from lmkit.display.document import Block, Summary, wrapped
from lmkit.display.statistics import (
    DIGITS,
    format_p_values,
    general,
    row_numbers,
    significant,
)
from lmkit.lazy import sampled
from lmkit.models.linear.training import LinearRegression
from lmkit.models.regression.absorbed import absorbed_line
from lmkit.models.regression.summary import coefficient_blocks, column_notes, residual_quartiles
from lmkit.notation import format_number


def summarise(model: LinearRegression) -> Summary:
    body = [*_residual_blocks(model), *coefficient_blocks(model), _fit_block(model)]
    return Summary(body, column_notes(model) + _fit_notes(model))


def _residual_blocks(model: LinearRegression) -> list[Block]:
    residuals, weights = model.weighted_residuals[0], model.data.precision_weights
    is_weighted = weights is not None and np.ptp(sampled(weights)) > 0
    title = "Weighted Residuals:" if is_weighted else "Residuals:"
    if model.df_resid > 5:
        return [title, residual_quartiles(model.data, residuals, model.solution.ends)]
    if model.df_resid > 0:
        return [
            title,
            row_numbers(sampled(model.data.frame).names_in_r(), sampled(residuals).tolist()),
        ]
    return [title, f"ALL {model.data.nobs} residuals are 0: no residual degrees of freedom!"]


def _fit_block(model: LinearRegression) -> str:
    sigma = significant(model.dispersion**0.5)
    lines = [f"\nResidual standard error: {sigma} on {model.df_resid} degrees of freedom"]
    lines += missingness_line(model.data)
    if absorbed := absorbed_line(model.data.design):
        lines.append(
            wrapped(
                f"{absorbed[0]}. Within R-squared: {general(model.within_r_squared).strip()}",
                later="  ",
            )
        )
    if model.df_model:
        statistic, p_value, df = model.overall_test
        above = format_number(model.df_model, 7)
        below = format_number(float(df), 7 if df % 1 == 0 else 3)
        lines += [
            f"Multiple R-squared:  {general(model.r_squared)},\t"
            f"Adjusted R-squared:  {general(model.adj_r_squared)} ",
            f"F-statistic: {general(statistic)} on {above} and {below} DF,  "
            f"p-value: {format_p_values([p_value], DIGITS)[0]}",
        ]
    return "\n".join(lines)


def _fit_notes(model: LinearRegression) -> list[str]:
    found = sample_note(model.data, "the quartiles of the residuals")
    is_noted = model.coefficients.covariance.blind is not None  # with the coefficients
    robust = model.coefficients.robust
    if robust and model.df_model and np.isnan(model.overall_test.p_value) and not is_noted:
        found.append(robust.why_untestable("all the terms together", is_joint=True))
    if message := model.too_wide_message():
        found.append(message[0].upper() + message[1:])
    if model.df_model and not model.data.design.formula.has_constant:
        found.append(
            "With no intercept, R-squared is uncentred: it measures the fit against zero, not "
            "the mean. It cannot be compared with that of a model with an intercept."
        )
    if model.df_model and model.data.design.formula.offsets:
        found.append("R-squared and F are for the response less the offset.")
    if model.df_resid and model.solution.is_exact:
        found.append(
            "The fit is perfect, up to rounding, so standard errors and p-values mean nothing."
        )
    return found
