"""Coefficients of which a design column can have several, or none."""

from collections.abc import Sequence
from functools import cached_property
from math import inf

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.core.coefficients import Coefficients, RobustErrors
from lmkit.design.design import Design
from lmkit.design.naming import columns_by_name
from lmkit.linalg.basis import Basis
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.hypotheses import beyond, dropping, orthonormal
from lmkit.models.categorical.likelihood import CategoricalLikelihood


class BlockCoefficients(Coefficients):
    """`whitener` takes the effects, whose information is the identity, to the parameters."""

    def __init__(
        self,
        design: Design,
        levels: tuple[str, ...],
        basis: Basis,
        likelihood: CategoricalLikelihood,
        parameters: Floats,
        whitener: Floats,
        robust: RobustErrors | None,
        infinite: Mask | None,
    ) -> None:
        super().__init__(Covariance(1.0, inf), robust, 1.0, infinite)
        self.design, self.levels, self.basis, self.likelihood = design, levels, basis, likelihood
        self.parameters, self.whitener = parameters, whitener

    @cached_property
    def names(self) -> list[str]:
        return self.likelihood.coefficient_names(self.design.names, self.levels)

    @cached_property
    def from_parameters(self) -> Floats:
        return self.likelihood.to_coefficients(self.basis)

    @cached_property
    def values(self) -> Floats:
        return self.from_parameters @ self.parameters

    @cached_property
    def kept(self) -> Ints:
        return np.flatnonzero(self.from_parameters.any(axis=1))

    @cached_property
    def root(self) -> Floats:
        return self.from_parameters @ self.whitener

    @cached_property
    def effects(self) -> Floats:
        return np.linalg.solve(self.whitener, self.parameters).astype(np.float64)

    def of_columns(self, columns: Sequence[int]) -> list[int]:
        return self.likelihood.coefficients_of(list(columns), len(self.design.names))

    def by_name(self) -> dict[str, list[int]]:
        """A term or a column stands for its coefficients in every class."""
        known = {name: self.of_columns(own) for name, own in columns_by_name(self.design).items()}
        known = {name: places for name, places in known.items() if places}
        if (count := self.likelihood.n_predictors) > 1:
            for name, places in list(known.items()):
                for level, own in zip(
                    self.levels[1:], np.reshape(places, (count, -1)), strict=True
                ):
                    known[f"{level}:{name}"] = own.tolist()
        return known | {name: [j] for j, name in enumerate(self.names)}

    def spanning(self, rows: Floats) -> Floats:
        """Orthonormal directions for hypotheses on the basis, made in every linear predictor."""
        hypotheses = self.likelihood.for_every_predictor(rows, len(self.parameters))
        return orthonormal(hypotheses @ self.whitener)

    def directions(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> Floats:
        both = self.spanning(dropping(self.basis, [*already_gone, *columns]))
        if not len(already_gone):
            return both
        return beyond(both, self.spanning(dropping(self.basis, already_gone)))
