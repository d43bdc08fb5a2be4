"""The Python that fits a model again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.model import Model
from lmkit.core.notes import options_given
from lmkit.validation.select import Selection


def call_of(model: Model) -> str:
    plain = model.whole if isinstance(model, Selection) else model
    estimator, options = plain.estimator, options_given(plain.estimator)
    function = "from_sklearn" if "estimator" in options else estimator.name
    used = [name for name in plain.data.design.env if name in plain.data.design.formula.full_text]
    env = [f"env={{{', '.join(f'{name!r}: {name}' for name in used)}}}"] if used else []
    arguments = [repr(plain.formula), "data", *format_keywords(options), *env]
    call = f"lk.{function}({', '.join(arguments)})"
    if not isinstance(model, Selection):
        return call
    search = options_given(model.estimator)
    if (start := model.estimator.start) not in (tuple(plain.terms), model.estimator.keep):
        scope = {"lower": list(model.estimator.keep), "upper": plain.terms}
        options = {"scope": scope} | {name: search[name] for name in ("direction", "criterion")}
        first = f"{call}.update({plain.data.design.formula.written(start)!r})"
        return f"lk.step({', '.join([first, *format_keywords(options)])})"
    own = {n: v for n, v in search.items() if n not in ("estimator", "kind", "start")}
    own = {name: value for name, value in own.items() if name != "keep" or value}
    return f"lk.select({', '.join([call, *format_keywords(own)])})"


def format_keywords(options: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_literal(name, value)}" for name, value in options.items()]


def _literal(name: str, value: Any) -> str:
    """An option's value as Python. Data cannot be written out, so the option's name is."""
    if isinstance(value, tuple) and name != "cv":
        return f"[{', '.join(_literal(name, item) for item in value)}]"
    is_data = name in ("validation", "test") or (name == "cv" and not np.isscalar(value))
    return name if is_data or isinstance(value, pd.Series) else repr(value)
