"""A kind of model, with its formula and options, as an unfitted scikit-learn estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from lmkit.errors import DataError, suggestion
from lmkit.formula.parser import parse_sides
from lmkit.formula.syntax import Dot, Name
from lmkit.formula.terms import read_formula
from lmkit.sources.intake import as_table


@dataclass(frozen=True, repr=False, eq=False)
class Recipe:
    """`build` makes a model from an estimator, a formula, data and `env`."""

    build: Callable[..., Any]
    estimator: Any
    env: Mapping[str, Any]
    is_binary: bool  # whether it can take only two classes

    def __repr__(self) -> str:
        return str(self.estimator.name)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    """Its parameters are `formula` and the model's options. `model_` is the fitted model."""

    def __init__(self, recipe: Recipe, formula: str, **options: Any) -> None:
        self.recipe, self.formula, self._options = recipe, formula, options

    # scikit-learn wants each parameter as an attribute, and in `vars` only those of the signature.
    def __getattr__(self, name: str) -> Any:
        if name in (options := self.__dict__.get("_options", {})):
            return options[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_options", {}):
            self._options = self._options | {name: value}
        else:
            super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"recipe": self.recipe, "formula": self.formula, **self._options}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                advice = suggestion(name, ["formula", *self._options], "parameters")
                raise DataError(f"{self.recipe!r} has no parameter {name!r}. {advice}")
            setattr(self, name, value)
        return self

    def _frame(self, x: Any, *, reset: bool) -> pd.DataFrame:
        """Columns with no names can stand only for a dot, or for as many plain terms."""
        if hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):
            if reset:
                validate_data(self, x, skip_check_array=True)
            return as_table(x).to_pandas()
        values = validate_data(self, x, reset=reset, ensure_min_samples=2 if reset else 1)
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(values, columns=self.feature_names_in_)
        names = [f"x{j}" for j in range(values.shape[1])]
        if not isinstance(parse_sides(self.formula)[1], Dot):
            formula = read_formula(self.formula)
            names = [node.name for node in formula.needed(response=False) if isinstance(node, Name)]
            is_plain = (
                all(len(term) == 1 for term in formula.terms)
                and len(names) == len(formula.read) - 1
            )
            if not (is_plain and len(names) == len(formula.terms) == values.shape[1]):
                raise DataError(
                    f"{self.formula!r} needs columns with names. Give a DataFrame, and in a "
                    "pipeline call set_output(transform='pandas')."
                )
        return pd.DataFrame(values, columns=names)

    def _fit(self, x: Any, y: Any, sample_weight: Any) -> Self:
        data = self._frame(x, reset=True)
        left, right, _ = parse_sides(self.formula)
        assert left is not None
        if len(y) != len(data):
            raise DataError(f"X has {len(data):,} rows, and y has {len(y):,}.")
        name = left.name if isinstance(left, Name) else "(y)"
        of_response = {node.name for node in left.names()} - {node.name for node in right.names()}
        data = data.drop(columns=list(of_response), errors="ignore").assign(**{name: y})
        formula = self.formula if isinstance(left, Name) else "`(y)`" + self.formula[left.end :]
        options = dict(self._options)
        is_split_list = isinstance(options.get("cv"), list) and isinstance(options["cv"][0], tuple)
        if is_split_list and options.get("penalty", True) is None:
            options["cv"] = None  # scikit-learn hands its splits to anything that has a cv
        if sample_weight is not None:
            if options["weights"] is not None:
                raise DataError("give sample_weight or the model's own weights=, not both.")
            options["weights"] = np.asarray(sample_weight, np.float64)
        estimator = replace(self.recipe.estimator, **options)
        self.model_ = self.recipe.build(estimator, formula, data, self.recipe.env)
        return self

    def _predict(self, x: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return self.model_.predict(self._frame(x, reset=False), **options)


class FormulaRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, column_or_1d(y, dtype=np.float64, warn=True), sample_weight)

    def predict(self, X: Any) -> Any:
        return self._predict(X).to_numpy(copy=True)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if self.recipe.is_binary and len(classes) > 2:
            raise DataError("Only binary classification is supported by this model. Use multinom.")
        is_coded = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)  # whose order counts
        response = pd.Categorical(y) if is_coded else pd.Categorical(labels, classes, ordered=True)
        self._fit(X, response, sample_weight)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Any:
        found = self._predict(X, type="class")
        return found.to_numpy(object if found.hasnans else self.classes_.dtype, copy=True)

    def predict_proba(self, X: Any) -> Any:
        probs = self._predict(X, type="prob")
        return probs.reindex(columns=self.classes_, fill_value=0.0).to_numpy(copy=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self.recipe.is_binary
        return tags


class _Unweighted:
    """The same for models without weights, which scikit-learn tells by the signature of `fit`.

    The classes keep their names, from which `make_pipeline` names its steps.
    """

    class FormulaRegressor(FormulaRegressor):
        def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
            return super().fit(X, y)

    class FormulaClassifier(FormulaClassifier):
        def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
            return super().fit(X, y)


def as_estimator(build: Callable[..., Any], estimator: Any, data: Any) -> Any:
    """`data` is the training data of the model that it stands for."""
    for name, value in vars(estimator).items():
        if isinstance(value, pd.Series):
            raise DataError(
                f"{name}= has a value for each row, which other rows lack. Give a column's name."
            )
    kind: Any = FormulaClassifier if data.classes else FormulaRegressor
    kind = kind if "weights" in vars(estimator) else getattr(_Unweighted, kind.__name__)
    recipe = Recipe(build, estimator, data.design.env, "family" in vars(estimator))
    return kind(recipe, data.formula, **vars(estimator))
