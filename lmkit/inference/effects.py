"""How a model's average prediction moves with the data's columns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import AnySeries, Floats
from lmkit.core.contract import HasCoefficients, has_intervals
from lmkit.core.model import Model
from lmkit.display.document import WIDE_LINE, Block, Grid, Report, Summary, printable, wrapped
from lmkit.display.progress import progress
from lmkit.display.statistics import format_p_values, zapped
from lmkit.distributions import check_level_applies, critical_value
from lmkit.errors import DataError, check_choice, counted, refuse_option, suggestion
from lmkit.formula.syntax import names_in
from lmkit.inference.averages import Averages, Settings, columns_used
from lmkit.inference.comparisons import Comparer
from lmkit.notation import format_numbers
from lmkit.sources.columns import label
from lmkit.sources.table import GIVEN_OFFSET

_POINTS, _MOST_VALUES_DRAWN = 15, 20_000_000
_MOST_POINTS, _MOST_PAIRS_SHOWN = 5000, 45
_OWN_COLUMNS = (
    *("variable", "contrast", "class", "fit", "estimate", "std_error"),
    *("lower", "upper", "statistic", "p_value"),
)


def effects(
    model: Model,
    *variables: str,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    contrast: str | None = None,
    scale: str = "difference",
) -> Effects:
    """Set a column to each value of a grid, in every row of the fit, and average the predictions.

    With two columns, the grid has every pair. With none, `slopes` has every variable's average
    effect. `at` gives values for any column. The result prints, and has `table` and `plot()`. For
    a model with coefficients it has intervals, `slopes` and `pairs`. `contrast` compares levels
    "pairwise" or with the "baseline", and `scale` by their "difference" or their "ratio".

    >>> fit = lk.lm("Fuel ~ log(Weight) + Type", lk.load("cars"))
    >>> lk.effects(fit, "Weight", at={"Weight": [2000, 3000]}).table.fit.round(1).tolist()
    [3.3, 4.3]
    """
    if not isinstance(model, Model):
        raise DataError(f"effects needs a fitted model, not a {type(model).__name__}.")
    if not (all(isinstance(name, str) for name in variables) and isinstance(at, Mapping | None)):
        raise DataError("name each column alone, as in effects(model, 'x', 'g', at={'x': [1, 2]}).")
    check_choice("contrast", contrast, (None, "pairwise", "baseline"))
    check_choice("scale", scale, ("difference", "ratio"))
    critical_value(level, np.inf)
    model, used = model.final, columns_used(model.final, absorbed=False)
    at = {name: list(v) if pd.api.types.is_list_like(v) else [v] for name, v in (at or {}).items()}
    if len(variables) > 2 or len(set(variables)) < len(variables):
        raise DataError("name up to two different columns. Set any others with at=.")
    for name in (*variables, *at):
        if name not in used and name in columns_used(model):
            raise DataError(
                f"{name} is absorbed, so its effects have no standard errors. Make it a term."
            )
        if name not in used:
            raise DataError(
                f"the model does not use {name!r}. {suggestion(name, used, 'columns it uses')}"
            )
    if not (variables or (model.terms and used)):
        raise DataError("the model has no terms, and so no effects.")
    fit, averages = model.fit, Averages(model)
    check_level_applies(level, has_intervals(fit), "on a model that gives no intervals")
    if variables and not isinstance(fit, HasCoefficients):
        circumstance = "on named variables of a model with no coefficients"
        refuse_option(contrast, "contrast", circumstance)
        refuse_option(scale == "ratio", "scale", circumstance)
    has_levels = (averages.is_factor(x) or averages.is_indicator(x) for x in variables or used)
    refuse_option(contrast and not any(has_levels), "contrast", "where no factor is compared")
    comparer = Comparer(model, level, scale == "ratio")
    is_pairwise = (contrast or ("pairwise" if variables else "baseline")) == "pairwise"
    return (GridEffects if variables else Effects)(comparer, averages, variables, at, is_pairwise)


class Effects(Report):
    """`slopes`, which is also the `table`, has every variable's average effect."""

    def __init__(
        self,
        comparer: Comparer,
        averages: Averages,
        names: Sequence[str],
        at: dict[str, list[Any]],
        is_pairwise: bool,
    ) -> None:
        self._comparer, self._model, self._is_pairwise = comparer, comparer.model, is_pairwise
        self._averages, self._names, self._given = averages, list(names), set(at)
        self._grids = {name: at[name] if name in at else self._grid(name) for name in (*names, *at)}
        if not 0 < (size := prod(map(len, self._grids.values()))) <= _MOST_POINTS:
            raise DataError(f"the grid has {size:,} points. Give at= for 1 to {_MOST_POINTS:,}.")
        self.table = self._table()

    def _table(self) -> pd.DataFrame:
        return self._effects_of(
            [n for n in columns_used(self._model, absorbed=False) if n != GIVEN_OFFSET],
            at_own_values=True,
        )

    def _grid(self, name: str) -> list[Any]:
        averages, first = self._averages, self._names[0]
        if averages.has_few_values(name):
            return averages.levels(name)
        if name == first or averages.is_factor(first) or averages.is_indicator(first):
            return averages.across_range(name, _POINTS)
        return averages.percentiles(name)

    def _settings(self, without: str | None = None) -> list[Settings]:
        """Each point of the grid, leaving out one variable."""
        grids = {name: values for name, values in self._grids.items() if name != without}
        return [dict(zip(grids, point, strict=True)) for point in product(*grids.values())]

    def _renamed(self, settings: Settings) -> dict[str, Any]:
        """A variable named like one of our own columns gets an underscore."""
        classes = self._model.data.classes
        taken = {*_OWN_COLUMNS, *(classes.labels if classes else ())}
        return {name + "_" * (name in taken): value for name, value in settings.items()}

    @property
    def slopes(self) -> pd.DataFrame | None:
        """A slope, or for a factor or a 0/1 column a level less the baseline."""
        return self.table

    @property
    def pairs(self) -> pd.DataFrame | None:
        return None

    def _effects_of(self, names: Sequence[str], *, at_own_values: bool = False) -> pd.DataFrame:
        labels, vectors = [], []
        for name in progress(names, "averaging"):
            is_slope = not (self._averages.is_factor(name) or self._averages.is_indicator(name))
            for settings in self._settings(None if is_slope and at_own_values else name):
                found = self._slope(name, settings) if is_slope else self._changes(name, settings)
                labels += [
                    {"variable": name, "contrast": contrast, **self._renamed(settings)}
                    for contrast in found[0]
                ]
                vectors += list(found[1])
        table, stacked = pd.DataFrame(labels), np.array(vectors)
        if self._averages.has_std_errors:
            return pd.concat([self._by_class(table), self._comparer.tested(stacked)], axis=1)
        values = np.exp(stacked[..., 0]) if self._comparer.is_ratio else stacked[..., 0]
        values = values if self._classes_shown else values[:, -1]
        return self._by_class(table).assign(estimate=values.ravel())

    @property
    def _classes_shown(self) -> list[Any]:
        """The classes that get rows of their own. Of two, the second stands for both."""
        classes = self._model.data.classes
        return classes.labels.tolist() if classes and len(classes.levels) > 2 else []

    def _by_class(self, table: pd.DataFrame) -> pd.DataFrame:
        shown = self._classes_shown
        return table.merge(pd.DataFrame({"class": shown}), how="cross") if shown else table

    def _slope(self, name: str, settings: Settings) -> tuple[list[str], list[Floats]]:
        averages, is_ratio = self._averages, self._comparer.is_ratio
        slope = averages.slope(name, settings) if averages.is_smooth(name) else None
        if slope is None:
            return ["no slope"], [averages.at(settings) * np.nan]
        if is_ratio:
            return ["per unit"], [self._comparer.relative_slope(slope, averages.at(settings))]
        return ["slope"], [slope]

    def _changes(self, name: str, settings: Settings) -> tuple[list[str], Floats]:
        levels = self._averages.levels(name)
        if name in self._given:  # several levels are those to compare; one is for the other effects
            self._averages.at({**settings, name: self._grids[name][0]})  # refuses an unknown one
            levels = self._grids[name] if len(self._grids[name]) > 1 else levels
        if len(levels) < 2:
            return ["no slope"], self._averages.at(settings)[None] * np.nan
        vectors = np.array([self._averages.at({**settings, name: level}) for level in levels])
        is_pairwise = self._is_pairwise and len(levels) > 2
        baseline = None if is_pairwise else self._averages.baseline(name, levels)
        return self._comparer.contrasts(levels, vectors, baseline)

    @property
    def _quantity(self) -> str:
        classes, name = self._model.data.classes, self._model.data.response.short_name
        is_one = classes and len(classes.levels) == 2
        if classes and is_one and (self._averages.has_std_errors or not self._names):
            return f"probability that {name} is {classes.levels[1]}"
        return f"probability of each {name}" if classes else name

    def _title(self, what: str) -> str:
        n_rows, formula = self._averages.n_rows, self._model.data.design.formula
        rows = counted(n_rows, "row")
        if n_rows < self._model.nobs:
            rows = f"a sample of {rows}"
        columns = set(names_in(formula.offsets))
        if any(name in self._model.data.table for name in columns - self._grids.keys()):
            rows += ", each with its own offset"
        return wrapped(f"{what} {self._quantity}, over {rows}") + "\n"

    @cached_property
    def _shown(self) -> dict[str, pd.DataFrame]:
        """The tables that are printed, under their titles."""
        what = "Average ratios in" if self._comparer.is_ratio else "Average effects on"
        return {self._title(f"{what} the predicted"): self.table}

    @property
    def blocks(self) -> list[Block]:
        body = [block for title, table in self._shown.items() for block in (title, _grid_of(table))]
        return Summary(body, self._notes(*self._shown.values())).blocks

    def _notes(self, *tables: pd.DataFrame) -> list[str]:
        fit, found = self._model.fit, list[str]()
        for table in tables:
            has_slope = table["contrast"] != "no slope" if "contrast" in table else True
            if not np.all(has_slope):
                found.append(
                    "A prediction that moves in steps, or is infinitely steep, has no slope. "
                    "Name that variable to see it."
                )
            if not isinstance(fit, HasCoefficients):
                continue
            sloped = table["variable"][has_slope].unique() if "variable" in table else []
            found += [
                f"The slope in {name} leaves out its steps. Name it to see them."
                for name in sloped
                if self._averages.has_steps(name) and self._averages.is_smooth(name)
            ]
            is_known = table["fit" if "fit" in table else "estimate"].notna()
            if (~is_known & has_slope).any():
                found.append("NaN is not estimable: it rests on aliased coefficients.")
            if (is_known & table["std_error"].isna()).any():
                found.append(
                    robust.why_untestable("the rows with NaN")
                    if (robust := fit.coefficients.robust) and fit.coefficients.has_std_errors
                    else "There are no standard errors here. See the model's summary."
                )
        if not (self._names or self._averages.has_std_errors):
            found.append("A slope is measured across about one standard deviation.")
        return found

    def plot(self, *, ax: Any = None) -> Any:
        """Each effect, with its interval."""
        from lmkit.display.effect_plots import plot_estimates

        table, is_ratio = self.table, self._comparer.is_ratio
        keys = table.iloc[:, : list(table).index("estimate")]
        names = [", ".join(map(_short, row.dropna())) for _, row in keys.iterrows()]
        values = table.filter(["estimate", "lower", "upper"]).to_numpy().T
        title = f"Average {'ratio in' if is_ratio else 'effect on'} {self._quantity}"
        return plot_estimates(names, values, title, ax, is_ratio=is_ratio)


class GridEffects(Effects):
    """`table` has a row for each point of the grid.

    Its columns are the variables, and then `fit`, or the probability of each class. A model with
    coefficients has `fit`, `std_error`, `lower` and `upper`, and past two classes a row for each
    `class`.
    """

    points_drawn = 100

    def _table(self) -> pd.DataFrame:
        points = self._settings()
        self._vectors = np.array([self._averages.at(p) for p in progress(points, "averaging")])
        labels = pd.DataFrame(list(map(self._renamed, points)))
        labels = self._by_class(labels) if self._averages.has_std_errors else labels
        return pd.concat([labels, self._comparer.means(self._vectors)], axis=1)

    @cached_property
    def slopes(self) -> pd.DataFrame | None:
        """The average slope in the first numeric variable, at each value of any others.

        For a column of 0 and 1, it is the difference between those.
        """
        averages = self._averages
        numeric = [n for n in self._names if averages.is_smooth(n) or averages.is_indicator(n)]
        if not (numeric and self._averages.has_std_errors):
            return None
        table = self._effects_of(numeric[:1])
        return None if (table["contrast"] == "no slope").any() else table

    @property
    def _compared(self) -> str | None:
        """The first factor or, failing that, a column of 0 and 1, if it has levels to compare."""
        factors = [name for name in self._names if self._averages.is_factor(name)]
        indicators = [name for name in self._names if self._grids[name] == [0, 1]]
        name = next(iter(factors + indicators), None)
        return name if name and len(self._grids[name]) > 1 else None

    @cached_property
    def pairs(self) -> pd.DataFrame | None:
        """Differences or ratios between the first factor's levels, within each value of any others.

        P-values and intervals allow for their number: by Tukey's method, or against the baseline
        by Dunnett's.
        """
        if not (self._averages.has_std_errors and (name := self._compared)):
            return None
        levels, tables = self._grids[name], []
        baseline = None if self._is_pairwise else self._averages.baseline(name, levels)
        grid = self._vectors.reshape(*map(len, self._grids.values()), *self._vectors.shape[1:])
        grid = np.moveaxis(grid, list(self._grids).index(name), -2).reshape(
            -1, len(levels), grid.shape[-1]
        )
        points = self._by_class(pd.DataFrame(list(map(self._renamed, self._settings(name)))))
        for i, vectors in enumerate(grid):
            tables.append(self._comparer.family(levels, vectors, baseline))
            for place, other in enumerate(points, 1):
                tables[-1].insert(place, other, points[other].iloc[i])
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def _shown(self) -> dict[str, pd.DataFrame]:
        is_ratio, shown = self._comparer.is_ratio, {self._title("Average predicted"): self.table}
        compared = self._compared
        if self.slopes is not None:
            is_slope = not self._averages.is_indicator(name := self.slopes["variable"][0])
            compared = None if name == compared and not is_slope else compared  # shown as 1 - 0
            kind = "ratio" if is_ratio else "slope" if is_slope else "difference"
            shown[f"\nAverage {kind}:"] = self.slopes
        n_levels = len(self._grids[compared]) if compared else 0
        n_pairs = len(self.table) * ((n_levels - 1) / 2 if self._is_pairwise else 1)
        if compared and n_pairs <= _MOST_PAIRS_SHOWN and self.pairs is not None:
            method = f", by {'Tukey' if self._is_pairwise else 'Dunnett'}'s method" * (n_levels > 2)
            shown[f"\n{'Ratios' if is_ratio else 'Differences'}{method}:"] = self.pairs
        return shown

    def plot(self, *, ax: Any = None) -> Any:
        """The averages against one variable, with a line for each value of any others."""
        from lmkit.display.effect_plots import plot_effects

        averages = self._averages
        in_steps = [n for n in self._names if averages.is_factor(n) or averages.is_indicator(n)]
        across = next((name for name in self._names if name not in in_steps), self._names[0])
        x, settings = self._grids[across], self._settings(across)
        if not (across in in_steps or across in self._given):
            affordable = _MOST_VALUES_DRAWN // (averages.n_rows * len(settings))
            if averages.is_smooth(across) or not averages.has_few_values(across):
                x = averages.across_range(across, min(max(affordable, _POINTS), self.points_drawn))
        x = x if across in in_steps else sorted(x)
        varying = [name for name, grid in self._grids.items() if name != across and len(grid) > 1]
        lines = {}
        for others in progress(settings, "averaging"):
            found = self._comparer.means(np.array([averages.at({**others, across: v}) for v in x]))
            for name, values in self._curves(found).items():
                parts = [_short(others[n]) for n in varying] + ([name] if name else [])
                lines[", ".join(parts)] = values
        key = ", ".join(varying) or self._model.data.response.short_name
        x = list(map(label, x)) if across in in_steps else x
        return plot_effects(x, lines, (across, f"Average {self._quantity}", key), ax)

    def _curves(self, found: pd.DataFrame) -> dict[str, Floats]:
        """The averages and any bounds of each curve, by its class, or under "" if it has none."""
        if not self._averages.has_std_errors:
            columns = list(found)[1:] if len(found.columns) == 2 else list(found)
            return {"" if c == "fit" else label(c): found[c].to_numpy()[None] for c in columns}
        names = list(map(label, self._classes_shown)) or [""]
        values = found[["fit", "lower", "upper"]]
        return {name: values[k :: len(names)].to_numpy().T for k, name in enumerate(names)}


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else label(value)


def _grid_of(table: pd.DataFrame) -> Grid:
    def cells(name: Any, values: AnySeries) -> list[str]:
        if name == "p_value":
            return format_p_values(values.tolist(), 3)
        if values.dtype.kind != "f":
            return ["" if pd.isna(value) else printable(label(value)) for value in values]
        if "variable" in table and table["variable"].nunique() > 1:  # each has its own unit
            return [format_numbers([value], 4)[0] for value in values]
        return format_numbers(zapped(values.tolist()), 4)

    columns = [cells(name, values) for name, values in table.items()]
    headers = [printable(label(name)) for name in table.columns]
    return Grid(headers, columns, [""] * len(table), width=WIDE_LINE)
