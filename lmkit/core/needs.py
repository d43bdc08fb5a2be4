"""What a kind of model takes, and what it answers to a formula that is meant for another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from lmkit.arrays import Floats
from lmkit.core.response import Response
from lmkit.errors import FormulaError
from lmkit.formula.algebra import Expansion
from lmkit.formula.syntax import Call, Name
from lmkit.formula.terms import Formula
from lmkit.sources.partitions.base import Partitions
from lmkit.sources.table import Table

SHRINKING = ("lasso", "ridge", "elastic_net")


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of its data.

    Its `response` is a "number", a "class", "either" (a class if it is a factor or has two
    values), or a function that learns a `Response` from the training data.

    >>> lk.Needs(response="class").partitions
    False
    """

    response: Literal["number", "class", "either"] | Callable[[Any], Response] = "number"
    missing_values: bool = False  # whether it can use a row that lacks a predictor
    unseen_levels: bool = False  # whether it can predict for a level that it was not fitted to
    partitions: bool = False  # whether it is written with `each` and `total`
    range_check: bool = False  # whether to warn of new values far outside the training range
    offsets: bool = False  # whether it uses `data.offset`
    absorbs: bool = False  # whether it takes factors after a bar
    instruments: bool = False
    random_terms: bool = False
    columns: bool = True  # whether it builds the design's columns, of which there can be too many
    wide: bool = False  # whether its cost is linear in the columns, as it is under a penalty
    infers_frequencies: bool = True  # whether whole weights on a class response are counts
    # For absorbing: whether each row's response is above its lower bound, and below its upper one.
    inside_bounds: Callable[[Any], Floats | None] | None = None

    def takes_wide(self, options: Mapping[str, Any]) -> bool:
        return self.wide or options.get("penalty") in SHRINKING


def check_parts(formula: Formula, table: Table, name: str, needs: Needs, family: Any) -> None:
    """Refuse the parts of a formula that this model has no use for."""
    mixed = _with_strata_as_random(formula, table)
    if mixed or (formula.random and not needs.random_terms):
        text = mixed or formula.source.strip()
        call = f"lmer({text!r}, data)"
        if family not in (None, "gaussian"):
            own = str(family).removeprefix("quasi").replace("negative_binomial", "poisson")
            call = f"glmer({text!r}, data, family={own!r})"
            call = call if own in ("binomial", "poisson") else "lmer, on the log of the response"
        raise FormulaError(f"{name} takes no {'Error()' if mixed else 'random terms'}. Use {call}.")
    if needs.random_terms and not formula.random:
        advice = "Put it in parentheses" if formula.absorbed else "Add one"
        raise FormulaError(f"{name} needs a random term. {advice}, as in 'y ~ x + (1 | group)'.")
    if (formula.absorbed and not needs.absorbs) or (formula.instruments and not needs.instruments):
        advice = "For instruments, use iv." if formula.instruments else "Add the factors with '+'."
        raise FormulaError(f"{name} takes nothing of that kind after '|'. {advice}")


def _with_strata_as_random(formula: Formula, table: Table) -> str | None:
    """The formula with an intercept for each stratum of `aov`'s Error(), if it has one."""
    errors = [v for v in formula.variables if isinstance(v, Call) and v.function == "Error"]
    if not (errors and len(errors[0].children) == 1):
        return None
    inner = errors[0].children[0]
    found = Expansion(formula.source, inner)
    strata = [[found.variables[i] for i in term] for term in found.terms]

    def is_residual(nodes: list[Any]) -> bool:
        """A stratum with one row in each cell is the residual one."""
        names = [node.name for node in nodes if isinstance(node, Name) and node.name in table]
        if len(names) < len(nodes) or isinstance(table, Partitions):
            return False
        return not table.to_pandas().duplicated(names).any()

    groups = [":".join(node.text for node in nodes) for nodes in strata if not is_residual(nodes)]
    if len(groups) == len(strata) and inner.text == "/".join(v.text for v in found.variables):
        groups = [inner.text]
    labels = [label for label in formula.labels if errors[0].text not in label]
    random = (*formula.random_texts, *(f"(1 | {group})" for group in groups))
    return replace(formula, random_texts=random).written(labels)
