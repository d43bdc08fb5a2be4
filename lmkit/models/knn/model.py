"""`knn`: its options, what it learns, and the model that users hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, HasQuickSubsets, Subset
from lmkit.core.data import TrainingData
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Block, Grid, Summary, wrapped
from lmkit.errors import DataError, check_choice, counted, listing, warn
from lmkit.models.knn.voting import Neighbours
from lmkit.models.nonparametric import NonparametricFit, refuse_interactions
from lmkit.notation import format_numbers

_AUTOMATIC_KS = (1, 3, 5, 7, 9, 11, 15, 21, 31, 51)


def knn(
    formula: str,
    data: Any,
    *,
    k: int | str | Sequence[int] = "auto",
    scale: bool = True,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> NearestNeighbours:
    """Predict from the `k` nearest rows, and from any that are as near as the k-th.

    A response that is a factor, or has two values, is a class. `k="auto"`, or a list, is chosen
    by leave-one-out. `scale` standardises each numeric column on these rows.

    >>> fit = lk.knn("Type ~ Weight + HP", lk.load("cars"), k=5)
    >>> fit.predict({"Weight": [2000], "HP": [70]}).item()
    'Small'
    """
    estimator = NeighboursEstimator(k, scale, priors, losses, subset)
    return NearestNeighbours(estimator, formula, data, env)


@dataclass(frozen=True)
class NeighboursEstimator(Estimator):
    name: ClassVar = "knn"
    needs: ClassVar = Needs("either", unseen_levels=True, columns=False)

    k: int | str | Sequence[int] = "auto"
    scale: bool = True
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    subset: Any = None

    def fit(self, data: TrainingData) -> NeighboursFit:
        check_choice("scale", self.scale, (True, False))
        refuse_interactions(data)
        kind = FixedNeighboursFit if isinstance(self.k, Integral) else NeighboursFit
        ks = _read_ks(self.k, data.nobs)
        if len(ks) > 1 and (distinct := data.without_copies()) is not data:
            ks = [self.fit(distinct).k]
        return kind(Neighbours(data, self.scale), ks)


def _read_ks(k: Any, n_rows: int) -> list[int]:
    if isinstance(k, str):
        check_choice("k", k, ("auto",))
        return [size for size in _AUTOMATIC_KS if size < max(n_rows, 2)]
    ks = list(k) if pd.api.types.is_list_like(k) else [k]
    if not (ks and all(isinstance(size, Integral) and int(size) > 0 for size in ks)):
        raise DataError(
            f"k must be 'auto', a whole number from 1 up, or a list of them, not {k!r}."
        )
    if max(ks) > n_rows - (len(set(ks)) > 1):
        leaving = ", leaving one out" * (len(set(ks)) > 1)
        raise DataError(
            f"k={max(ks)} is more than the {counted(n_rows, 'row')} can give{leaving}. Lower k."
        )
    return sorted({int(size) for size in ks})


@dataclass(frozen=True)
class NeighboursFit(NonparametricFit):
    """What it learns is its training rows, and which of the `ks` does best on them."""

    neighbours: Neighbours
    ks: list[int]

    @cached_property
    def scores_by_k(self) -> dict[str, Floats]:
        return self.neighbours.leave_one_out(self.ks)

    def __post_init__(self) -> None:
        _ = self.k  # chosen now, so that no later call has to wait for it

    @cached_property
    def k(self) -> int:
        if len(self.ks) == 1:
            return self.ks[0]
        losses = self.scores_by_k[self.neighbours.score_name]
        return self.ks[int(np.flatnonzero(losses <= losses.min() * (1 + 1e-9))[-1])]

    def predict(self, data: ModelData) -> Prediction:
        return self.neighbours.predict(data.frame, self.k)

    def to_store(self, data: TrainingData) -> Self:
        warn(
            f"k-NN predicts from its training rows, so the file holds {listing(data.terms)} and "
            f"{data.response.name} for {counted(data.nobs, 'row')}. Share it as you would the data."
        )
        return self

    def is_sound(self) -> bool:
        return all(0 < k <= self.neighbours.data.nobs for k in (self.k, *self.ks))

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        """A row for each k that was tried, with its leave-one-out score."""
        return pd.DataFrame(self.scores_by_k, pd.Index(self.ks, name="k"))

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        place = self.ks.index(self.k)
        return {
            "k": self.k,
            **{f"loo_{n}": values[place] for n, values in self.scores_by_k.items()},
        }

    def plot(self, data: TrainingData, kind: str = "k", *, ax: Any = None) -> Any:
        """The leave-one-out score against k. A k that was given is set among the usual choices."""
        from lmkit.display.score_plots import plot_tuning

        check_choice("kind", kind, ("k",))
        ks = self.ks if len(self.ks) > 1 else sorted({self.k, *_read_ks("auto", data.nobs)})
        scores = self.scores_by_k if ks == self.ks else self.neighbours.leave_one_out(ks)
        name = self.neighbours.score_name
        return plot_tuning(ks, scores[name], self.k, "k", f"{name} (leave-one-out)", ax)

    def summary(self, data: TrainingData) -> Summary:
        """How distance is measured, and the leave-one-out score of each k that was tried."""
        how = "chosen by leave-one-out" if len(self.ks) > 1 else "as given"
        units = "standardised" if data.options["scale"] else "unscaled"
        lines = [f"k = {self.k}, {how}. Distance on {counted(len(data.terms), units + ' term')}."]
        if classes := data.classes:
            lines += [classes.counts_sentence(data.nobs), *classes.priors_and_losses_notes()]
        cells = [format_numbers(values.tolist(), 3) for values in self.scores_by_k.values()]
        marks = ["<-" if k == self.k and len(self.ks) > 1 else "" for k in self.ks]
        body: list[Block] = [
            "\n".join(wrapped(line, later="  ") for line in lines),
            f"\nLeave-one-out, on {counted(data.nobs, 'row')}:",
            Grid([*self.scores_by_k, ""], [*cells, marks], [f"k = {k}" for k in self.ks]),
        ]
        constant = [text for text, own in self.neighbours.scales.items() if np.isinf(own).all()]
        notes = [f"Constant, and so of no effect: {listing(constant)}."] if constant else []
        return Summary(body, notes)


class FixedNeighboursFit(NeighboursFit, HasQuickSubsets):
    """With k given, any subset of the terms can predict without a refit."""

    def subset_predictions(
        self, data: ModelData, subsets: Sequence[Subset], with_probabilities: bool
    ) -> Sequence[Prediction]:
        return self.neighbours.predict_subsets(data.frame, self.k, subsets, with_probabilities)


class NearestNeighbours(Model):
    """A nearest-neighbour model, made by `knn`. Of two classes, it can also predict a "score".

    >>> lk.knn("Type ~ Weight", lk.load("cars"), k=[3, 5]).tidy().index.tolist()
    [3, 5]
    """

    fit: NeighboursFit

    @property
    def k(self) -> int:
        return self.fit.k
