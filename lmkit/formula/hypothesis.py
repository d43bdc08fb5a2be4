"""Reading a linear hypothesis, such as `TypeLarge = TypeVan`, over coefficients' names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.errors import FormulaError, suggestion, underlined
from lmkit.formula.parser import parse_expression
from lmkit.formula.syntax import Chain, Literal, Name, Node, Parentheses, Prefix


def read_hypotheses(text: str, names: Sequence[str], known: Mapping[str, list[int]]) -> Floats:
    """A row [L, c] for each equation L b + c = 0. Commas separate them, and `a = b = 0` is two.

    `known` has the columns for each way to name a coefficient or a whole term.
    """
    # A name can hold any character, so each is first replaced by its position.
    present = sorted((name for name in known if name in text), key=len, reverse=True)
    longest_first = "|".join(map(re.escape, present)) or "(?!)"
    number = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
    repeated = {name for name, count in Counter(names).items() if count > 1}

    def encode(match: re.Match[str]) -> str:
        if match["unknown"] or match["name"] in repeated:
            advice = suggestion(match[0], names, "coefficients")
            message = f"no coefficient named {match[0]!r}. A baseline level has none. {advice}"
            if match.string[match.end() :].startswith("("):
                message = f"a hypothesis takes no functions. Write the value of {match[0]}(...)."
            if match["name"]:
                message = f"two coefficients are named {match[0]!r}. Rename a column."
            raise FormulaError(underlined(message, text, *match.span()))
        if not match["name"]:
            return match[0]
        columns = known[match["name"]]
        is_alone = re.search(r"(^|[,;])\s*$", text[: match.start()]) and re.match(
            r"\s*(==?\s*0\s*)?($|[,;])", text[match.end() :]
        )
        if len(columns) > 1 and not is_alone:
            message = (
                f"{match[0]} has {len(columns)} coefficients, so it can only stand alone, to test "
                f"that all are zero. Otherwise name one, such as {names[columns[0]]!r}."
            )
            raise FormulaError(underlined(message, text, *match.span()))
        return ", ".join(f"`{j}`" for j in columns)

    pattern = rf"(?P<name>{longest_first})(?![\w.:])|{number}|(?P<unknown>[^\s=<>,;+*/()-]+)"
    rows = []
    try:
        equations = re.split("[,;]", re.sub(pattern, encode, text))
        for equation in equations:
            sides = [_linear(_parse(side), len(names)) for side in re.split("==?", equation)]
            rows += [side - sides[-1] for side in sides[:-1]] or sides
    except ArithmeticError:
        raise FormulaError(
            f"{text!r} is not a linear equation in the coefficients, such as 'a = b' or "
            "'a + 2 * b = 1'."
        ) from None
    return np.array(rows)


def _parse(side: str) -> Node:
    try:
        return parse_expression(side)
    except FormulaError:
        raise ArithmeticError from None


def _linear(node: Node, size: int) -> Floats:
    """The multiple of each coefficient, and then the constant."""
    form = np.zeros(size + 1)
    match node:
        case Name():
            form[int(node.name)] = 1.0
        case Literal(value=float(number)) if np.isfinite(number):
            form[-1] = number
        case Parentheses() | Prefix(operator="+"):
            return _linear(node.children[0], size)
        case Prefix(operator="-"):
            return -_linear(node.children[0], size)
        case Chain():
            form = _linear(node.children[0], size)
            for operator, operand in zip(node.operators, node.children[1:], strict=True):
                form = _combine(form, operator, _linear(operand, size))
        case _:
            raise ArithmeticError
    return form


def _combine(left: Floats, operator: str, right: Floats) -> Floats:
    if operator in "+-":
        return left + right if operator == "+" else left - right
    if operator == "*" and not left[:-1].any():
        return right * float(left[-1])
    if operator in "*/" and not right[:-1].any():
        return left * (float(right[-1]) if operator == "*" else 1 / float(right[-1]))
    raise ArithmeticError
