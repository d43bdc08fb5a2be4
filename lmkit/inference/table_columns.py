"""What one model brings to a table: its coefficients, and the facts below them."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import product
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import HasLinearPredictor, HasPenalty
from lmkit.core.model import Model
from lmkit.design.design import Design
from lmkit.design.naming import coefficients_by_name
from lmkit.errors import DataError
from lmkit.formula.syntax import Call
from lmkit.models.mixed.components import correlation_table, variance_table
from lmkit.models.mixed.fit import LinearMixedFit, MixedFit
from lmkit.models.regression.fit import EstimatedFit

type Piece = tuple[str, str]  # a variable, and its level or column


def is_same_term(a: str, b: str) -> bool:
    return sorted(a.split(":")) == sorted(b.split(":"))


class Entry(NamedTuple):
    """One coefficient. `aliases` are the names that pick it, such as its term's."""

    name: str
    pieces: tuple[Piece, ...]
    of_class: str
    aliases: set[str]
    numbers: dict[str, float]

    def label(self, labels: Mapping[str, str]) -> str:
        for name in (name for name in labels if is_same_term(name, self.name)):
            return labels[name]
        own = []
        for name, end in self.pieces:
            # The variable as the formula has it, or the column that a factor is made from.
            bare = re.sub(r"^(?:as\.)?(?:factor|ordered)\((.*)\)$", r"\1", name).strip("`")
            new = labels.get(name, labels.get(bare))
            renamed = (f"{new}: {end}" if end else new) if new else name + end
            own.append(labels.get(name + end, renamed))
        if own == ["".join(piece) for piece in self.pieces]:
            return self.name
        joined = " \N{MULTIPLICATION SIGN} ".join(own)
        return f"{self.of_class}: {joined}" if self.of_class else joined


def entries_of(model: Model, level: float | None, exponentiate: bool) -> dict[Any, Entry]:
    """The coefficients, by a key that is the same in whichever order an interaction was written."""
    names, known, numbers = _estimates(model, level)
    if exponentiate:
        with np.errstate(over="ignore"):
            ratios = {
                n: np.exp(v) for n, v in numbers.items() if n in ("estimate", "lower", "upper")
            }
            numbers |= ratios | {"std_error": ratios["estimate"] * numbers["std_error"]}
    if np.isnan(numbers["std_error"]).all():
        numbers = {n: line for n, line in numbers.items() if n in ("estimate", "is_separated")}
    aliases = [{name} for name in names]
    for alias, places in known.items():
        for j in places:
            aliases[j].add(alias)
    pieces, classes = _pieces(model.data.design), model.data.classes
    entries, seen = {}, Counter[Any]()
    for j, name in enumerate(names):
        levels = classes.levels if classes and name not in pieces else ()
        of_class = next((x for x in levels if name.removeprefix(f"{x}:") in pieces), "")
        own = pieces.get(name[len(of_class) + bool(of_class) :], ((name, ""),))
        key = of_class, *sorted(map("".join, own))
        seen[key] += 1  # since names can repeat
        values = {column: float(line[j]) for column, line in numbers.items()}
        entries[key, seen[key]] = Entry(name, own, of_class, aliases[j], values)
    return entries


def _estimates(model: Model, level: float | None) -> tuple[list[str], Any, dict[str, Floats]]:
    fit, design = model.fit, model.data.design
    if isinstance(fit, EstimatedFit):
        own = fit.coefficients
        numbers = {
            "estimate": own.estimates,
            "std_error": own.shown_errors,
            "p_value": own.tests()[1],
        }
        if level and np.isfinite(own.shown_errors).any():
            numbers["lower"], numbers["upper"] = fit.training.bounds(None, level, None)
        if own.infinite is not None:
            numbers["estimate"] = np.where(
                own.infinite, np.copysign(np.inf, own.values), own.estimates
            )
            numbers["is_separated"] = own.infinite.astype(np.float64)
        return own.names, own.by_name(), numbers
    if not isinstance(fit, HasLinearPredictor):
        raise DataError(
            f"table needs models with coefficients, which {model.data.name} lacks. Use compare()."
        )
    scores = fit.linear_coefficients(model.data)
    names = [f"{k}:" * (len(scores) > 1) + name for k in scores for name in design.names]
    known = coefficients_by_name(design, len(scores))
    blank, values = np.full(len(names), nan), np.ravel([coef for _, coef in scores.values()])
    return names, known, {"estimate": values, "std_error": blank, "p_value": blank}


def _pieces(design: Design) -> dict[str, tuple[Piece, ...]]:
    found: dict[str, tuple[Piece, ...]] = {"(Intercept)": (("(Intercept)", ""),)}
    for term in design.terms:
        choices = ([(p.name, x[len(p.name) :]) for x in p.column_names(full)] for p, full in term)
        found |= {":".join(map("".join, own)): own for own in product(*choices)}
    return found


def ratio_name(model: Model) -> str | None:
    """What exp(coefficient) is called, such as "odds ratio", or None if it has no meaning."""
    if not isinstance(model.fit, EstimatedFit):
        return None
    left = model.data.design.formula.response
    is_log = (
        isinstance(left, Call) and left.function in ("log", "np.log") and len(left.children) == 1
    )
    is_log &= model.data.name in ("lm", "iv", "lmer")
    if name := model.fit.training.ratio_name:
        return name.replace("_", " ")
    return "ratio" if is_log else None


def variation_of(model: Model, labels: Mapping[str, str]) -> dict[str, float]:
    """The standard deviations and correlations of any random effects."""
    if not isinstance(fit := model.fit, MixedFit):
        return {}
    residual = fit.coefficients.dispersion if isinstance(fit, LinearMixedFit) else None
    table = variance_table(fit.components, residual).replace(dict(labels))
    spreads = table[["group", "term", "sd"]].to_numpy()
    found = {f"SD {term} | {group}" if term else "SD residual": sd for group, term, sd in spreads}
    pairs = correlation_table(fit.components).replace(dict(labels)).to_numpy()
    return found | {f"Correlation {a}, {b} | {group}": value for group, a, b, value in pairs}


def facts_of(model: Model, digits: int, labels: Mapping[str, str]) -> dict[str, Any]:
    """Text, counts, and for a rounded number its value and its decimals."""
    data, fit, design = model.data, model.fit, model.data.design
    facts: dict[str, Any] = {"n": data.sample_size}
    facts |= {
        f"Levels of {labels.get(f.name, f.name)}": len(f.levels) for f in design.grouping_factors
    }
    if design.absorbed:
        facts["Absorbed"] = ", ".join(labels.get(f.name, f.name) for f in design.absorbed)
    if not isinstance(fit, EstimatedFit):
        return facts | {"Model": data.name}
    training: Any = fit.training
    if data.name != "lm":
        facts["Model"] = training.kind
    if data.name in ("lm", "iv"):
        name = "R²" if design.formula.has_constant else "R² (uncentred)"
        facts[name] = training.r_squared, digits
        if design.absorbed:
            facts["Within R²"] = training.within_r_squared, digits
    if not isnan(aic := fit.comparable_likelihood().aic):
        facts["AIC"] = aic, 1
    facts |= _further_estimates(model, fit)
    if robust := fit.coefficients.robust:
        facts["Errors"] = " ".join(labels.get(word, word) for word in robust.kind.split(" "))
        if robust.n_clusters:
            facts["Clusters"] = ", ".join(f"{n:,}" for n in robust.n_clusters)
    elif np.isfinite(fit.coefficients.std_errors).any():
        facts["Errors"] = "classical"
    return facts


def _further_estimates(model: Model, fit: EstimatedFit) -> dict[str, Any]:
    """What some kinds of model have besides coefficients, which a reader needs to judge them."""
    options, facts = model.data.options, dict[str, Any]()
    training: Any = fit.training
    if penalty := options.get("penalty"):
        facts["Penalty"] = penalty.replace("_", " ")
    if isinstance(fit, HasPenalty):
        facts["Strength"] = float(fit.strength)
    if options.get("family") == "negative_binomial":
        facts["Theta"] = float(training.theta)
    elif model.data.name == "glm" and not penalty and fit.coefficients.dispersion != 1:
        facts["Dispersion"] = float(fit.coefficients.dispersion)
    if options.get("quadrature", 1) > 1:
        facts["Quadrature points"] = int(options["quadrature"])
    if model.data.name == "iv":
        facts["First-stage F"] = float(training.first_stage["statistic"].min()), 1
    return facts


def modelled_class(model: Model) -> str:
    """The class that a positive coefficient favours, in words."""
    if (classes := model.data.classes) is None:
        return ""
    if model.data.name == "ordinal":
        return "a higher one"
    has_baseline = model.data.name == "multinom" and not model.data.options["penalty"]
    if len(classes.levels) == 2 and model.data.name != "multinom":
        return classes.levels[1]
    return f"each against {classes.levels[0]}" if has_baseline else "each"
