"""A response that is a number."""

import numpy as np

from lmkit.arrays import Floats
from lmkit.design.checks import check_text
from lmkit.design.design import factor_of
from lmkit.design.frame import Frame
from lmkit.design.values import Columns, numeric_column
from lmkit.errors import DataError, listing
from lmkit.sources.columns import as_floats


def numeric_response(frame: Frame, name: str, function: str, advice: str) -> Floats:
    """The response as one number a row, or an error that ends in `advice`."""
    value = frame.variables[name]
    if isinstance(value, np.ndarray):
        return as_floats(value)
    if isinstance(value, Columns) and len(value.values) > 1:
        raise DataError(f"{function} fits one response at a time, but {name} has several.")
    factor = factor_of(value)
    if factor is None or factor.kind == "logical":
        return numeric_column(factor or value)
    if factor.kind == "text":
        check_text(factor, name, frame.rows_named, can_be_factor=False)
    levels = listing(map(repr, factor.present()), 3)
    raise DataError(
        f"the response {name} is text or categories ({levels}), and {function} needs "
        f"numbers. {advice}"
    )
