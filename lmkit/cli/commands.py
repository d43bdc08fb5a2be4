"""The commands of `lmkit`."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import click
import pandas as pd

import lmkit as lk
from lmkit.cli import options, output
from lmkit.cli.inputs import Inputs
from lmkit.cli.options import (
    FILE_OPTIONS,
    JSON,
    MODEL_OPTIONS,
    PLOT,
    PREDICT_OPTIONS,
    RANKING,
    REPORT,
    SAVE,
    SCORE_OPTIONS,
)
from lmkit.cli.predicting import predict_file
from lmkit.errors import held_warnings

_WEIGHTS = ("weights", "weight_type")
_DESIGN = ("vcov", "cluster", "lags", "time", "unit", "strata", "population_size")
_REGRESSION = (*_WEIGHTS, "subset", "offset", *_DESIGN)
_PENALTY = ("penalty", "strength", "mix")
_BY_CLASS = ("priors", "losses")
# For each kind of model: what it is, an example, and its options. Listing those here spares
# `--help` from importing every model.
_KINDS = {
    "lm": (
        "Fit a linear model.",
        '"Fuel ~ Weight + C(Type)" cars --cv 10',
        (*_REGRESSION, *_PENALTY),
    ),
    "iv": ("Fit by instrumental variables.", '"Fuel ~ HP | Weight ~ Disp." cars', _REGRESSION),
    "glm": (
        "Fit a generalised linear model.",
        '"I(Fuel > 4) ~ HP" cars --family binomial',
        ("family", "link", "theta", "threshold", *_REGRESSION, *_PENALTY, *_BY_CLASS),
    ),
    "multinom": (
        "Fit a multinomial logit.",
        '"cut(Fuel, 3) ~ HP" cars',
        (*_WEIGHTS, "subset", *_DESIGN, *_PENALTY, *_BY_CLASS),
    ),
    "ordinal": (
        "Fit a model of ordered classes.",
        '"Reliability ~ Weight" cars --link probit',
        ("link", *_REGRESSION, *_BY_CLASS),
    ),
    "lmer": (
        "Fit a linear mixed model.",
        '"Fuel ~ Weight + (1 | Type)" cars --cv 3',
        ("reml", *_WEIGHTS, "subset", "offset"),
    ),
    "glmer": (
        "Fit a binomial or Poisson mixed model.",
        '"HP ~ log(Weight) + (1 | Type)" cars --family poisson',
        ("family", "link", "quadrature", *_WEIGHTS, "subset", "offset", *_BY_CLASS),
    ),
    "discriminant": (
        "Fit a linear discriminant.",
        '"digit ~ ." digits_train --test digits_test',
        ("cut", "shrinkage", "subset", *_BY_CLASS),
    ),
    "knn": (
        "Fit nearest neighbours.",
        '"Type ~ Weight + HP" cars --k 5',
        ("k", "scale", "subset", *_BY_CLASS),
    ),
    "tree": (
        "Grow a tree.",
        '"Type ~ Weight + HP" cars --cp auto --plot tree.png',
        ("cp", "min_split", "min_leaf", "max_depth", *_WEIGHTS, "subset", *_BY_CLASS),
    ),
}
_MODEL = click.Option(["--model"], type=click.Choice(list(_KINDS)), help="The default is lm.")
_FORMULA, _DATA = click.Argument(["formula"]), click.Argument(["data"])
_SEARCH_OPTIONS = [
    click.Option(["--validation"], metavar="FILE", help="Choose the terms on these rows."),
    click.Option(["--criterion"], type=click.Choice(["aic", "bic"]), help="Choose them by this."),
    click.Option(["--direction"], metavar="WAY", help="forward, backward, both or exhaustive."),
    click.Option(["--max-terms"], type=int, metavar="N", help="The most terms."),
    click.Option(["--keep"], multiple=True, metavar="TERM", help="A term that must stay."),
    RANKING,
]


class _Commands(click.Group):
    """Turns the library's errors and warnings into plain messages."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, click would expand the %, $, ~ and * of a formula as a shell does.
        kwargs["windows_expand_args"] = False
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        with held_warnings() as messages:
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (lk.FormulaError, lk.DataError, OSError) as error:
                raise click.ClickException(options.as_flags(str(error))) from None
            finally:
                for message in dict.fromkeys(messages):
                    click.echo(f"Warning: {options.as_flags(message)}", err=True)


class _Command(click.Command):
    """Refuses an option that click would take only the last of, or whose value is empty."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise click.UsageError(f"{option.opts[0]} is given {count} times. Give it once.")
            if values.get(str(option.name)) == "":
                raise click.UsageError(f"{option.opts[0]} is empty. Give it a value.")
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(lk.__version__)
def main() -> None:
    """Regression with R's formulas and R's numbers.

    DATA is a text, Excel, Parquet, Stata, SPSS, SAS or R file, or a bundled set: cars,
    digits_train, digits_test or treecover.

    \b
    Examples:
      lmkit describe cars
      lmkit lm "Fuel ~ Weight + C(Type)" cars
      lmkit compare "Fuel ~ Weight" "tree: Fuel ~ Weight + Type" cars
    """


def _add(name: str, run: Callable[..., None], help: str, example: str, *params: Any) -> None:
    epilog = f"\b\nExample:\n  lmkit {name} {example}"
    every = [*params, JSON, *FILE_OPTIONS]
    main.add_command(_Command(name, callback=run, params=every, help=help, epilog=epilog))


def _fitted(
    kinds: Sequence[tuple[str, str]], data: Any, settings: dict[str, Any], **extra: Any
) -> list[lk.Model]:
    """A model for each kind and formula, with those of the settings that it takes."""
    for name in settings.keys() - {name for kind, _ in kinds for name in _KINDS[kind][2]}:
        raise click.UsageError(f"--{name.replace('_', '-')} is not an option of {kinds[0][0]}.")
    for kind, _ in kinds:
        if "offset" in settings and "offset" not in _KINDS[kind][2]:
            raise click.UsageError(f"{kind} takes no --offset. Put offset() in the other formulas.")
        if "family" in _KINDS[kind][2] and "family" not in settings:
            raise click.UsageError(f"{kind} needs --family, such as binomial or poisson.")
    return [
        getattr(lk, kind)(
            formula, data, **{k: v for k, v in settings.items() if k in _KINDS[kind][2]}, **extra
        )
        for kind, formula in kinds
    ]


def _fit(
    model: str | None, formula: str, data: str, *, selects: bool = False, **given: Any
) -> None:
    names = [data, *(given.get(name) for name in ("test", "predict", "validation"))]
    output.check_outputs(given, names)
    if given["output"] and not given["predict"]:
        raise click.UsageError("--output needs --predict FILE, with the rows to predict.")
    inputs, scoring = Inputs(given, names), options.taken(given, SCORE_OPTIONS)
    settings, search = options.taken(given, MODEL_OPTIONS), options.taken(given, _SEARCH_OPTIONS)
    seed = {"seed": scoring.pop("seed")} if "seed" in scoring else {}
    is_searched_in_folds = selects and not search.keys() & {"validation", "criterion"}
    if is_searched_in_folds:
        search |= {name: scoring.pop(name) for name in ("cv", "repeats") if name in scoring} | seed
    has_folds = "test" not in scoring and (scoring or given["report"])
    if seed and not (has_folds or is_searched_in_folds or model == "tree"):
        raise click.UsageError("--seed needs random folds. Give --cv, or leave it out.")
    tree_seed = seed if model == "tree" else {}
    (fit,) = _fitted([(model or "lm", formula)], inputs.open_table(data), settings, **tree_seed)
    if "validation" in search:
        search["validation"] = inputs.open_table(search["validation"])
    fit = lk.select(fit, **search) if selects else fit
    if "test" in scoring:
        scoring["test"] = inputs.open_table(scoring["test"])
    fold_seed = seed if has_folds else {}
    scores = lk.evaluate(fit, **scoring, **fold_seed) if scoring else None
    batches = predict_file(fit, inputs, given["predict"]) if given["predict"] else None
    if given["save"]:
        fit.save(given["save"])
    if given["report"]:
        lk.report(fit, path=given["report"], score=search.get("score"), **scoring, **fold_seed)
    if given["plot"]:
        output.save_plot(fit, given["plot"])
    if batches and given["output"] not in (None, "-"):
        output.save_predictions(batches, given["output"])
        batches = None
    if given["as_json"]:
        output.print_json(_as_record(fit, scores, batches))
    elif batches:
        output.write_csv(batches, sys.stdout)
        click.echo(scores or "", err=True, nl=bool(scores))
    else:
        click.echo("\n\n".join(map(str, filter(None, (fit.summary(), scores)))))


def _predict(model: str, data: str, keep: tuple[str, ...], **given: Any) -> None:
    output.check_outputs(given, [model, data])
    has_output = given["output"] not in (None, "-")
    if has_output and given["as_json"]:
        raise click.UsageError("give --json or --output, not both.")
    batches = predict_file(lk.load_model(model), Inputs(given, [data]), data, keep)
    if has_output:
        output.save_predictions(batches, given["output"])
    elif given["as_json"]:
        output.print_json(pd.concat(batches))
    else:
        output.write_csv(batches, sys.stdout)


def _as_record(
    fit: lk.Model, scores: Any, batches: Iterator[pd.DataFrame] | None
) -> dict[str, Any]:
    record: dict[str, Any] = {"model": fit.data.name, "formula": fit.formula, "terms": fit.terms}
    record |= {"glance": fit.glance().to_dict("records")[0], "tidy": fit.tidy()}
    if fit.data.design.random:
        record["variances"] = fit.variances  # type: ignore[attr-defined]
    if isinstance(fit, lk.Selection):
        record["path"] = fit.path
    if scores:
        record["scores"] = scores.table["estimate"].to_dict()
    return record | ({"predictions": pd.concat(batches)} if batches else {})


def _compare(formulas: tuple[str, ...], data: str, model: str | None, **given: Any) -> None:
    output.check_outputs(given, names := [data, given["test"]])
    inputs, scoring = Inputs(given, names), options.taken(given, [*SCORE_OPTIONS, RANKING])
    if given["vcov"] and not given["report"]:
        raise click.UsageError("--vcov changes no score, so it needs --report.")
    halves = [(text, *text.partition(": ")[::2]) for text in formulas]
    if model and all(kind in _KINDS for _, kind, _ in halves):
        raise click.UsageError("each formula starts with its kind, so leave out --model.")
    kinds = [
        (kind, rest) if kind in _KINDS else (model or "lm", text) for text, kind, rest in halves
    ]
    fits = _fitted(kinds, inputs.open_table(data), options.taken(given, MODEL_OPTIONS))
    if "test" in scoring:
        scoring["test"] = inputs.open_table(scoring["test"])
    result = lk.compare(*fits, **scoring)
    if given["report"]:
        lk.report(*fits, path=given["report"], **scoring)
    if given["plot"]:
        output.save_plot(result, given["plot"])
    _show(result, given["as_json"])


def _describe(data: str, **given: Any) -> None:
    _show(lk.describe(Inputs(given, [data]).open_table(data)), given["as_json"])


def _show(report: Any, as_json: bool) -> None:
    if as_json:
        output.print_json(report.table)
    else:
        click.echo(report)


_AFTER_FIT = (*SCORE_OPTIONS, PLOT, REPORT, SAVE, *PREDICT_OPTIONS)
for _kind, (_help, _example, _names) in _KINDS.items():
    _own = [option for option in MODEL_OPTIONS if option.name in _names]
    _add(_kind, partial(_fit, _kind), _help, _example, _FORMULA, _DATA, *_own, *_AFTER_FIT)
_add(
    "select",
    partial(_fit, selects=True),
    "Choose among a formula's terms, by default in ten folds.",
    '"Fuel ~ Weight + HP + Type" cars --criterion bic',
    *(_FORMULA, _DATA, _MODEL, *_SEARCH_OPTIONS, *MODEL_OPTIONS, *_AFTER_FIT),
)
_add(
    "compare",
    _compare,
    "Score models on the same rows. A formula may start with its kind, as in 'tree: y ~ x'.",
    '"Fuel ~ Weight" "knn: Fuel ~ Weight + HP" cars --cv loo',
    click.Argument(["formulas"], nargs=-1, required=True),
    *(_DATA, _MODEL, *MODEL_OPTIONS, *SCORE_OPTIONS, RANKING, PLOT, REPORT),
)
_add(
    "predict",
    _predict,
    "Predict the rows of a file from a saved model, and print CSV.",
    "fuel.lmkit cars --keep Model",
    click.Argument(["model"]),
    _DATA,
    click.Option(["--keep"], multiple=True, metavar="COLUMN", help="Carry this column through."),
    click.Option(["--output"], metavar="FILE", help="Write .csv, .tsv or .parquet instead."),
)
_add("describe", _describe, "Summarise each column.", "cars", _DATA)
