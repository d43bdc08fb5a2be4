"""Names for the array types that the layers pass to each other."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]
type AnyArray = NDArray[Any]

# Only pandas' stubs take a subscript, so in a signature these would break `inspect.signature`.
type AnySeries = pd.Series[Any]
type FloatSeries = pd.Series[float]
type AnyIndex = pd.Index[Any]

EPSILON = float(np.finfo(np.float64).eps)
