"""Reading the rows that a model is asked to predict."""

from collections.abc import Mapping
from typing import Any

from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData
from lmkit.design.frame import Frame
from lmkit.design.grouping import new_groups_note
from lmkit.design.ranges import Ranges, warn_of_extrapolation
from lmkit.errors import counted, listing, warn
from lmkit.sources.table import Table


class RowReader(ModelData):
    """Puts other rows under a model's design, and warns of those that it cannot predict well.

    `TrainingData` learns the attributes below.
    """

    needs: Needs
    options: dict[str, Any]
    table: Table
    ranges: Ranges
    level_counts: Mapping[str, Mapping[str, float]]

    def on(self, frame: Frame) -> ModelData:
        """The rows of a frame, as a fit's `predict` takes them."""
        if frame is vars(self).get("frame"):
            return self
        return ModelData(self.design, self.response, frame)

    def own_rows(self, table: Table) -> ModelData:
        """The rows of the training table, or of a partition of it, that can be predicted."""
        if table is self.table and self.frame.rows is None and self.design.uses_groups:
            return self
        frame = self.design.frame(table, inside=self.design.inside(table, self.options))
        return self.on(frame if self.needs.unseen_levels else self.design.without_unseen(frame))

    def new_rows(self, table: Table) -> ModelData:
        """The rows of new data that can be predicted."""
        frame = self.design.frame(table)
        if frame.n_without_cause:
            culprits = [name for name in frame.missing_counts if name not in frame.table]
            warn(
                f"{listing(culprits)} has no value for {counted(frame.n_without_cause, 'row')}, "
                "whose predictions are missing. Are they outside its breaks or levels?"
            )
        if (usable := self.design.without_dropped(frame)) is not frame:
            warn(
                f"there is no prediction for {counted(frame.n_rows - usable.n_rows, 'row')} in "
                "absorbed levels that the fit dropped, or that a saved model does not know. See "
                "summary()."
            )
        factors = self.design.grouping_factors if self.design.uses_groups else []
        if note := new_groups_note(factors, usable):
            warn(note)
        self.warn_of_extrapolation(usable)
        return self.on(usable)

    def warn_of_extrapolation(self, frame: Frame) -> None:
        warn_of_extrapolation(self.ranges, self.design.formula, frame)

    def with_seen_levels(self, frame: Frame) -> tuple[Frame, dict[str, int]]:
        """The frame with unseen levels replaced by the commonest, and their count by factor."""
        if self.needs.unseen_levels:
            return frame, {}
        return self.design.with_seen_levels(frame, self.level_counts)
