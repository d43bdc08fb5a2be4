"""How each variable of a term is coded as columns.

R's coding rule says, for each factor in each term, whether it gets contrasts or a column for
every level. It gets contrasts when the rest of the term lies within an earlier term, or is
empty, since the dropped column is then there already. So `a + a:b` has every level of `a`
times the contrasts of `b`. With no intercept, the first factor of all gets every level.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.design.contrasts import contrast_matrix, contrast_suffixes
from lmkit.design.values import Contrast
from lmkit.formula.terms import Formula

_TREATMENT = Contrast("treatment")


class Predictor(NamedTuple):
    """What was learned about one variable. A number has no `levels`."""

    text: str
    name: str  # how its columns' names begin
    suffixes: tuple[str, ...] = ("",)  # of a numeric variable's columns
    levels: tuple[str, ...] = ()
    contrast: Contrast = _TREATMENT
    precision: float = EPSILON

    def column_names(self, in_full: bool) -> list[str]:
        if not self.levels:
            return [self.name + suffix for suffix in self.suffixes]
        ends = self.levels if in_full else contrast_suffixes(self.contrast, self.levels, self.name)
        return [self.name + end for end in ends]

    def width(self, in_full: bool) -> int:
        if not self.levels:
            return len(self.suffixes)
        return len(self.levels) if in_full else self.contrast.count or len(self.levels) - 1

    def coding(self, in_full: bool) -> Floats:
        return np.eye(len(self.levels)) if in_full else contrast_matrix(self.contrast, self.levels)


type CodedTerm = list[tuple[Predictor, bool]]  # each variable, and whether it has all its levels


def apply_coding_rule(formula: Formula, predictors: dict[int, Predictor]) -> list[CodedTerm]:
    earlier = defaultdict[int, set[int]](set)  # the terms so far that hold each variable
    needs_full = not formula.has_constant
    coded = []
    for position, term in enumerate(formula.terms):
        line: CodedTerm = []
        for i in term:
            in_full = False
            if predictors[i].levels:
                rest = [earlier[k] for k in term if k != i]
                is_new = bool(rest) and not set.intersection(*rest)
                in_full, needs_full = needs_full or is_new, False
            line.append((predictors[i], in_full))
        coded.append(line)
        for i in term:
            earlier[i].add(position)
    return coded
