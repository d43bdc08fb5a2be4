"""The syntax tree of a formula.

Every node carries `text`, its spelling as R would print it. That is both its label in
results and its identity: `x**2` and `x ^ 2` are one variable.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence

from lmkit.notation import format_number

type Scalar = float | str | bool | None

KEYWORDS: dict[str, Scalar] = {
    "TRUE": True,
    "True": True,
    "FALSE": False,
    "False": False,
    "NULL": None,
    "None": None,
    "NA": math.nan,
    "Inf": math.inf,
}
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "NaN"}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}


class Node:
    """A piece of a formula, and where it stands in the source."""

    __slots__ = ("children", "end", "start", "text")

    def __init__(self, text: str, start: int, end: int, children: Sequence[Node] = ()) -> None:
        self.text = text
        self.start = start
        self.end = end
        self.children = tuple(children)

    def names(self) -> Iterator[Name]:
        """Every name below this node, apart from those of functions."""
        if isinstance(self, Name):
            yield self
        for child in self.children:
            yield from child.names()


def names_in(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The names that these nodes use, each once, in order."""
    return tuple(dict.fromkeys(name.name for node in nodes for name in node.names()))


class Name(Node):
    __slots__ = ("name",)

    def __init__(self, name: str, start: int, end: int) -> None:
        super().__init__(quote_name(name), start, end)
        self.name = name


class Dot(Node):
    __slots__ = ()


class Empty(Node):
    """An argument that is left out, and so has its default."""

    __slots__ = ()


class Literal(Node):
    __slots__ = ("value",)

    def __init__(self, value: Scalar, start: int, end: int) -> None:
        super().__init__(_spell(value), start, end)
        self.value = value


class Parentheses(Node):
    __slots__ = ()

    def __init__(self, inner: Node, start: int, end: int) -> None:
        super().__init__(f"({inner.text})", start, end, [inner])


class Prefix(Node):
    __slots__ = ("operator",)

    def __init__(self, operator: str, operand: Node, start: int) -> None:
        super().__init__(operator + operand.text, start, operand.end, [operand])
        self.operator = operator


class Chain(Node):
    """Operands joined by operators of one precedence. It is flat, so long sums do not recurse."""

    __slots__ = ("operators",)

    def __init__(self, operands: Sequence[Node], operators: Sequence[str]) -> None:
        pieces = [operands[0].text]
        for operator, operand in zip(operators, operands[1:], strict=True):
            pieces += [operator if operator in _UNSPACED else f" {operator} ", operand.text]
        super().__init__("".join(pieces), operands[0].start, operands[-1].end, operands)
        self.operators = tuple(operators)


class Call(Node):
    """A function call. `keywords` has each argument's name, or "" for a positional one."""

    __slots__ = ("function", "keywords", "prefix")

    def __init__(
        self,
        function: str,
        arguments: Sequence[tuple[str, Node]],
        start: int,
        end: int,
        prefix: str = "",
    ) -> None:
        inside = ", ".join(
            f"{quote_name(key)} = {node.text}" if key else node.text for key, node in arguments
        )
        text = f"{prefix}{quote_name(function)}({inside})"
        super().__init__(text, start, end, [node for _, node in arguments])
        self.function, self.prefix = function, prefix
        self.keywords = tuple(key for key, _ in arguments)


def quote_name(name: str) -> str:
    """The name as a formula must spell it: in back-quotes, unless R can read it bare."""
    bare = (
        name.replace(".", "a").isidentifier()
        and name[0] != "_"
        and not (name[0] == "." and (name == "." or name[1].isdigit()))
        and name not in _RESERVED
        and name not in KEYWORDS
    )
    return name if bare else "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _spell(value: Scalar) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if math.isnan(value):
        return "NA"
    # The text is the identity, so it takes more than R's 15 digits if they would lose any.
    text = format_number(value)
    return text if float(text) == value else repr(value)
