"""R's term algebra: from a syntax tree to an ordered list of terms.

A term is a set of variables, held as their sorted positions, so that `a:b` is a union. A list of
terms is a dict's keys: ordered, and without repeats.
"""

from collections.abc import Iterable

from lmkit.errors import FormulaError, listing, underlined
from lmkit.formula.syntax import Call, Chain, Dot, Literal, Name, Node, Parentheses, Prefix

MAX_COLUMNS, MAX_WIDE_COLUMNS = 10_000, 100_000  # the second for models that are linear in them
_MAX_PAIRS = 10 * MAX_WIDE_COLUMNS
_ALGEBRA = {"+", "-", ":", "*", "/", "^", "%in%"}

type Term = tuple[int, ...]
_Terms = dict[Term, None]


class Expansion:
    """The terms of a right side. A dot stands for the node `dot`, or else for the columns."""

    def __init__(
        self,
        source: str,
        right: Node,
        columns: tuple[str, ...] = (),
        response: Node | None = None,
        dot: Node | None = None,
    ) -> None:
        self.source, self.response, self.dot = source, response, dot
        while isinstance(self.response, Parentheses):
            self.response = self.response.children[0]
        on_left = {node.name for node in self.response.names()} if self.response else set()
        self.dot_columns = [name for name in columns if name not in on_left]
        self.variables: list[Node] = []
        self.places: dict[str, Term] = {}
        self.intercept = True
        self.removing = False
        self.cautions: list[str] = []
        self.idle_removals: list[Node] = []
        self.bars: dict[str, Chain] = {}  # random terms, by their text
        self.terms, self.offsets = self.ordered(right)

    def ordered(self, right: Node) -> tuple[tuple[Term, ...], tuple[Node, ...]]:
        response = self.variable(self.response) if self.response else ()
        terms = self.expand(right)
        if response in terms:
            del terms[response]
            self.cautions.append("the response is also on the right side, where it is left out.")
        offsets = {
            i: node
            for i, node in enumerate(self.variables)
            if isinstance(node, Call) and node.function == "offset"
        }
        held = {i for term in terms for i in term if i in offsets} if offsets else ()
        for i in sorted(i for i in held if (i,) not in terms):
            raise self.error("an offset cannot be in an interaction. Add it with '+'.", offsets[i])
        ordered = sorted(filter(offsets.keys().isdisjoint, terms) if offsets else terms, key=len)
        return tuple(ordered), tuple(node for i, node in offsets.items() if (i,) in terms)

    def variable(self, node: Node) -> Term:
        if node.text not in self.places:
            self.places[node.text] = (len(self.variables),)
            self.variables.append(node)
        return self.places[node.text]

    def expand(self, node: Node) -> _Terms:
        match node:
            case Parentheses(children=(Chain() as bar,)) if is_bar(bar):
                return self.random(bar)
            case Literal(value=float(number)) if number in (0, 1):
                self.intercept = bool(number) != self.removing
                return {}
            case Literal(value=str(name)):
                raise self.error(f"text is not a term. For a column, write `{name}`.", node)
            case Literal():
                message = "only 0 and 1 can stand among terms. Put arithmetic inside I(...)."
                raise self.error(message, node)
            case Dot() if self.dot:
                dot, self.dot = self.dot, None
                return self.expand(dot)
            case Dot():
                names = (Name(name, node.start, node.end) for name in self.dot_columns)
                return self.collect(map(self.variable, names), node)
            case Parentheses() | Prefix(operator="+"):
                return self.expand(node.children[0])
            case Prefix(operator="-"):
                return self.remove({}, node.children[0])
            case Chain() if node.operators[0] in _ALGEBRA:
                n_bars = len(self.bars)
                terms = self.power(node) if node.operators == ("^",) else self.chain(node)
                if len(self.bars) > n_bars and node.operators[0] not in "+-":
                    message = "a random term stands alone. Put slopes inside it, as in (x | g)."
                    raise self.error(message, node)
                return terms
            case Chain() if is_bar(node):
                raise self.error("'|' has no meaning here. For 'or', write I(a | b).", node)
        return {self.variable(node): None}

    def chain(self, node: Chain) -> _Terms:
        terms = self.expand(node.children[0])
        for operator, operand in zip(node.operators, node.children[1:], strict=True):
            terms = self.combine(terms, operator, operand)
        return terms

    def random(self, bar: Chain) -> _Terms:
        if len(bar.children) > 2:
            raise self.error("a random term takes one bar, as in (x | g).", bar)
        effects, groups = bar.children
        symbol = "||" if "||" in self.source[effects.end : groups.start] else "|"
        text = f"({effects.text} {symbol} {groups.text})"
        if not self.removing:
            self.bars[text] = bar
        elif self.bars.pop(text, None) is None:
            known = f"The random terms are {listing(self.bars)}." if self.bars else ""
            raise self.error(f"no random term {text} to remove. {known}".strip(), bar)
        return {}

    def combine(self, left: _Terms, operator: str, operand: Node) -> _Terms:
        if operator == "-":
            return self.remove(left, operand)
        if operator not in _ALGEBRA:
            raise self.error(f"put arithmetic with {operator} inside I(...).", operand)
        right = self.expand(operand)
        if operator == ":":
            return self.interact(left, right, operand)
        if operator == "%in%":
            return self.interact(left, {_union(right): None}, operand)
        if operator == "*":
            right |= self.interact(left, right, operand)
        elif operator == "/":
            right = self.interact({_union(left): None}, right, operand)
        left |= right
        if len(left) > MAX_WIDE_COLUMNS:
            raise self.too_many(operand)
        return left

    def remove(self, terms: _Terms, operand: Node) -> _Terms:
        self.removing = not self.removing
        unwanted = self.expand(operand)
        self.removing = not self.removing
        if unwanted and terms.keys().isdisjoint(unwanted):
            self.idle_removals.append(operand)
        for term in unwanted:
            terms.pop(term, None)
        return terms

    def power(self, node: Chain) -> _Terms:
        base, exponent = node.children
        order = exponent.value if isinstance(exponent, Literal) else None
        if not (isinstance(order, float) and order >= 1 and order.is_integer()):
            message = f"'^' crosses terms, to a whole order. For a power, write I({node.text})."
            raise self.error(message, node)
        terms = crossed = self.expand(base)
        if len(terms) == 1 and order > 1 and not isinstance(base, Dot):
            self.cautions.append(
                f"{node.text} in a formula means just {base.text}. "
                f"For the power, write I({node.text})."
            )
        for _ in range(min(int(order), len(terms) + 1) - 1):
            crossed = self.interact(terms, crossed, node)
        return crossed

    def interact(self, left: _Terms, right: _Terms, where: Node) -> _Terms:
        if len(left) * len(right) > _MAX_PAIRS:
            raise self.too_many(where)
        return self.collect((tuple(sorted({*a, *b})) for a in left for b in right), where)

    def collect(self, terms: Iterable[Term], where: Node) -> _Terms:
        collected: _Terms = {}
        for term in terms:
            collected[term] = None
            if len(collected) > MAX_WIDE_COLUMNS:
                raise self.too_many(where)
        return collected

    def too_many(self, where: Node) -> FormulaError:
        message = f"this passes the limit of {MAX_WIDE_COLUMNS:,} design columns. Use fewer terms."
        return self.error(message, where)

    def error(self, message: str, where: Node) -> FormulaError:
        return FormulaError(underlined(message, self.source, where.start, where.end))


def _union(terms: Iterable[Term]) -> Term:
    return tuple(sorted({i for term in terms for i in term}))


def is_bar(node: Node) -> bool:
    """Whether the node is split by a '|' that does not mean 'or'."""
    is_split = isinstance(node, Chain) and node.operators[0] == "|"
    return is_split and not all(map(_is_condition, node.children))


def _is_condition(node: Node) -> bool:
    match node:
        case Parentheses():
            return _is_condition(node.children[0])
        case Chain():
            return node.operators[0] not in _ALGEBRA
    return isinstance(node, Prefix) and node.operator == "!"
