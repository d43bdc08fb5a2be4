"""`ordinal`: its options, its response, and the model that users hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.response import Response
from lmkit.core.sampling import SamplingOptions
from lmkit.design.design import factor_of
from lmkit.design.values import parse_number
from lmkit.display.document import Summary
from lmkit.errors import DataError, FormulaError, check_choice, listing
from lmkit.formula.syntax import Call
from lmkit.lazy import sampled
from lmkit.models.categorical.cumulative import LINKS, Cumulative
from lmkit.models.categorical.fit import CategoricalFit, CategoricalModel
from lmkit.models.categorical.robust import check_options
from lmkit.models.categorical.summary import summarise_ordinal
from lmkit.models.categorical.training import CategoricalRegression, refuse_measurements
from lmkit.sources.columns import Factor, collation_key


def ordinal(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    weight_type: str | None = None,
    strata: Any = None,
    population_size: Any = None,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    env: Mapping[str, Any] | None = None,
) -> OrdinalModel:
    """Fit a cumulative link model, in which a positive coefficient favours the higher classes.

    The response is a number with few values, or a factor in its order, such as
    `ordered(y, levels=c('low', 'high'))`. `link` is "logit" for proportional odds, "probit" or
    "cloglog". The rest is as for `multinom`.

    >>> lk.ordinal("Reliability ~ Weight", lk.load("cars")).coef.index.tolist()
    ['Weight', '1|2', '2|3', '3|4', '4|5']
    """
    estimator = OrdinalEstimator(
        link,
        weights,
        subset,
        offset,
        vcov,
        cluster,
        priors,
        losses,
        lags=lags,
        time=time,
        unit=unit,
        weight_type=weight_type,
        strata=strata,
        population_size=population_size,
    )
    return OrdinalModel(estimator, formula, data, env)


def _learn_response(data: TrainingData) -> Response:
    refuse_measurements(data)
    response = data.class_response()
    assert response.classes is not None
    levels = response.classes.levels
    if not data.parent and _is_merely_sorted(data, levels):
        assert data.design.formula.response is not None
        column = next(iter(data.design.formula.response.names())).text
        raise DataError(
            f"{response.name} has no order but the alphabet's: {listing(levels)}. List them from "
            f"lowest to highest, as in ordered({column}, levels=c('low', 'mid', 'high')), "
            "or as an ordered Categorical."
        )
    return response


def _is_merely_sorted(data: TrainingData, levels: tuple[str, ...]) -> bool:
    node, frame = data.design.formula.response, sampled(data.frame)
    assert node is not None
    if (factor := factor_of(frame.variables[node.text])) is None or factor.kind == "logical":
        return False
    numbers = list(map(parse_number, levels))
    if None not in numbers and numbers == sorted(numbers):  # type: ignore[type-var]
        return False
    if factor.kind == "text":
        return True
    sources = (frame.table.column(n.name) for n in node.names() if n.name in frame.table)
    has_order = all(not isinstance(c, Factor) or c.kind in ("ordered", "logical") for c in sources)
    are_listed = isinstance(node, Call) and (
        "levels" in node.keywords or node.keywords.count("") > 1
    )
    if isinstance(node, Call) and node.function == "relevel" and len(levels) > 2:
        levels, are_listed = levels[1:], False  # it places only the first
    is_sorted = list(levels) in (sorted(levels), sorted(levels, key=collation_key))
    return is_sorted and not (has_order or are_listed)


@dataclass(frozen=True)
class OrdinalEstimator(Estimator, SamplingOptions):
    name: ClassVar = "ordinal"
    needs: ClassVar = Needs(_learn_response, partitions=True, range_check=True, offsets=True)

    link: str = "logit"
    weights: Any = None
    subset: Any = None
    offset: Any = None
    vcov: str | None = None
    cluster: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None

    def fit(self, data: TrainingData) -> OrdinalFit:
        check_choice("link", self.link, LINKS)
        check_options(data)
        if not data.design.formula.intercept:
            raise FormulaError(
                "the cut points are the intercept. Take the 0 or -1 out of the formula."
            )
        assert data.classes is not None
        training = OrdinalRegression(self, data, Cumulative(len(data.classes.levels), self.link))
        return OrdinalFit(training.coefficients, training)


class OrdinalRegression(CategoricalRegression):
    model: Cumulative

    @property
    def default_intervals(self) -> str:  # type: ignore[override]
        return "wald" if self.coefficients.robust else "profile"

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return "odds_ratio" if self.model.link == "logit" else None

    @property
    def kind(self) -> str:
        return f"ordinal ({self.model.link})"

    @property
    def df_resid(self) -> float:
        weight = self.basis.total_weight
        return (int(weight) if weight % 1 == 0 else weight) - self.n_coefficients


class OrdinalFit(CategoricalFit):
    def summary(self, data: TrainingData) -> Summary:
        return summarise_ordinal(self.training)


class OrdinalModel(CategoricalModel):
    """A cumulative link model, made by `ordinal`. `coef` has the slopes, and then the cut points.

    >>> lk.ordinal("Reliability ~ Weight", lk.load("cars"), link="probit").link
    'probit'
    """

    estimator: OrdinalEstimator

    @property
    def link(self) -> str:
        return self.estimator.link
