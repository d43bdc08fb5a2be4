"""A model's estimates as plain sentences, which speak of association and never of cause."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, isnan, log10
from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.model import Model
from lmkit.errors import listing
from lmkit.formula.syntax import Name
from lmkit.inference.averages import Averages
from lmkit.inference.comparisons import Comparer
from lmkit.inference.effects import Effects
from lmkit.inference.table_columns import entries_of
from lmkit.sources.columns import label

LEVEL = 0.95
MOST_SENTENCES = 30
_MOST_AVERAGED = 50_000


class ChosenEffects(Effects):
    """The average effects of some variables, over a sample if the rows are many."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self._chosen, self.averages = names, Averages(model, _MOST_AVERAGED)
        super().__init__(Comparer(model, LEVEL, False), self.averages, (), {}, False)

    def _table(self) -> pd.DataFrame:
        return self._effects_of(self._chosen, at_own_values=True)

    def sentences(self) -> list[str]:
        found, idle = list[str](), list[str]()
        for name, rows in self.table.groupby("variable", sort=False):
            if (rows["estimate"] == 0).all():
                idle.append(str(name))
            else:
                found += map(self._sentence, rows.to_dict("records"))
        if idle:
            found.append(f"The average prediction does not move with {listing(idle, 12)}.")
        return found

    def _sentence(self, row: dict[Any, Any]) -> str:
        name, contrast, fit = row["variable"], row["contrast"], self._model.fit
        if contrast == "no slope":
            return f"The prediction moves with {name} in steps, which its picture shows."
        if isnan(row["estimate"]):
            part = name if contrast == "slope" else f"{name} ({contrast})"
            return f"The data cannot tell the part of {part} from that of the others."
        quantity, scale, unit = self._quantity, 1.0, ""
        if self._model.data.classes or getattr(fit, "predicts_probabilities", False):
            scale, unit = 100, " percentage points"
            if "class" in row:
                response = self._model.data.response.short_name
                quantity = f"probability that {response} is {label(row['class'])}"
            quantity = f"the {quantity}" if self._model.data.classes else "the share of successes"
        if contrast == "slope":
            size, step = self._step(name)
            start, end, scale = f"Where {name} is {step}", "", scale * size
        else:
            first, second = self._levels(name, contrast)
            start, end = f"Where {name} is {first}", f" than where it is {second}"
        estimate, lower, upper = (
            row.get(n, np.nan) * scale for n in ("estimate", "lower", "upper")
        )
        change = f"{_change(estimate, unit)}{end}{_bounds(lower, upper, _change)}"
        sentence = f"{start}, {quantity} is on average {change}"
        if self._is_uneven(name, contrast):
            sentence += " That differs from row to row: see its picture."
        return sentence

    def _step(self, name: str) -> tuple[float, str]:
        """One unit, or a power of ten if a unit is far beyond the data, where no slope holds."""
        values = self.averages.data[name]
        if values.dtype.kind in "Mm":
            return 1.0, "one day later"
        if (spread := 2 * float(values.std())) >= 1:
            return 1.0, "one unit higher"
        size = 10.0 ** floor(log10(spread))
        return size, f"{np.format_float_positional(size, 1, False, False, '-')} higher"

    def _is_uneven(self, name: str, contrast: str) -> bool:
        """Whether it is in an interaction, or is a number within a function."""
        formula = self._model.data.design.formula
        terms = [[formula.variables[i] for i in term] for term in formula.terms]
        own = [nodes for nodes in terms if any(x.name == name for n in nodes for x in n.names())]
        return any(
            len(nodes) > 1 or (contrast == "slope" and not isinstance(nodes[0], Name))
            for nodes in own
        )

    def _levels(self, name: str, contrast: str) -> tuple[str, str]:
        levels = self.averages.levels(name)
        baseline = label(levels[self.averages.baseline(name, levels)])
        return contrast.removesuffix(f" - {baseline}"), baseline


def coefficient_sentences(model: Model) -> list[str]:
    """A sentence for each coefficient that is not zero or aliased, in place of average effects."""
    entries = entries_of(model, LEVEL, False).values()
    return [
        f"The coefficient of {entry.name} is {_number(own['estimate'])}"
        + _bounds(own.get("lower", np.nan), own.get("upper", np.nan), _number)
        for entry in entries
        if entry.name != "(Intercept)" and abs((own := entry.numbers)["estimate"]) > 0
    ]


def _bounds(lower: float, upper: float, write: Callable[[float], str]) -> str:
    if isnan(lower) or isnan(upper):
        return "."
    doubt = " The data do not settle the direction." if lower <= 0 <= upper else ""
    return f" ({LEVEL:.0%} interval: {write(lower)} to {write(upper)}).{doubt}"


def _change(value: float, unit: str = "") -> str:
    return (
        f"{_number(abs(value))}{unit} {'lower' if value < 0 else 'higher'}"
        if value
        else "no higher"
    )


def _number(value: float) -> str:
    """To three significant digits, with no exponent."""
    if not (rounded := float(f"{value:.3g}")) or not isfinite(rounded):
        return f"{rounded:zg}"
    return f"{rounded:,.{max(2 - floor(log10(abs(rounded))), 0)}f}"
