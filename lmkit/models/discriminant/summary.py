"""What a discriminant prints: the rule and why, and its errors with and without each row."""

import numpy as np

from lmkit.core.notes import sample_note
from lmkit.display.document import Block, Grid, Summary, wrapped
from lmkit.display.statistics import confusion_table
from lmkit.models.discriminant.training import Discrimination

_REASONS = {
    "auto": "Of all cuts, it has the least expected loss on the leave-one-out scores.",
    "two-sided": "No pair of cuts has less expected loss on the leave-one-out scores.",
    "gaussian": "It is the rule of LDA, for normal scores of equal spread.",
}


def summarise(model: Discrimination) -> Summary:
    classes, data, rates = model.classes, model.data, model.error_rates()
    how = "chosen by leave-one-out" if data.options["shrinkage"] == "auto" else "as given"
    lines = [
        f"{classes.counts_sentence(data.nobs)} Columns: {len(data.design.names) - 1:,}.",
        *classes.priors_and_losses_notes(),
        f"Shrinkage: {model.rule.shrinkage:.3g}, {how}.",
        _rule_sentence(model),
    ]
    columns = [
        [
            f"{data.nobs - table.trace():,} of {data.nobs:,}",
            *(f"{rates[f'{name}_{key}']:.4f}" for key in ("error", "loss")),
        ]
        for name, table in model.confusions.items()
    ]
    body: list[Block] = [
        "\n".join(wrapped(line, later="  ") for line in lines),
        "\nConfusion table, by leave-one-out:",
        confusion_table(model.confusions["loo"].tolist(), classes.levels),
        "",
        Grid(["Resubstitution", "Leave-one-out"], columns, ["Wrong", "Error", "Expected loss"]),
    ]
    remark = (
        "Leave-one-out here keeps the rule that all rows chose, which flatters it a little. "
        "evaluate() chooses again in each fold."
    )
    sample = sample_note(data, "the cut") if model.is_cut_searched else []
    return Summary(body, [remark, *sample])


def _rule_sentence(model: Discrimination) -> str:
    band, levels = model.rule.band, model.classes.levels
    if band is None:
        return "Rule: the class of least expected loss, taking each class's scores as normal."
    where = f"above {band.lower:.4g}" + (f", up to {band.upper:.4g}" if band.upper < np.inf else "")
    scale = f"where {levels[0]} scores 0 and {levels[1]} scores 1"
    reason = _REASONS.get(model.cut, "It was given.")
    return f"Cut: {levels[band.inside]} if the score is {where}, {scale}. {reason}"
