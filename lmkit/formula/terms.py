"""A formula as terms: those before any bar, and the absorbed, instrumental and random ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from lmkit.errors import FormulaError, underlined
from lmkit.formula.algebra import Expansion, Term, is_bar
from lmkit.formula.grouping import Grouping, read_groupings
from lmkit.formula.parser import parse_expression, parse_sides
from lmkit.formula.syntax import Call, Chain, Name, Node, Parentheses, Prefix, names_in

_FACTOR_MAKERS = ("C", "factor", "as.factor", "ordered", "relevel", "interaction", "as.character")


class RandomTerm(NamedTuple):
    """Effects that are correlated with each other, and differ between the levels of a factor."""

    effects: Formula
    grouping: Grouping

    @property
    def text(self) -> str:
        pieces = self.effects.labels if self.effects.intercept else ("0", *self.effects.labels)
        return f"({' + '.join(pieces) or '1'} | {self.grouping.name})"


@dataclass(frozen=True)
class Formula:
    """An expanded formula. Each term lists positions in `variables`."""

    source: str
    response: Node | None
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...]
    cautions: tuple[str, ...]
    idle_removals: tuple[Node, ...]
    # The options `offset=` and `subset=` are in the formula's language too.
    option_text: str = ""
    option_offset: Node | None = None
    subset: Node | None = None
    # What stands after a bar. A formula that absorbs factors has no intercept of its own.
    absorbed: tuple[tuple[Node, ...], ...] = ()
    instruments: Formula | None = None  # all of them, the exogenous regressors too
    has_second_tilde: bool = False
    random: tuple[RandomTerm, ...] = ()
    random_texts: tuple[str, ...] = ()  # as they were written, where one can stand for several
    dot: tuple[str, ...] = ()  # the columns from which any dot was filled in

    @property
    def has_constant(self) -> bool:
        return self.intercept or bool(self.absorbed)

    @property
    def absorbed_nodes(self) -> list[Node]:
        return [node for factor in self.absorbed for node in factor]

    @property
    def grouping_nodes(self) -> list[Node]:
        return [node for term in self.random for node in term.grouping.nodes]

    @property
    def random_slope_nodes(self) -> list[Node]:
        return [node for term in self.random for node in term.effects.needed(response=False)]

    def with_option(self, option: str, expression: str) -> Formula:
        """The formula with an "offset" or "subset" expression, which is added to `full_text`."""
        lead = f"{self.full_text}, {option} = "
        node = parse_expression(lead + expression, len(lead))
        changed = replace(self, option_text=(lead + expression)[len(self.source) :])
        if option == "subset":
            return replace(changed, subset=node)
        node = Call("offset", [("", node)], node.start, node.end)
        if node.text in (offset.text for offset in self.offsets):
            raise FormulaError(
                f"{node.text} is in the formula too, and would count twice. Drop one."
            )
        variables, offsets = (*self.variables, node), (*self.offsets, node)
        return replace(changed, option_offset=node, variables=variables, offsets=offsets)

    @property
    def full_text(self) -> str:
        """What messages underline."""
        return self.source + self.option_text

    @cached_property
    def removed(self) -> tuple[Name, ...]:
        """The columns that are named only to be removed. A fit sees just where they are missing."""
        needed = set(map(id, self.needed(response=True)))
        return tuple(v for v in self.variables if isinstance(v, Name) and id(v) not in needed)

    @cached_property
    def computed(self) -> tuple[Node, ...]:
        """The variables that are evaluated: all but the columns that are only removed."""
        removed = set(map(id, self.removed))
        more = *self.absorbed_nodes, *(self.instruments.computed if self.instruments else ())
        random = *self.random_slope_nodes, *self.grouping_nodes
        return *(v for v in self.variables if id(v) not in removed), *more, *random

    @property
    def evaluated(self) -> tuple[Node, ...]:
        """All that a fit computes from the data."""
        return (*self.computed, self.subset) if self.subset else self.computed

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A label for each term, which reads back as that term."""
        return tuple(":".join(_as_operand(self.variables[i]) for i in term) for term in self.terms)

    @cached_property
    def used(self) -> tuple[int, ...]:
        """The variables that some term holds. The others were named only to be removed."""
        return tuple(sorted({i for term in self.terms for i in term}))

    @property
    def variable_sets(self) -> list[frozenset[str]]:
        """Each term as a set, which is how terms of two formulas compare."""
        return [frozenset(self.variables[i].text for i in term) for term in self.terms]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every name that might be a column's."""
        return tuple(dict.fromkeys([*self.read, *(node.name for node in self.removed)]))

    @cached_property
    def read(self) -> tuple[str, ...]:
        """The names whose values the fit reads."""
        return names_in(self.evaluated)

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        """The names that a prediction might read. With none, `columns` still count the rows."""
        return names_in([*self.needed(response=False), *self.grouping_nodes]) or self.columns

    @cached_property
    def as_levels(self) -> tuple[str, ...]:
        """The columns that are used directly as factors, as in `C(g)` or after a bar."""
        calls = (v for v in self.variables if isinstance(v, Call) and v.function in _FACTOR_MAKERS)
        groups = *self.absorbed_nodes, *self.grouping_nodes
        nodes = *(node for v in calls for node in v.children), *groups
        return tuple(node.name for node in nodes if isinstance(node, Name))

    def needed(self, *, response: bool) -> list[Node]:
        """The variables that a prediction cannot do without, and perhaps the response."""
        left = [self.response] if response and self.response else []
        more = *self.offsets, *self.absorbed_nodes, *self.random_slope_nodes
        return [*left, *(self.variables[i] for i in self.used), *more]

    @property
    def modelled(self) -> list[Node]:
        """The response, and every variable that a prediction uses, with the grouping factors."""
        return [*self.needed(response=True), *self.grouping_nodes]

    def right_side(self, labels: Sequence[str] | None = None) -> str:
        """The fixed part written out in full, with other terms if `labels` are given."""
        offsets = (node.text for node in self.offsets if node is not self.option_offset)
        pieces = [*(self.labels if labels is None else labels), *offsets]
        if not pieces:
            return "1" if self.has_constant else "0"
        return " + ".join(pieces) + ("" if self.has_constant else " - 1")

    def written(self, labels: Sequence[str] | None = None, *, main: Formula | None = None) -> str:
        """The whole formula written out, as R's `update` leaves it.

        It takes the `labels`, or from `main` all before the bar. New terms are exogenous.
        """
        main = main or self
        labels = main.labels if labels is None else labels
        left = f"{main.response.text} " if main.response else ""
        absorbed = " + ".join(":".join(map(_as_operand, nodes)) for nodes in self.absorbed)
        if (instruments := self.instruments) is None:
            right = " + ".join([main.right_side(labels), *main.random_texts])
            return f"{left}~ {right} | {absorbed}" if absorbed else f"{left}~ {right}"
        lacking = set(self.variable_sets).difference(instruments.variable_sets)
        endogenous = [
            x for x in labels if lacking.intersection(read_formula(f"~ {x}").variable_sets)
        ]
        exogenous, own = [x for x in labels if x not in endogenous], set(self.variable_sets)
        excluded = [
            x
            for x, term in zip(instruments.labels, instruments.variable_sets, strict=True)
            if term not in own
        ]
        if not self.has_second_tilde:
            listed = instruments.right_side([*exogenous, *excluded])
            return f"{left}~ {main.right_side(labels)} | {listed}"
        parts = main.right_side(exogenous), absorbed, " + ".join(endogenous) or "1"
        return f"{left}~ {' | '.join(filter(None, parts))} ~ {' + '.join(excluded) or '1'}"


def read_formula(
    source: str, columns: tuple[str, ...] = (), bar_is_instruments: bool = False
) -> Formula:
    """Parse and expand a formula. `columns` are the names that a dot stands for."""
    return _read(source, columns if "." in source else (), bar_is_instruments)


def split_at_bars(right: Node) -> Sequence[Node]:
    return right.children if is_bar(right) else [right]


@lru_cache(maxsize=64)
def _read(source: str, columns: tuple[str, ...], bar_is_instruments: bool) -> Formula:
    response, right, last = parse_sides(source)
    main, *parts = right.children if last else split_at_bars(right)
    regressors = main
    listed: Node | None = None
    named = set(names_in([*parts, *filter(None, [last])]))
    if last:
        regressors, listed = Chain([parts.pop(), main], "+"), Chain([main, last], "+")
    elif parts and bar_is_instruments:
        listed, named = parts.pop(), set()
        if parts:
            message = "with absorbed factors, write the instruments as 'y ~ x | firm | p ~ z'."
            raise FormulaError(underlined(message, source, listed.start, listed.end))
    if len(parts) > 1:
        message = "a formula takes one bar. Join absorbed factors with '+'."
        raise FormulaError(underlined(message, source, parts[1].start, parts[1].end))
    columns = tuple(name for name in columns if name not in named)
    formula = _formula(Expansion(source, regressors, columns, response))
    if columns and formula.random:  # a dot leaves out the grouping factors
        named = set(names_in(formula.grouping_nodes))
        columns = tuple(name for name in columns if name not in named)
        formula = _formula(Expansion(source, regressors, columns, response))
    formula = replace(formula, dot=columns)
    if parts:
        formula = replace(formula, absorbed=_absorbed(parts[0], source), intercept=False)
    if listed is None:
        return formula
    instruments = _formula(Expansion(source, listed, columns, response, None if last else main))
    if last:
        named_endogenous = _formula(Expansion(source, regressors.children[0], columns, response))
        for term in set(named_endogenous.variable_sets).intersection(instruments.variable_sets):
            raise FormulaError(
                f"{':'.join(sorted(term))} is endogenous, so it cannot also stand before the bar "
                "or among the instruments. Write it once, as p is in 'y ~ x | p ~ z'."
            )
    if instruments.random or formula.random:
        raise FormulaError("a formula cannot have both instruments and random terms.")
    instruments = replace(instruments, intercept=formula.intercept, absorbed=formula.absorbed)
    return replace(
        formula, instruments=replace(instruments, offsets=()), has_second_tilde=bool(last)
    )


def _formula(found: Expansion) -> Formula:
    random = {
        (term.effects.right_side(), frozenset(term.grouping.texts)): term
        for bar in found.bars.values()
        for term in _random_terms(bar, found.source)
    }
    return Formula(
        source=found.source,
        response=found.response,
        variables=tuple(found.variables),
        terms=found.terms,
        intercept=found.intercept,
        offsets=found.offsets,
        cautions=tuple(found.cautions),
        idle_removals=tuple(found.idle_removals),
        random=tuple(random.values()),
        random_texts=tuple(found.bars),
    )


def _random_terms(bar: Chain, source: str) -> list[RandomTerm]:
    """As in lme4, a double bar gives the intercept and each slope a term of its own."""
    left, right = bar.children
    effects = _formula(Expansion(source, left))
    if effects.offsets or effects.random or not (effects.terms or effects.intercept):
        message = "before the bar, write 1 for an intercept, or slopes such as x + z."
        raise FormulaError(underlined(message, source, left.start, left.end))
    parts = [effects]
    if "||" in source[left.end : right.start]:
        slopes = [replace(effects, terms=(term,), intercept=False) for term in effects.terms]
        parts = [replace(effects, terms=()), *slopes] if effects.intercept else slopes
    return [RandomTerm(part, group) for group in read_groupings(right, source) for part in parts]


def _absorbed(node: Node, source: str) -> tuple[tuple[Node, ...], ...]:
    """Each factor's variables. fixest writes a combination with '^'."""

    def joined(node: Node, operators: set[str]) -> list[Node]:
        if isinstance(node, Chain) and operators.issuperset(node.operators):
            return [part for child in node.children for part in joined(child, operators)]
        return [node]

    factors = [joined(factor, {":", "^"}) for factor in joined(node, {"+"})]
    for part in chain.from_iterable(factors):
        if not isinstance(part, Name | Call | Parentheses):
            message = "after the bar, join factors with '+', and combine them with ':'."
            raise FormulaError(underlined(message, source, part.start, part.end))
    return tuple({frozenset(n.text for n in nodes): tuple(nodes) for nodes in factors}.values())


def _as_operand(node: Node) -> str:
    return f"({node.text})" if isinstance(node, Chain | Prefix) else node.text
