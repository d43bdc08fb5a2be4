"""What stands after the bar of a random term: factors that are combined or nested."""

from typing import NamedTuple

from lmkit.errors import FormulaError, underlined
from lmkit.formula.syntax import Call, Chain, Name, Node, Parentheses


class Grouping(NamedTuple):
    """A factor whose levels are the combinations of some variables, under lme4's name."""

    name: str
    nodes: tuple[Node, ...]

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(node.text for node in self.nodes)


def read_groupings(node: Node, source: str) -> list[Grouping]:
    """The outermost first, so `a/b` gives `a` and `b:a`."""
    if isinstance(node, Name | Call):
        return [Grouping(node.text, (node,))]
    if isinstance(node, Parentheses):
        return read_groupings(node.children[0], source)
    if isinstance(node, Chain) and set(node.operators) in ({":"}, {"/"}):
        first, *others = parts = [read_groupings(child, source) for child in node.children]
        if node.operators[0] == "/":
            for inner in others:
                outer = first[-1]
                name = f"({outer.name})" if len(outer.nodes) > 1 else outer.name
                first += [Grouping(f"{g.name}:{name}", g.nodes + outer.nodes) for g in inner]
            return first
        if all(len(part) == 1 for part in parts):
            return [Grouping(node.text, tuple(n for (part,) in parts for n in part.nodes))]
    message = (
        "after the bar, name a factor. Combine factors with ':' or nest them with '/'. Give "
        "crossed ones a term each, as in (1 | a) + (1 | b)."
    )
    raise FormulaError(underlined(message, source, node.start, node.end))
