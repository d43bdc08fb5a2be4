"""Refusing a saved model whose arrays do not agree with each other.

Compiled code checks no bounds, and NumPy broadcasts an array of length one, so such a model could
fail or give wrong numbers long after it was loaded.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from lmkit.design.design import factor_of
from lmkit.design.environment import calls_env
from lmkit.design.evaluator import Evaluator
from lmkit.design.values import Columns
from lmkit.errors import held_warnings
from lmkit.formula.syntax import Call
from lmkit.sources.table import Table

# An array or None, its shape with None for any size, and its dtype's kind if that is not "f".
type Rule = tuple[Any, tuple[int | None, ...]] | tuple[Any, tuple[int | None, ...], str]


def _describe_basis(basis: Any) -> Iterator[Rule]:
    width, rank, triangle, centring = len(basis.norms), basis.rank, basis.triangle, basis.centring
    yield from ((values, (width,)) for values in (basis.norms, basis.raw_norms, basis.noise))
    yield from ((triangle.inverse, (rank, rank)), (triangle.effects, (rank,)))
    yield from ((triangle.null, (width, width - rank)), (triangle.kept, (rank,), "i"))
    yield centring.anchors, (None,), "i"
    yield centring.lift, (len(centring.anchors), width + 1)
    for indices in (triangle.kept, centring.anchors):
        yield np.intersect1d(indices, np.arange(width)), indices.shape, "i"


def _describe_coefficients(record: Any) -> Iterator[Rule]:
    rank, covariance, df = record.rank, record.covariance, record.covariance.satterthwaite
    yield from ((record.values, (len(record.names),)), (record.infinite, (len(record.names),), "b"))
    yield None if isinstance(covariance.root, float) else covariance.root, (rank, rank)
    yield from ((covariance.signs, (rank,)), (covariance.blind, (rank, None)))
    yield from ((getattr(df, name, None), (rank, rank)) for name in ("shares", "axes", "expected"))
    yield getattr(df, "by_coefficient", None), (rank,)
    yield getattr(df, "errors", None), (None, rank, rank)
    for rows, loadings, adjusting, kept in getattr(df, "clusters", ()):
        size, width = len(rows), df.clusters[0].loadings.shape[1]
        yield from ((rows, (size, rank)), (loadings, (size, width)), (df.coupling, (width, width)))
        yield from ((adjusting, (size, size)), (kept, (size, size)))


def _describe_column_coefficients(record: Any) -> Iterator[Rule]:
    width, projection = record.design.width, record.projection
    yield from ((values, (width,)) for values in (record.basis.norms, record.solution.shifted_coef))
    if projection:
        yield (
            projection.effects,
            (width + 1, sum(len(f.levels) + 1 for f in record.design.absorbed)),
        )
        yield from ((projection.scales, (width,)), (projection.precision, (width,)))
        yield projection.is_explained, (width,), "b"
    yield from _describe_coefficients(record)


def _describe_block_coefficients(record: Any) -> Iterator[Rule]:
    count = record.from_parameters.shape[1]
    yield from ((record.parameters, (count,)), (record.whitener, (count, count)))
    yield record.basis.norms, (record.design.width,)
    yield from _describe_coefficients(record)


def _describe_estimation(stored: Any) -> Iterator[Rule]:
    record = stored.coefficients
    yield stored.facts.get("profile_bounds"), (2, len(record.names))
    yield stored.facts.get("unidentified"), (sum(len(f.levels) for f in record.design.absorbed),)


def _describe_component(component: Any) -> Iterator[Rule]:
    design, basis = component.columns.design, component.columns.basis
    yield from ((basis.norms, (design.columns.width,)), (component.root, (basis.rank,) * 2))
    yield component.effects, (len(design.factor.levels), basis.rank)
    yield component.covariance_errors, (None, basis.rank, basis.rank)


def _describe_classes(classes: Any) -> Iterator[Rule]:
    arrays = classes.shares, *classes.priors_and_losses, np.zeros(len(classes.labels))
    yield from ((values, (len(classes.levels),)) for values in arrays)


def _describe_score_rule(rule: Any) -> Iterator[Rule]:
    count = len(rule.classes.levels)
    yield rule.ridge.coef, (None, 1 if count == 2 else count)
    yield from ((rule.gaussians.slopes, (count - 1, count)), (rule.gaussians.intercepts, (count,)))


def _describe_neighbors(neighbors: Any) -> Iterator[Rule]:
    for predictor in neighbors.data.design.predictors.values():
        yield neighbors.scales.get(predictor.text), (len(predictor.suffixes),)


def _describe_scores_by_k(fit: Any) -> Iterator[Rule]:
    yield from ((scores, (len(fit.ks),)) for scores in fit.scores_by_k.values())


def _describe_nodes(nodes: Any) -> Iterator[Rule]:
    yield from ((indices, (None,), "i") for indices in (nodes.lefts, nodes.sizes, nodes.pool))
    yield from ((nodes.risks, (None,)), (nodes.sums, (None, None)))


def _describe_grown_tree(tree: Any) -> Iterator[Rule]:
    yield from ((tree.complexities, tree.nodes.lefts.shape), (tree.held_out_errors, (2, None)))
    for rule in tree.nodes.rules[tree.nodes.rules["worth"] != 0]:
        codes = tree.nodes.pool[rule["start"] : rule["stop"]] // 2 if rule["below"] == 0 else []
        if not np.isin(codes, range(len(tree.variables[rule["variable"]].levels))).all():
            raise ValueError("a rule of its tree names a level that the variable lacks")


_RULES: dict[str, Callable[[Any], Iterator[Rule]]] = {
    "Basis": _describe_basis,
    "BlockCoefficients": _describe_block_coefficients,
    "Classes": _describe_classes,
    "ColumnCoefficients": _describe_column_coefficients,
    "Component": _describe_component,
    "FixedNeighboursFit": _describe_scores_by_k,
    "GrownTree": _describe_grown_tree,
    "Neighbours": _describe_neighbors,
    "NeighboursFit": _describe_scores_by_k,
    "Nodes": _describe_nodes,
    "Ridge": lambda ridge: iter([(ridge.shifted_coef, ridge.coef.shape)]),
    "ScoreRule": _describe_score_rule,
    "ShrunkCoefficients": _describe_coefficients,
    "StoredEstimation": _describe_estimation,
}


def check_record(name: str, record: Any) -> None:
    """Raise ValueError unless the arrays of a record have the shapes that its others imply."""
    is_sound = not hasattr(type(record), "is_sound") or record.is_sound()
    rules = _RULES[name](record) if name in _RULES else ()
    if not (is_sound and all(_has_shape(*rule) for rule in rules)):
        raise ValueError(f"the parts of its {name} do not agree")


def _has_shape(values: Any, shape: tuple[int | None, ...], kind: str = "f") -> bool:
    if values is None:
        return True
    sizes = zip(shape, values.shape, strict=True)  # which refuses another number of dimensions
    return values.dtype.kind == kind and all(size in (None, actual) for size, actual in sizes)


def check_model(model: Any) -> None:
    """Evaluate the design and predict on no rows, but call no function of the user's."""
    data, design = model.data, model.data.design
    dtypes = {"number": np.float64, "nothing": np.float64, "date": "M8[us]"}
    forms = design.memory.columns.items()
    table = Table(
        pd.DataFrame({name: np.empty(0, dtypes.get(form.kind, object)) for name, form in forms})
    )
    evaluator = Evaluator(design.formula.full_text, table, design.env, design.memory)
    with held_warnings():
        for index, predictor in design.predictors.items():
            node = design.formula.variables[index]
            if not isinstance(node, Call) or calls_env(node, design.env):
                continue
            value: Any = evaluator.variable(node)
            width = len(value.values) if isinstance(value, Columns) else 1
            factor = factor_of(value) if node.function == "cut" else None
            lacks_levels = factor and not set(factor.levels).issuperset(predictor.levels)
            if width != len(predictor.suffixes) or lacks_levels:
                raise ValueError(f"the parts of {predictor.text} do not agree")
        if data.needs.columns and not _has_shape(data.column_means, (design.width,)):
            raise ValueError("its column means do not agree with its design")
        if not any(calls_env(node, design.env) for node in design.formula.modelled):
            model.predict(table)
