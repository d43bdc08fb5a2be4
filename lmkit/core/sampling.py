"""How a model's rows were sampled. Standard errors, folds, the bootstrap and checks read it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, Ints
from lmkit.design.frame import Frame
from lmkit.design.grouping import get_grouping_column, row_groups
from lmkit.design.row_options import option_name
from lmkit.design.values import parse_number
from lmkit.errors import DataError, listing
from lmkit.lazy import total
from lmkit.sources.columns import Factor, Groups, fingerprints

type WeightType = Literal["precision", "frequency", "sampling"]
type ClusterSource = Literal["cluster", "unit", "absorbed", "random"]


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """The options that an estimator with robust standard errors has besides `cluster`."""

    lags: int | None = None
    time: Any = None
    unit: Any = None
    weight_type: str | None = None
    strata: Any = None
    population_size: Any = None


class SamplingFactor(NamedTuple):
    """A partition of the rows, by the combined values of some variables of the frame."""

    name: str
    variables: tuple[str, ...]
    column: str | None = None  # of the table, if one column holds it

    @classmethod
    def from_option(cls, variable: str, option: Any) -> SamplingFactor:
        return cls(option_name(option), (variable,), option if isinstance(option, str) else None)

    def read(self, frame: Frame) -> Groups:
        """Return each row's group. Some labels may have no rows."""
        return row_groups(frame, self.variables)

    def encode(self, frame: Frame) -> Ints:
        """Number the groups that have rows, from 0 up."""
        return np.unique(self.read(frame).codes, return_inverse=True)[1]

    def hash_rows(self, frame: Frame) -> AnyArray:
        """Return 64 bits for each row's group, which are the same in every partition."""
        return fingerprints([get_grouping_column(frame, v) for v in self.variables], frame.n_rows)

    def count_levels(self, frame: Frame) -> int:
        return len(total(collect_labels, self.read, frame, merge=pd.Index.union))


def collect_labels(read: Any, *arguments: Any) -> Any:
    """Return the labels that occur in the groups `read(*arguments)`."""
    groups: Groups = read(*arguments)
    return groups.labels[groups.sums(None, np.flatnonzero(groups.codes >= 0)) > 0]


@dataclass(frozen=True)
class SamplingDesign:
    """Which rows are independent of each other, and what their weights mean."""

    vcov: str = "classical"  # as the option, or the default "clustered" or "linearized"
    lags: int | None = None
    clusters: tuple[SamplingFactor, ...] = ()  # rows are independent if they share none of these
    cluster_source: ClusterSource | None = None
    is_ordered: bool = False  # by `time`, or else by row
    time: SamplingFactor | None = None
    unit: SamplingFactor | None = None
    strata: SamplingFactor | None = None
    weight_type: WeightType = "precision"
    is_repeated: bool = False  # frequencies were declared, so the sample size is their sum
    has_trials: bool = False  # the response counts independent outcomes
    # The clusters of the standard errors, where `vcov` uses any.
    error_clusters: tuple[SamplingFactor, ...] = ()

    @property
    def is_survey(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def has_replication_weights(self) -> bool:
        """Whether a weight counts the observations that a row stands for, and is no precision."""
        return self.is_repeated or self.is_survey

    @property
    def has_structure(self) -> bool:
        """Whether the rows are anything but a simple random sample."""
        return bool(self.clusters) or self.is_ordered or self.is_survey

    @property
    def is_robust(self) -> bool:
        return self.vcov != "classical"

    @property
    def is_serial(self) -> bool:
        """Whether the standard errors allow for autocorrelation by a kernel."""
        return self.vcov in ("HAC", "DK")

    @property
    def has_dependent_errors(self) -> bool:
        """Whether the standard errors allow for correlation between rows."""
        return bool(self.error_clusters) or self.is_serial

    @property
    def fold_clusters(self) -> tuple[SamplingFactor, ...]:
        """An absorbed level needs training rows for its effect, so folds do not hold it out."""
        return () if self.cluster_source == "absorbed" else self.clusters

    @property
    def has_individuals(self) -> bool:
        """Whether a row stands for several observations that are independent of each other."""
        # Robust errors treat an undeclared count as one observation, as R's sandwich does.
        is_count = self.weight_type == "frequency" and not self.is_robust
        return is_count or self.is_repeated or self.has_trials

    def rank_periods(self, frame: Frame) -> Ints:
        """Return each row's rank among the distinct times, or else its position in its unit."""
        if self.time is not None:
            return rank_times(frame.variable(self.time.variables[0]), self.time.name)
        if self.unit is None:
            return np.arange(frame.n_rows)
        codes = self.unit.read(frame).codes
        return np.asarray(pd.Series(codes).groupby(codes).cumcount(), np.intp)


def rank_times(values: Any, name: str) -> Ints:
    if isinstance(values, Factor) and values.kind == "ordered":
        values = values.codes
    elif isinstance(values, Factor):
        values = values.with_levels(_sort_time_labels(values.present(), name)).codes
    return np.unique(values, return_inverse=True)[1]


def _sort_time_labels(labels: list[str], name: str) -> list[str]:
    if None not in (numbers := [parse_number(text) for text in labels]):
        return [text for _, text in sorted(zip(numbers, labels, strict=True))]
    # Fixed-width text that starts with the year, such as 2021-03-04 or 2021Q1, sorts by time.
    patterns = {re.sub(r"\d", "0", text) for text in labels}
    if len(patterns) == 1 and re.match(r"\D*0000\D", patterns.pop()):
        return sorted(labels)
    raise DataError(
        f"time={name!r} is text with no known order: {listing(map(repr, labels), 3)}. Convert it "
        "to numbers, dates or an ordered Categorical."
    )


def sort_by_level_count(factors: Sequence[SamplingFactor], frame: Frame) -> list[SamplingFactor]:
    """Put the coarsest factor first, whatever order they were written in."""
    if len(factors) < 2:
        return list(factors)
    return sorted(factors, key=lambda factor: (factor.count_levels(frame), factor.name))


def has_survey_options(options: Mapping[str, Any]) -> bool:
    return options.get("strata") is not None or options.get("population_size") is not None


def get_declared_weight_type(options: Mapping[str, Any]) -> WeightType | None:
    return options.get("weight_type") or ("sampling" if has_survey_options(options) else None)
