"""A model to a file, and back. Its formula goes as text, and is parsed again."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lmkit.arrays import AnyArray
from lmkit.core.data import TrainingData
from lmkit.core.storage.archive import read_archive, reading, write_archive
from lmkit.core.storage.consistency import check_model
from lmkit.core.storage.redaction import Redactor, iter_nodes
from lmkit.core.storage.values import Decoder, Encoder
from lmkit.core.stored import StoredData, StoredResults, saved_results
from lmkit.design.environment import read_environment
from lmkit.design.row_options import column_or_values
from lmkit.design.splits import has_custom_splits
from lmkit.errors import DataError, listing
from lmkit.formula.syntax import Call, Name
from lmkit.formula.terms import Formula, RandomTerm, read_formula
from lmkit.version import __version__
from lmkit.writing import replacing


def save_model(model: Any, path: str | PathLike[str]) -> None:
    plain, data = model.final, model.data
    formula, env = data.design.formula, data.design.env
    results = saved_results(data) or StoredResults.of(model.summary(), plain.fit.statistics(data))
    fit, stored_data = plain.fit.to_store(data), StoredData.of(data, results)
    stored = object.__new__(type(plain))
    vars(stored).update(estimator=_without_arrays(plain.estimator, data), data=stored_data, fit=fit)
    nodes = (node for root in formula.computed for node in iter_nodes(root))
    names = {
        n.name if isinstance(n, Name) else n.function for n in nodes if isinstance(n, Name | Call)
    }
    redactor = Redactor(data)

    def swap(value: Any) -> Any:
        return stored_data if isinstance(value, TrainingData) else redactor.redact(value)

    encode = Encoder(lambda value: "env" if value is env else _key(value), swap)
    document = {
        "written_by": f"lmkit {__version__}",
        "formula": _formula_record(formula),
        "functions": [name for name in env if name in names and callable(env[name])],
        "constants": encode({n: v for n, v in env.items() if n in names and not callable(v)}),
        "model": encode(stored),
    }
    try:  # so that no file is written which will not open
        _decoded(document, encode.arrays, env)
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"the model cannot be saved, for the type of some labels ({error}). Convert them to "
            "text, or name their time zone as in 'Europe/Paris'."
        ) from None
    with replacing(path) as file:
        write_archive(file, document, encode.arrays)


def load_model(path: str | PathLike[str], *, env: Mapping[str, Any] | None = None) -> Any:
    """A model that `save` wrote. Nothing in the file is run, so `env` must give any functions.

    >>> lk.lm("Fuel ~ Weight", lk.load("cars")).save("fuel.lmkit")
    >>> lk.load_model("fuel.lmkit").predict({"Weight": [3000]}).round(2).item()
    4.34
    """
    if not isinstance(path, str | PathLike):
        raise DataError(f"load_model needs the path of a file, not a {type(path).__name__}.")
    with reading(path := Path(path).expanduser()):
        given = read_environment(env)
        model = _decoded(*read_archive(path), env)
        for name, saved in model.data.design.env.items():
            if not callable(saved) and repr(given.get(name, saved)) != repr(saved):
                raise DataError(f"env gives {name!r} another value than the fit had. Leave it out.")
        return model


def _decoded(
    document: dict[str, Any], arrays: list[AnyArray], env: Mapping[str, Any] | None
) -> Any:
    functions = {name: (env or {}).get(name) for name in document["functions"]}
    if lacking := [name for name, function in functions.items() if not callable(function)]:
        raise DataError(
            f"its formula calls {listing(lacking)}, and functions are never saved. In Python, "
            f"give load_model(path, env={{{lacking[0]!r}: ...}})."
        )
    decode, formula = Decoder(arrays), _read_formula(**document["formula"])
    parts = formula, formula.instruments, *formula.random, *(t.effects for t in formula.random)
    decode.outside = {key: part for part in parts if (key := _key(part))}
    decode.outside["env"] = decode(document["constants"]) | functions
    model = decode(document["model"])
    vars(model.data).update(options=vars(model.estimator), needs=model.estimator.needs)
    check_model(model)
    return model


def _without_arrays(estimator: Any, data: TrainingData) -> Any:
    """An option with a value for each row is left as its column's name, or else empty."""

    def emptied(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(emptied, value))
        if isinstance(value, pd.Series) and len(value):
            value = column_or_values(value, data.table)
        is_data = isinstance(value, pd.Series) or has_custom_splits(value)
        return pd.Series([], dtype=float) if is_data else value

    return replace(estimator, **{name: emptied(value) for name, value in vars(estimator).items()})


def _key(part: Any) -> str | None:
    """What a part of a formula expands to, so that one which now reads otherwise is refused."""
    if isinstance(part, RandomTerm):
        return part.text
    if not isinstance(part, Formula):
        return None
    variables = ", ".join(node.text for node in part.variables)
    ending = " with instruments" if part.instruments else ""
    return f"{part.right_side()} of {variables}{ending}"


def _formula_record(formula: Formula) -> dict[str, Any]:
    offset = formula.option_offset and formula.option_offset.children[0]
    return {
        "source": formula.source,
        "dot": [name for name in formula.dot if name in formula.columns],
        "has_instruments": bool(formula.instruments),
        "offset": offset and formula.full_text[offset.start : offset.end],
    }


def _read_formula(
    source: str, dot: list[str], has_instruments: bool, offset: str | None
) -> Formula:
    formula = read_formula(source, tuple(dot), has_instruments)
    return formula if offset is None else formula.with_option("offset", offset)
