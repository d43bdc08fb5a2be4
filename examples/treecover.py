"""Spruce or lodgepole pine? Nearest neighbours and greedy selection, on 495,141 forest plots.

The figures are saved in ./figures.
"""

from storytelling import save, tell

import lmkit as lk

forest = lk.load("treecover")

train, valid, test = lk.split(forest, (1000, 500, 500), seed=1)
everything = lk.knn("Class ~ . - Soil", train, k=15, scale=False)
best = lk.select(everything, validation=valid, max_terms=3)
tell("The small run: 1,000 plots to learn from, and 500 to choose three features", best.summary())
save(best.plot(), "treecover-path")
tell(
    "The honest score comes from 500 plots that had no say",
    lk.compare({"all 14": everything, "chosen": best}, test=test),
)

large_train, large_valid, large_test = lk.split(forest, (0.5, 0.25, 0.25), seed=1)
large = lk.select(everything.update(data=large_train), validation=large_valid, max_terms=3)
tell(
    "The same search on all the plots does better",
    large.path.round(4),
    lk.evaluate(large, test=large_test),
)

slope = lk.effects(best, "Elevation")
tell("Does high ground favour spruce?", slope)
save(slope.plot(), "treecover-elevation")

with_soil = lk.select(lk.knn("Class ~ .", train, k=15), validation=valid, max_terms=3, keep="Soil")
tell(
    "Soil as one term of many levels, which must stay in",
    with_soil.path.round(3),
    lk.compare({"without soil": best, "with soil": with_soil}, test=test),
)

tuned = best.model.update(k="auto")
tell("Choosing k by leave-one-out, and scoring it on other rows", tuned.summary())
print(lk.evaluate(tuned, test=test))
save(tuned.plot(), "treecover-k")
