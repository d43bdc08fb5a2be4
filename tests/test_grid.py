"""Every kind of model, with every verb, under each complication: it works, or refuses clearly."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import lmkit as lk
from lmkit.errors import held_warnings

KINDS = {
    "lm": (lk.lm, "y ~ {}"),
    "absorbed": (lk.lm, "y ~ {} | s"),
    "lasso": (partial(lk.lm, penalty="lasso", strength=0.05), "y ~ {}"),
    "iv": (lk.iv, "y ~ {} | z ~ I(z + f)"),
    "logistic": (partial(lk.glm, family="binomial"), "l ~ {}"),
    "negative binomial": (partial(lk.glm, family="negative_binomial"), "I(s * f) ~ {}"),
    "multinom": (lk.multinom, "c ~ {}"),
    "ordinal": (lk.ordinal, "o ~ {}"),
    "lmer": (lk.lmer, "y ~ {} + (1 | s)"),
    "glmer": (partial(lk.glmer, family="binomial"), "l ~ {} + (1 | s)"),
    "discriminant": (lk.discriminant, "l ~ {}"),
    "knn": (partial(lk.knn, k=5), "c ~ {}"),
    "tree": (lk.tree, "y ~ {}"),
    "sklearn": (partial(lk.from_sklearn, estimator=Ridge()), "y ~ {}"),
}
VERBS = {
    "summary": lambda m, _: (str(m.summary()), m.tidy(), m.glance()),
    "predict": lambda m, new: (m.predict(new), m.augment(new)),
    "augment": lambda m, _: m.augment(),
    "terms": lambda m, new: m.predict(new, type="terms"),
    "intervals": lambda m, new: m.predict(new, interval="confidence"),
    "evaluate": lambda m, _: str(lk.evaluate(m, cv=2)),
    "compare": lambda m, new: str(lk.compare(m, test=new)),
    "select": lambda m, new: lk.select(m, validation=new, max_terms=1),
    "importance": lambda m, new: str(lk.importance(m, test=new)),
    "effects": lambda m, _: str(lk.effects(m, "a")),
    "table": lambda m, _: str(lk.table(m)),
    "save": lambda m, _: m.save("model.lmkit") or str(lk.load_model("model.lmkit").summary()),
    "update": lambda m, _: m.update(subset="x > 0"),
    "bootstrap": lambda m, _: str(lk.bootstrap(m, lambda refit: refit.nobs, n=10)),
    "plot": lambda m, _: m.plot(),
    "report": lambda m, new: lk.report(m, path="report.html", test=new),
    "add1": lambda m, _: lk.add1(m, ["b"]),
    **{
        v.__name__: lambda m, _, v=v: str(v(m))
        for v in (lk.anova, lk.drop1, lk.check, lk.influence, lk.vif, lk.step)
    },
}
# The verbs that each kind has no answer to, and those that need the rows in memory.
_OF_TESTS = "anova drop1 add1"
_OF_COEFFICIENTS = f"{_OF_TESTS} check influence vif intervals step"
LACKS = {
    "absorbed": "intervals",
    "lasso": _OF_TESTS,
    "iv": "influence select step add1",
    "multinom": "intervals influence",
    "ordinal": "intervals influence",
    "lmer": "intervals influence",
    "glmer": "intervals influence",
    "discriminant": _OF_COEFFICIENTS,
} | dict.fromkeys(("knn", "tree", "sklearn"), f"{_OF_COEFFICIENTS} terms table")
LACKS["sklearn"] += " save"
NOT_TAKEN = {
    "weights": ("discriminant", "knn"),
    "clusters": ("lmer", "glmer", "discriminant", "knn", "tree", "sklearn"),
    "partitions": ("iv", "lmer", "glmer", "knn", "tree", "sklearn"),
}


@pytest.mark.parametrize("case", ["weights", "clusters", "missing", "aliased", "partitions"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_each_cell_works_or_refuses(kind, case, made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = made_up.assign(w=made_up.f % 3, g=np.arange(len(made_up)) % 40)
    if case == "missing":
        data.loc[[1, 7], "x"] = data.loc[[3, 8], "a"] = data.loc[[4], ["y", "c", "o"]] = np.nan
    new = data[:60].assign(x=data.x[:60] + 0.01)
    if case == "partitions":
        data.to_parquet("data.parquet")
        data = lk.scan("data.parquet")
    call, formula = KINDS[kind]
    options = {"weights": {"weights": "w"}, "clusters": {"cluster": "g"}}.get(case, {})
    fit = partial(
        call, formula.format("x + a" + " + I(2 * x)" * (case == "aliased")), data, **options
    )
    if kind in NOT_TAKEN.get(case, ()):
        with pytest.raises((TypeError, lk.DataError), match=r"weights|cluster|memory"):
            fit()
        return
    refused = {}
    with held_warnings():
        model = fit()
        for name, verb in VERBS.items():
            try:
                verb(model, new)
            except lk.DataError as error:
                refused[name] = str(error)
    lacks = set(LACKS.get(kind, "").split())
    for_memory = {name for name, why in refused.items() if case == "partitions" and "memory" in why}
    assert {name: why for name, why in refused.items() if name not in lacks | for_memory} == {}
    assert lacks <= refused.keys()
