"""`tree`: classification and regression trees, with rpart's defaults and rpart's numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lmkit.arrays import FloatSeries
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Summary
from lmkit.errors import DataError, check_choice, warn
from lmkit.models.nonparametric import NonparametricFit, refuse_interactions
from lmkit.models.tree.cart.growing import Limits
from lmkit.models.tree.grown import GrownTree, Subtree
from lmkit.models.tree.summary import drawn_nodes, node_table, summarise, surrogate_table

_DEEPEST = 60  # a node's number doubles at each level


def tree(
    formula: str,
    data: Any,
    *,
    cp: float | str = 0.01,
    min_split: int = 20,
    min_leaf: int = 7,
    max_depth: int = 30,
    weights: Any = None,
    weight_type: str | None = None,
    subset: Any = None,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    cv: Any = None,
    seed: int = 0,
    env: Mapping[str, Any] | None = None,
) -> Tree:
    """Split the rows again and again, while that saves `cp` of the root's loss for each split.

    A response that is a factor, or has two values, is a class. Rows with missing predictors
    are kept. `cp="auto"` takes the smallest tree within a standard error of the best in
    cross-validation. `cv` gives the folds of that and of the cp table: ten by default, 0 for none.

    >>> fit = lk.tree("Type ~ Weight + Reliability", lk.load("cars"))
    >>> fit.predict({"Weight": [2000], "Reliability": [None]}).item()
    'Small'
    """
    limits = min_split, min_leaf, max_depth
    estimator = TreeEstimator(cp, *limits, weights, priors, losses, cv, seed, subset, weight_type)
    return Tree(estimator, formula, data, env)


@dataclass(frozen=True)
class TreeEstimator(Estimator):
    name: ClassVar = "tree"
    needs: ClassVar = Needs(
        "either", missing_values=True, unseen_levels=True, columns=False, infers_frequencies=False
    )

    cp: float | str = 0.01
    min_split: int = 20
    min_leaf: int = 7
    max_depth: int = 30
    weights: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    cv: Any = None
    seed: int = 0
    subset: Any = None
    weight_type: str | None = None

    def fit(self, data: TrainingData) -> TreeFit:
        cp, limits = _read_cp(self.cp), self._limits()
        refuse_interactions(data)
        grown = GrownTree(data, limits, cp or 0.0)
        return TreeFit(Subtree(grown, grown.best_cp(data) if cp is None else cp))

    def _limits(self) -> Limits:
        values = [getattr(self, name) for name in Limits._fields]
        ranges = (1, None), (1, None), (0, _DEEPEST)
        for name, value, (least, most) in zip(Limits._fields, values, ranges, strict=True):
            if not (isinstance(value, Integral) and least <= int(value) <= (most or np.inf)):
                end = f"to {most}" if most else "up"
                raise DataError(f"{name} must be a whole number from {least} {end}, not {value!r}.")
        return Limits(*(min(int(value), 2**40) for value in values))


def _read_cp(cp: Any) -> float | None:
    """None stands for "auto"."""
    if isinstance(cp, str) and cp == "auto":
        return None
    if not (isinstance(cp, Real) and 0 <= float(cp) < np.inf):
        raise DataError(f"cp must be 'auto' or a number from 0 up, not {cp!r}.")
    return float(cp)


@dataclass(frozen=True)
class TreeFit(NonparametricFit):
    tree: Subtree

    def predict(self, data: ModelData) -> Prediction:
        ends = self.tree.ends(data.frame)
        values, log_probs = self.tree.by_node
        return Prediction(values[ends], None if log_probs is None else log_probs.take(ends, axis=0))

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        return node_table(self.tree)

    def summary(self, data: TrainingData) -> Summary:
        return summarise(self.tree, data)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        tree = self.tree
        _, counts, risks = tree.grown.sequence
        error = risks[counts < tree.n_leaves][-1] / tree.grown.root_risk
        return {"cp": tree.cp, "n_leaves": tree.n_leaves, "rel_error": error}

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        return super().by_row(data) | {"node": self.tree.nodes.numbers[self.tree.ends(data.frame)]}

    def plot(self, data: TrainingData, kind: str = "tree", *, ax: Any = None) -> Any:
        from lmkit.models.tree import plots

        check_choice("kind", kind, ("tree", "cp", "importance"))
        tree = shown = self.tree
        if kind == "cp":
            return plots.plot_subtrees(tree.cp_table(data), tree.n_leaves, ax)
        if kind == "importance":
            return plots.plot_importance(tree.importance(), ax)
        prices, counts, _ = tree.grown.sequence
        title = data.response.name
        if tree.n_leaves > plots.MOST_LEAVES:
            shown = Subtree(
                tree.grown, prices[counts < plots.MOST_LEAVES][-1] / tree.grown.root_risk
            )
            title += f": pruned to {shown.n_leaves} of its {tree.n_leaves:,} leaves"
        return plots.plot_tree(drawn_nodes(shown), title, ax)


class Tree(Model):
    """A tree, made by `tree`.

    `tidy` has a row a node, depth first, and the children of node k are 2k and 2k + 1. `plot` draws
    the "tree", its errors against "cp", or the variables' "importance".

    >>> lk.tree("Fuel ~ Weight + Type", lk.load("cars")).cp_table.n_split.tolist()
    [0, 1, 2, 3, 4]
    """

    fit: TreeFit

    @property
    def cp(self) -> float:
        """The complexity at which it is pruned."""
        return self.fit.tree.cp

    @property
    def n_leaves(self) -> int:
        """How many groups the tree parts the rows into."""
        return self.fit.tree.n_leaves

    @property
    def cp_table(self) -> pd.DataFrame:
        """The subtrees, from the root alone: `cp`, `n_split`, `rel_error`, `x_error`, `x_std`.

        The errors are shares of the root's. The last two are cross-validated when first asked for.
        """
        return self.fit.tree.cp_table(self.data)

    @property
    def importance(self) -> FloatSeries:
        """What each variable's splits gain, with a share of those it is a surrogate for."""
        return self.fit.tree.importance()

    @property
    def surrogates(self) -> pd.DataFrame:
        """For each split node, the rules that send a row left if it lacks the split's value."""
        return surrogate_table(self.fit.tree.nodes, self.fit.tree.grown.variables)

    def prune(self, cp: float | str) -> Self:
        """The subtree at a larger `cp`, or at "auto", with no refit.

        >>> fit = lk.tree("Fuel ~ Weight + Type", lk.load("cars"))
        >>> fit.n_leaves, fit.prune(0.1).n_leaves
        (5, 3)
        """
        value = _read_cp(cp)
        if value is not None and value < self.cp * (1 - 1e-9):
            warn(f"pruning cannot add splits. For cp={cp:g}, refit with update(cp={cp:g}).")
            return self
        data = self.data.replace(options=self.data.options | {"cp": cp}, results=None)
        grown = self.fit.tree.grown
        smaller = Subtree(grown, grown.best_cp(data) if value is None else value)
        is_smaller = smaller.n_leaves <= self.n_leaves
        return self.of(self.estimator, data, TreeFit(smaller)) if is_smaller else self
