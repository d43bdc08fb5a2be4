"""The options of a penalty: `penalty`, `strength`, `mix`, `keep` and `cv`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from lmkit.arrays import Mask
from lmkit.core.data import TrainingData
from lmkit.core.needs import SHRINKING
from lmkit.design.naming import columns_by_name
from lmkit.errors import DataError, check_choice, one_or_several, refuse_option, suggestion
from lmkit.formula.syntax import quote_name
from lmkit.formula.terms import read_formula

_USUAL_MIX = 0.5


def is_shrunk(data: TrainingData, *others: str) -> bool:
    """Whether the options ask for a lasso, a ridge or an elastic net. It checks them too.

    `others` are the names of any further penalties that the model takes.
    """
    options = data.options
    penalty, strength, mix = (options.get(name) for name in ("penalty", "strength", "mix"))
    check_choice("penalty", penalty, (None, *SHRINKING, *others))
    if penalty in others and data.sampling.is_robust:
        raise DataError(
            f"penalty={penalty!r} has no robust standard errors, which vcov=, cluster=, time= and "
            "sampling weights call for. Give vcov='classical', or leave out the penalty."
        )
    if penalty not in SHRINKING:
        for name in ("strength", "mix", "keep", "cv"):
            if options.get(name) is not None:
                raise DataError(f"{name}= needs penalty='lasso', 'ridge' or 'elastic_net'.")
        return False
    if not (
        strength is None
        or _is_between(strength, 1e-300, 1e90)
        or (isinstance(strength, str) and strength == "1se")
    ):
        raise DataError(f"strength takes a number above zero, or '1se', not {strength!r}.")
    if mix is not None and not (penalty == "elastic_net" and _is_between(mix, 0, 1)):
        raise DataError(
            "mix takes the lasso's share, from 0 to 1, and needs penalty='elastic_net'."
        )
    if data.design.absorbed:
        raise DataError("a penalised fit cannot absorb factors. Add them with '+', and give keep=.")
    if not data.design.formula.intercept:
        raise DataError(
            f"penalty={penalty!r} needs an intercept. Take the 0 or -1 out of the formula."
        )
    if options["vcov"] not in (None, "classical"):
        raise DataError("a penalised fit has no standard errors, robust or not. Leave out vcov.")
    refuse_option(options.get("lags") is not None, "lags", "under a penalty")
    if len(data.sampling.clusters) > 1:
        raise DataError("a penalised fit uses cluster= for its folds alone. Give one column.")
    return True


def _is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high


def lasso_share(options: Mapping[str, Any]) -> float:
    mix = _USUAL_MIX if options["mix"] is None else options["mix"]
    return float({"lasso": 1, "ridge": 0}.get(options["penalty"], mix))


def penalised_columns(data: TrainingData) -> Mask:
    """Which columns are penalised. A term in `keep` may be absent if a search dropped it."""
    keep, found = data.options["keep"], np.arange(data.design.width) > 0
    if keep is None:
        return found
    known = columns_by_name(data.design)
    for text in one_or_several(keep):
        is_name = text in known or text in data.table
        for name in [text] if is_name else read_formula(f"~ {str(text).lstrip('~ ')}").labels:
            if (name := name if name in known else quote_name(name)) in known:
                found[known[name]] = False
            elif not data.is_derived:
                raise DataError(
                    f"no term {name!r} to keep. {suggestion(name, data.terms, 'terms')}"
                )
    return found
