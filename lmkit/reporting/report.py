"""The order of a report, and the sections that take all its models together."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

from matplotlib import pyplot

from lmkit.core.contract import HasLinearPredictor
from lmkit.core.model import Model
from lmkit.design.splits import read_splits
from lmkit.display.document import Grid
from lmkit.errors import (
    DataError,
    check_flag,
    held_warnings,
    listing,
    show_row_labels,
)
from lmkit.inference.table import table
from lmkit.inference.table_columns import ratio_name
from lmkit.reporting import page
from lmkit.reporting.calls import call_of, format_keywords
from lmkit.reporting.study import Scoring, Study, attempted
from lmkit.sources.intake import opened
from lmkit.validation.compare import compare
from lmkit.validation.holdout import has_random_folds
from lmkit.validation.naming import named_models, require_models
from lmkit.version import __version__
from lmkit.writing import replacing

_MOST_COEFFICIENTS = 300
_ASSOCIATION = (
    "Each finding compares rows that are alike in the model's other variables. It is an "
    "association in these data, and does not show that changing one thing would change another."
)
_EFFECTS = (
    "Each picture sets one variable to a range of values in every row, and shows the average "
    "prediction. Any bands or bars are 95% intervals."
)
_SCORES = (
    "How well each model predicts rows that it was not fitted to, beside a model with no terms."
)
_NEW_GROUPS = (
    "The folds leave out whole levels of {}, so these scores are for new ones, whose own effects "
    "the model cannot know. It can then score worse than a model with no terms, although its "
    "findings hold. To score new rows of known levels, give them as test=."
)
_IMPORTANCE = (
    "How much worse the held-out predictions are when one variable is shuffled. Variables that "
    "repeat each other can share or hide their importance."
)

type Studies = Mapping[str, Study]


def report(
    *models: Model | Mapping[str, Model],
    path: str | PathLike[str],
    test: Any = None,
    cv: Any = None,
    repeats: int = 1,
    seed: int = 0,
    score: str | None = None,
    row_labels: bool = False,
) -> None:
    """Write one self-contained HTML page on the models. A dict names them.

    They are scored as in `compare`: on the rows of `test`, or else by cross-validation. The page
    identifies no single row, unless `row_labels` is True.

    >>> lk.report(lk.lm("Fuel ~ Weight", lk.load("cars")), path="fuel.html")
    >>> from pathlib import Path
    >>> "Where Weight is one unit higher" in Path("fuel.html").read_text("utf-8")
    True
    """
    named = named_models(models, lambda i, _: f"Model {i + 1}")
    require_models(named, "report")
    check_flag("row_labels", row_labels)
    scoring = Scoring(None if test is None else opened(test), read_splits(cv), repeats, seed, score)
    studies = {name: Study(model, scoring) for name, model in named.items()}
    with replacing(path) as file, pyplot.ioff(), show_row_labels(row_labels):
        # First, so that options which cannot score are refused before the rest of the work.
        scores = "\n".join(_scores(studies, scoring))
        with held_warnings():  # the page has the notes of the fits and of the scores
            pieces = [
                _section("What was fitted", "", _for_each(studies, Study.fitted)),
                _section("Findings", _ASSOCIATION, _for_each(studies, Study.findings)),
                _section("Table of estimates", "", attempted(partial(_tables, named))),
                _section("Effects", _EFFECTS, _for_each(studies, Study.effects)),
                _section("Held-out scores", _SCORES, scores),
                _section("Importance", _IMPORTANCE, _for_each(studies, Study.importance)),
                _section("Checks", "", _for_each(studies, Study.checks)),
                _section(
                    "How to reproduce it", f"Made by lmkit {__version__}.", _calls(named, scoring)
                ),
            ]
        responses = dict.fromkeys(model.data.response.short_name for model in named.values())
        text = page.page(f"What goes with {listing(responses)}", pieces)
        file.write(text.encode(errors="replace"))


def _section(title: str, lead: str, content: str) -> str:
    return "\n".join([page.element("h2", title), page.paragraph(lead) if lead else "", content])


def _model_heading(name: str, studies: Studies) -> str:
    return page.element("h3", name) if len(studies) > 1 else ""


def _for_each(studies: Studies, section: Callable[[Study], Iterator[str]]) -> str:
    return "\n".join(
        _model_heading(name, studies) + attempted(partial(section, study))
        for name, study in studies.items()
    )


def _tables(named: Mapping[str, Model]) -> Iterator[str]:
    shown = {name: m for name, m in named.items() if isinstance(m.fit, HasLinearPredictor)}
    if others := [name for name in named if name not in shown]:
        yield page.paragraph(f"There are no coefficients in {listing(others)}.", "note")
    if wide := [name for name, m in shown.items() if m.data.design.width > _MOST_COEFFICIENTS]:
        yield page.paragraph(f"There are too many coefficients to list in {listing(wide)}.", "note")
    if shown := {name: model for name, model in shown.items() if name not in wide}:
        yield page.scrolling(table(shown))
    if ratios := {name: model for name, model in shown.items() if ratio_name(model)}:
        yield page.paragraph("The same estimates as ratios, where 1 is no difference:")
        yield page.scrolling(table(ratios, exponentiate=True))


def _scores(studies: Studies, scoring: Scoring) -> Iterator[str]:
    tasks: dict[Any, dict[str, Study]] = {}
    for name, study in studies.items():
        classes = study.data.classes
        rule = classes and (classes.levels, str(classes.priors_and_losses))
        tasks.setdefault((study.data.response.name, rule), {})[name] = study
    for own in tasks.values():
        if len(own) > 1:
            with suppress(DataError):  # they may share no rows, or some may have none
                yield from _compared(own, scoring)
                continue
        for name, study in own.items():
            alone = partial(_compared, {name: study}, scoring)
            yield _model_heading(name, studies)
            yield "\n".join(alone()) if scoring.given else attempted(alone)


def _compared(studies: Studies, scoring: Scoring) -> Iterator[str]:
    source = next((study for study in studies.values() if study.data.has_rows), None)
    with held_warnings():
        plain = {"No terms": source.without_terms()} if source else {}
        models = {name: study.model for name, study in studies.items()}
        options = scoring.given
        if not has_random_folds(next(iter(models.values())), scoring.test, scoring.cv):
            options.pop("seed", None)  # it is for the shuffles of importance alone
        found = compare(models, plain, **options)
    notes = [] if plain else ["A model with no terms needs the training rows."]
    heading, grid = str(found.body[0]), found.body[1]
    assert isinstance(grid, Grid)
    scored, _, ranked = heading.strip().rpartition("\n")
    yield page.paragraph(f"{' '.join(scored.split())}. {ranked}.", "note")
    groups = {name: None for study in studies.values() for name in study.groups_left_out}
    if groups and scoring.test is None and isinstance(scoring.cv, Integral | None):
        yield page.paragraph(_NEW_GROUPS.format(listing(groups)))
    yield page.scrolling(grid._replace(labels=list(found.evaluations)))
    yield page.paragraph(" ".join([*notes, *dict.fromkeys(found.remarks)]), "note")


def _calls(named: Mapping[str, Model], scoring: Scoring) -> str:
    fits = [f"    {name!r}: {call_of(model)}," for name, model in named.items()]
    keywords = ", ".join(["path=path", *format_keywords(scoring.given)])
    last = f"lk.report(models, {keywords})"
    return page.element("pre", "\n".join(["import lmkit as lk\n", "models = {", *fits, "}", last]))
