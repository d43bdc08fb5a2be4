"""The coefficients of several models, side by side."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import floor, isfinite, isnan, log10
from numbers import Real
from os import PathLike
from typing import Any

from pandas.api.types import is_list_like

from lmkit.core.contract import has_intervals
from lmkit.core.model import Model
from lmkit.display.markup import Cell, MarkupTable, Row, inert
from lmkit.distributions import critical_value
from lmkit.errors import DataError, check_choice, check_flag, refuse_option, suggestion
from lmkit.inference.table_columns import (
    Entry,
    entries_of,
    facts_of,
    is_same_term,
    modelled_class,
    ratio_name,
    variation_of,
)
from lmkit.validation.naming import named_models, require_models
from lmkit.writing import replacing

_USUAL_STARS = (0.05, 0.01, 0.001)
_MOST_ZEROS = 20
_PLAIN_POWERS = range(-12, 15)
_FACTS = (
    "n",
    "Levels",
    "Model",
    "Quadrature",
    "Penalty",
    "Strength",
    "Theta",
    "Dispersion",
    "First-stage",
    "Absorbed",
    "R²",
    "Within",
    "AIC",
    "Errors",
    "Clusters",
)

type Names = str | Sequence[str] | None


def table(
    *models: Model | Mapping[str, Model],
    digits: int = 3,
    keep: Names = None,
    omit: Names = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] | Mapping[str, float] | None = True,
    intervals: bool | float = False,
    exponentiate: bool | Sequence[bool] = False,
) -> ModelTable:
    """Coefficients to `digits` significant digits, a column a model. A dict names the models.

    `keep` and `omit` take terms, coefficients or regular expressions, and `keep` sets the order.
    `labels` renames those, and any other row. `stars` takes levels such as (0.1, 0.05, 0.01), or
    False. `intervals`, True or a level, shows those of `confint` in place of standard errors.
    `exponentiate` shows odds and rate ratios, for the models that have them.

    >>> fit = lk.lm("Fuel ~ Weight", lk.load("cars"))
    >>> str(lk.table(fit, fit.update(vcov="HC3"), keep="Weight")).splitlines()[4].split()
    ['Weight', '0.00132***', '0.00132***']
    """
    check_choice("digits", digits, range(1, 16))
    named = named_models(models, lambda i, _: f"({i + 1})")
    require_models(named, "table")
    if not isinstance(labels, Mapping | None):
        raise DataError("labels takes a dict, such as {'HP': 'Horsepower'}.")
    level = 0.95 if intervals is True else intervals or None
    critical_value(level or 0.95, 1)
    scales = _scales(list(named.values()), exponentiate)
    labels = {name: str(label) for name, label in (labels or {}).items()}
    if not any(has_intervals(model.fit) for model in named.values()):
        refuse_option(level, "intervals", "where no model has standard errors")
        refuse_option(stars and stars is not True, "stars", "where no model has standard errors")
    result = ModelTable(named, scales, digits, (keep, omit), labels, _read_stars(stars), level)
    refuse_option(labels and not result.has_any(labels.values()), "labels", "as it names no row")
    return result


class ModelTable(MarkupTable):
    """It prints, and has `to_text`, `to_markdown`, `to_html`, `to_latex` and `to_csv`."""

    def __init__(
        self,
        named: Mapping[str, Model],
        scales: Sequence[str | None],
        digits: int,
        choice: tuple[Names, Names],
        labels: Mapping[str, str],
        stars: Mapping[str, float],
        level: float | None,
    ) -> None:
        models = list(named.values())
        columns = [entries_of(m, level, bool(s)) for m, s in zip(models, scales, strict=True)]
        chosen = _chosen(columns, *choice)
        has_std_errors = any("std_error" in e.numbers for own in columns for e in own.values())
        notes = [_footnote(stars, level)] if has_std_errors else []
        if choice[0] is None and len(zeros := _all_zero(chosen, columns)) > _MOST_ZEROS:
            chosen = {key: entry for key, entry in chosen.items() if key not in zeros}
            notes.append(f"{len(zeros):,} coefficients that are zero are left out.")
        spreads = [variation_of(model, labels) for model in models]
        self._labels, self._stars, self._level = labels, stars, level
        self._shown = ("estimate", "lower", "upper") if level else ("estimate", "std_error")
        self._writers = []
        for entries, more, scale in zip(columns, spreads, scales, strict=True):
            numbers = [entries[key].numbers for key in chosen if key in entries]
            values = [own.get(name, 0) for own in numbers for name in self._shown]
            self._writers.append(_writer([*values, *more.values()], digits, bool(scale)))
        # Each section also adds its rows to the records, from which `to_csv` writes.
        self._header = ["term", "statistic", *named]
        self._records: list[list[Any]] = []
        body = self._coefficient_rows(chosen, columns)
        facts = [facts_of(model, digits, labels) for model in models]
        sections = (
            self._fact_rows(_headings(models, scales, labels)),
            body,
            self._fact_rows(spreads),
            self._fact_rows(facts, lambda name: _FACTS.index(name.split()[0])),
        )
        header = [Cell(), *map(Cell, named)]
        super().__init__(header, list(filter(None, sections)), "\n".join(notes))

    def has_any(self, texts: Iterable[str]) -> bool:
        """Whether one of `texts` is part of some cell."""
        return any(text in str(cell) for text in texts for row in self._records for cell in row)

    def _coefficient_rows(
        self, chosen: Mapping[Any, Entry], columns: Sequence[Mapping[Any, Entry]]
    ) -> list[Row]:
        """A row of estimates for each coefficient, over any row of standard errors or intervals."""
        rows: list[Row] = []
        for key, entry in chosen.items():
            label = entry.label(self._labels)
            found = [entries[key].numbers if key in entries else {} for entries in columns]
            pairs = zip(found, self._writers, strict=True)
            cells = [_cells(own, write, self._stars, self._level) for own, write in pairs]
            top, bottom = zip(*cells, strict=True)
            rows.append([Cell(label), *top])
            if any(cell.text for cell in bottom):
                rows.append([Cell(), *bottom])
            for name in (*self._shown, "p_value"):
                self._records.append([label, name, *(own.get(name, "") for own in found)])
        return rows

    def _fact_rows(
        self, facts: Sequence[Mapping[str, Any]], order: Callable[[str], int] | None = None
    ) -> list[Row]:
        """A row for each fact that any of the models has."""
        rows: list[Row] = []
        names = dict.fromkeys(name for own in facts for name in own if own[name] != "")
        for name in sorted(names, key=order) if order else names:
            label = self._labels.get(name, name)
            found = [own.get(name, "") for own in facts]
            rows.append([Cell(label), *map(_fact_cell, found, self._writers, strict=True)])
            self._records.append([label, "", *(v[0] if isinstance(v, tuple) else v for v in found)])
        return rows

    def to_csv(self, path: str | PathLike[str] | None = None) -> str | None:
        """A plain number in each cell, since a spreadsheet would read (0.1) as minus 0.1."""
        rows = ([inert(x) if x == x else "" for x in row] for row in (self._header, *self._records))
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        if path is None:
            return text.getvalue()
        with replacing(path) as file:
            file.write(text.getvalue().encode("utf-8-sig"))
        return None


def _headings(
    models: Sequence[Model], scales: Sequence[str | None], labels: Mapping[str, str]
) -> list[dict[str, str]]:
    """For each model, what stands above its coefficients."""
    return [
        {
            "Response": _response_label(model, labels),
            "Class": modelled_class(model),
            "Shown": (scale or "coefficient") if any(scales) else "",
        }
        for model, scale in zip(models, scales, strict=True)
    ]


def _response_label(model: Model, labels: Mapping[str, str]) -> str:
    name, short_name = model.data.response.name, model.data.response.short_name
    return labels.get(name, labels.get(short_name, short_name))


def _all_zero(keys: Iterable[Any], columns: Sequence[Mapping[Any, Entry]]) -> set[Any]:
    """The coefficients that every model has as exactly zero, as a lasso does."""
    used = {key for own in columns for key, entry in own.items() if entry.numbers["estimate"]}
    return set(keys) - used


def _footnote(stars: Mapping[str, float], level: float | None) -> str:
    note = (
        f"{100 * level:g}% intervals in brackets." if level else "Standard errors in parentheses."
    )
    key = ", ".join(f"{mark} p < {p:g}" for mark, p in stars.items())
    return f"{note}\n{key}".strip()


def _scales(models: Sequence[Model], exponentiate: Any) -> list[str | None]:
    """What each model's exponentiated coefficients are called, or None if they stay as they are."""
    names = list(map(ratio_name, models))
    if isinstance(exponentiate, str) or not isinstance(exponentiate, Sequence):
        check_flag("exponentiate", exponentiate)
        if exponentiate and not any(names):
            raise DataError(
                "no model here has a log or a logit link, so exp(coefficient) is no ratio. To show "
                "it anyway, give exponentiate= a list with True for each model."
            )
        return names if exponentiate else [None] * len(models)
    if len(exponentiate) != len(models):
        raise DataError("exponentiate takes True, False, or a list with one for each model.")
    return [
        (name or "exp(coefficient)") if own else None
        for name, own in zip(names, exponentiate, strict=True)
    ]


def _read_stars(stars: Any) -> dict[str, float]:
    """Each mark with its level, the strictest first."""
    stars = stars.tolist() if hasattr(stars, "tolist") else stars
    levels = _USUAL_STARS if stars is True else [stars] if isinstance(stars, float) else stars or ()
    values = levels.values() if isinstance(levels, Mapping) else levels
    if not (
        isinstance(values, Iterable)
        and all(isinstance(p, Real) and 0 < float(p) < 1 for p in values)
    ):
        raise DataError(f"stars takes False, or levels such as (0.1, 0.05, 0.01), not {stars!r}.")
    if not isinstance(levels, Mapping):
        levels = {"*" * count: p for count, p in enumerate(sorted(set(levels), reverse=True), 1)}
    return {str(mark): levels[mark] for mark in sorted(levels, key=levels.__getitem__)}


def _chosen(columns: Sequence[Mapping[Any, Entry]], keep: Names, omit: Names) -> dict[Any, Entry]:
    entries = dict[Any, Entry]()
    for key, entry in (pair for own in columns for pair in own.items()):
        entries.setdefault(key, entry._replace(aliases=set())).aliases.update(entry.aliases)

    def picked(names: Names, option: str) -> dict[Any, Entry]:
        found = dict[Any, Entry]()
        given: Any = names if is_list_like(names) else [] if names is None else [names]
        for name in (getattr(item, "pattern", None) or str(item) for item in given):
            own = {
                k: e
                for k, e in entries.items()
                if any(is_same_term(name, alias) for alias in e.aliases)
            }
            try:
                own = own or {k: e for k, e in entries.items() if re.search(name, e.name)}
            except re.error:
                own = {}
            if not own:
                advice = suggestion(name, [e.name for e in entries.values()], "rows")
                raise DataError(f"in {option}=, {name!r} matches no term or coefficient. {advice}")
            found |= own
        return found

    in_order = dict(sorted(entries.items(), key=lambda pair: pair[1].name != "(Intercept)"))
    kept, omitted = in_order if keep is None else picked(keep, "keep"), picked(omit, "omit")
    return {key: entry for key, entry in kept.items() if key not in omitted}


def _writer(values: Sequence[float], digits: int, is_ratio: bool) -> Callable[[float], str]:
    """The function that writes one column's numbers: all with an exponent, or none."""

    def power(value: float) -> int:
        return floor(log10(abs(float(f"{value:.{digits}g}"))))

    is_plain = all(power(value) in _PLAIN_POWERS for value in values if value and isfinite(value))

    def write(value: float) -> str:
        if not (value and isfinite(value)):
            return "NA" if isnan(value) else f"{value:zg}"
        decimals = max(digits - 1 - power(value), 0)
        if is_ratio and value != 1:  # 1.00 would hide a ratio of 1.0016
            decimals = max(decimals, min(digits - 2 - power(value - 1), digits + 3))
        return f"{value:.{decimals}f}" if is_plain else f"{value:.{digits - 1}e}"

    return write


def _cells(
    numbers: Mapping[str, float],
    write: Callable[[float], str],
    stars: Mapping[str, float],
    level: float | None,
) -> tuple[Cell, Cell]:
    if not numbers or isnan(numbers["estimate"]):
        return Cell("aliased" if numbers else ""), Cell()
    if numbers.get("is_separated"):
        return Cell("separated"), Cell()
    mark = next((mark for mark, p in stars.items() if numbers.get("p_value", 1) < p), "")
    top = Cell(write(numbers["estimate"]), True, mark)
    if "std_error" not in numbers:
        return top, Cell()
    if isnan(numbers["std_error"]):
        return top, Cell("(NA)")
    if level:
        return top, Cell(f"[{write(numbers['lower'])}, {write(numbers['upper'])}]")
    return top, Cell(f"({write(numbers['std_error'])})", True)


def _fact_cell(value: Any, write: Callable[[float], str]) -> Cell:
    if isinstance(value, str):
        return Cell(value)
    if isinstance(value, tuple):
        return Cell(f"{value[0]:.{value[1]}f}", True)
    return Cell(write(value) if isinstance(value, float) else f"{value:,}", True)
