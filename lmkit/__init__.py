"""Regression with R's formulas and R's numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmkit.core.contract import Estimator, Fit
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.design.learning import model_matrix
from lmkit.errors import DataError, FitWarning, FormulaError
from lmkit.models.linear.model import LinearModel, lm
from lmkit.sources.bundled import load
from lmkit.version import __version__ as __version__

if TYPE_CHECKING:
    from lmkit.core.storage.saving import load_model
    from lmkit.inference.anova import add1, anova, drop1
    from lmkit.inference.check import check
    from lmkit.inference.effects import effects
    from lmkit.inference.influence import influence, vif
    from lmkit.inference.table import table
    from lmkit.models.categorical.multinom import MultinomialModel, multinom
    from lmkit.models.categorical.ordinal import OrdinalModel, ordinal
    from lmkit.models.discriminant.model import Discriminant, discriminant
    from lmkit.models.external import SklearnModel, from_sklearn
    from lmkit.models.glm.model import GeneralizedModel, glm
    from lmkit.models.iv.model import InstrumentalModel, iv
    from lmkit.models.knn.model import NearestNeighbours, knn
    from lmkit.models.mixed.model import GeneralizedMixedModel, LinearMixedModel, glmer, lmer
    from lmkit.models.tree.model import Tree, tree
    from lmkit.reporting.report import report
    from lmkit.sources.files.reading import read, scan
    from lmkit.validation.bootstrap import bootstrap
    from lmkit.validation.compare import compare
    from lmkit.validation.evaluate import evaluate
    from lmkit.validation.importance import importance
    from lmkit.validation.select import Selection, select, step
    from lmkit.validation.split import split
    from lmkit.workflow.describe import describe
    from lmkit.workflow.plot import plot

__all__ = [
    "DataError",
    "Discriminant",
    "Estimator",
    "Fit",
    "FitWarning",
    "FormulaError",
    "GeneralizedMixedModel",
    "GeneralizedModel",
    "InstrumentalModel",
    "LinearMixedModel",
    "LinearModel",
    "Model",
    "ModelData",
    "MultinomialModel",
    "NearestNeighbours",
    "Needs",
    "OrdinalModel",
    "Prediction",
    "Selection",
    "SklearnModel",
    "Tree",
    "add1",
    "anova",
    "bootstrap",
    "check",
    "compare",
    "describe",
    "discriminant",
    "drop1",
    "effects",
    "evaluate",
    "from_sklearn",
    "glm",
    "glmer",
    "importance",
    "influence",
    "iv",
    "knn",
    "lm",
    "lmer",
    "load",
    "load_model",
    "model_matrix",
    "multinom",
    "ordinal",
    "plot",
    "read",
    "report",
    "scan",
    "select",
    "split",
    "step",
    "table",
    "tree",
    "vif",
]

# These load on first use, so that a script which only fits a line starts quickly.
_HOMES = {
    "core.storage.saving": ("load_model",),
    "inference.anova": ("add1", "anova", "drop1"),
    "inference.check": ("check",),
    "inference.influence": ("influence", "vif"),
    "inference.table": ("table",),
    "models.categorical.multinom": ("MultinomialModel", "multinom"),
    "models.categorical.ordinal": ("OrdinalModel", "ordinal"),
    "models.discriminant.model": ("Discriminant", "discriminant"),
    "models.glm.model": ("GeneralizedModel", "glm"),
    "validation.compare": ("compare",),
    "validation.evaluate": ("evaluate",),
    "validation.split": ("split",),
    "models.iv.model": ("InstrumentalModel", "iv"),
    "models.knn.model": ("NearestNeighbours", "knn"),
    "models.mixed.model": ("GeneralizedMixedModel", "LinearMixedModel", "glmer", "lmer"),
    "models.external": ("SklearnModel", "from_sklearn"),
    "validation.bootstrap": ("bootstrap",),
    "validation.importance": ("importance",),
    "models.tree.model": ("Tree", "tree"),
    "reporting.report": ("report",),
    "sources.files.reading": ("read", "scan"),
    "inference.effects": ("effects",),
    "validation.select": ("Selection", "select", "step"),
    "workflow.describe": ("describe",),
    "workflow.plot": ("plot",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"lmkit.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'lmkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
