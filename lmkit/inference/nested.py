"""Comparing models of which each lies within the next."""

from collections.abc import Sequence
from itertools import pairwise
from math import nan
from typing import cast

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.data import share_source
from lmkit.design.frame import Frame
from lmkit.errors import DataError
from lmkit.inference.terms import TermTest, frame_of, term_tester, warn_of_untestable
from lmkit.lazy import each, soon, total
from lmkit.linalg.covariance import JointTest
from lmkit.linalg.hypotheses import beyond, orthonormal
from lmkit.linalg.least_squares import sum_of_squares
from lmkit.linalg.matrix import Matrix
from lmkit.models.glm.negative_binomial import NegativeBinomialRegression
from lmkit.models.regression.training import Estimation, Regression


def compare_nested(models: Sequence[Estimation]) -> pd.DataFrame:
    """A row a model, smallest first, each tested against the one before."""
    for other in models[1:]:
        check_same_data(models[0], other)
    models = sorted(models, key=lambda model: -model.df_resid)
    tester = term_tester(models[-1])
    for smaller, larger in pairwise(models):
        check_nested(smaller, larger)
    rows = [TermTest(nan, nan, nan, nan), *nested_tests(models)]  # type: ignore[arg-type]
    df, changes, statistics, p_values, _ = zip(*rows, strict=True)
    totals = {tester.total_name: [model.deviance for model in models]}
    if all(isinstance(model, NegativeBinomialRegression) for model in models):
        # Deviances under different thetas do not compare.
        thetas = [cast(NegativeBinomialRegression, model).theta for model in models]
        totals = {"theta": thetas, "loglik": [model.likelihood().loglik for model in models]}
    return frame_of(
        [model.data.formula for model in models],
        "model",
        df_resid=[model.df_resid for model in models],
        **totals,
        df=df,
        **{tester.change_name: changes},
        statistic=statistics,
        p_value=p_values,
        **tester.df_column(rows),
    )


def nested_tests(models: Sequence[Estimation]) -> list[TermTest]:
    """The test of each step up: by the largest model's variance, or the larger's sandwich."""
    tests = []
    for smaller, larger in pairwise(models):
        df = larger.n_coefficients - smaller.n_coefficients
        change = max(smaller.misfit - larger.misfit, 0)
        # Clusters cannot test their own effects, and without those the rows are independent.
        is_default = larger.data.sampling.cluster_source == "absorbed"
        if (
            is_default
            and larger.data.options["vcov"] is None
            and not smaller.coefficients.robust
            and smaller.n_absorbed != larger.n_absorbed
        ):
            test = models[-1].classical_test(change, df)
        elif larger.coefficients.robust:
            test = _robust_test(smaller, larger)
        elif smaller.coefficients.robust:
            raise DataError(
                f"{smaller.data.formula!r} has robust standard errors, but the test takes them "
                f"from the larger model, {larger.data.formula!r}. Give that one the same."
            )
        else:
            test = models[-1].classical_test(change, df)
        tests.append(TermTest(df, change, *test))
        warn_of_untestable(larger, {f"what {larger.data.formula!r} adds": tests[-1]})
    return tests


def _robust_test(smaller: Estimation, larger: Estimation) -> JointTest:
    """Wald's test of the larger model's effects outside the smaller one's columns."""
    own, basis = smaller.basis, larger.basis
    if smaller.n_absorbed != larger.n_absorbed:
        raise DataError(
            "a robust test needs the same absorbed factors in both models. Add the factor that is "
            "tested as a term, such as C(year), or give both models vcov='classical'."
        )

    def project(matrix: Matrix, weights: Floats | None, centred: Matrix) -> Floats:
        return basis.project(matrix, weights, lambda rows: centred.dense(rows)[own.kept])

    centred = own.centred(smaller.matrix)
    shared = total(project, larger.matrix, larger.working_weights, centred)
    return larger.test_beyond(smaller, beyond(np.eye(basis.rank), orthonormal(shared)))


def check_same_data(a: Estimation, b: Estimation) -> None:
    both = f"{a.data.formula!r} and {b.data.formula!r}"
    if a.kind != b.kind:
        raise DataError(
            f"these are different kinds of model, {a.kind} and {b.kind}, and anova compares fits "
            "of one kind. Compare their aic, or use compare()."
        )
    if a.data.design.instruments:
        raise DataError("the sums of squares of iv fits do not compare. Use test() on the larger.")
    if not share_source([a.data, b.data]):
        raise DataError(
            f"{both} were not fitted to the same partitions. Refit one with update(data=)."
        )
    if a.data.counts.n_rows != b.data.counts.n_rows or total(
        _rows_differ, a.data.frame, b.data.frame
    ):
        incomplete = dict.fromkeys([*a.data.counts.missing_counts, *b.data.counts.missing_counts])
        columns = [name for name in incomplete if name in a.data.table]
        remedy = f"data.dropna(subset={columns})" if columns else "the same rows, in the same order"
        if a.data.counts.n_dropped or b.data.counts.n_dropped:
            remedy = (
                "data.loc[fit.fitted.index], where fit is the one whose absorbed factors drop most"
            )
        raise DataError(
            f"{both} were fitted to different rows ({a.data.counts.n_rows:,} and "
            f"{b.data.counts.n_rows:,}). Fit both to {remedy}."
        )
    if total(_differ, a.observed, b.observed):
        raise DataError(
            f"{both} have different responses, so their fits cannot be compared. Refit one with "
            "the other's response and data."
        )
    if total(_differ, a.data.weights, b.data.weights):
        raise DataError(f"{both} have different weights. Refit one with the other's.")


def check_nested(smaller: Estimation, larger: Estimation) -> None:
    """An arbitrary fit of the smaller model must be one that the larger can make too."""
    if smaller.n_absorbed != larger.n_absorbed:
        for model in (smaller, larger):
            if isinstance(model, Regression) and model.has_redundant_levels:
                raise DataError(
                    f"some absorbed levels of {model.data.formula!r} repeat others, so the test "
                    "would count too many. Leave out a factor that another one holds."
                )
    basis = smaller.basis
    mix = basis.whitener @ np.random.default_rng(0).uniform(1, 2, basis.rank)
    probes = [each(Matrix.times, basis.centred(smaller.matrix), mix)]
    if absorbed := smaller.data.absorbed:
        effects = np.random.default_rng(0).normal(size=sum(absorbed.sizes))
        probes.append(each(np.sum, each(np.take, effects, absorbed.codes), 0))
    offsets = [model.data.offset for model in (smaller, larger)]
    if any(offset is not None for offset in offsets):
        probes.append(each(np.subtract, *(0.0 if offset is None else offset for offset in offsets)))
    for probe in probes:
        outside, whole = _split_by_span(probe, larger)
        if outside > 1e-12 * whole:
            raise not_nested(smaller, larger)


def not_nested(smaller: Estimation, larger: Estimation) -> DataError:
    return DataError(
        f"{smaller.data.formula!r} is not nested within {larger.data.formula!r}, so no test "
        "compares them. Compare their AIC, or test each against a model with the terms of both."
    )


def _split_by_span(values: Floats, model: Estimation) -> tuple[float, float]:
    """The sums of squares of these values outside the model's columns, and in all."""
    basis, matrix, weights = model.basis, model.matrix, model.working_weights
    left = values
    if model.data.absorbed:
        left = each(np.ravel, model.within(each(np.atleast_2d, values)))
    for _ in range(2 if basis.is_ill_conditioned else 1):  # a second round corrects the rounding
        (effects,) = total(basis.project_one, matrix, weights, left)
        fitted = each(Matrix.times, basis.centred(matrix), basis.whitener @ effects)
        left = each(np.subtract, left, fitted)
    whole = soon(sum_of_squares, values, weights)  # summed in the same pass as the line below
    return total(sum_of_squares, left, weights), whole.value


def _rows_differ(a: Frame, b: Frame) -> int:
    return int(not a.index.equals(b.index))


def _differ(a: Floats | None, b: Floats | None) -> int:
    """1 if any value differs, and otherwise 0. None stands for ones."""
    return int(np.any((1.0 if a is None else a) != (1.0 if b is None else b)))
