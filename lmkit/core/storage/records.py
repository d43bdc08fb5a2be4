"""The records of a saved model. Nothing else can be written, or built on loading.

Each has a name in the file, a class, and its fields. These are the stored format: to change one,
raise `archive.VERSION`, and migrate the older documents as they are read.
"""

from functools import cache
from importlib import import_module
from typing import Any

_MODEL = "estimator data fit"
_ROWS = "weights subset offset"
_DESIGN = "vcov cluster lags time unit weight_type strata population_size"
_PENALTY = "penalty strength mix keep cv"
_ERRORS = "covariance classical robust dispersion infinite design"
_FIT = "coefficients training"
_GLM_FIT = f"{_FIT} inverse_link threshold"
_SOLUTION = "basis coef shifted_coef residuals rss ends"
_NEIGHBOURS_FIT = "neighbours ks k scores_by_k"

# By module, each class with its fields. A class is imported only when a file has one.
_BY_MODULE = {
    "core.coefficients": {"RobustErrors": "covariance kind description n_clusters"},
    "core.contract": {
        "Likelihood": "loglik n_parameters n",
        "Rule": "option is_given is_searched sentence",
    },
    "core.response": {"Response": "name model_name classes", "Counts": "name model_name classes"},
    "core.stored": {
        "StoredData": (
            "name response design counts nobs ranges level_counts column_means cluster results"
        ),
        "StoredResults": "summary statistics",
        "WithoutRows": "",
    },
    "design.absorbed": {"AbsorbedFactor": "texts levels dropped"},
    "design.classes": {"Classes": "levels labels shares priors_and_losses"},
    "design.coding": {"Predictor": "text name suffixes levels contrast precision"},
    "design.conform": {"Form": "kind levels"},
    "design.decision": {"PriorsAndLosses": "priors losses"},
    "design.design": {
        "Design": "formula env memory predictors missing instruments absorbed random uses_groups",
        "RandomDesign": "columns factor",
    },
    "design.evaluator": {"Memory": "columns findings estimated"},
    "design.expansions": {"Polynomials": "middle constant steps mix"},
    "design.grouping": {"GroupingFactor": "name texts levels orders"},
    "design.scan": {
        "RowCounts": "n_table n_rows missing_counts n_outside levels ranges dropped n_dropped"
    },
    "design.values": {
        "ConstantMatrix": "values suffixes levels",
        "Contrast": "name base count matrix",
    },
    "display.document": {
        "Grid": "headers columns labels gap width rules is_of_rows",
        "Summary": "body remarks",
    },
    "linalg.approximate_df": {"InterpolatedDegreesOfFreedom": "axes by_coefficient"},
    "linalg.basis": {"Basis": "centring triangle norms raw_norms noise total_weight n_counted"},
    "linalg.centring": {"Centring": "shifts response_shift anchors lift"},
    "linalg.covariance": {
        "Covariance": "root df signs blind hides_blind cluster_size satterthwaite"
    },
    "linalg.df_bound": {"DegreesOfFreedomBound": "axes by_coefficient expected floor"},
    "linalg.few_clusters": {  # only in version 1
        "Cluster": "rows loadings adjusting own",
        "Satterthwaite": "clusters coupling",
    },
    "linalg.least_squares": {"Solution": _SOLUTION},
    "linalg.ridge": {"Ridge": "shifts shifted_coef coef"},
    "linalg.triangle": {"Triangle": "kept inverse effects null inflation"},
    "linalg.within": {"Projection": "effects is_explained scales precision"},
    "models.categorical.coefficients": {
        "BlockCoefficients": f"{_ERRORS} levels basis likelihood parameters whitener"
    },
    "models.categorical.cumulative": {"Cumulative": "n_classes link"},
    "models.categorical.multinom": {
        "MultinomialEstimator": f"weights subset {_DESIGN} {_PENALTY} priors losses",
        "MultinomialFit": _FIT,
        "MultinomialModel": _MODEL,
    },
    "models.categorical.multinomial": {"Multinomial": "n_classes n_predictors"},
    "models.categorical.ordinal": {
        "OrdinalEstimator": f"link {_ROWS} {_DESIGN} priors losses",
        "OrdinalFit": _FIT,
        "OrdinalModel": _MODEL,
    },
    "models.categorical.penalised": {"PenalisedClassFit": f"{_FIT} strength"},
    "models.discriminant.gaussians": {"Gaussians": "slopes intercepts"},
    "models.discriminant.model": {
        "Discriminant": _MODEL,
        "DiscriminantEstimator": "cut shrinkage priors losses subset",
        "DiscriminantFit": "scoring given_cut training",
    },
    "models.discriminant.training": {"ScoreRule": "classes shrinkage ridge gaussians band"},
    "models.glm.fit": {"GeneralizedFit": _GLM_FIT},
    "models.glm.irls": {"WithinSolution": f"{_SOLUTION} within"},
    "models.glm.link": {"InverseLink": "family link prior_shift"},
    "models.glm.model": {
        "GeneralizedEstimator": (
            f"family link theta {_ROWS} {_DESIGN} {_PENALTY} priors losses threshold"
        ),
        "GeneralizedModel": _MODEL,
    },
    "models.glm.penalised": {"PenalisedGeneralizedFit": f"{_GLM_FIT} strength"},
    "models.glm.threshold": {"Threshold": "probability cut rule"},
    "models.iv.model": {
        "InstrumentalEstimator": f"{_ROWS} {_DESIGN}",
        "InstrumentalFit": f"{_FIT} endogenous",
        "InstrumentalModel": _MODEL,
    },
    "models.iv.training": {"Diagnostic": "df df_resid statistic p_value"},
    "models.knn.model": {
        "FixedNeighboursFit": _NEIGHBOURS_FIT,
        "NearestNeighbours": _MODEL,
        "NeighboursEstimator": "k scale priors losses subset",
        "NeighboursFit": _NEIGHBOURS_FIT,
    },
    "models.knn.neighbours": {"Axis": "values n_levels"},
    "models.knn.voting": {"Neighbours": "data scales own_axes truth"},
    "models.linear.model": {
        "LinearEstimator": f"{_ROWS} {_DESIGN} {_PENALTY}",
        "LinearFit": _FIT,
        "LinearModel": _MODEL,
    },
    "models.linear.penalised": {"PenalisedLinearFit": f"{_GLM_FIT} strength"},
    "models.mixed.components": {
        "Component": "columns root effects covariance_errors",
        "TermColumns": "term design basis",
    },
    "models.mixed.fit": {
        "GeneralizedMixedFit": f"{_GLM_FIT} components",
        "LinearMixedFit": f"{_FIT} components",
    },
    "models.mixed.model": {
        "GeneralizedMixedEstimator": f"family link quadrature {_ROWS} priors losses weight_type",
        "GeneralizedMixedModel": _MODEL,
        "LinearMixedEstimator": f"reml {_ROWS} weight_type",
        "LinearMixedModel": _MODEL,
    },
    "models.mixed.between": {"BetweenWithin": "shares by_coefficient"},
    "models.mixed.satterthwaite": {"MixedDegreesOfFreedom": "errors df_resid"},
    "models.penalised.coefficients": {"ShrunkCoefficients": f"{_ERRORS} fit classes"},
    "models.regression.coefficients": {
        "ColumnCoefficients": f"{_ERRORS} basis projection n_extra solution"
    },
    "models.regression.stored": {"StoredEstimation": "coefficients facts"},
    "models.tree.cart.growing": {"Limits": "min_split min_leaf max_depth"},
    "models.tree.cart.nodes": {"Nodes": "lefts sizes sums risks rules pool"},
    "models.tree.grown": {
        "GrownTree": (
            "classes limits variables has_folds least_cp nodes complexities root_risk "
            "held_out_errors"
        ),
        "Subtree": "grown cp",
    },
    "models.tree.model": {
        "Tree": _MODEL,
        "TreeEstimator": (
            "cp min_split min_leaf max_depth weights priors losses cv seed subset weight_type"
        ),
        "TreeFit": "tree",
    },
    "models.tree.variables": {
        "Variable": "name text column levels is_ordered is_date zone",
        "Variables": "members",
    },
    "validation.cuts": {"Band": "lower upper inside"},
}

FIELDS = {name: own.split() for records in _BY_MODULE.values() for name, own in records.items()}
_MODULES = {name: f"lmkit.{module}" for module, records in _BY_MODULE.items() for name in records}


def is_record(kind: type) -> bool:
    return _MODULES.get(kind.__name__) == kind.__module__


@cache
def class_of(name: str) -> Any:
    return getattr(import_module(_MODULES[name]), name)
