"""What commands write: JSON, predictions and plots, and never over an input."""

import json
from collections.abc import Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import IO, Any

import click
import numpy as np
import pandas as pd

from lmkit.arrays import AnySeries
from lmkit.display.markup import inert
from lmkit.writing import PARQUET, has_row_labels, replacing, write_parquet

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")


def check_outputs(given: Mapping[str, Any], inputs: Iterable[str | None]) -> None:
    """Refuse output names that cannot be written or are inputs, before any work is done."""
    plot, output, report = given.get("plot"), given.get("output"), given.get("report")
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"--report needs a name that ends in .html, not {report}.")
    if plot and Path(plot).suffix.lower() not in _PICTURES:
        raise click.UsageError(f"--plot needs a name that ends in .png, .pdf or .svg, not {plot}.")
    if output and not (PARQUET.search(output) or Path(output).suffix.lower() in _SEPARATORS):
        raise click.UsageError(
            f"--output needs a name that ends in .csv, .tsv or .parquet, not {output}."
        )
    sources = [Path(name).expanduser().resolve() for name in inputs if name]
    names = [name for name in (plot, output, report, given.get("save")) if name]
    paths = [Path(name).expanduser().resolve() for name in names]
    for name, path in zip(names, paths, strict=True):
        if not path.parent.is_dir():
            raise click.UsageError(f"there is no folder {path.parent} to write {name} in.")
        if path.is_dir():
            raise click.UsageError(f"{name} is a folder. Give the name of a file.")
        for source in filter(Path.exists, sources):
            if path.is_relative_to(source) or (path.exists() and path.samefile(source)):
                raise click.UsageError(f"writing {name} would change an input. Give another name.")
    if len(set(paths)) < len(paths):
        raise click.UsageError("two outputs name one file. Give each its own.")


def save_plot(result: Any, name: str) -> None:
    import matplotlib

    matplotlib.use("Agg")
    with replacing(name) as file:
        result.plot().figure.savefig(file, format=Path(name).suffix[1:].lower(), dpi=150)


def save_predictions(batches: Iterable[pd.DataFrame], name: str) -> None:
    with replacing(name) as file:
        if PARQUET.search(name):
            write_parquet(batches, file)
        else:
            write_csv(batches, file, _SEPARATORS[Path(name).suffix.lower()])


def write_csv(batches: Iterable[pd.DataFrame], file: IO[Any], separator: str = ",") -> None:
    """Row labels are written only if the file had some."""
    for i, frame in enumerate(batches):
        labels = has_row_labels(frame)
        frame = frame.rename(columns=inert, index=inert if labels else None)
        index_names = [inert("" if name is None else str(name)) for name in frame.index.names]
        frame = frame.apply(_inert_column)
        frame.to_csv(
            file,
            sep=separator,
            header=not i,
            index=labels,
            index_label=index_names,
            lineterminator="\n",
        )


def _inert_column(column: AnySeries) -> AnySeries:
    is_safe = column.dtype == "str" and not column.str.contains(r"^(?:\s|[-=+@])").any()
    return column if is_safe or column.dtype.kind in "fiub" else column.map(inert)


def print_json(value: Any) -> None:
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are null."""
    if isinstance(value, pd.DataFrame):
        value = (value.reset_index() if any(value.index.names) else value).to_dict("records")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if isinstance(value, str | int) else None if pd.isna(value) else str(value)
