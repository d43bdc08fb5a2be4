"""A Pratt parser for R's expressions. It builds a tree and never runs anything."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lmkit.errors import FormulaError, underlined
from lmkit.formula.syntax import (
    KEYWORDS,
    Call,
    Chain,
    Dot,
    Empty,
    Literal,
    Name,
    Node,
    Parentheses,
    Prefix,
)

MAX_NESTING = 100

_INFIX_POWER = {
    operator: power
    for power, operators in {
        1: "|",
        2: "&",
        4: "< <= > >= == !=",
        5: "+ -",
        6: "* /",
        7: "%in% %% %/%",
        8: ":",
        10: "^",
    }.items()
    for operator in operators.split()
}
_PREFIX_POWER = {"!": 3, "-": 9, "+": 9}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}

# Accents and vowel signs are not \w, so a name may hold anything past ASCII but punctuation.
_NAME_PART = r"(?:[\w.]|[^\x00-\xa0\xd7\xf7\u2000-\u22ff\u3000])"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>{_NAME_PART}+)
      | (?P<quoted>`(?:[^`\\]|\\.)*`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>:::?|%in%|%%|%/%|\*\*|&&|\|\||[<>=!]=|[-+*/^:~()\[\],<>=!&|])
      | (?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_QUOTE_ADVICE = "If it is part of a column's name, put the name in back-quotes: `like this`."


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def tokenize(source: str, start: int = 0) -> Iterator[Token]:
    """The tokens, then one of kind "end". A symbol is its own kind."""
    for match in _TOKEN.finditer(source, start):
        text = _SYNONYMS.get(match[0], match[0])
        kind = text if match.lastgroup == "symbol" or text == "." else str(match.lastgroup)
        yield Token(kind, text, *match.span())
    yield Token("end", "", len(source), len(source))


def parse_sides(source: str) -> tuple[Node | None, Node, Node | None]:
    """The trees on the left of `~`, if there is anything, on its right, and after any second."""
    parser = _Parser(source)
    left = None if parser.next.kind in ("~", "end") else parser.expression()
    if parser.next.kind in ("end", "="):
        raise parser.error("a formula needs a '~', as in 'y ~ x + z'.", parser.next)
    parser.expect("~")
    right, last = parser.expression(), None
    if parser.next.kind == "~" and isinstance(right, Chain) and right.operators[0] == "|":
        parser.advance()
        last = parser.expression()
    parser.expect("end")
    return left, right, last


def parse_expression(source: str, start: int = 0) -> Node:
    """The tree of an expression that runs from `start` to the end, such as `1 / variance`."""
    parser = _Parser(source, start)
    node = parser.expression()
    parser.expect("end")
    return node


class _Parser:
    def __init__(self, source: str, start: int = 0) -> None:
        self.source = source
        self.tokens = list(tokenize(source, start))
        self.position = 0
        self.next = self.tokens[0]
        self.nesting = 0
        self.recursion = 0

    def advance(self) -> Token:
        token = self.next
        if token.kind != "end":
            self.position += 1
            self.next = self.tokens[self.position]
        return token

    def expect(self, kind: str) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(self.next)
        return self.advance()

    def expression(self, above: int = 0) -> Node:
        """Read for as long as the operators bind more tightly than `above`."""
        node = self.operand()
        while (power := _INFIX_POWER.get(self.next.kind, 0)) > above:
            operands, operators = [node], list[str]()
            while _INFIX_POWER.get(self.next.kind) == power:
                token = self.advance()
                if operators and power == _INFIX_POWER["<"]:
                    raise self.error("comparisons do not chain. Write 'a < x & x < b'.", token)
                operators.append(token.kind)
                if token.kind == "^":  # the only one that groups from the right
                    operands.append(self.nested(power - 1))
                else:
                    operands.append(self.nested(power, levels=0))
            node = Chain(operands, operators)
        return node

    def nested(self, above: int = 0, levels: int = 1) -> Node:
        """An inner expression. Operators add no level for the user, but they do for the stack."""
        self.nesting += levels
        self.recursion += 1
        if self.nesting > MAX_NESTING or self.recursion > 2 * MAX_NESTING + 10:
            message = f"more than {MAX_NESTING} levels of nesting. Compute this as a column first."
            raise self.error(message, self.next)
        node = self.expression(above)
        self.nesting -= levels
        self.recursion -= 1
        return node

    def operand(self) -> Node:
        token = self.advance()
        kind, text, start, end = token
        if kind == "name" and text in KEYWORDS:
            return Literal(KEYWORDS[text], start, end)
        if kind in ("name", "quoted"):
            name = text if kind == "name" else _unquote(text)
            if self.next.kind in ("::", ":::"):
                return self.from_package(token)
            if self.next.kind == "(":
                return self.call(name, start, self.advance())
            return Name(name, start, end)
        if kind == "number":
            return Literal(float(text.rstrip("L")), start, end)
        if kind == "string":
            return Literal(_unquote(text), start, end)
        if kind == ".":
            return Dot(".", start, end)
        if kind == "(":
            return Parentheses(self.nested(), start, self.close(token))
        if kind == "[":  # patsy's way to write c(...)
            return self.call("c", start, token)
        if kind in _PREFIX_POWER:
            return Prefix(kind, self.nested(_PREFIX_POWER[kind]), start)
        if kind == "end":
            raise self.error("the formula ends too soon. Add a term here.", token)
        if kind == "stray":
            raise self.unexpected(token)
        raise self.error(f"unexpected {text!r}. A name or a number must come before it.", token)

    def from_package(self, package: Token) -> Node:
        """`splines::ns(x)`, which keeps its prefix in names, as in R."""
        prefix, name = package.text + self.advance().text, self.advance()
        if name.kind != "name" or self.next.kind != "(":
            raise self.error(f"{prefix} must be followed by a call, as in splines::ns(x, 3).", name)
        return self.call(name.text, package.start, self.advance(), prefix)

    def call(self, function: str, start: int, opening: Token, prefix: str = "") -> Node:
        arguments: list[tuple[str, Node]] = []
        while self.next.kind not in (")", "]", "end"):
            if arguments:
                self.expect(",")
            if arguments and self.next.kind == ",":  # left empty, as in C(f, , 1)
                arguments.append(("", Empty("", self.next.start, self.next.end)))
                continue
            keyword = ""
            if self.next.kind in ("name", "quoted") and self.tokens[self.position + 1].kind == "=":
                kind, text, *_ = self.advance()
                keyword = text if kind == "name" else _unquote(text)
                self.advance()
            arguments.append((keyword, self.nested()))
        node = Call(function, arguments, start, self.close(opening), prefix)
        if function != "Q":
            return node
        match node.children:
            case [Literal(value=str(name))]:
                return Name(name, node.start, node.end)
        raise self.error('Q takes one column name in quotes, as in Q("a name").', node)

    def close(self, opening: Token) -> int:
        closing = ")" if opening.kind == "(" else "]"
        if self.next.kind == "end":
            raise self.error(f"this {opening.text!r} is never closed. Add a {closing!r}.", opening)
        return self.expect(closing).end

    def unexpected(self, token: Token) -> FormulaError:
        if token.kind == "stray" and token.text in "`'\"":
            return self.error(f"this {token.text} is never closed. Add another.", token)
        if token.text in ("and", "or"):
            advice = "Write '&' for and, and '|' for or."
        elif token.text == "$":
            advice = "Name the column alone: it is taken from the data."
        elif token.kind in ("name", "quoted", "number", "string", "(", "."):
            advice = f"Put an operator such as '+' before it. {_QUOTE_ADVICE}"
        else:
            advice = {
                "~": "A formula has only one, unless it has instruments: 'y ~ x | p ~ z'.",
                "=": "To compare, write '=='.",
                ")": "It closes nothing.",
                ",": "Join terms with '+'.",
                "[": "There is no indexing: give subset= for some of the rows, and a lower degree "
                "for part of a basis.",
            }.get(token.kind, _QUOTE_ADVICE)
        return self.error(f"unexpected {token.text!r}. {advice}", token)

    def error(self, message: str, where: Token | Node) -> FormulaError:
        return FormulaError(underlined(message, self.source, where.start, where.end))


def _unquote(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    return _ESCAPE.sub(unescape, text[1:-1])
