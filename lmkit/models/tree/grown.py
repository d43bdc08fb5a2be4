"""A tree as it was grown, with its subtrees, and one of them as it is pruned."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, FloatSeries, Ints
from lmkit.core.data import TrainingData
from lmkit.core.rows import Prediction
from lmkit.design.frame import Frame
from lmkit.display.progress import progress
from lmkit.errors import DataError, refuse_option
from lmkit.models.tree.cart import pruning
from lmkit.models.tree.cart.growing import WORTH_THREADS, Limits, Sample, grow
from lmkit.models.tree.cart.nodes import Nodes
from lmkit.models.tree.variables import Variables
from lmkit.threads import in_threads
from lmkit.validation.folds import Splitter

_BLOCK_CELLS = 2**19


def _repeat_rows(data: TrainingData) -> TrainingData:
    """Under frequency weights, the limits on sizes count observations, and folds split them."""
    return data.repeat_rows(may_group=True) if data.is_divisible else data


class GrownTree:
    """The largest tree, pruned only at `least_cp`. It is cross-validated when first needed."""

    def __init__(self, data: TrainingData, limits: Limits, least_cp: float) -> None:
        self.classes, self.limits = data.classes, limits
        is_original, data = data.parent is None, _repeat_rows(data)
        self.variables = Variables.learned(data.design, data.frame)
        cv = data.options["cv"]
        self.has_folds = data.nobs > 1 and not (isinstance(cv, Integral) and cv == 0)
        is_random = cv is None or (isinstance(cv, Integral) and cv != 0)
        refuse_option(data.options["seed"] != 0 and not is_random, "seed", "without random folds")
        if cv is not None and self.has_folds and is_original:
            Splitter([data], cv).draw(data.options["seed"])  # refuses bad ones
        nodes = grow(
            self._sample(data), np.array([0, data.nobs]), limits, lambda risk: least_cp * risk
        )
        price = least_cp * nodes.risks[0]
        values = pruning.complexities(nodes.lefts, nodes.risks, price)
        # As in rpart, a root that is not worth splitting shows the cp at which it would be.
        self.least_cp = (
            min(least_cp, max(values[0], 0) / nodes.risks[0]) if nodes.lefts[0] else least_cp
        )
        self.nodes, self.complexities = pruning.pruned(nodes, values, price)
        self.variables.settle_cuts(self.nodes.rules)
        self.root_risk = float(self.nodes.risks[0]) or 1.0
        self.held_out_errors: Floats | None = None

    def is_sound(self) -> bool:
        count = len(self.nodes.lefts)
        width = len(self.classes.levels) if self.classes else 2
        shapes = self.complexities.shape, self.nodes.sums.shape
        variables = self.nodes.rules["variable"][self.nodes.rules["worth"] != 0]
        is_known = np.isin(variables, range(len(self.variables))).all()
        return bool(is_known) and shapes == ((count,), (count, width))

    @property
    def costs(self) -> Floats | None:
        return self.classes.costs if self.classes else None

    @property
    def gain_scale(self) -> float:
        """Gains count rows, so the losses are scaled to leave the total weight as it was."""
        if (classes := self.classes) is None:
            return 1.0
        channels = 2 if len(classes.levels) == 2 else 1  # the search needs only one of the two
        return channels / float(classes.shares @ classes.costs)

    def _sample(self, data: TrainingData) -> Sample:
        frame = data.counted_frame
        # Copies, for an array that cannot be written to would need its own compiled code.
        weights = None if data.weights is None else np.array(data.weights[data.counted])
        x, y = self.variables.values(frame), np.array(data.response.values(frame))
        return Sample(x, self.variables.n_levels, y, weights, self.costs)

    @cached_property
    def sequence(self) -> tuple[Floats, Any, Floats]:
        """Each subtree's price, count of splits and risk."""
        return pruning.sequence(self.nodes, self.complexities, self.least_cp * self.root_risk)

    def errors(self, data: TrainingData) -> Floats:
        """Each subtree's cross-validated error, and its standard error."""
        if self.held_out_errors is None:
            self.held_out_errors = (
                self._cross_validated(data) if self.has_folds else np.zeros((2, 1))
            )
        return self.held_out_errors

    def _cross_validated(self, data: TrainingData) -> Floats:
        data = _repeat_rows(data)
        tests, training = Splitter([data], data.options["cv"]).list_splits(data.options["seed"])
        sample, locate = self._sample(data), data.counted_rows.searchsorted
        folds, training = list(map(locate, tests)), training and list(map(locate, training))
        step, prices = max(WORTH_THREADS // sample.x.size, 1), self.sequence[0]
        prices = prices if len(prices) > 1 else np.array([np.inf])  # the root needs no growing
        sums, squares = totals = np.zeros((2, len(prices)))
        for i in progress(range(0, len(folds), step), "cross-validating"):
            some = folds[i : i + step], training and training[i : i + step]
            totals += pruning.held_out_losses(sample, *some, self.limits, prices, self.root_risk)
        weight = data.nobs if sample.weights is None else sample.weights.sum()
        held_out = np.concatenate(folds)
        totals *= weight / (
            len(held_out) if sample.weights is None else sample.weights[held_out].sum()
        )
        # Weights count as if their mean were one, so that their unit cannot choose the tree.
        return np.array(
            [sums, np.sqrt((squares * weight - sums**2).clip(0) / min(len(held_out), data.nobs))]
        )

    def best_cp(self, data: TrainingData) -> float:
        """The cp of the smallest subtree within a standard error of the best."""
        if not self.has_folds and data.nobs > 1:
            raise DataError("cp='auto' needs cross-validation. Leave cv=0 out.")
        errors, std_errors = self.errors(data)
        near_best = errors <= errors.min() + std_errors[errors.argmin()] + 1e-12
        return float(self.sequence[0][near_best.argmax()] / self.root_risk)


@dataclass(frozen=True)
class Subtree:
    grown: GrownTree
    cp: float

    @cached_property
    def _pruned(self) -> tuple[Nodes, Floats]:
        grown = self.grown
        if self.cp == grown.least_cp:
            return grown.nodes, grown.complexities
        return pruning.pruned(grown.nodes, grown.complexities, self.cp * grown.root_risk)

    @property
    def nodes(self) -> Nodes:
        return self._pruned[0]

    @property
    def cp_by_node(self) -> Floats:
        return self._pruned[1] / self.grown.root_risk

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes.lefts) + 1) // 2

    @cached_property
    def by_node(self) -> Prediction:
        values = pruning.verdicts(self.nodes, self.grown.costs)
        if (classes := self.grown.classes) is None:
            return Prediction(values)
        with np.errstate(divide="ignore"):
            return Prediction(values, classes.decide(np.log(self.nodes.sums))[1])

    def ends(self, frame: Frame) -> Ints:
        """The node at which each row ends, a block at a time, so that the data is never copied."""
        nodes, variables, ends = self.nodes, self.grown.variables, np.zeros(frame.n_rows, np.intp)
        step = max(_BLOCK_CELLS // (len(variables) + 1), 1000)

        def descend(start: int) -> None:
            rows = slice(start, start + step)
            nodes.descend(variables.values(frame, rows), ends[rows])

        in_threads(descend, range(0, frame.n_rows, step))
        return ends

    def cp_table(self, data: TrainingData) -> pd.DataFrame:
        (prices, counts, risks), scale = self.grown.sequence, self.grown.root_risk
        columns = {"cp": prices / scale, "n_split": counts, "rel_error": risks / scale}
        if self.grown.has_folds:
            columns |= dict(zip(("x_error", "x_std"), self.grown.errors(data), strict=True))
        table = pd.DataFrame(columns)
        if data.options["cp"] != "auto" and len(table) > 1:
            table = table[counts < self.n_leaves]
            table.loc[len(table) - 1, "cp"] = self.cp
        return table

    def importance(self) -> FloatSeries:
        rules, names = self.nodes.rules[self.nodes.lefts > 0], self.grown.variables.names
        shares = rules["adjusted"] * (rules["worth"] > 0)
        shares[:, 0] = 1
        gains = (rules["worth"][:, :1] * shares).ravel() * self.grown.gain_scale
        totals = np.bincount(rules["variable"].ravel(), gains, len(names))
        found = pd.Series(totals, names, name="importance", dtype=np.float64)
        return found[found > 0].sort_values(ascending=False, kind="stable")
