"""The expected values: R's answers, which tests/oracle writes, and NIST's."""

import json
import lzma
import os
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).parent / "fixtures"
R_ANSWERS = Path(os.environ.get("LMKIT_R_ANSWERS", FIXTURES / "r"))
_DATA_FIXTURES = (
    "data",
    "categorical_data",
    "tree_data",
    "panel_data",
    "mixed_data",
    "penalised_data",
    "survey_data",
)


@cache
def from_r(name):
    return json.loads(lzma.decompress((R_ANSWERS / f"{name}.json.xz").read_bytes()))


def r_data(name):
    stored = next(s[name] for s in map(from_r, _DATA_FIXTURES) if name in s)
    columns = {
        name: pd.Categorical(c["values"], c["levels"], c["ordered"]) if c["levels"] else c["values"]
        for name, c in stored["columns"].items()
    }
    return pd.DataFrame(columns, index=stored["index"])


def case_name(case):
    return " ".join(str(case[key]) for key in ("data", "formula", "weights") if case.get(key))


def assert_close(found, expected, rtol=1e-8, floor=1e-11):
    """Equal to `rtol`, NaN for NaN. Values near zero are held to `floor` times the largest."""
    expected = np.array(expected, dtype=float)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    found = np.asarray(found, dtype=float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=floor * largest)


def nist(name):
    """The header's text and the data of one of NIST's reference sets."""
    lines = (
        lzma.decompress((FIXTURES / "nist" / f"{name}.dat.xz").read_bytes()).decode().splitlines()
    )
    return "\n".join(lines[:60]), np.loadtxt(lines[60:])


def certified_coefficients(header):
    return np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", header, re.MULTILINE), dtype=float).T


def correct_digits(found, certified):
    """NIST's log relative error of the worst value, up to the 15 digits that are certified."""
    error = np.abs(np.asarray(found) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))
