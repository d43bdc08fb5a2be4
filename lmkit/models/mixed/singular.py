"""Naming a variance of zero or a correlation of one, and the simpler formula to try."""

from collections.abc import Sequence
from dataclasses import replace

from lmkit.core.data import TrainingData
from lmkit.errors import listing
from lmkit.models.mixed.components import Component


def singular_notes(data: TrainingData, components: Sequence[Component]) -> list[str]:
    if not (singular := [c for c in components if c.is_singular]):
        return []
    formula, simpler = data.design.formula, {c.columns.term.text: _simpler(c) for c in singular}
    texts = [text for term in formula.random for text in simpler.get(term.text, [term.text])]
    advice = repr(replace(formula, random_texts=tuple(dict.fromkeys(texts))).written())
    if not texts:
        advice += f", by {data.name.removesuffix('er')}"
    return [
        f"the fit is singular: {listing(map(_fault, singular))}. It stands, but the data supports "
        f"no more than a simpler model. Try {advice}."
    ]


def _fault(component: Component) -> str:
    names, group = component.columns.names, component.columns.group
    if not component.rank:
        return f"the variance of {listing(names)} in {group} is zero"
    if len(names) == 2:
        return f"the correlation of {listing(names)} in {group} is {component.correlations[0, 1]:g}"
    return (
        f"the {len(names)} effects of {component.columns.term.text} are perfectly correlated, and "
        f"vary in only {component.rank} direction{'s' * (component.rank > 1)}"
    )


def _simpler(component: Component) -> list[str]:
    term, group = component.columns.term, component.columns.group
    if not component.rank:
        return []
    design = component.columns.design.columns
    found = [f"(1 | {group})"]
    for label, variables in zip(term.effects.labels, design.terms, strict=True):
        factors = "".join(f":{p.text}" for p, _ in variables if p.levels)
        numbers = ":".join(p.text for p, _ in variables if not p.levels)
        if not (numbers and factors):
            found.append(f"(1 | {group}{factors})" if factors else f"(0 + {label} | {group})")
    if all(not p.levels for p in design.predictors.values()):
        return (
            [term.text.replace(" | ", " || ")]
            if len(design.names) == len(found) - (not term.effects.intercept)
            else found[:1]
        )
    return found
