"""What a glm prints."""

from math import floor, inf, isnan, log10

from lmkit.core.notes import missingness_line, sample_note
from lmkit.display.document import Grid, Summary, padded
from lmkit.display.statistics import row_numbers, zapped
from lmkit.lazy import extremes, sampled, soon, widest
from lmkit.models.glm.negative_binomial import NO_OVERDISPERSION, NegativeBinomialRegression
from lmkit.models.glm.threshold import Threshold
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.regression.absorbed import absorbed_line
from lmkit.models.regression.summary import (
    coefficient_blocks,
    column_notes,
    modelled_class_note,
    priors_notes,
    residual_quartiles,
)
from lmkit.notation import format_number, format_numbers


def summarise(model: GeneralizedRegression, threshold: Threshold | None) -> Summary:
    _ = model.promised_null_deviance, model.loglik  # so that one pass over the rows computes both
    blocks = ["Deviance Residuals: ", deviance_quartiles(model), *coefficient_blocks(model)]
    return Summary([*blocks, fit_block(model)], fit_notes(model, threshold) + column_notes(model))


def deviance_quartiles(model: GeneralizedRegression) -> Grid:
    residuals = model.weighted_residuals[1]
    if model.df_resid > 5 or (model.is_shrunk and model.data.nobs > 5):
        shown = residual_quartiles(model.data, residuals, soon(extremes, residuals, merge=widest))
    else:
        values = sampled(residuals) * bool(model.df_resid)
        shown = row_numbers(sampled(model.data.frame).names_in_r(), zapped(values.tolist()))
    return shown._replace(gap=2)


def fit_block(model: GeneralizedRegression) -> str:
    null, residual = padded(format_numbers([model.null_deviance, model.deviance], 5))
    df_null, df = padded(
        [
            str(model.data.sample_size - model.data.design.formula.has_constant),
            f"{round(model.df_resid, 1):.12g}",
        ]
    )
    dispersion, aic = format_number(model.dispersion, 7), model.likelihood().aic
    lines = [
        f"\n(Dispersion parameter for {model.family.name} family taken to be {dispersion})\n",
        f"    Null deviance: {null}  on {df_null}  degrees of freedom",
        f"Residual deviance: {residual}  on {df}  degrees of freedom",
        *missingness_line(model.data),
        *absorbed_line(model.data.design),
        f"AIC: {'NA' if isnan(aic) else format_number(aic, 5)}",
    ]
    if not model.is_shrunk:
        lines.append(f"\nNumber of Fisher Scoring iterations: {model.result.iterations}")
    if isinstance(model, NegativeBinomialRegression) and model.theta_error > 0:
        lines += _theta_lines(model.theta, model.theta_error, model.loglik.value)
    return "\n".join(lines)


def _theta_lines(theta: float, std_error: float, loglik: float) -> list[str]:
    places, twice = max(2 - floor(log10(std_error)), 0), round(2 * loglik, 3)
    more = max(places, len(format_number(twice, 7).partition(".")[2]))
    return [
        f"\n\n{'Theta:':>20}  {theta:.{places}f} ",
        f"{'Std. Err.:':>20}  {std_error:.{places}f} ",
        f"\n 2 x log-likelihood:  {twice:.{more}f} ",
    ]


def fit_notes(model: GeneralizedRegression, threshold: Threshold | None) -> list[str]:
    data = model.data
    found = sample_note(data, "the quartiles of the residuals")
    if (classes := data.classes) and threshold:
        found += [modelled_class_note(data.response.name, classes), *priors_notes(classes)]
        found.append(threshold.rule.sentence)
        if threshold.rule.is_searched:
            found += sample_note(data, "the threshold")
    if model.trouble:
        found.append(f"Warning: {model.trouble}")
    if data.classes and data.sample_size < 20 * model.n_absorbed:
        found.append(
            f"With {data.sample_size / model.n_absorbed:.3g} rows for each absorbed level, the "
            "coefficients are too large: by about a quarter at 5 rows, and twice at 2."
        )
    if model.theta == inf:
        found.append(NO_OVERDISPERSION[0].upper() + NO_OVERDISPERSION[1:])
    if model.penalty == "firth":
        found.append(
            "Firth's penalty keeps the estimates finite. Standard errors and tests are Wald's."
        )
    return found
