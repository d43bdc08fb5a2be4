"""A model of every kind. Run as a module, it writes the files of the current format."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import lmkit as lk
from lmkit.errors import held_warnings

ENV = {"halved": lambda x: x / 2, "power": 2}
_BASES = "poly(Weight, power) + ns(HP, 3) + scale(Disp.) + C(Type, contr.sum) + halved(Price)"
_BINOMIAL = {"family": "binomial"}

KINDS = {
    "lm": (lk.lm, f"Fuel ~ {_BASES} + day + cut(Mileage, 2)", {"weights": "HP", "env": ENV}),
    "lm_clustered": (lk.lm, "Fuel ~ Weight * usa + Reliability", {"cluster": "Country"}),
    "lm_absorbed": (
        lk.lm,
        "Fuel ~ Weight + HP | Type + band:usa",
        {"cluster": ["Type", "Country"]},
    ),
    "lm_lasso": (lk.lm, "Fuel ~ . - Model - Mileage - band", {"penalty": "lasso", "cv": 3}),
    "iv": (lk.iv, "Fuel ~ HP | Weight ~ Disp. + Price", {"vcov": "HC1"}),
    "glm": (lk.glm, "usa ~ Weight + HP", _BINOMIAL | {"priors": {"no": 0.8, "yes": 0.2}}),
    "glm_counts": (lk.glm, "cbind(Mileage, HP) ~ Weight", _BINOMIAL | {"link": "probit"}),
    "glm_absorbed": (lk.glm, "HP ~ Weight | Type", {"family": "poisson", "offset": "log(Price)"}),
    "glm_negative_binomial": (lk.glm, "HP ~ Weight", {"family": "negative_binomial"}),
    "glm_ridge": (lk.glm, "usa ~ HP + Type", _BINOMIAL | {"penalty": "ridge", "threshold": "auto"}),
    "multinom": (lk.multinom, "band ~ HP", {"cluster": "Country"}),
    "multinom_lasso": (lk.multinom, "Type ~ Weight + HP", {"penalty": "lasso", "strength": 0.02}),
    "ordinal": (lk.ordinal, "Reliability ~ Weight", {}),
    "lmer": (lk.lmer, "Fuel ~ Weight + (scale(HP) || Type) + (1 | Country:usa)", {}),
    "glmer": (lk.glmer, "usa ~ scale(Weight) + (1 | Type)", _BINOMIAL),
    "discriminant": (lk.discriminant, "usa ~ Weight + HP", {}),
    "discriminant_classes": (lk.discriminant, "Type ~ Weight + HP", {}),
    "knn": (lk.knn, "Type ~ Weight + HP + usa", {}),
    "knn_numbers": (lk.knn, "Fuel ~ Weight", {"k": 3}),
    "tree": (lk.tree, "Type ~ Weight + Reliability + Country", {}),
    "tree_numbers": (lk.tree, "Fuel ~ day + Type", {"min_split": 6, "min_leaf": 2}),
    "selection": (lambda *a: lk.step(lk.lm(*a)), "Fuel ~ Weight + Price + Type", {}),
}


def rows():
    cars = lk.load("cars")
    days = pd.to_timedelta(np.arange(60) * 7 % 53, "D")
    return cars.assign(
        day=pd.Timestamp("2020-01-01", tz="Europe/Paris") + days,
        usa=np.where(cars.Country == "USA", "yes", "no"),
        band=pd.cut(cars.Fuel, 3),
    ).set_axis([f"ROW{i}" for i in range(60)])


def fitted(name):
    call, formula, options = KINDS[name]
    with held_warnings():
        return call(formula, rows(), **options)


def numbers(model):
    """Its predictions for the rows, with probabilities for classes."""
    with held_warnings():
        return np.asarray(model.predict(rows(), type="prob" if model.data.classes else None))


if __name__ == "__main__":
    for name in KINDS:
        fitted(name).save(Path(sys.argv[1], f"{name}.lmkit"))
