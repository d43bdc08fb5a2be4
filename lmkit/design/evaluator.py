"""Computing a formula's variables from a table, by walking the syntax tree."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from keyword import iskeyword
from typing import Any

import numpy as np

from lmkit.design.conform import Form, conform, form_of
from lmkit.design.environment import Environment, call_own
from lmkit.design.functions import CONSTANTS, FUNCTIONS, NOT_OFFERED, PACKAGES, Function
from lmkit.design.operators import apply_infix, apply_prefix, in_zone
from lmkit.design.values import Columns, ConstantMatrix, Learn, Value
from lmkit.errors import DataError, FormulaError, did_you_mean, suggestion, underlined
from lmkit.formula.syntax import Call, Chain, Empty, Literal, Name, Node, Parentheses, Prefix
from lmkit.lazy import Root, each
from lmkit.sources.columns import Column
from lmkit.sources.table import GIVEN_OFFSET, Table


class Memory:
    """What the fit learned: the kind of each column that it read, and each function's findings."""

    def __init__(self) -> None:
        self.columns: dict[str, Form] = {}
        self.findings: dict[tuple[str, int], Any] = {}
        self.estimated: list[str] = []  # the calls whose findings rest on a sample


class Evaluator:
    """Evaluates variables on one table. With no `memory` it learns, and otherwise it repeats."""

    def __init__(
        self,
        source: str,
        table: Table,
        env: Environment,
        memory: Memory | None = None,
        fallback: Memory | None = None,
        root: Root | None = None,
    ) -> None:
        """`fallback` supplies what cannot be learned from these rows, which may be a small fold.

        `root` is given if the table stands in for partitions.
        """
        self.root = root
        self.fallback = fallback.findings if fallback else {}
        self.source = source
        self.table = table
        self.env = env
        self.is_learning = memory is None
        self.memory = memory or Memory()
        self.columns: dict[str, Column] = {}
        self.met_undefined = False

    def variable(self, node: Node) -> Value:
        """The value of a whole variable. `met_undefined` tells if it took a log(-1) or the like."""
        self.met_undefined = False
        if isinstance(node, Name):
            return self._name(node)
        with np.errstate(all="ignore", invalid="call", call=self._note_undefined):
            return self._value(node)

    def check_names(self, nodes: Iterable[Node]) -> None:
        """Refuse an unknown column before any row is read."""
        for node in nodes:
            if isinstance(node, Name) and node.name not in self.table:
                self._name(node)
            is_coded = isinstance(node, Call) and node.function == "C"  # the rest name contrasts
            self.check_names(node.children[: 1 if is_coded else None])

    def inputs(self, node: Node) -> dict[str, Column]:
        """The columns that an evaluated variable was computed from."""
        return {n.name: self.columns[n.name] for n in node.names() if n.name in self.columns}

    def located(self, kind: type[ValueError], message: str, node: Node) -> ValueError:
        """An error that underlines the node."""
        return kind(underlined(message, self.source, node.start, node.end))

    def _note_undefined(self, *_: object) -> None:
        self.met_undefined = True

    def _value(self, node: Node) -> Value:
        match node:
            case Name():
                return self._name(node)
            case Literal():
                return node.value
            case Parentheses():
                return self._value(node.children[0])
            case Prefix():
                return self._try(node, apply_prefix, node.operator, self._value(node.children[0]))
            case Chain():
                learn, value = _Learner(self, node), self._operand(node.children[0], node)
                for symbol, operand in zip(node.operators, node.children[1:], strict=True):
                    other = self._operand(operand, node)
                    value = self._try(node, apply_infix, symbol, value, other, learn)
                return value
            case Call():
                return self._call(node)
        raise self.located(FormulaError, "a dot stands for terms, so it cannot be used here.", node)

    def _try(self, node: Node, function: Function, *arguments: Any, **keywords: Any) -> Value:
        try:
            return function(*arguments, **keywords)
        except (FormulaError, DataError) as error:
            raise self.located(type(error), f"in {node.text[:80]}: {error}", node) from None

    def _name(self, node: Name) -> Value:
        name = node.name
        if name in self.columns:
            return self.columns[name]
        if self.is_learning or name in self.memory.columns:
            stored = self.table.spelling_of(name)
            if stored is not None:
                self.columns[name] = self._conformed(node, stored)
                return self.columns[name]
            if not self.is_learning:
                if name == GIVEN_OFFSET:
                    raise DataError(
                        "the offset was given as an array, so new rows have none. Refit with it as "
                        "an expression in the columns, such as offset='log(exposure)'."
                    )
                advice = suggestion(name, self.table.names, "columns")
                message = f"the new data has no column {name!r}, which the model needs. {advice}"
                raise self.located(DataError, message, node)
        value = self.env.get(name, CONSTANTS.get(name, node))
        if isinstance(value, Node) or callable(value):
            raise self.located(FormulaError, self.table.lack_of(name), node)
        return value

    def _conformed(self, node: Name, stored: str) -> Column:
        if self.is_learning:
            self.memory.columns[node.name] = form_of(column := self.table.column(stored))
            return column
        form = self.memory.columns[node.name]
        column = self.table.codes(stored) if form.kind == "text" else self.table.column(stored)
        try:
            return conform(column, form, node.name)
        except DataError as error:
            raise self.located(DataError, str(error), node) from None

    def _operand(self, node: Node, chain: Chain) -> Value:
        """A date in quotes, set beside time stamps, is read in their time zone."""
        value = self._value(node)
        if isinstance(value, str):
            for name in (n.name for n in chain.names() if n.name in self.table):
                if zone := getattr(self.table.series(name).dtype, "tz", None):
                    return str(self._try(node, in_zone, value, zone))
        return value

    def _call(self, node: Call) -> Value:
        own = self.env.get(node.function)
        is_ours = node.function in FUNCTIONS and node.prefix.strip(":") in ("", *PACKAGES)
        if not (callable(own) or is_ours):
            raise self._unknown_function(node)
        arguments: list[Value] = []
        keywords: dict[str, Value] = {}
        given: dict[int, Node] = {}
        for keyword, child in zip(_keywords(node), node.children, strict=True):
            if isinstance(child, Empty):
                continue
            if node.function == "C" and keyword in ("contr", "contrast"):
                keywords |= self._contrast(child)
            elif keyword in keywords:
                raise self.located(FormulaError, f"{keyword} is given twice.", child)
            elif keyword and node.function not in ("c", "cbind", "rbind"):
                keywords[keyword] = self._value(child)
                given[id(keywords[keyword])] = child
            else:
                arguments.append(self._value(child))
                given[id(arguments[-1])] = child
        learn = _Learner(self, node, given)
        if callable(own):
            return self._try(node, call_own, own, arguments, keywords, learn, self.table.n_rows)
        value = self._try(node, _call_builtin, node.function, arguments, keywords, learn)
        if node.function == "cbind" and isinstance(value, Columns | ConstantMatrix):
            names = [child.name if isinstance(child, Name) else "" for child in node.children]
            suffixes = tuple(key or name for key, name in zip(node.keywords, names, strict=True))
            return value._replace(suffixes=suffixes)
        return value

    def _contrast(self, node: Node) -> dict[str, Value]:
        """C's second argument is a matrix, or a contrast's name with or without arguments."""
        if isinstance(node, Name) and not isinstance(
            self.env.get(node.name), list | ConstantMatrix
        ):
            return {"contr": node.name}
        if not isinstance(node, Call) or node.function in ("c", "cbind", "rbind", "matrix"):
            return {"contr": self._value(node)}
        positions = ["n", "base"] if node.function.startswith("contr.") else ["reference"]
        names = [key or (positions.pop(0) if positions else "more") for key in node.keywords]
        given = {name: self._value(child) for name, child in zip(names, node.children, strict=True)}
        return {"contr": node.function} | given

    def _unknown_function(self, node: Call) -> ValueError:
        name = node.function
        if name in NOT_OFFERED:
            return self.located(FormulaError, f"there is no {name}(). {NOT_OFFERED[name]}", node)
        if name in FUNCTIONS:
            message = (
                f"{node.prefix}{name}() may not be R's own, which is the one here. Write {name}()."
            )
            return self.located(FormulaError, message, node)
        unknown = f"no function named {name!r}. {did_you_mean(name, [*FUNCTIONS, *self.env])}"
        message = f"{unknown.strip()} Give your own as env={{{name!r}: ...}}."
        return self.located(FormulaError, message, node)


def _keywords(node: Call) -> list[str]:
    """Each argument's keyword, or "" for a positional one.

    Arguments after an empty one get their parameter's name, as do all of C's but the first.
    """
    keywords, is_named = list(node.keywords), False
    if node.function in FUNCTIONS and (node.function == "C" or Empty in map(type, node.children)):
        free = (name for name in _signature(node.function)[0].parameters if name not in keywords)
        for i, child in enumerate(node.children):
            is_named |= isinstance(child, Empty) or (node.function == "C" and i > 0)
            name = keywords[i] or next(free, "more")
            keywords[i] = name if is_named else keywords[i]
    return keywords


class _Learner:
    """The `Learn` of one call. `given` has the node of each argument, by the value's identity."""

    def __init__(
        self, evaluator: Evaluator, node: Node, given: dict[int, Node] | None = None
    ) -> None:
        self.evaluator, self.text, self.given, self.asked = evaluator, node.text, given or {}, 0

    def __call__[T](self, find: Callable[[], T], /) -> T:
        self.asked += 1
        evaluator, key = self.evaluator, (self.text, self.asked)
        if evaluator.is_learning or key not in evaluator.memory.findings:
            try:
                found = find()
            except DataError:
                if key not in evaluator.fallback:
                    raise
                found = evaluator.fallback[key]
            if not evaluator.is_learning:
                return found
            evaluator.memory.findings[key] = found
        kept: T = evaluator.memory.findings[key]
        return kept

    def refuse(self, is_ignored: bool, message: str) -> None:
        if is_ignored and self.evaluator.is_learning:
            raise FormulaError(message)

    def everywhere(self, argument: Value) -> Value:
        here = self.evaluator
        if here.root is None:
            return argument
        node = self.given[id(argument)]
        return each(_repeated, here.source, here.root, here.env, here.memory, node)

    def note_estimate(self) -> None:
        if self.evaluator.root is not None:
            self.evaluator.memory.estimated.append(self.text)


def _repeated(source: str, table: Table, env: Environment, memory: Memory, node: Node) -> Value:
    return Evaluator(source, table, env, memory).variable(node)


def has_learners(node: Node, env: Environment) -> bool:
    """Whether evaluating this could find out anything about the rows as a whole."""
    if isinstance(node, Call):
        name = node.function
        is_plain_factor = name in ("C", "factor", "as.factor") and len(node.children) == 1
        if name in env or (name in FUNCTIONS and _signature(name)[1] and not is_plain_factor):
            return True
    if isinstance(node, Chain) and not set(node.operators) <= set("+-*/^&|"):
        return True
    return any(has_learners(child, env) for child in node.children)


def _call_builtin(
    name: str, arguments: list[Value], keywords: dict[str, Value], learn: Learn
) -> Value:
    function = FUNCTIONS[name]
    signature, learns = _signature(name)
    given = {key.replace(".", "_") + "_" * iskeyword(key): v for key, v in keywords.items()}
    try:
        return function(learn, *arguments, **given) if learns else function(*arguments, **given)
    except TypeError:
        try:
            signature.bind(*arguments, **given)
        except TypeError as error:
            names = ", ".join(name.rstrip("_") for name in signature.parameters)
            usage = names.replace("more", "...").replace("_", ".")
            raise FormulaError(f"{error}. Write {name}({usage}).") from None
        raise


@cache
def _signature(name: str) -> tuple[inspect.Signature, bool]:
    """The parameters that a formula can give, and whether the function takes `learn` first."""
    parameters = list(inspect.signature(FUNCTIONS[name]).parameters.values())
    learns = parameters[0].name == "learn"
    return inspect.Signature(parameters[learns:]), learns
