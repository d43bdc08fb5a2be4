"""A design: how a formula's terms become columns, learned once and applied to any rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from lmkit.arrays import EPSILON, Floats, Mask
from lmkit.design.absorbed import AVERAGE, AbsorbedFactor
from lmkit.design.coding import CodedTerm, Predictor, apply_coding_rule
from lmkit.design.contrasts import baseline_of, summing_to_zero
from lmkit.design.environment import Environment
from lmkit.design.evaluator import Evaluator, Memory
from lmkit.design.frame import Frame, Variable, build_frame, without_blank_rows
from lmkit.design.functions import LEARN_ONLY_LEVELS, LEARN_ONLY_SCALES
from lmkit.design.grouping import GroupingFactor
from lmkit.design.row_options import by_row, read_pinned
from lmkit.design.values import Coded, Columns, numbers, refuse_unseen
from lmkit.errors import DataError, counted, held_warnings
from lmkit.formula.algebra import MAX_COLUMNS, MAX_WIDE_COLUMNS
from lmkit.formula.grouping import Grouping
from lmkit.formula.syntax import names_in
from lmkit.formula.terms import Formula
from lmkit.lazy import each
from lmkit.linalg.matrix import Codes, Matrix, Part
from lmkit.sources.columns import Column, Factor, as_floats
from lmkit.sources.table import Table

_WIDE_ADVICE = (
    "For more, use discriminant, or penalty='lasso' or 'ridge' in lm, glm or multinom, on up to "
    f"{MAX_COLUMNS:,} rows."
)

type Missing = Literal["none", "some", "all"]  # how many of its predictors a fitted row may lack


class RandomDesign(NamedTuple):
    """A random term. Terms on one factor share that very object."""

    columns: Design
    factor: GroupingFactor


@dataclass(frozen=True)
class Design:
    """A formula with all that it learned from the data of the fit."""

    formula: Formula
    env: Environment
    memory: Memory
    predictors: dict[int, Predictor]  # by position in the formula's variables
    missing: Missing = "none"
    instruments: Design | None = None
    absorbed: tuple[AbsorbedFactor, ...] = ()
    random: tuple[RandomDesign, ...] = ()
    uses_groups: bool = True  # if not, other rows are all taken as of new groups

    @cached_property
    def terms(self) -> list[CodedTerm]:
        return apply_coding_rule(self.formula, self.predictors)

    @cached_property
    def spans(self) -> list[range]:
        """The columns of each term."""
        spans, start = [], int(self.formula.intercept)
        for term in self.terms:
            spans.append(range(start, start + prod([p.width(in_full) for p, in_full in term])))
            start = spans[-1].stop
            if len(spans[-1]) > MAX_COLUMNS or start > MAX_WIDE_COLUMNS:
                limit = MAX_COLUMNS if len(spans[-1]) > MAX_COLUMNS else MAX_WIDE_COLUMNS
                raise DataError(_too_wide(self, limit))
        return spans

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.terms else int(self.formula.intercept)

    def refuse_wide(self) -> None:
        """Refuse a design with too many columns for work whose cost is their square."""
        if self.width > MAX_COLUMNS:
            raise DataError(_too_wide(self, MAX_COLUMNS))

    @cached_property
    def names(self) -> list[str]:
        names = ["(Intercept)"] if self.formula.intercept else []
        # Asking for the spans refuses a design that is too wide, before its names are built.
        for term, _ in zip(self.terms, self.spans, strict=True):
            pieces = [p.column_names(in_full) for p, in_full in reversed(term)]
            names += pieces[0] if len(term) == 1 else [":".join(n[::-1]) for n in product(*pieces)]
        return names

    @property
    def precision(self) -> Floats | float:
        """The relative rounding in each column's stored values."""
        if all(p.precision == EPSILON for p in self.predictors.values()):
            return EPSILON
        precision = np.full(len(self.names), EPSILON)
        variables = self.formula.variables
        uses = Counter(
            n.name for term in self.formula.terms for i in term for n in variables[i].names()
        )
        for term, span in zip(self.formula.terms, self.spans, strict=True):
            # Powers and products of a column share its rounding, so that cannot set them apart.
            if len(term) == 1 and all(uses[n.name] == 1 for n in variables[term[0]].names()):
                precision[span] = self.predictors[term[0]].precision
        return precision

    @property
    def grouping_factors(self) -> list[GroupingFactor]:
        return list({id(term.factor): term.factor for term in self.random}.values())

    @property
    def _all_predictors(self) -> list[Predictor]:
        """The predictors of the fixed terms and of the random slopes."""
        designs = self, *(term.columns for term in self.random)
        return list({p.text: p for design in designs for p in design.predictors.values()}.values())

    def columns_not_in(self, other: Design) -> list[int]:
        """The columns of the terms that the other design lacks."""
        theirs = set(other.formula.variable_sets)
        pairs = zip(self.formula.variable_sets, self.spans, strict=True)
        return [j for term, span in pairs if term not in theirs for j in span]

    def baselines(self) -> dict[str, str]:
        """The level from which each treatment-coded factor's others are measured."""
        coded = (p for term in self.terms for p, in_full in term if p.levels and not in_full)
        found = {p.name: baseline_of(p.contrast, p.levels) for p in coded if not p.contrast.count}
        return {name: level for name, level in found.items() if level is not None}

    def with_sum_contrasts(self) -> Design:
        """The same model, with each factor's effects adding to zero."""
        predictors = {
            i: p._replace(contrast=summing_to_zero(p.contrast, p.levels))
            for i, p in self.predictors.items()
        }
        return replace(self, predictors=predictors)

    def frame(self, table: Table, *, response: bool = False, inside: Mask | None = None) -> Frame:
        """The variables on other rows, or those `inside`, with what was learned in the fit."""
        evaluator = Evaluator(self.formula.full_text, table, self.env, self.memory)
        may_be_missing = () if self.missing == "none" else _predictor_texts(self.formula)
        terms = zip(self.formula.random, self.random, strict=True)
        known = [(t.grouping, d.factor) for t, d in terms if self._has_groups(t.grouping, table)]
        nodes = [*self.formula.needed(response=response), *(n for g, _ in known for n in g.nodes)]
        frame = build_frame(evaluator, nodes, None, may_be_missing, inside)
        for factor in self.grouping_factors:
            if all(factor is not other for _, other in known):
                frame = factor.as_new(frame)
        return frame

    def _has_groups(self, grouping: Grouping, table: Table) -> bool:
        names = set(names_in(grouping.nodes)) & set(self.memory.columns)
        return self.uses_groups and all(table.spelling_of(name) is not None for name in names)

    def inside(self, table: Table, options: Mapping[str, Any]) -> Mask | None:
        """Which rows of the fit's own table are in its subset."""
        given = by_row(options).get("(subset)")
        evaluator = Evaluator(self.formula.full_text, table, self.env, self.memory)
        return subset_mask(
            self.formula, evaluator, None if given is None else read_pinned(given, table)
        )

    def own_frame(self, table: Table, extras: Mapping[str, Column], *, is_learned: bool) -> Frame:
        """The frame of the fit, built again from its table. `is_learned` reuses the memory."""
        memory = self.memory if is_learned and self.has_learned_statistics else None
        evaluator = Evaluator(self.formula.full_text, table, self.env, memory)
        with held_warnings():  # given at the fit
            return frame_of_fit(self.formula, evaluator, extras, self.missing)

    def without_unseen(self, frame: Frame) -> Frame:
        """The frame less the rows that have a level which the fit never saw."""
        seen = np.ones(frame.n_rows, dtype=bool)
        for predictor in self._all_predictors:
            if factor := factor_of(frame.variables[predictor.text]):
                seen &= factor.with_levels(predictor.levels).codes >= 0
        for absorbed in self.absorbed:
            seen &= absorbed.places(frame) >= 0
        return frame if seen.all() else frame.take(np.flatnonzero(seen))

    def without_dropped(self, frame: Frame) -> Frame:
        """The frame less the rows in absorbed levels that the fit saw, but could not use."""
        factors = [factor for factor in self.absorbed if factor.has_dropped_levels]
        is_dropped = np.any([factor.places(frame) == -1 for factor in factors], axis=0)
        return frame.take(np.flatnonzero(~is_dropped)) if is_dropped.any() else frame

    def level_counts(self, frame: Frame) -> dict[str, dict[str, float]]:
        """How many rows each level has, by factor."""
        factors = {p.text: factor_of(frame.variables[p.text]) for p in self._all_predictors}
        return {
            text: dict(zip(factor.levels, factor.counts().tolist(), strict=True))
            for text, factor in factors.items()
            if factor
        }

    def with_seen_levels(
        self, frame: Frame, fitted: Mapping[str, Mapping[str, float]]
    ) -> tuple[Frame, dict[str, int]]:
        """The frame with unseen levels replaced by the commonest, and their count by factor."""
        variables, replaced = dict(frame.variables), {}
        for predictor in self._all_predictors:
            if factor := factor_of(variables[predictor.text]):
                counts = np.array([fitted[predictor.text].get(x, 0) for x in predictor.levels])
                factor = factor.with_levels(predictor.levels)
                if (unseen := (factor.codes < 0) | (counts[factor.codes] == 0)).any():
                    codes = np.where(unseen, counts.argmax(), factor.codes)
                    variables[predictor.text] = factor._replace(codes=codes)
                    replaced[predictor.name] = int(unseen.sum())
        frame = replace(frame, variables=variables)
        for absorbed in self.absorbed:
            if (unseen := (places := absorbed.places(frame)) < 0).any():
                replaced[absorbed.name] = int(unseen.sum())
            frame = absorbed.marked(frame, np.where(unseen, AVERAGE, places))
        return frame, replaced

    @property
    def has_stable_coding(self) -> bool:
        """Whether each term keeps its columns in any submodel that respects marginality."""
        terms = set(self.formula.terms)
        return (
            self.formula.intercept
            and not self.instruments
            and all(
                term[:i] + term[i + 1 :] in terms
                for term in terms
                if len(term) > 1
                for i in range(len(term))
            )
        )

    @property
    def has_fixed_span(self) -> bool:
        """Whether learning it on other rows would give the same model, if in other columns."""
        formula = self.formula
        if self.absorbed or self.instruments:
            return False
        alone = {term[0] for term in formula.terms if len(term) == 1 and formula.intercept}
        alone -= {i for term in formula.terms if len(term) > 1 for i in term}
        rescaled = {formula.variables[i].text for i in alone}
        return all(
            name in LEARN_ONLY_LEVELS or (name in LEARN_ONLY_SCALES and text in rescaled)
            for text, name in self._learners.items()
        )

    @property
    def has_fixed_columns(self) -> bool:
        """Whether learning it on other rows would give the very same columns."""
        return self.has_fixed_span and not self.has_learned_statistics

    @property
    def has_learned_statistics(self) -> bool:
        """Whether a function in the formula learned more from the rows than their levels."""
        return not set(self._learners.values()) <= set(LEARN_ONLY_LEVELS)

    @property
    def _learners(self) -> dict[str, str]:
        """The function of each call that learned something from the rows."""
        findings = (text for (text, _), found in self.memory.findings.items() if found is not None)
        return {text: text.partition("(")[0].rpartition(":")[2] for text in findings}

    def offset(self, frame: Frame) -> Floats | None:
        return each(self._offset, frame) if self.formula.offsets else None

    def _offset(self, frame: Frame) -> Floats:
        offsets: list[Floats] = [numbers(frame.variables[n.text]) for n in self.formula.offsets]
        return sum(offsets[1:], offsets[0])

    def codes(self, predictor: Predictor, frame: Frame) -> Codes:
        """A factor's codes into the levels of the fit."""
        factor = factor_of(frame.variables[predictor.text])
        assert factor is not None
        refuse_unseen(factor, predictor.levels, predictor.name)
        return Codes(factor.with_levels(predictor.levels).codes, len(predictor.levels))

    def matrix(self, frame: Frame) -> Matrix:
        return each(self._matrix, frame)

    def _matrix(self, frame: Frame) -> Matrix:
        codes = {p.text: self.codes(p, frame) for p in self.predictors.values() if p.levels}
        lines = {
            p.text: _lines(frame.variables[p.text])
            for p in self.predictors.values()
            if not p.levels
        }
        parts = [Part([0])] if self.formula.intercept else []
        for term, span in zip(self.terms, self.spans, strict=True):
            factors = tuple([codes[p.text] for p, _ in term if p.levels])
            codings: list[Any] = [p.coding(in_full) for p, in_full in reversed(term) if p.levels]
            coding = reduce(np.kron, codings) if codings else None
            choices = list(product(*[lines[p.text] for p, _ in term if not p.levels]))
            groups = [span] if len(choices) == 1 else _columns_by_choice(term, span, len(choices))
            for columns, chosen in zip(groups, choices, strict=True):
                parts.append(Part(columns, chosen, factors, coding))
        return Matrix(frame.n_rows, parts)


def _predictor_texts(formula: Formula) -> set[str]:
    texts = {node.text for node in formula.variables}
    return texts - {formula.response.text} if formula.response else texts


def frame_of_fit(
    formula: Formula, evaluator: Evaluator, extras: Mapping[str, Column] | None, missing: Missing
) -> Frame:
    extras = dict(extras or {})
    inside = subset_mask(formula, evaluator, extras.pop("(subset)", None))
    evaluator.check_names(formula.removed)
    if missing == "none":
        # As in R, a variable that the formula removes with '-' still drops its incomplete rows.
        for name in (node.name for node in formula.removed if node.name in evaluator.table):
            extras.setdefault(f"({name})", evaluator.table.missing_marks(name))
        return build_frame(evaluator, formula.computed, extras, (), inside)
    frame = build_frame(evaluator, formula.computed, extras, _predictor_texts(formula), inside)
    used = [formula.variables[i].text for i in formula.used]
    return without_blank_rows(frame, used) if missing == "some" else frame


def subset_mask(formula: Formula, evaluator: Evaluator, given: Column | None) -> Mask | None:
    """The rows that `subset=` keeps, as an expression or as a mask. A missing value is false."""
    value = evaluator.variable(formula.subset) if formula.subset else given
    if value is None:
        return None
    if not (isinstance(value, Factor) and value.kind == "logical"):
        raise DataError(
            "subset must be true or false in each row, as 'age > 18' is, or a boolean array. For "
            "rows by position, take them from the data."
        )
    found: Mask = value.codes == 1
    return found


def factor_of(variable: Variable) -> Factor | None:
    """The variable as a factor, if it is one."""
    if isinstance(variable, Coded):
        return variable.factor
    return variable if isinstance(variable, Factor) else None


def _lines(variable: Any) -> list[Floats]:
    return list(variable.values) if isinstance(variable, Columns) else [as_floats(variable)]


def _columns_by_choice(term: CodedTerm, span: range, n_choices: int) -> list[list[int]]:
    """For each choice of one column from every numeric variable, its design columns."""
    grid = np.reshape(span, [p.width(in_full) for p, in_full in term], order="F")
    numeric = [axis for axis, (p, _) in enumerate(term) if not p.levels]
    factors = [axis for axis, (p, _) in enumerate(term) if p.levels]
    columns: list[list[int]] = (
        grid.transpose(numeric + factors[::-1]).reshape(n_choices, -1).tolist()
    )
    return columns


def _too_wide(design: Design, limit: int) -> str:
    terms = design.terms
    widths = [prod(p.width(in_full) for p, in_full in term) for term in terms]
    widest = terms[widths.index(max(widths))]
    advice = _WIDE_ADVICE if limit == MAX_COLUMNS else ""
    if max(widths) > sum(widths) / 10:
        advice = (
            f"The widest term is {':'.join(p.name for p, _ in widest)}, with "
            f"{counted(max(widths), 'column')}. Leave it out, merge levels, or in lm and glm "
            "absorb a factor, as in 'y ~ x | firm'."
        )
    count = sum(widths) + design.formula.intercept
    return f"this model has {count:,} columns, past the limit of {limit:,}. {advice}".strip()
