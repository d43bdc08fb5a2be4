"""Any rows as a model sees them, and what it predicts for them."""

from functools import cached_property
from typing import NamedTuple

from lmkit.arrays import AnyArray, Floats
from lmkit.core.response import Response
from lmkit.design.absorbed import stacked_codes
from lmkit.design.classes import Classes
from lmkit.design.design import Design
from lmkit.design.frame import Frame
from lmkit.lazy import each
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.within import Absorbed


class Prediction(NamedTuple):
    """A number or a class's code for each row, and for classes the log of each probability.

    >>> lk.Prediction([1.5, 2.0]).log_probs is None
    True
    """

    values: AnyArray
    log_probs: Floats | None = None


class ModelData:
    """Some rows, under a model's design. On partitions, whatever has a value for each is lazy.

    >>> lk.lm("y ~ g", {"y": [1, 2, 4], "g": ["a", "b", "b"]}).data.x.tolist()
    [[1.0, 0.0], [1.0, 1.0], [1.0, 1.0]]
    """

    frame: Frame

    def __init__(self, design: Design, response: Response, frame: Frame) -> None:
        self.design, self.response, self.frame = design, response, frame

    @cached_property
    def matrix(self) -> Matrix:
        """The design matrix, whose dummies are never built."""
        return self.design.matrix(self.frame)

    @cached_property
    def absorbed(self) -> Absorbed | None:
        """The rows' levels of any absorbed factors."""
        if not (factors := self.design.absorbed):
            return None
        return Absorbed(each(stacked_codes, factors, self.frame), [len(f.levels) for f in factors])

    @property
    def x(self) -> Floats:
        """The design matrix as a plain array. Do not write to it."""
        return self.matrix.dense().T

    @property
    def y(self) -> Floats:
        """The response: numbers, or the codes of the classes."""
        return each(self.response.values, self.frame)

    @property
    def offset(self) -> Floats | None:
        return self.design.offset(self.frame)

    @property
    def classes(self) -> Classes | None:
        return self.response.classes

    def classify(self, log_odds: Floats) -> Prediction:
        """From a column for each class of log probabilities, known up to a constant a row."""
        assert self.classes is not None
        return Prediction(*self.classes.decide(log_odds))
