"""A tree's nodes as tables, as printed rules, and as labels for a drawing."""

from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.data import TrainingData
from lmkit.display.document import Block, Grid, Summary, printable, wrapped
from lmkit.display.statistics import significant
from lmkit.errors import counted, listing
from lmkit.models.tree.cart.nodes import LEFT, NOWHERE, RIGHT, Nodes
from lmkit.models.tree.cart.splits import MOST_EXHAUSTED
from lmkit.models.tree.grown import Subtree
from lmkit.models.tree.variables import Variables
from lmkit.notation import format_number, format_numbers

_MOST_NODES, _MOST_SUBTREES, _MOST_LEVELS, _MOST_CLASSES, _MOST_NAMED = 255, 40, 10, 10, 30
_HEADERS = {
    "cp": "CP",
    "n_split": "nsplit",
    "rel_error": "rel error",
    "x_error": "xerror",
    "x_std": "xstd",
}


def _conditions(nodes: Nodes, variables: Variables, chosen: Any, most: int | None) -> list[str]:
    parents = nodes.parents
    return [
        variables.condition(nodes, nodes.rules[parents[i], 0], LEFT if i % 2 else RIGHT, most)
        if i
        else "root"
        for i in chosen
    ]


def node_table(tree: Subtree) -> pd.DataFrame:
    """`rule` leads to the node, and `variable` and `cut` are those of its own split."""
    nodes, variables, classes = tree.nodes, tree.grown.variables, tree.grown.classes
    splits, is_split, found = nodes.rules[:, 0], nodes.lefts > 0, tree.by_node
    has_cut = np.array([not variable.levels for variable in variables] or [False])
    names = np.array([*variables.names, None], dtype=object)
    columns = {
        "depth": nodes.depths,
        "rule": _conditions(nodes, variables, range(len(splits)), None),
        "n": nodes.sizes,
        "loss": nodes.risks,
        "fitted": classes.labels[found.values].array if classes else found.values,
        "is_leaf": ~is_split,
        "variable": pd.array(names[np.where(is_split, splits["variable"], -1)], dtype="str"),
        "cut": np.where(is_split & has_cut[splits["variable"]], splits["cut"], np.nan),
        "improvement": np.where(is_split, splits["worth"] * tree.grown.gain_scale, np.nan),
        "cp": np.where(is_split, tree.cp_by_node, np.nan),
    }
    if classes and found.log_probs is not None:
        labels = (f"prob_{level}" for level in classes.levels)
        columns |= dict(zip(labels, np.exp(found.log_probs).T, strict=True))
    return pd.DataFrame(columns, pd.Index(nodes.numbers, name="node")).take(nodes.depth_first())


def surrogate_table(nodes: Nodes, variables: Variables) -> pd.DataFrame:
    numbers, rows = nodes.numbers, []
    for i in nodes.depth_first():
        for rule in nodes.rules[i, 1:] if nodes.lefts[i] else ():
            if rule["worth"]:
                words = variables[rule["variable"]].name, variables.condition(nodes, rule, LEFT)
                rows.append((numbers[i], *words, rule["worth"], rule["adjusted"]))
    return pd.DataFrame(rows, columns=["node", "variable", "rule", "agreement", "adjusted"])


def summarise(tree: Subtree, data: TrainingData) -> Summary:
    nodes, variables, remarks = tree.nodes, tree.grown.variables, []
    blocks = [_rules(tree, data.sample_size), *_subtrees(tree.cp_table(data), tree.n_leaves)]
    if len(importance := tree.importance()):
        shares = (100 * importance / importance.sum()).round()[:_MOST_NAMED]
        cells = [[f"{share:.0f}"] for share in shares if share]
        blocks += [
            "\nVariable importance, in percent:",
            Grid(list(shares.index[: len(cells)]), cells),
        ]
    if classes := data.classes:
        remarks += classes.priors_and_losses_notes()
        rules = nodes.rules[nodes.lefts > 0, 0]
        is_many = (rules["below"] == NOWHERE) & (rules["stop"] - rules["start"] > MOST_EXHAUSTED)
        if len(classes.levels) > 2 and is_many.any():
            names = listing(variables[i].name for i in np.unique(rules["variable"][is_many]))
            remarks.append(f"Too many subsets to try them all, so a search chose among: {names}.")
    missing = np.isnan(variables.values(data.frame))
    if missing.any():
        counts = zip(variables.names, missing.sum(axis=1), strict=True)
        where = listing((f"{name} ({n:,})" for name, n in counts if n), 20)
        remarks.append(f"Rows with missing values are kept, and placed by surrogates: {where}.")
    if data.options["cp"] == "auto":
        remarks.append(
            f"cp = {tree.cp:.4g} gives the smallest tree whose xerror is within a standard "
            "error of the least."
        )
    return Summary(blocks, remarks)


def _rules(tree: Subtree, n_rows: int) -> str:
    nodes = tree.nodes
    variables = tree.grown.variables
    classes = tree.grown.classes
    found = tree.by_node
    depths, numbers, order = nodes.depths, nodes.numbers, nodes.depth_first()
    lines = [
        f"n = {n_rows:,}",
        "",
        f"node), split, n, {'loss' if classes else 'deviance'}, yval",
    ]
    has_probs = classes is not None and len(classes.levels) <= _MOST_CLASSES
    if classes and has_probs:
        lines[-1] = wrapped(f"{lines[-1]}, (share of {', '.join(classes.levels)})", later="  ")
    lines += ["      * denotes terminal node", ""]
    deepest = depths[_MOST_NODES] - 1 if len(order) > _MOST_NODES else depths[-1]
    shown = order[depths[order] <= deepest]
    width = len(str(numbers[shown].max()))
    for i, rule in zip(shown, _conditions(nodes, variables, shown, _MOST_LEVELS), strict=True):
        value = classes.levels[found.values[i]] if classes else format_number(found.values[i], 7)
        if has_probs and found.log_probs is not None:
            value += f" ({' '.join(f'{p:.3f}' for p in np.exp(found.log_probs[i]))})"
        end = " *" if not nodes.lefts[i] else " ..." if depths[i] == deepest else ""
        line = f"{numbers[i]:{width}}) {rule} {nodes.sizes[i]} {format_number(nodes.risks[i], 7)}"
        lines.append("  " * depths[i] + printable(f"{line} {value}{end}"))
    if hidden := len(order) - len(shown):
        lines.append(f"and {counted(hidden, 'deeper node')}, in tidy()")
    return "\n".join(lines)


def _subtrees(table: pd.DataFrame, n_leaves: int) -> list[Block]:
    chosen, title = int((table.n_split < n_leaves).sum()) - 1, "\nComplexity table:"
    if len(table) > _MOST_SUBTREES:
        title = f"\nComplexity table (some of the {len(table):,} rows of cp_table):"
        spread = np.geomspace(1, len(table), _MOST_SUBTREES).round().astype(int) - 1
        best = [table.x_error.argmin()] if "x_error" in table else []
        table = table.take(np.unique([*spread, chosen, *best]))
    headers = [_HEADERS[name] for name in table.columns]
    columns = [format_numbers(table[name].tolist(), 5) for name in table.columns]
    if chosen != table.index[-1]:
        headers, columns = [*headers, ""], [*columns, ["<-" * (i == chosen) for i in table.index]]
    return [title, Grid(headers, columns, [str(i + 1) for i in table.index])]


def drawn_nodes(tree: Subtree) -> pd.DataFrame:
    """Depth first: each node's `parent`, `rule`, `verdict`, `detail` and colour `tone`."""
    nodes, variables, found = tree.nodes, tree.grown.variables, tree.by_node
    order, classes = nodes.depth_first(), tree.grown.classes
    details = [f"n = {size:,}" for size in nodes.sizes]
    if classes and found.log_probs is not None:
        verdicts = [classes.levels[code] for code in found.values]
        shares = np.exp(found.log_probs[np.arange(len(order)), found.values])
        details = [f"{share:.0%}, {detail}" for share, detail in zip(shares, details, strict=True)]
    else:
        spread = np.ptp(found.values) or 1.0
        digits = int(np.clip(np.log10(np.abs(found.values).max() / spread + 1) + 3, 3, 15))
        verdicts = [significant(value, digits) for value in found.values]
    columns = {
        "parent": np.argsort(order)[nodes.parents],
        "rule": ["all rows", *_conditions(nodes, variables, range(1, len(order)), 4)],
        "verdict": verdicts,
        "detail": details,
        "tone": found.values,
        "is_leaf": nodes.lefts == 0,
    }
    return pd.DataFrame(columns).take(order).reset_index(drop=True)
