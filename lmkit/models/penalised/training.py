"""What every penalised fit has on its training rows."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import sqrt
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import HasCoefficients
from lmkit.errors import DataError, check_choice, held_warnings, warn
from lmkit.lazy import each
from lmkit.linalg.basis import Basis
from lmkit.linalg.covariance import JointTest
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.ridge import spreads
from lmkit.models.penalised.coefficients import ShrunkCoefficients, warn_of_shrinking
from lmkit.models.penalised.losses import is_least_squares
from lmkit.models.penalised.path import PathFinder, Penalised, PenaltyPath
from lmkit.models.regression.training import Estimation
from lmkit.validation.folds import Splitter
from lmkit.validation.holdout import expand_shared_counts


class PenalisedEstimation(Estimation, ABC):
    coefficients: ShrunkCoefficients
    found: Penalised
    trouble: str | None
    _path: PenaltyPath | None = None

    @property
    @abstractmethod
    def finder(self) -> PathFinder: ...

    def _search(self) -> None:
        given, finder = self.data.options["strength"], self.finder
        with np.errstate(all="ignore"):  # a fit that runs away is reported below
            if isinstance(given, Real):
                if (cv := self.data.options["cv"]) is not None and not self.data.is_derived:
                    Splitter([self.data], cv)  # refuses folds that `path` could not use
                self.found = finder.at_strength(float(given))
            else:
                path = self.path
                self.found = finder.at_step(path, path.within_one_error if given else path.best)
        self.strength, self.trouble = self.found.strength, None
        if self._is_separated_by_kept_terms():
            self.found = self.found._replace(converged=False)
            self.trouble = (
                "the terms in keep= fit some rows perfectly, so their coefficients have no finite "
                "estimate. Take them out of keep=."
            )
        elif not self.found.converged:
            self.trouble = (
                "the fit did not converge, so its numbers cannot be trusted. Try the default link, "
                "a greater strength, or fewer terms in keep=."
            )
        elif self._path and np.isinf(self._path.scores[self._path.best :][:2]).any():
            self.trouble = (
                "at lower strengths, this link takes some held-out means out of their range, so "
                "the strength may be far too great. Use link='log', or give strength=."
            )
        if self.trouble:
            warn(self.trouble)

    def _is_separated_by_kept_terms(self) -> bool:
        data, is_penalised = self.data, self.finder.shape.is_penalised
        if is_penalised[1:].all() or is_least_squares(self.finder.problem):
            return False
        pairs = zip(data.terms, data.design.spans, strict=True)
        kept = [term for term, span in pairs if not is_penalised[span].any()]
        plain = dict.fromkeys(("penalty", "strength", "mix", "keep", "cv"))
        with held_warnings():
            fit = self.estimator.fit(data.with_terms(kept, data.rows).with_options(plain))
        return isinstance(fit, HasCoefficients) and fit.coefficients.infinite is not None

    @property
    def path(self) -> PenaltyPath:
        if self._path is None:
            self._path = self._find_path_on_individuals() or self._find_path()
        return self._path

    def _find_path_on_individuals(self) -> PenaltyPath | None:
        """Folds must split a table's counts, or they would hold out whole cells."""
        if (expansion := expand_shared_counts([self.data], self.data.options["cv"])) is None:
            return None
        with held_warnings():
            fit: Any = self.estimator.fit(self.data.take(*expansion))
        path: PenaltyPath = fit.training.path
        return path

    def _find_path(self) -> PenaltyPath:
        return self.finder.by_folds()

    @property
    def converged(self) -> bool:
        return self.found.converged

    @cached_property
    def data_basis(self) -> Basis:
        data = self.data
        data.design.refuse_wide()
        ones = each(np.ones, each(getattr, data.frame, "n_rows"))
        return decompose(data.matrix, ones, self.working_weights, data.design.precision)[0]

    @cached_property
    def column_spreads(self) -> Floats:
        return np.asarray(
            spreads(self.data.matrix, self.data.weights) / sqrt(self.finder.engine.weight)
        )

    def facts_to_store(self) -> dict[str, Any]:
        return super().facts_to_store() | ({"path_table": self.path_table} if self._path else {})

    @property
    def path_table(self) -> pd.DataFrame:
        return self.path.table()

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        check_choice("method", method, (None, "wald"))
        warn_of_shrinking()
        return self.coefficients.wald_bounds(level)

    def test_beyond(self, smaller: Any, added: Floats) -> JointTest:
        raise DataError("a penalised fit has no tests. Use compare().")
