"""Building the `SamplingDesign` from a model's options and formula, and validating them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.needs import Needs
from lmkit.core.response import Counts, Response
from lmkit.core.rows import ModelData
from lmkit.core.sampling import (
    ClusterSource,
    SamplingDesign,
    SamplingFactor,
    WeightType,
    get_declared_weight_type,
    has_survey_options,
    rank_times,
)
from lmkit.design.frame import Frame
from lmkit.design.row_options import clusters_of
from lmkit.errors import DataError, check_choice
from lmkit.formula.syntax import Name
from lmkit.lazy import each, is_lazy, needs_memory, total
from lmkit.linalg.grouping import is_nested

MIN_ABSORBED_CLUSTERS = 10
_VCOV_CHOICES = (None, "classical", "HC0", "HC1", "HC2", "HC3", "CR2", "HAC", "DK")
_CLUSTERED_CHOICES = (None, "HC0", "HC1", "HC2", "CR2")


def check_sampling_options(options: Mapping[str, Any], is_partitioned: bool) -> None:
    """Refuse the combinations of options that need no rows to be recognized."""
    vcov, lags, weight_type = map(options.get, ("vcov", "lags", "weight_type"))
    given = {name for name, value in options.items() if value is not None}
    check_choice("vcov", vcov, _VCOV_CHOICES)
    check_choice("weight_type", weight_type, (None, "precision", "frequency", "sampling"))
    if is_partitioned and (names := sorted(given & {"time", "strata", "population_size"})):
        raise needs_memory(f"{names[0]}=")
    if is_partitioned and vcov == "HAC":
        raise needs_memory("vcov='HAC'")
    if "cluster" in given and vcov in ("HC3", "HAC", "DK"):
        raise DataError(
            f"cluster= goes with vcov='HC0', 'HC1' or 'CR2', not {vcov!r}. Leave vcov out."
        )
    if vcov == "DK" and "time" not in given:
        raise DataError("vcov='DK' needs time=, the column of periods.")
    if lags is not None and not (isinstance(lags, Integral) and int(lags) >= 0):
        raise DataError(f"lags= takes a whole number from 0 up, not {lags!r}.")
    if weight_type and not given & {"weights", "population_size"}:
        raise DataError(f"weight_type={weight_type!r} needs weights=.")
    if {"cluster", "unit"} <= given and "time" not in given:
        raise DataError("unit= has no effect beside cluster= without time=. Leave it out.")
    if survey_options := sorted(given & {"strata", "population_size"}):
        conflicts = {
            f"weight_type={weight_type!r}": weight_type not in (None, "sampling"),
            f"vcov={vcov!r}": vcov not in (None, "classical"),
            "time= or unit=": bool(given & {"time", "unit"}),
            "two-way clusters": len(clusters_of(options)) > 1,
        }
        if conflict := next((text for text, applies in conflicts.items() if applies), None):
            raise DataError(
                f"{survey_options[0]}= describes a survey, which does not go with {conflict}. "
                "Leave out one of them."
            )


def build_sampling_design(
    data: ModelData,
    options: Mapping[str, Any],
    needs: Needs,
    weights: Floats | None,
    parent: SamplingDesign | None,
) -> SamplingDesign:
    """`parent` is the design of all rows, if `data` is a fold or a resample of them."""
    vcov = options.get("vcov")
    time, strata = (_read_factor(options, name) for name in ("time", "strata"))
    is_ordered = time is not None or vcov == "HAC"
    unit = parent.unit if parent else _find_unit(data, options, time, is_ordered)
    clusters, source = _find_clusters(data, options, unit, is_ordered)
    if strata and source == "cluster":  # labels such as 1 and 2 are reused in each stratum
        clusters = (SamplingFactor(clusters[0].name, (*strata.variables, *clusters[0].variables)),)
    weight_type = _find_weight_type(data, options, needs, weights, parent)
    has_explicit_clusters = source == "cluster" or options.get("unit") is not None
    choices = _CLUSTERED_CHOICES if has_explicit_clusters else (None, "CR2")
    error_clusters = clusters if vcov in choices and source != "random" else ()
    if "vcov" not in options:
        vcov = "classical"
    elif vcov is None:
        # svyglm has no panels or crossed clusters, and its formula fails with few treated units.
        is_simple = len(clusters) < 2 and not (is_ordered or unit or data.design.absorbed)
        if weight_type == "sampling" and (is_simple or has_survey_options(options)):
            vcov = "linearized"
        elif error_clusters or is_ordered:
            vcov = "clustered" if error_clusters else "HAC"
        else:
            vcov = "HC1" if weight_type == "sampling" else "classical"
    if vcov == "CR2" and not error_clusters:
        raise DataError("vcov='CR2' needs cluster=. For single rows, it is vcov='HC2'.")
    if options.get("lags") is not None and vcov not in ("HAC", "DK"):
        raise DataError("lags= needs vcov='HAC' or 'DK'.")
    return SamplingDesign(
        vcov=vcov,
        lags=options.get("lags"),
        clusters=clusters,
        cluster_source=source,
        is_ordered=is_ordered,
        time=time,
        unit=unit,
        strata=strata,
        weight_type=weight_type,
        is_repeated=options.get("weight_type") == "frequency",
        has_trials=weight_type != "sampling"
        and vcov == "classical"
        and _has_trials(data, options, weights),
        error_clusters=error_clusters,
    )


def _read_factor(options: Mapping[str, Any], name: str) -> SamplingFactor | None:
    option = options.get(name)
    return None if option is None else SamplingFactor.from_option(f"({name})", option)


def _list_absorbed_factors(data: ModelData) -> list[SamplingFactor]:
    return [
        _convert_factor(factor.name, nodes)
        for factor, nodes in zip(data.design.absorbed, data.design.formula.absorbed, strict=True)
    ]


def _convert_factor(name: str, nodes: Any) -> SamplingFactor:
    column = nodes[0].name if len(nodes) == 1 and isinstance(nodes[0], Name) else None
    return SamplingFactor(name, tuple(node.text for node in nodes), column)


def _find_unit(
    data: ModelData, options: Mapping[str, Any], time: SamplingFactor | None, is_ordered: bool
) -> SamplingFactor | None:
    """Return `unit=`, or for a panel in time order the first absorbed factor that is not time."""
    unit = _read_factor(options, "unit")
    if time is None:
        return unit or (next(iter(_list_absorbed_factors(data)), None) if is_ordered else None)
    periods = rank_times(data.frame.variable("(time)"), time.name)
    if unit is not None:
        codes = unit.encode(data.frame)
        refuse_repeated_periods(data.frame, codes, periods, f"{unit.name} and {time.name}")
        return unit if codes.any() else None
    if periods.max() + 1 == len(periods):  # one series, perhaps with absorbed seasons
        return None
    factors = _list_absorbed_factors(data)
    return next((f for f in factors if not is_nested(periods, f.encode(data.frame))), None)


def refuse_repeated_periods(frame: Frame, units: Any, periods: Any, names: str) -> None:
    cells, counts = np.unique(keys := units * (periods.max() + 1) + periods, return_counts=True)
    if counts.max() > 1:
        rows = frame.rows_named(np.flatnonzero(keys == cells[counts.argmax()]))
        raise DataError(
            f"{rows} have the same {names}. Give unit= a column that identifies each series. For "
            "several rows in each period, use cluster= or vcov='DK' in place of unit=."
        )


def _find_clusters(
    data: ModelData, options: Mapping[str, Any], unit: SamplingFactor | None, is_ordered: bool
) -> tuple[tuple[SamplingFactor, ...], ClusterSource | None]:
    design = data.design
    if given := clusters_of(options):
        return tuple(SamplingFactor.from_option(*item) for item in given.items()), "cluster"
    if unit is not None:
        return (unit,), "unit"
    if design.random:
        terms = zip(design.random, design.formula.random, strict=True)
        factors = {
            random.factor.name: _convert_factor(random.factor.name, term.grouping.nodes)
            for random, term in terms
            if len(random.factor.levels) < data.frame.n_rows  # not one level for each row
        }
        return tuple(factors.values()), "random" if factors else None
    has_many_levels = design.absorbed and len(design.absorbed[0].levels) >= MIN_ABSORBED_CLUSTERS
    if has_many_levels and not (is_ordered or has_survey_options(options)):
        return (_list_absorbed_factors(data)[0],), "absorbed"
    return (), None


def _find_weight_type(
    data: ModelData,
    options: Mapping[str, Any],
    needs: Needs,
    weights: Floats | None,
    parent: SamplingDesign | None,
) -> WeightType:
    weight_type = get_declared_weight_type(options)
    if weights is None:
        return weight_type or "precision"
    if weight_type == "frequency" and total(_count_fractions, weights):
        where = ""
        if not is_lazy(weights):
            row = np.argmax(np.abs(weights - weights.round()))
            where = f", but {data.frame.rows_named(np.array([row]))} has {weights[row]:g}"
        raise DataError(
            f"weight_type='frequency' needs whole numbers{where}. For a survey's weights, use "
            "weight_type='sampling'."
        )
    if weight_type is None and parent is not None:
        weight_type = parent.weight_type
    elif weight_type is None and data.classes is not None:
        if total(_count_fractions, weights):  # without standard errors, it makes no difference
            weight_type = "sampling" if "vcov" in options or data.design.random else None
        elif needs.infers_frequencies and not _is_quasi(options):
            weight_type = "frequency"
    if weight_type == "sampling" and data.design.random:
        raise DataError(
            "a mixed model takes no sampling weights, which fractional weights on a class "
            "response are. Use lm or glm with weight_type='sampling' and cluster=."
        )
    return weight_type or "precision"


def _count_fractions(values: Floats) -> int:
    return int(np.count_nonzero(np.abs(values - values.round()) > 1e-8))


def _is_quasi(options: Mapping[str, Any]) -> bool:
    return str(options.get("family")).lower().startswith("quasi")


def _has_trials(data: ModelData, options: Mapping[str, Any], weights: Floats | None) -> bool:
    is_binomial = str(options.get("family")).lower() == "binomial" and data.classes is None
    if not (is_binomial or isinstance(data.response, Counts)) or _is_quasi(options):
        return False
    counts = each(count_outcomes, data.response, data.frame, weights)
    return not total(_count_fractions, each(np.round, counts, 3))


def count_outcomes(response: Response, frame: Frame, weights: Floats | None) -> Floats:
    """Return the count of each outcome of binomial or multinomial rows, as (outcomes, rows)."""
    if isinstance(response, Counts):
        counts = response.counts(frame)
    else:
        proportions = response.values(frame)
        counts = np.array([proportions, 1 - proportions])
    return counts if weights is None else counts * weights
