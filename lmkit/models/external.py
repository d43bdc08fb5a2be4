"""`from_sklearn`: any estimator with scikit-learn's interface, as a model."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, Floats
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.individuals import MAX_INDIVIDUALS
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.core.response import Response
from lmkit.core.rows import ModelData, Prediction
from lmkit.design.classes import Classes
from lmkit.display.document import Block, Summary, wrapped
from lmkit.display.statistics import frame_table
from lmkit.errors import DataError, counted, needs_package
from lmkit.linalg.grouping import repeat_indices
from lmkit.models.nonparametric import NonparametricFit

_MOST_TERMS_SHOWN = 30
_PASSED_ON = ("params", "fit_params")  # by which a search or a wrapper reaches its estimator


def from_sklearn(
    formula: str,
    data: Any,
    estimator: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    subset: Any = None,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    env: Mapping[str, Any] | None = None,
) -> SklearnModel:
    """Fit a copy of a scikit-learn regressor, classifier or pipeline to the formula's columns.

    It gets a DataFrame of the complete rows, with dummies for factors and no intercept. Any
    `random_state` that is not set becomes 0. The other options are as for `tree`.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> forest = lk.from_sklearn("Fuel ~ Weight + Type", lk.load("cars"), RandomForestRegressor(10))
    >>> forest.terms, forest.sklearn_estimator.n_features_in_
    (['Weight', 'Type'], 6)
    """
    return SklearnModel(
        SklearnEstimator(estimator, weights, subset, priors, losses, weight_type),
        formula,
        data,
        env,
    )


def _learn_response(data: TrainingData) -> Response:
    from sklearn.base import is_classifier

    if is_classifier(data.options["estimator"]):
        return data.class_response()
    if data.options["priors"] is not None or data.options["losses"] is not None:
        raise DataError(f"priors and losses need a classifier, and {data.name} is a regressor.")
    return data.response


@dataclass(frozen=True)
class SklearnEstimator(Estimator):
    needs: ClassVar = Needs(_learn_response, wide=True)

    estimator: Any
    weights: Any = None
    subset: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    weight_type: str | None = None

    def __post_init__(self) -> None:
        needs_package("sklearn", "from_sklearn", "sklearn")
        from sklearn.base import clone

        given = self.estimator
        # A stacking estimator hides its predict until it has a fitted final estimator.
        if isinstance(given, type) or not all(
            hasattr(type(given), name) for name in ("get_params", "fit", "predict")
        ):
            raise DataError(
                "give an estimator that can fit and predict, such as RandomForestRegressor(), "
                f"not {given!r}."
            )
        if hasattr(given, "steps"):
            SklearnEstimator(given.steps[-1][1])  # which refuses a last step that cannot predict
        unseeded = {
            n: 0 for n, v in given.get_params().items() if n.endswith("random_state") and v is None
        }
        object.__setattr__(self, "estimator", clone(given).set_params(**unseeded))
        for value in self.estimator.get_params().values():
            if hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
                value.random_state = 0

    @property
    def name(self) -> str:  # type: ignore[override]
        last = self.estimator
        while hasattr(last, "steps"):
            last = last.steps[-1][1]
        return type(last).__name__

    def fit(self, data: TrainingData) -> SklearnFit:
        from sklearn.base import clone
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.dummy import DummyClassifier, DummyRegressor

        rows, classes = data.counted, data.classes
        weights = None if data.weights is None else data.weights[rows]
        if data.frequencies is not None and data.sample_size <= MAX_INDIVIDUALS:
            rows, weights = repeat_indices(data.frequencies, MAX_INDIVIDUALS), None
        x, y, fitted = _columns(data).iloc[rows], data.y[rows], clone(self.estimator)
        if not len(x.columns):  # as where a search starts
            fitted = DummyClassifier() if classes else DummyRegressor()
        target = y if classes is None else _get_targets(classes)[y.astype(np.intp)]
        calibrated = None
        with _refusals(self.name):
            _fit_weighted(fitted, x, target, weights)
        if classes and not (hasattr(fitted, "predict_proba") or _is_hard_vote(fitted)):
            fewest = np.unique(y, return_counts=True)[1].min()
            with _refusals(f"the calibration of {self.name}'s probabilities"):
                folds = int(np.clip(fewest, 2, 5))
                calibrated = CalibratedClassifierCV(fitted, cv=folds, ensemble=False)
                _fit_weighted(calibrated, x, target, weights)
        return SklearnFit(fitted, calibrated)


@contextmanager
def _refusals(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise DataError(f"{name} refused the data: {error}") from error


def _is_hard_vote(estimator: Any) -> bool:
    """Such an ensemble has no scores to calibrate."""
    if hasattr(estimator, "steps"):
        return _is_hard_vote(estimator[-1])
    return getattr(estimator, "voting", None) == "hard"


def _predict_probabilities(estimator: Any, x: pd.DataFrame) -> Any:
    """Return a classifier's probabilities, or each class's share of a hard vote."""
    if not _is_hard_vote(estimator):
        return estimator.predict_proba(x)
    votes = np.eye(len(estimator.classes_))[np.asarray(estimator.transform(x), np.intp)]
    while hasattr(estimator, "steps"):
        estimator = estimator[-1]
    members = zip(
        estimator.estimators,
        repeat(1) if estimator.weights is None else estimator.weights,
        strict=False,
    )
    return np.average(votes, 1, [weight for (_, member), weight in members if member != "drop"])


def _get_targets(classes: Classes) -> AnyArray:
    """Return the labels if scikit-learn takes them for classes, and otherwise their text."""
    labels = classes.labels
    is_whole = labels.dtype.kind == "f" and not (labels.to_numpy() % 1).any()
    is_accepted = is_whole or labels.inferred_type in ("string", "integer", "boolean")
    return labels.to_numpy() if is_accepted else np.array(classes.levels, object)


def _fit_weighted(estimator: Any, x: pd.DataFrame, y: AnyArray, weights: Floats | None) -> None:
    from sklearn import get_config
    from sklearn.calibration import CalibratedClassifierCV

    if weights is None or get_config()["enable_metadata_routing"]:  # each step then asks for them
        estimator.fit(x, y, **({} if weights is None else {"sample_weight": weights}))
        return
    names = {_weights_parameter(estimator)}
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        names.add(_weights_parameter(estimator.estimator))
    with warnings.catch_warnings():  # the pipeline gets them under its own name
        warnings.filterwarnings("ignore", "Since Pipeline does not appear to accept sample_weight")
        estimator.fit(x, y, **dict.fromkeys(names, weights))


def _weights_parameter(estimator: Any) -> str:
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        return f"{estimator.steps[-1][0]}__{_weights_parameter(estimator.steps[-1][1])}"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if hasattr(estimator, "named_estimators"):  # voting and stacking pass them to each member
        return "sample_weight"
    if not has_fit_parameter(estimator, "sample_weight"):
        if inner is not None and any(has_fit_parameter(estimator, n) for n in _PASSED_ON):
            return _weights_parameter(inner)
        raise DataError(f"{type(estimator).__name__} takes no weights. Leave them out.")
    return "sample_weight"


def _columns(data: ModelData) -> pd.DataFrame:
    """The design's columns by name, with "_" for the characters that LightGBM refuses."""
    first = int(data.design.formula.intercept)
    names = [re.sub(r'[\[\]{}":,<]', "_", name.strip("`")) for name in data.design.names[first:]]
    if len({name.replace(" ", "_") for name in names}) < len(names):
        names = [f"{name}_{j}" for j, name in enumerate(names)]
    return pd.DataFrame(data.x[:, first:], columns=names, copy=True)


@dataclass(frozen=True)
class SklearnFit(NonparametricFit):
    """`calibrated` gives the probabilities of a classifier that has none, by Platt's method."""

    fitted: Any
    calibrated: Any

    def predict(self, data: ModelData) -> Prediction:
        x, classes = _columns(data), data.classes
        with _refusals(type(self.fitted).__name__):
            own = np.ravel(self.fitted.predict(x)) if len(x) else np.empty(0)
            if classes is None:
                return Prediction(own.astype(np.float64))
            targets = pd.Index(_get_targets(classes))
            probs: Floats = np.zeros((len(x), len(classes.levels)))
            if len(x):
                source = self.fitted if self.calibrated is None else self.calibrated
                probs[:, targets.get_indexer(source.classes_)] = _predict_probabilities(source, x)
        with np.errstate(divide="ignore"):
            found = data.classify(np.log(probs))
        if classes.priors_and_losses.are_given or not len(x):
            return found
        return found._replace(values=targets.get_indexer(pd.Index(own)))

    def to_store(self, data: TrainingData) -> NoReturn:
        raise DataError(
            "a scikit-learn estimator cannot be saved as plain data. Store its sklearn_estimator "
            "with skops (skops.io.dump)."
        )

    def summary(self, data: TrainingData) -> Summary:
        lines = [f"Fitted to {counted(data.nobs, 'row')}, with {counted(len(data.terms), 'term')}."]
        if classes := data.classes:
            lines += [classes.counts_sentence(data.nobs), *classes.priors_and_losses_notes()]
        body: list[Block] = [
            "\n".join(map(wrapped, lines)) + "\n",
            *frame_table(self.tidy(data)[:_MOST_TERMS_SHOWN]),
        ]
        notes = ["Use evaluate() for how well it predicts, and importance() and effects() for how."]
        if self.calibrated is not None:
            notes.append("It has no probabilities of its own, so they are calibrated on folds.")
        return Summary(body, notes)


class SklearnModel(Model):
    """A model made by `from_sklearn`. Its `plot` sets its predictions beside the response.

    >>> from sklearn.cross_decomposition import PLSRegression
    >>> lk.from_sklearn("Fuel ~ Weight + HP", lk.load("cars"), PLSRegression(1))
    <PLSRegression: Fuel ~ Weight + HP, 60 rows>
    """

    fit: SklearnFit

    @property
    def sklearn_estimator(self) -> Any:
        """The fitted copy."""
        return self.fit.fitted
