"""How fast does lack of sleep slow people down? And a split plot: which oats, with how much manure?

The figures are saved in ./figures.
"""

from pathlib import Path

from storytelling import save, tell

import lmkit as lk

folder = Path(__file__).parent / "data"
sleep = lk.read(folder / "sleep.csv")
save(lk.plot("Reaction ~ Days", sleep), "repeated-reaction-by-day")

naive = lk.lm("Reaction ~ Days", sleep)
intercepts = lk.lmer("Reaction ~ Days + (1 | Subject)", sleep)
tell("Each of 18 people was timed on ten days. Is a level for each enough?", lk.check(intercepts))

slopes = lk.lmer("Reaction ~ Days + (Days | Subject)", sleep)
tell("No: people differ in their slopes too", lk.anova(naive, intercepts, slopes).to_string())
tell("A day costs about 10 ms", slopes.summary())
tell("Without the slopes, that would look twice as sure", lk.table(naive, intercepts, slopes))
tell("How well are the differences between people known?", slopes.confint().round(2))
save(slopes.plot(), "repeated-diagnostics")

week = {"Days": [7], "Subject": [308]}
tell(
    "After a week: subject 308, and someone new",
    slopes.predict(week).round(),
    slopes.predict(week, groups=False, interval="prediction").round(),
)
tell("How well are new people predicted?", lk.evaluate(slopes))

oats = lk.read(folder / "oats.csv")
trial = lk.lmer("harvest ~ nitrogen * variety + (1 | block/variety)", oats)
tell("Varieties were sown on whole plots, so their test has only 10 df", lk.anova(trial).round(3))
doses = lk.effects(trial, "nitrogen")
tell("More nitrogen gives more oats, though the last step is not sure", doses)
save(doses.plot(), "repeated-oats-by-nitrogen")
print("\nThe figures are in ./figures.")
