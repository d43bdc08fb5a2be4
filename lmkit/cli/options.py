"""The options that commands share, and what they mean to the library."""

import re
from collections.abc import Iterable
from typing import Any

import click


def _number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _by_label(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write LABEL=NUMBER, not {odd[0]!r}.", param=option)
    split = [pair.rpartition("=") for pair in pairs]
    if len({label for label, *_ in split}) < len(split):
        raise click.BadParameter("give each LABEL once.", param=option)
    return {label: _number_or_word(number) for label, _, number in split} or None


def _option(flag: str, metavar: str | None, help: str, **more: Any) -> click.Option:
    more.setdefault("default", None)
    return click.Option([flag], metavar=metavar, help=help, **more)


def _by_class(flag: str, help: str) -> click.Option:
    return _option(flag, "LABEL=N", help, multiple=True, default=(), callback=_by_label)


def _number_or_word_option(flag: str, metavar: str, help: str) -> click.Option:
    return _option(flag, metavar, help, type=_number_or_word)


# Each is named as in the library, which has its default and checks its value.
MODEL_OPTIONS = [
    _option(
        "--family", "NAME", "Such as binomial, poisson, quasipoisson, negative_binomial or gamma."
    ),
    _option("--link", "NAME", "Such as probit."),
    _option("--theta", "N", "Of a negative binomial, if it is known.", type=float),
    _option("--reml/--ml", None, "Whether to fit by REML, or by maximum likelihood."),
    _option("--quadrature", "N", "The number of points, for one random intercept.", type=int),
    _option("--penalty", "NAME", "lasso, ridge, elastic_net or, for a logistic glm, firth."),
    _number_or_word_option(
        "--strength", "N", "Of the penalty: a number, or 1se. By default, the best by folds."
    ),
    _option("--mix", "N", "The lasso's share in an elastic net.", type=float),
    _option("--weights", "COLUMN", "A weight for each row."),
    _option("--weight-type", "KIND", "What the weights are: precision, frequency or sampling."),
    _option("--subset", "TEST", "Fit to the rows where this holds, as in 'age > 18'."),
    _option("--offset", "TERM", "A term whose coefficient is 1, as in 'log(years)'."),
    _option("--vcov", "KIND", "Robust standard errors, such as HC1 or CR2."),
    _option(
        "--cluster",
        "COLUMN",
        "Cluster the standard errors. Give it twice for two ways.",
        multiple=True,
        default=(),
    ),
    _option("--time", "COLUMN", "The order of the rows in time."),
    _option("--unit", "COLUMN", "The units of a panel."),
    _option("--lags", "N", "Of Newey-West or Driscoll-Kraay standard errors.", type=int),
    _option("--strata", "COLUMN", "The strata of a survey."),
    _number_or_word_option(
        "--population-size", "COLUMN", "The sampling units in each stratum's population."
    ),
    _number_or_word_option(
        "--threshold", "P", "The probability above which to predict the second class, or auto."
    ),
    _number_or_word_option("--cut", "RULE", "auto, gaussian, two-sided, or a number."),
    _number_or_word_option("--shrinkage", "N", "auto, or a number."),
    _number_or_word_option("--k", "N", "How many neighbours, or auto."),
    _option("--scale/--no-scale", None, "Whether to standardise the columns."),
    _number_or_word_option("--cp", "N", "The least gain of a split, or auto."),
    _option("--min-split", "N", "The fewest rows to split.", type=int),
    _option("--min-leaf", "N", "The fewest rows in a leaf.", type=int),
    _option("--max-depth", "N", "The most splits on the way to a leaf.", type=int),
    _by_class("--priors", "How common a class is. Give one for each."),
    _by_class("--losses", "The cost of misclassifying a class."),
]
SCORE_OPTIONS = [
    _option("--test", "FILE", "Score on these rows."),
    _number_or_word_option(
        "--cv", "FOLDS", "Score by cross-validation: a number, loo, or a column."
    ),
    _option("--repeats", "N", "Average over this many draws of the folds.", type=int),
    _option("--seed", "N", "Of the random folds. The default is 0.", type=int),
]
RANKING = _option("--score", "NAME", "What ranks, such as log_loss, brier, auc, error or mae.")
PLOT = _option("--plot", "FILE", "Save the plot, as .png, .pdf or .svg.")
REPORT = _option("--report", "FILE", "Write a report, as .html.")
SAVE = _option("--save", "FILE", "Save the model, for lmkit predict or load_model.")
PREDICT_OPTIONS = [
    _option("--predict", "FILE", "Predict these rows, and print CSV in place of the summary."),
    _option("--output", "FILE", "Write them as .csv, .tsv or .parquet, and print the summary."),
]
JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")
FILE_OPTIONS = [
    _option("--sheet", "NAME", "The sheet of a workbook."),
    _option("--encoding", "NAME", "Such as cp1251."),
    _option("--separator", "CHAR", "The character between cells."),
    _option("--header", "LINE", "The line of the names, or 0 for none.", type=click.IntRange(0)),
    _option("--decimal", "[COLUMN=]MARK", "A point or a comma.", multiple=True, default=()),
    _option("--day-first/--month-first", None, "How to read 03/04/2021."),
    _option("--missing", "TEXT", "Another spelling of a missing value.", multiple=True, default=()),
    _option("--text", "COLUMN", "Leave this column as text.", multiple=True, default=()),
    _option("--totals", "keep|drop", "What to do with rows that are labeled as totals or means."),
]


def taken(given: dict[str, Any], options: Iterable[click.Option]) -> dict[str, Any]:
    """Take these options out of `given`, and give those that were set."""
    values = {str(option.name): given.pop(str(option.name), None) for option in options}
    return {name: value for name, value in values.items() if value not in (None, ())}


def as_flags(message: str) -> str:
    """A message of the library's, with its options spelt as they are here."""
    options = [*MODEL_OPTIONS, *SCORE_OPTIONS, RANKING, *FILE_OPTIONS]
    names = "|".join([*(str(option.name) for option in options), "max_terms", "criterion"])
    first, *formula = message.split("\n")
    for pattern, replacement in (
        (r"\bday_first=True", "--day-first"),
        (r"\bday_first=False", "--month-first"),
        (r"\bheader=False", "--header 0"),
        (r"\bdecimal=\{'(.*?)': '(.)'\}", r"--decimal '\1=\2'"),
        (r"\b(missing|text)=\[(.*?)\]", r"--\1 \2"),
    ):
        first = re.sub(pattern, replacement, first)
    first = re.sub(rf"\b({names})=(?=(\w|'[\w.,])?)", _as_flag, first)
    return "\n".join([first, *formula])


def _as_flag(found: re.Match[str]) -> str:
    return f"--{found[1].replace('_', '-')}{' ' if found[2] else ''}"
