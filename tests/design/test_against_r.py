"""Design matrices and fits of listed and random formulas, held to R's."""

import numpy as np
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data

FORMULAS = from_r("formulas")
CASES = FORMULAS["listed"] + FORMULAS["more"] + FORMULAS["random"]
DATA = r_data("made_up")

pytestmark = pytest.mark.filterwarnings("ignore:bs.. is used outside")


def assert_columns(matrix, case):
    values, sizes = matrix.to_numpy(), np.sqrt(case["squares"])
    assert_close(np.linalg.norm(values, axis=0), sizes, rtol=1e-10, floor=0)
    assert (
        abs(np.sin(np.arange(1, len(values) + 1)) @ values - case["sums"]) <= 1e-10 * sizes
    ).all()


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_columns_and_fit(case):
    matrix = lk.model_matrix(case["formula"], DATA)
    assert list(matrix.columns) == case["names"]
    assert_columns(matrix, case)
    if "coef" in case:
        fit = lk.lm(case["formula"], DATA)
        assert_close(fit.coef, case["coef"])
        assert_close(fit.se, case["se"])


@pytest.mark.parametrize("case", [c for c in CASES if "coef" in c][::2], ids=case_name)
def test_one_new_row_predicts_as_it_was_fitted(case):
    fit = lk.lm(case["formula"], DATA)
    assert fit.predict(DATA.iloc[[7]]).item() == pytest.approx(fit.fitted[7], abs=1e-9)


@pytest.mark.parametrize("case", [c for c in CASES if "coef" in c][::3], ids=case_name)
def test_many_rows_take_the_path_without_dummies_to_the_same_fit(case):
    copies = 2 + 70_000 // (len(DATA) * len(case["names"]))
    fit = lk.lm(case["formula"], DATA)
    repeated = DATA.iloc[np.tile(np.arange(len(DATA)), copies)]
    assert_close(fit.predict(repeated), np.tile(fit.fitted, copies), floor=1e-9)
    if not any(name in case["formula"] for name in ("poly", "scale", "s(", "sd(")):
        assert_close(fit.update(data=repeated).coef, case["coef"], floor=1e-9)


@pytest.mark.parametrize("case", FORMULAS["contrasts"], ids=case_name)
def test_contrasts(case):
    matrix = lk.model_matrix(f"y ~ C(c, contr.{case['contrast']}) * x", DATA)
    assert_columns(matrix, case)


@pytest.mark.parametrize("case", FORMULAS["updates"], ids=lambda case: case["change"])
def test_update(case):
    data = DATA.assign(y=DATA.y + 10)
    assert lk.lm(case["old"], data).update(case["change"]).formula == case["new"]
