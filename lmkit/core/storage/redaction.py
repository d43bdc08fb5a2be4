"""Keeping out of a saved model the levels that its fit did not use."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from lmkit.core.data import TrainingData
from lmkit.design.absorbed import AbsorbedFactor
from lmkit.design.evaluator import Memory
from lmkit.design.frame import Frame
from lmkit.design.grouping import GroupingFactor
from lmkit.formula.syntax import Call, Literal, Node, names_in
from lmkit.lazy import total
from lmkit.sources.columns import Factor, label


class Redactor:
    """Replaces the records of a design by copies that name only the levels in use."""

    def __init__(self, data: TrainingData) -> None:
        self._data, self._copies = data, dict[int, Any]()
        self._nodes = [node for root in data.design.formula.modelled for node in iter_nodes(root)]

    def redact(self, value: Any) -> Any:
        if not isinstance(value, Memory | AbsorbedFactor | GroupingFactor):
            return value
        if id(value) not in self._copies:  # records that are shared must stay so
            self._copies[id(value)] = (
                self._redact_memory(value) if isinstance(value, Memory) else _redact_factor(value)
            )
        return self._copies[id(value)]

    def _redact_memory(self, memory: Memory) -> Memory:
        """Keep what predictions need. Each predictor has its own levels, in their order."""
        env, texts = self._data.design.env, {node.text for node in self._nodes}
        calls = (node for node in self._nodes if isinstance(node, Call) and node.function in env)
        passed, read = set(names_in(calls)), set(names_in(self._nodes))
        redacted = Memory()
        redacted.estimated = memory.estimated
        # A function in env gets a Categorical, and may use the positions of its categories.
        redacted.columns = {
            name: form if name in passed else form._replace(levels=())
            for name, form in memory.columns.items()
            if name in read
        }
        findings = {key: value for key, value in memory.findings.items() if key[0] in texts}
        redacted.findings = {key: self._redact_levels(value) for key, value in findings.items()}
        return redacted

    def _redact_levels(self, finding: Any) -> Any:
        """In a finding that lists levels, put None for each unused one, to keep the positions."""
        if not (self._data.has_rows and isinstance(finding, list | tuple | dict)):
            return finding
        if not all(isinstance(level, str) for level in finding):
            return finding
        if isinstance(finding, dict):
            return {level: code for level, code in finding.items() if not self._is_unused(level)}
        return [None if self._is_unused(level) else level for level in finding]

    def _is_unused(self, level: str) -> bool:
        declared, used = self._levels
        return level in declared and level not in used

    @cached_property
    def _levels(self) -> tuple[set[str], set[str]]:
        names = list(dict.fromkeys(names_in(self._nodes)))
        declared, used = total(_collect_levels, self._data.frame, names, merge=_merge_sets)
        literals = (node.value for node in self._nodes if isinstance(node, Literal))
        return declared, used | set(map(label, literals))


def iter_nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from iter_nodes(child)


def _collect_levels(frame: Frame, names: list[str]) -> tuple[set[str], set[str]]:
    """Return the levels of these columns, and those that the frame's rows have."""
    columns = (frame.table.column(name) for name in names if name in frame.table)
    factors = [column for column in columns if isinstance(column, Factor)]
    in_frame = (factor._replace(codes=factor.codes[frame.positions]) for factor in factors)
    declared = {level for factor in factors for level in factor.levels}
    return declared, {level for factor in in_frame for level in factor.present()}


def _merge_sets(a: tuple[set[str], ...], b: tuple[set[str], ...]) -> tuple[set[str], ...]:
    return tuple(map(set.union, a, b, strict=True))


def _redact_factor(factor: AbsorbedFactor | GroupingFactor) -> AbsorbedFactor | GroupingFactor:
    levels = factor.levels
    levels = levels.remove_unused_levels() if isinstance(levels, pd.MultiIndex) else levels
    if isinstance(factor, AbsorbedFactor):
        dropped = None if factor.has_dropped_levels else pd.Index([], dtype=float)
        return replace(factor, levels=levels, dropped=dropped)
    used = (set(levels.get_level_values(i)) for i in range(len(factor.orders)))
    orders = tuple(
        tuple(filter(used_levels.__contains__, order))
        for used_levels, order in zip(used, factor.orders, strict=True)
    )
    return replace(factor, levels=levels, orders=orders)
