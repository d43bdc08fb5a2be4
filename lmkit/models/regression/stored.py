"""What a saved model with coefficients knows of its training rows."""

from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.coefficients import Coefficients
from lmkit.core.contract import Likelihood
from lmkit.core.rows import ModelData
from lmkit.core.stored import WithoutRows
from lmkit.errors import DataError, check_choice
from lmkit.models.regression.training import STORED_LEVEL, warn_of_unlinked_levels


class StoredEstimation(WithoutRows):
    """Stands in for an `Estimation` in a saved model, and reads its attributes from `facts`."""

    def __init__(self, coefficients: Coefficients, facts: dict[str, Any]) -> None:
        self.coefficients, self.facts = coefficients, facts

    def __getattr__(self, name: str) -> Any:
        facts = vars(self).get("facts", {})
        return facts[name] if name in facts else super().__getattr__(name)

    def facts_to_store(self) -> dict[str, Any]:
        return self.facts

    def likelihood(self) -> Likelihood:
        found: Likelihood = self.facts["likelihood"]
        return found

    def comparable_likelihood(self) -> Likelihood:
        found: Likelihood = self.facts["comparable_likelihood"]
        return found

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        check_choice("method", method, (None, "profile", "wald"))
        if (method or self.default_intervals) == "wald":
            return self.coefficients.wald_bounds(level)
        found: Floats = self._profiled("profile_bounds", level)
        return found

    def variance_bounds(self, parameters: list[Any], level: float) -> Floats:
        known = self._profiled("variance_bounds", level)
        return np.array([known[parameter.name] for parameter in parameters])

    def _profiled(self, fact: str, level: float) -> Any:
        if level != STORED_LEVEL or fact not in self.facts:
            raise DataError(
                "these profile intervals need the training rows, which a saved model does not "
                "hold. Give method='wald', or call update(data=...) with them first."
            )
        return self.facts[fact]

    def warn_of_unlinked_levels(self, data: ModelData) -> None:
        if "unidentified" in self.facts:
            warn_of_unlinked_levels(data, self.facts["unidentified"])
