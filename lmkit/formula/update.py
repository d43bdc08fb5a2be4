"""R's `update` for formulas: a dot stands for that side of the old formula."""

from collections.abc import Sequence

from lmkit.errors import FormulaError, suggestion, underlined, warn
from lmkit.formula.parser import parse_sides, tokenize
from lmkit.formula.syntax import Chain, Prefix, quote_name
from lmkit.formula.terms import Formula, read_formula, split_at_bars


def update_formula(old: Formula, change: str, columns: tuple[str, ...]) -> str:
    """The text of `old` after a change such as `. ~ . + x` or `log(.) ~ .`."""
    if not isinstance(change, str):
        raise FormulaError("update takes a formula first. For other rows, write update(data=...).")
    new_response, right, _ = parse_sides(change)
    source = _fill_dots(old, change)
    if old.random and _keeps_random_terms(change):
        tilde = next(token for token in tokenize(source) if token.kind == "~")
        kept = " + ".join(old.random_texts)
        source = f"{source[: tilde.end]} {kept} + {source[tilde.end :].lstrip()}"
    if new_response is None and old.response:
        source = f"{old.response.text} {source}"
    new = read_formula(source, bar_is_instruments=old.instruments is not None)
    for caution in new.cautions:
        warn(caution)
    # R lets the removal of a term that is not there pass in silence.
    for node in new.idle_removals:
        advice = suggestion(node.text, old.labels, "terms")
        if any(name.name not in columns for name in node.names()):
            message = f"no term {node.text!r} to remove. {advice}"
            raise FormulaError(underlined(message, source, node.start, node.end))
        warn(f"the model has no term {node.text!r}, so nothing was removed. {advice}")
    # What stands after a bar stays, unless the change has a bar of its own.
    return new.written() if len(split_at_bars(right)) > 1 else old.written(main=new)


def read_scope(old: Formula, scope: str | Sequence[str], columns: tuple[str, ...]) -> Formula:
    """Terms that a model might have: a list, or a formula in which a dot is the model's terms.

    A model with no terms would make the dot pointless, so there it is every other column.
    """
    if not isinstance(scope, str):
        scope = " + ".join(quote_name(term) if term in columns else term for term in scope) or "1"
    right = scope if "~" not in scope else scope.partition("~")[2]
    if not old.terms and old.response:
        wider = read_formula(f"{old.response.text} ~ {right}", columns)
    else:
        wider = read_formula(update_formula(old, f"~ {right}", columns), (), bool(old.instruments))
    if added := [text for text in wider.random_texts if text not in old.random_texts]:
        raise FormulaError(
            f"a scope has only fixed terms. To test {added[0]}, add it with update(), and give "
            "both fits to anova()."
        )
    return wider


def _keeps_random_terms(change: str) -> bool:
    """The old random terms stay, unless the new right side has its own and has no dot."""
    kinds = [token.kind for token in tokenize(change)]
    right = kinds[kinds.index("~") :]
    return "." in right or not read_formula(change).random


def _fill_dots(old: Formula, change: str) -> str:
    tokens = list(tokenize(change))
    pieces, copied, on_left = [], 0, True
    for i, token in enumerate(tokens):
        on_left = on_left and token.kind != "~"
        if token.kind != ".":
            continue
        if on_left and old.response:
            alone = tokens[i - 1].kind in ("end", "(", ",") and tokens[i + 1].kind in "~),"
            compound = isinstance(old.response, Chain | Prefix)
            filling = f"({old.response.text})" if compound and not alone else old.response.text
        elif any(t.kind == "|" for t in tokens[:i]) and (old.absorbed or old.instruments):
            filling = old.written().split(" | ")[1]
        else:
            filling = f"({old.right_side()})"
        pieces += [change[copied : token.start], filling]
        copied = token.end
    return "".join(pieces) + change[copied:]
