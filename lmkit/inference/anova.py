"""Tables of tests by term: `anova`, `drop1` and `add1`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.data import Rows
from lmkit.core.model import Model
from lmkit.design.evaluator import Evaluator
from lmkit.design.frame import build_frame
from lmkit.design.row_options import by_row
from lmkit.display.progress import progress
from lmkit.errors import DataError, check_choice, counted, held_warnings, listing, warn
from lmkit.formula.terms import read_formula
from lmkit.formula.update import read_scope
from lmkit.inference.mixed_nested import compare_mixed
from lmkit.inference.mixed_terms import SatterthwaiteTester
from lmkit.inference.nested import compare_nested, nested_tests
from lmkit.inference.terms import (
    LeastSquaresTester,
    TermTest,
    estimation_of,
    refitted,
    term_tester,
    terms_containing,
    warn_of_untestable,
)
from lmkit.models.mixed.linear import LinearMixedRegression
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.training import Estimation

_TYPES: dict[int | str, int] = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def anova(*models: Model, type: int | str | None = None) -> pd.DataFrame:
    """Test the terms of one model, or compare nested models, given in any order.

    Type 1, or "I", tests each term after those before it, type 2 after all that do not contain
    it, and type 3 after all others, under sum contrasts whatever the model used. The default is
    1, or for `lmer` 3, as in R. Mixed models are compared by their fits by ML.

    >>> lk.anova(lk.lm("Fuel ~ Weight + Type", lk.load("cars"))).round(3)
               df  sum_sq  mean_sq  statistic  p_value
    term
    Weight      1  25.139   25.139    190.357    0.000
    Type        5   1.719    0.344      2.603    0.035
    Residuals  53   6.999    0.132        NaN      NaN
    """
    check_choice("type", type, (None, *_TYPES))
    if not models:
        raise DataError("anova needs a fitted model.")
    fits = [estimation_of(model, "anova") for model in models]
    if len(fits) > 1:
        if _TYPES[type or 1] != 1:
            raise DataError("type= is for the terms of one model. Leave it out to compare models.")
        is_mixed = any(isinstance(fit, MixedRegression) for fit in fits)
        return (compare_mixed if is_mixed else compare_nested)(fits)
    model = fits[0]
    type = _TYPES[type or (3 if isinstance(model, LinearMixedRegression) else 1)]
    tests = {1: _sequential, 2: _after_others, 3: _after_all}[type](model)
    advice = " With type=2, each term is tested after the others." * (type == 1)
    warn_of_untestable(model, tests, advice)
    return _tester(model).anova_table(tests)


def _tester(model: Estimation) -> LeastSquaresTester:
    return (
        SatterthwaiteTester(model)
        if isinstance(model, LinearMixedRegression)
        else term_tester(model)
    )


def _sequential(model: Estimation) -> dict[str, TermTest]:
    tests = _tester(model).in_order()
    if model.data.sampling.is_serial:
        # Later terms, such as dummies for years, take the slow part out of the residuals, and
        # that is the part which HAC standard errors measure.
        for i in progress(range(len(tests) - 1), "testing"):
            with held_warnings():
                shorter = refitted(
                    model, model.data.with_terms(model.data.terms[: i + 1], model.data.rows)
                )
            tests[i] = _tester(shorter).dropping(shorter.data.design.spans[i])
    return {label: test for label, test in zip(model.data.terms, tests, strict=True) if test.df}


def _after_others(model: Estimation) -> dict[str, TermTest]:
    tester, design, spans = _tester(model), model.data.design, model.data.design.spans
    return {
        label: tester.dropping(
            spans[i], [j for k in tester.containing(design, i) for j in spans[k]]
        )
        for i, label in enumerate(progress(design.formula.labels, "testing"))
    }


def _after_all(model: Estimation) -> dict[str, TermTest]:
    design = model.data.design
    spans = (
        {"(Intercept)": range(1)}
        if design.formula.intercept and _tester(model).tests_intercept
        else {}
    )
    spans |= dict(zip(model.data.terms, design.spans, strict=True))
    if any(p.levels and p.contrast.name != "sum" for p in design.predictors.values()):
        with held_warnings():  # the first fit gave the same warnings
            model = refitted(model, model.data.replace(design=design.with_sum_contrasts()))
    tester, per_column = _tester(model), model.n_predictors
    coded = dict(zip(model.data.terms, model.data.design.terms, strict=True))
    tests = {label: tester.after_all(coded.get(label, []), span) for label, span in spans.items()}
    if short := [
        label for label, test in tests.items() if test.df < per_column * len(spans[label])
    ]:
        warn(
            f"empty cells or aliased columns leave only part of {listing(short)} testable by "
            "type 3, on the df shown. Type 2 does not depend on cells that have no rows."
        )
    return tests


def drop1(model: Model) -> pd.DataFrame:
    """Test dropping each term that no other term contains, on the model's own rows.

    >>> lk.drop1(lk.lm("Fuel ~ Weight * Type + HP", lk.load("cars"))).index.tolist()
    ['HP', 'Weight:Type']
    """
    fit = estimation_of(model, "drop1")
    tester, design = _tester(fit), fit.data.design
    tests = {
        label: tester.dropping(design.spans[i])
        for i, label in enumerate(progress(fit.data.terms, "testing"))
        if not terms_containing(design.formula, i)
    }
    warn_of_untestable(fit, tests)
    return tester.change_table(tests, direction=-1)


def add1(model: Model, scope: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Test adding each term of `scope` whose margins in it are in the model already.

    `scope` is a formula such as "~ .^2 + HP", where a dot is the model's terms, or a list of
    terms. The default is every column that the model does not use. All fits use the same rows.

    >>> lk.add1(lk.lm("Fuel ~ Weight", lk.load("cars")), "~ . * Type + HP").index.tolist()
    ['Type', 'HP']
    """
    fit = estimation_of(model, "add1")
    candidates = _candidates(fit, scope)
    rows, count = _complete_rows(fit, [*fit.data.terms, *candidates])
    if lost := fit.data.counts.n_rows - count:
        warn(
            f"the new terms are missing in {counted(lost, 'row')}, so every fit here, the "
            f"model's own too, uses the other {count:,}."
        )
        fit = refitted(fit, fit.data.with_terms(fit.data.terms, rows))
    tests = {
        label: _test_added(fit, refitted(fit, fit.data.with_terms([*fit.data.terms, label], rows)))
        for label in progress(candidates, "testing")
    }
    return _tester(fit).change_table(tests, direction=1)


def _test_added(smaller: Estimation, larger: Estimation) -> TermTest:
    if isinstance(larger, LinearMixedRegression):
        return _tester(larger).dropping(larger.data.design.columns_not_in(smaller.data.design))
    return nested_tests([smaller, larger])[0]


def _complete_rows(model: Estimation, labels: Sequence[str]) -> tuple[Rows | None, int]:
    """The model's rows on which these terms are known too, or None for all, and their number."""
    if model.data.scan:
        widest = model.data.with_terms(labels, model.data.rows)
        return widest.rows, widest.counts.n_rows
    formula = read_formula(model.data.design.formula.written(labels))
    evaluator = Evaluator(formula.source, model.data.table, model.data.design.env)
    inside = model.data.frame.spread_out(np.ones(model.data.frame.n_rows)) == 1
    frame = build_frame(evaluator, formula.variables, inside=inside)
    return frame.rows, frame.n_rows


def _candidates(model: Estimation, scope: Any) -> list[str]:
    old = model.data.design.formula
    if scope is None:
        used = {
            name.name
            for node in (*old.needed(response=True), *old.grouping_nodes)
            for name in node.names()
        }
        used |= {value for value in by_row(model.data.options).values() if isinstance(value, str)}
        scope = [name for name in model.data.table.names if name not in used]
    wider = read_scope(old, scope, model.data.table.names)
    present = set(old.variable_sets)
    absent = {
        t: label
        for t, label in zip(wider.variable_sets, wider.labels, strict=True)
        if t not in present
    }
    candidates = [label for term, label in absent.items() if not any(t < term for t in absent)]
    if not candidates:
        raise DataError("the scope has no term that the model lacks. Name some, as in '~ . + x'.")
    return candidates
