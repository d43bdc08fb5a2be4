"""Learning a design from a table: the levels and the kind of each variable."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import EPSILON, Floats
from lmkit.design.checks import check_text
from lmkit.design.coding import Predictor
from lmkit.design.conform import Form
from lmkit.design.contrasts import contrast_suffixes
from lmkit.design.design import Design, Missing, RandomDesign, frame_of_fit
from lmkit.design.environment import Environment, calls_env, is_permutation, read_environment
from lmkit.design.evaluator import Evaluator, Memory
from lmkit.design.frame import Frame
from lmkit.design.grouping import GroupingFactor, learn_grouping
from lmkit.design.values import Coded, Columns, Contrast
from lmkit.errors import DataError, FormulaError, held_warnings, listing, warn
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.formula.syntax import Call, Node
from lmkit.formula.terms import Formula, read_formula
from lmkit.linalg.grouping import repeat_indices
from lmkit.sources.columns import Column, collation_key, missing_in
from lmkit.sources.intake import as_table, opened
from lmkit.sources.table import Table

_MAX_REPEATED_ROWS = 5_000_000


def read_inputs(formula: str, data: Any, bar_is_instruments: bool = False) -> tuple[Formula, Table]:
    """The expanded formula and a snapshot of the data."""
    if not isinstance(formula, str):
        raise FormulaError(
            f"a formula is text such as 'y ~ x', not a {type(formula).__name__}. "
            "Give the formula first and the data second."
        )
    table = opened(data)
    return read_formula(formula, table.names, bar_is_instruments), table


def learn_design(
    formula: Formula,
    table: Table,
    env: Environment,
    extras: Mapping[str, Column] | None = None,
    parent: Design | None = None,
    *,
    missing: Missing = "none",
    memory: Memory | None = None,
) -> tuple[Design, Frame]:
    """The design that a formula has on this table, and the frame of its complete rows.

    `parent` is the design of all rows, if these are some of them. Its levels are kept, so a
    rare one that is absent here only makes an aliased column. `memory` has what the formula's
    functions learned, if they did so on other rows.
    """
    evaluator = Evaluator(formula.full_text, table, env, memory, parent.memory if parent else None)
    frame = frame_of_fit(formula, evaluator, extras, missing)
    refuse_no_rows(table.n_rows, frame.n_outside, frame.n_rows, frame.missing_counts)
    design = design_on(formula, evaluator, frame, parent, missing)
    if not formula.random:
        return design, frame
    factors, random = dict[frozenset[str], GroupingFactor](), []
    for i, term in enumerate(formula.random):
        if (key := frozenset(term.grouping.texts)) not in factors:
            factors[key], frame = learn_grouping(term.grouping, frame)
        known = parent.random[i].columns if parent and i < len(parent.random) else None
        columns = design_on(term.effects, evaluator, frame, known)
        random.append(RandomDesign(columns, factors[key]))
    return replace(design, random=tuple(random)), frame


def learn_repeated(formula: Formula, table: Table, env: Environment, counts: Floats) -> Memory:
    """Learn knots, scales and the like from the rows as `counts` repeats them."""
    used = [name for column in formula.columns if (name := table.spelling_of(column))]
    rows = repeat_indices(counts, _MAX_REPEATED_ROWS)
    repeated = Table(pd.DataFrame({name: table.series(name).array.take(rows) for name in used}))
    evaluator = Evaluator(formula.full_text, repeated, env)
    with held_warnings():  # the table itself gives them
        for node in formula.evaluated:
            evaluator.variable(node)
    if len(rows) < counts.sum():
        evaluator.memory.estimated += [text for text, _ in evaluator.memory.findings]
    return evaluator.memory


def find_order_dependent_term(design: Design, table: Table) -> str | None:
    """Return a variable whose function in `env` gives a row another value after a shuffle."""
    formula, env = design.formula, design.env
    if not (nodes := [node for node in formula.evaluated if calls_env(node, env)]):
        return None
    order = np.random.default_rng(0).permutation(table.n_rows)
    evaluators = [Evaluator(formula.full_text, rows, env) for rows in (table, table.take(order))]
    for node in nodes:
        with held_warnings():
            original, shuffled = (evaluator.variable(node) for evaluator in evaluators)
        if not is_permutation(original, shuffled, order):
            return node.text
    return None


def refuse_no_rows(
    n_table: int, n_outside: int, n_rows: int, missing_counts: Mapping[str, int]
) -> None:
    if n_table == n_outside > 0:
        raise DataError(f"subset keeps none of the {n_table:,} rows. Check its condition.")
    if not n_rows:
        causes = listing(f"{name} in {n:,}" for name, n in missing_counts.items())
        raise DataError(
            f"no rows are left: each of the {n_table - n_outside:,} has a missing value "
            f"({causes}). Fill those in, or leave such a column out."
            if missing_counts
            else "the data has no rows."
        )


def design_on(
    formula: Formula,
    evaluator: Evaluator,
    frame: Frame,
    parent: Design | None,
    missing: Missing = "none",
) -> Design:
    for caution in formula.cautions:
        warn(caution)
    if missing != "none":
        for name, column in evaluator.columns.items():
            if isinstance(column, np.ndarray) and pd.isna(column[0]) and missing_in(column).all():
                evaluator.memory.columns[name] = Form("nothing")
    known = {p.text: p for p in parent.predictors.values()} if parent else {}
    nodes = {i: formula.variables[i] for i in formula.used}
    predictors = {
        i: _learn_predictor(node, frame, known.get(node.text), missing != "none")
        for i, node in nodes.items()
    }
    if len({p.name for p in predictors.values()}) < len(predictors):  # as in g + C(g)
        uses = Counter(p.name for p in predictors.values())
        predictors = {
            i: p._replace(name=p.text) if uses[p.name] > 1 else p for i, p in predictors.items()
        }
    listed = formula.instruments
    earlier = parent.instruments if parent else None
    instruments = design_on(listed, evaluator, frame, earlier) if listed else None
    return Design(formula, evaluator.env, evaluator.memory, predictors, missing, instruments)


def model_matrix(formula: str, data: Any, *, env: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """The design matrix, with R's columns, names and order, for the complete rows.

    >>> lk.model_matrix("~ g + x", {"g": ["a", "b", "c"], "x": [1, 2, 4]})
       (Intercept)   gb   gc    x
    0          1.0  0.0  0.0  1.0
    1          1.0  1.0  0.0  2.0
    2          1.0  0.0  1.0  4.0
    """
    parsed, table = read_inputs(formula, data)
    if parsed.absorbed or parsed.instruments or parsed.random:
        raise FormulaError("what stands after '|' has no columns in the design. Add it with '+'.")
    design, frame = learn_design(parsed, as_table(table, parsed.columns), read_environment(env))
    design.refuse_wide()
    values = design.matrix(frame).dense().T
    values += 0.0  # no negative zeros
    return pd.DataFrame(values, index=frame.index, columns=design.names, copy=False)


def _learn_predictor(
    node: Node, frame: Frame, known: Predictor | None, may_be_constant: bool
) -> Predictor:
    value = frame.variables[node.text]
    is_wrapped = isinstance(node, Call) and node.function == "C"
    name = node.children[0].text if is_wrapped else node.text
    if name in ("`None`", "`True`", "`False`"):  # R needs no quotes around these
        name = name[1:-1]
    if isinstance(value, Columns):
        return Predictor(node.text, name, value.suffixes if len(value.values) > 1 else ("",))
    if isinstance(value, np.ndarray):
        is_short = value.dtype.kind == "f" and value.itemsize < 8
        precision = float(np.finfo(value.dtype).eps) / 2 if is_short else EPSILON
        return Predictor(node.text, name, precision=precision)
    factor = value.factor if isinstance(value, Coded) else value
    if known and set(factor.present()) <= set(known.levels):
        return known
    if factor.kind == "text":
        check_text(factor, name, frame.rows_named)
    levels = list(factor.levels) if factor.kind == "logical" else factor.present()
    if len(levels) < 2 and not may_be_constant:
        among = " among the complete rows" if frame.rows is not None else ""
        raise DataError(
            f"{name} has only one level{among}, {levels[0]!r}, so there is nothing to compare. "
            "Leave it out of the formula."
        )
    if factor.kind == "text" and len(levels) <= MAX_COLUMNS:
        levels.sort(key=collation_key)
    default = Contrast("poly" if factor.kind == "ordered" else "treatment")
    contrast = value.contrast if isinstance(value, Coded) else default
    if contrast.count or contrast.matrix:
        contrast_suffixes(contrast, levels, name)  # refuses one that does not fit the levels
    return Predictor(node.text, name, levels=tuple(levels), contrast=contrast)
