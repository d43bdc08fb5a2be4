"""A model's predictions for a file, in batches, beside the columns that are carried through."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import pandas as pd
import pyarrow as pa

import lmkit as lk
from lmkit.cli.inputs import Inputs
from lmkit.core.model import classified
from lmkit.errors import counted, held_warnings, listing, warn
from lmkit.sources.table import Table


def predict_file(
    fit: lk.Model, inputs: Inputs, name: str, keep: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Return batches with a row for each record. The first is computed now, to raise any error."""
    batches = _Predictor(fit, list(dict.fromkeys(keep))).iter_batches(inputs, name)
    return chain([next(batches)], batches)


class _Predictor:
    """Counts the rows that have no prediction, by cause."""

    def __init__(self, fit: lk.Model, keep: list[str]) -> None:
        self._fit, self._keep = fit, keep
        self._row_count = self._blank_count = 0
        self._causes = Counter[str]()

    def iter_batches(self, inputs: Inputs, name: str) -> Iterator[pd.DataFrame]:
        from lmkit.sources.files.parquet import Parquet
        from lmkit.sources.files.stream import Stream

        design = self._fit.data.design
        columns = design.formula.predictor_columns
        text_columns = [n for n, form in design.memory.columns.items() if form.kind == "text"]
        for table in inputs.iter_tables(name, columns, text_columns):
            for column in self._keep:
                table.require(column)
            if not (isinstance(table, Parquet) and table.n_rows):
                yield self._predict_table(table)
                continue
            types = {n: table.files.stored_type(n) for n in self._keep if n in table.names}
            # The types that pandas would change, and not in the same way for each batch.
            dtypes = {
                n: pd.ArrowDtype(t)
                for n, t in types.items()
                if pa.types.is_decimal(t) or pa.types.is_date(t)
            }
            for batch in Stream(table.files).map(self._predict_table, [*columns, *self._keep]):
                yield batch.astype(dtypes)
        if self._blank_count:
            causes = (f"{cause} ({counted(n, 'row')})" for cause, n in self._causes.most_common())
            warn(
                f"no prediction for {self._blank_count:,} of {counted(self._row_count, 'row')}: "
                f"{listing(causes, 20)}."
            )

    def _predict_table(self, table: Table) -> pd.DataFrame:
        """Return the prediction, and for classes their probabilities."""
        fit, columns = self._fit, {name: table.as_written(name) for name in self._keep}
        if fit.data.classes:
            classes, probabilities = classified(fit.fit, fit.data.new_rows(table))
            predictions = pd.concat([classes, probabilities.add_prefix("prob_")], axis=1)
        else:
            predictions = fit.predict(table).to_frame()
        self._count_blanks(table, int(predictions.iloc[:, 0].isna().sum()))
        for label, values in predictions.items():
            name = str(label)
            while name in columns:
                name += "_"
            columns[name] = values.array
        index = table.index
        if index.name in columns:
            index = pd.RangeIndex(len(index))
        elif table.lines is not None and not self._keep and isinstance(index, pd.RangeIndex):
            index = pd.Index(table.lines, name="line")
        return pd.DataFrame(columns, index)

    def _count_blanks(self, table: Table, blank_count: int) -> None:
        self._row_count += table.n_rows
        self._blank_count += blank_count
        if not blank_count:
            return
        with held_warnings():  # the prediction gave them
            frame = self._fit.data.design.frame(table)
        for name, count in frame.missing_counts.items():
            self._causes[f"{name} is {'missing' if name in table else 'undefined'}"] += count
        if other_count := blank_count - (table.n_rows - frame.n_rows):
            is_absorbed = bool(self._fit.data.design.absorbed)
            cause = "the fit dropped the absorbed level" if is_absorbed else "the mean is undefined"
            self._causes[cause] += other_count
