"""The path that a search took, as tables, as text and as a plot."""

from typing import Any, NamedTuple

import pandas as pd

from lmkit.display.document import Block, Grid
from lmkit.validation.scorers import Measure
from lmkit.validation.search import Move, Step

_MOST_SHOWN = 20
_FORMATS = {"AIC": ".2f", "BIC": ".2f", "accuracy": ".4f", "auc": ".4f"}


class SearchPath(NamedTuple):
    first: Move
    steps: list[Step]
    best: Move
    measure: Measure

    @property
    def points(self) -> list[Move]:
        return [self.first, *(step.taken for step in self.steps if step.taken)]

    def table(self, steps: list[list[Move]]) -> pd.DataFrame:
        rows = [
            (number, move.term, self.measure.shown(move.loss), move.action, len(move.terms))
            for number, moves in enumerate(steps, 1)
            for move in moves
        ]
        return pd.DataFrame(rows, columns=["step", "term", "score", "action", "n_terms"])

    def blocks(self) -> list[Block]:
        """Each step's candidates, and then the path."""
        blocks, points, score = list[Block](), self.points, self.measure.score
        for number, step in enumerate(self.steps, 1):
            moves, hidden = step.candidates[:_MOST_SHOWN], len(step.candidates) - _MOST_SHOWN
            blocks.append(f"\nStep {number}{'' if step.taken else ', where nothing helps'}:")
            blocks.append(Grid([score], [self._cells(moves)], list(map(_name, moves))))
            if hidden > 0:
                blocks.append(f"and {hidden:,} more, in .candidates")
        sizes = [str(len(point.terms)) for point in points]
        marks = ["<-" if point is self.best else "" for point in points]
        path = Grid(
            ["terms", score, ""], [sizes, self._cells(points), marks], list(map(_name, points))
        )
        return [*blocks, "\nPath:", path]

    def _cells(self, moves: list[Move]) -> list[str]:
        spec = _FORMATS.get(self.measure.score, "#.5g")
        return [format(self.measure.shown(move.loss), spec) for move in moves]

    def plot(self, ax: Any) -> Any:
        from lmkit.display.score_plots import plot_path

        points, shown = self.points, self.measure.shown
        candidates = [[shown(move.loss) for move in step.candidates] for step in self.steps]
        scores, names = [shown(point.loss) for point in points], list(map(_name, points))
        return plot_path(scores, names, candidates, points.index(self.best), self.measure.score, ax)


def _name(move: Move) -> str:
    return {"add": "+ ", "drop": "- ", "start": "start", "subset": ""}[move.action] + move.term
