"""What stands in for the training rows in a model that was saved."""

from typing import Any, NamedTuple, NoReturn, Self

import pandas as pd

from lmkit.core.data import TrainingData
from lmkit.core.sampling import SamplingDesign, get_declared_weight_type
from lmkit.display.document import Grid, Summary
from lmkit.errors import DataError


def refuse_without_rows() -> NoReturn:
    raise DataError(
        "this needs the training rows, which a saved model does not hold. Call update(data=...) "
        "with them first."
    )


class WithoutRows:
    """In place of anything that is made of the training rows."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # which pickle and copy look for
            raise AttributeError(name)
        refuse_without_rows()


class StoredData(TrainingData):
    """A saved model's data: what is needed to read new rows, and no training rows."""

    has_rows, only, kept, parent = False, None, None, None
    cluster: Any = None
    results: StoredResults | None  # none for a tree that has been pruned since

    @classmethod
    def of(cls, data: TrainingData, results: StoredResults) -> Self:
        stored, cluster = object.__new__(cls), data.cluster
        learned = "name", "response", "design", "ranges", "column_means"
        vars(stored).update({name: getattr(data, name) for name in learned})
        stored.level_counts = {
            name: {level: count for level, count in counts.items() if count}
            for name, counts in data.level_counts.items()
        }
        stored.nobs, stored.results = data.sample_size, results
        stored.counts = data.counts._replace(levels=None, ranges={})
        stored.cluster = cluster if isinstance(cluster, str | None) else pd.Series([], dtype=float)
        return stored

    @property
    def sampling(self) -> SamplingDesign:  # type: ignore[override]
        weight_type = get_declared_weight_type(self.options) or "precision"
        return SamplingDesign(weight_type=weight_type, is_repeated=weight_type == "frequency")

    @property
    def sample_size(self) -> int:
        return self.nobs

    @property
    def table(self) -> NoReturn:  # type: ignore[override]
        refuse_without_rows()

    def without_rows(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class StoredResults(NamedTuple):
    """The summary and the statistics, which are saved because computing them needs the rows."""

    summary: Summary
    statistics: dict[str, Any]

    @classmethod
    def of(cls, summary: Summary, statistics: dict[str, Any]) -> StoredResults:
        body = [
            "(those of single rows are not saved)" if isinstance(b, Grid) and b.is_of_rows else b
            for b in summary.body
        ]
        return cls(Summary(body, summary.remarks), statistics)


def saved_results(data: TrainingData) -> StoredResults | None:
    return data.results if isinstance(data, StoredData) else None
