"""The data sets that ship with lmkit."""

from functools import cache
from pathlib import Path

import pandas as pd

from lmkit.errors import DataError, suggestion

SETS = {
    "cars": ("cars.csv", ["Type"]),
    "digits_train": ("digits_train.csv.xz", ["digit"]),
    "digits_test": ("digits_test.csv.xz", ["digit"]),
    "treecover": ("treecover.csv.xz", ["Soil", "Class"]),
}


def load(name: str) -> pd.DataFrame:
    """A bundled data set: "cars", "digits_train", "digits_test" or "treecover".

    >>> lk.load("cars").shape
    (60, 10)
    """
    if name not in SETS:
        raise DataError(f"no data set named {name!r}. {suggestion(str(name), SETS, 'data sets')}")
    return _read(name).copy()


@cache
def _read(name: str) -> pd.DataFrame:
    file, factors = SETS[name]
    package = Path(__file__).parents[1]
    # A wheel has the folder inside the package, and a checkout has it alongside.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / file).astype(dict.fromkeys(factors, "category"))
