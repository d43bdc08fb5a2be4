"""Several classifiers in one call, on the digits and on treecover. It needs scikit-learn.

The figures are saved in ./figures.
"""

from sklearn.ensemble import HistGradientBoostingClassifier
from storytelling import save, tell

import lmkit as lk

train, test = lk.load("digits_train"), lk.load("digits_test")
learning, choosing = lk.split(train, (0.7, 0.3), seed=1, stratify="digit")
rules = lk.tree("digit ~ .", train, cp="auto")
on_digits = lk.compare(
    {
        # The pixels separate the classes, so the logistic fit needs a penalty.
        "logistic": lk.glm("digit ~ .", train, family="binomial", penalty="ridge"),
        "discriminant": lk.discriminant("digit ~ .", train),
        "k-NN on 4 pixels": lk.select(
            lk.knn("digit ~ .", learning, k=3), validation=choosing, max_terms=4
        ),
        "tree": rules,
    },
    test=test,
)
tell("Zero or eight?", on_digits)
tell("The tree reads very few pixels", rules.summary())
save(on_digits.plot(), "compare-digits")

train, valid, test = lk.split(lk.load("treecover"), (20_000, 10_000, 50_000), seed=1)
rules = lk.tree("Class ~ .", train, cp=0.002)
linear = "Class ~ . - Soil - Area2 - Area3 - Area4"
on_forest = lk.compare(
    {
        "logistic": lk.glm(linear, train, family="binomial"),
        "discriminant": lk.discriminant(linear, train),
        "k-NN on 3 features": lk.select(
            lk.knn("Class ~ . - Soil", train, k=5), validation=valid, max_terms=3
        ),
        "tree": rules,
        "boosting": lk.from_sklearn("Class ~ . - Soil", train, HistGradientBoostingClassifier()),
    },
    test=test,
)
tell("Spruce or lodgepole?", on_forest)
tell("The tree's mistakes", on_forest.evaluations["tree"])
save(on_forest.plot(), "compare-treecover")
save(rules.plot(), "compare-tree")
save(rules.plot("cp"), "compare-subtrees")
