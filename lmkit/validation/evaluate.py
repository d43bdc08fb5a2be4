"""How well a model predicts rows that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmkit.core.model import Model
from lmkit.design.classes import Classes, read_priors_and_losses
from lmkit.design.decision import PriorsAndLosses
from lmkit.errors import DataError, listing
from lmkit.validation.evaluation import ClassEvaluation, Evaluation, NumberEvaluation
from lmkit.validation.holdout import Holdout, check_seed_applies
from lmkit.validation.scores import score_table
from lmkit.validation.trial import Trial


def evaluate(
    model: Model,
    *,
    test: Any = None,
    cv: Any = None,
    repeats: int = 1,
    seed: int = 0,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    weights: Any = None,
) -> Any:
    """Score a model on the rows of `test`, or by cross-validation, by default in ten folds.

    `cv` is a number of folds, "loo", or a fold label for each row, as a column's name or an
    array. Each fold learns everything again, and folds keep the model's clusters whole. `repeats`
    averages over that many draws of the folds. `priors` and `losses` replace the model's own, in
    its decisions and in `expected_loss`. Rows count by the model's weights, or by `weights`.

    >>> round(lk.evaluate(lk.lm("Fuel ~ Weight", lk.load("cars")), cv="loo").rmse, 3)
    0.393
    """
    check_same_task([model])
    check_seed_applies(seed, model, test, cv)
    holdout = Holdout([model], test, cv, seed, repeats, weights)
    return evaluate_all([model], holdout, priors, losses)[0]


def evaluate_all(
    models: Sequence[Model], holdout: Holdout, priors: Any, losses: Any
) -> list[Evaluation]:
    """Evaluations on the same rows and folds, and under the same priors and losses."""
    given = {k: v for k, v in {"priors": priors, "losses": losses}.items() if v is not None}
    if (classes := models[0].data.classes) is None:
        if given:
            raise DataError("priors and losses are for classifiers. Leave them out.")
        trial = Trial(models, holdout, score_table(None))
        return [NumberEvaluation(trial, i) for i in range(len(models))]
    priors_and_losses = _shared_priors_and_losses(models, classes, priors, losses)
    models = [_deciding_by(model, priors_and_losses, given) for model in models]
    trial = Trial(models, holdout, score_table(priors_and_losses))
    classes = replace(classes, priors_and_losses=priors_and_losses)
    trial.notes += classes.priors_and_losses_notes()
    return [ClassEvaluation(trial, i, classes) for i in range(len(models))]


def check_same_task(models: Sequence[Any]) -> None:
    for model in models:
        if not isinstance(model, Model):
            raise DataError(f"this needs fitted models, not a {type(model).__name__}.")
        _check_pair(models[0], model)


def _check_pair(a: Model, b: Model) -> None:
    names = a.data.response.name, b.data.response.name
    if bool(a.data.classes) != bool(b.data.classes):
        raise DataError(
            f"{a!r} and {b!r} have different tasks: one predicts classes and the other numbers. "
            "Compare classifiers with each other."
        )
    if a.data.classes and b.data.classes and a.data.classes.levels != b.data.classes.levels:
        raise DataError(
            f"the responses have different classes: {listing(a.data.classes.levels)}, against "
            f"{listing(b.data.classes.levels)}. Fit all models to one response."
        )
    if names[0] != names[1] and not (
        a.data.classes and any(x in y for x, y in (names, names[::-1]))
    ):
        raise DataError(
            f"the models have different responses, {names[0]} and {names[1]}, so their scores are "
            "on different scales. Fit all to one response."
        )


def _shared_priors_and_losses(
    models: Sequence[Model], classes: Classes, priors: Any, losses: Any
) -> PriorsAndLosses:
    """The given priors and losses, or else those that any of the models were fitted with."""
    found = list(read_priors_and_losses(priors, losses, classes.levels))
    for i, (option, given) in enumerate({"priors": priors, "losses": losses}.items()):
        own = [
            m.data.classes.priors_and_losses[i]
            for m in models
            if m.data.classes and m.data.options[option] is not None
        ]
        if given is None and own:
            if not np.allclose(np.array(own), np.array(own)[0]):
                raise DataError(
                    f"the models have different {option}. Give {option}= to score them by."
                )
            found[i] = own[0]
    assert found[1] is not None
    return PriorsAndLosses(found[0], found[1])


def _deciding_by(
    model: Model, priors_and_losses: PriorsAndLosses, given: Mapping[str, Any]
) -> Model:
    """The model, fitted again if its own priors or losses are not the given ones."""
    assert model.data.classes is not None
    own = model.data.classes.priors_and_losses
    if all(np.array_equal(getattr(own, name), getattr(priors_and_losses, name)) for name in given):
        return model
    return model.with_options(given)
