"""Telling handwritten zeros from eights, by regressing the label on 256 pixels.

The figures are saved in ./figures.
"""

import warnings

from storytelling import save, tell

import lmkit as lk

train, test = lk.load("digits_train"), lk.load("digits_test")

plain = lk.discriminant("digit ~ .", train, shrinkage=0, cut=0.5)
tell("Plain least squares is perfect on its own rows, but not on others", plain.summary())
save(plain.plot("samples"), "digits-samples")
save(plain.plot("coefficients"), "digits-plain-coefficients")
save(plain.plot("scores", data=test), "digits-plain-scores")

fit = lk.discriminant("digit ~ .", train)
tell("Shrinkage and an automatic cut, both chosen from the training rows", fit.summary())
save(fit.plot("coefficients"), "digits-coefficients")
save(fit.plot("scores"), "digits-scores")
save(fit.plot("loss"), "digits-loss")
save(fit.plot("mistakes", data=test), "digits-mistakes")

tell("An honest error rate from the training rows alone", lk.evaluate(fit))
on_test = lk.evaluate(fit, test=test)
tell("The test digits are harder", on_test)
save(on_test.plot(), "digits-evaluation")

equal = fit.update(priors={0: 0.5, 8: 0.5})
careful = fit.update(losses={8: 20})
tell(
    "Priors and losses move the cut",
    f"as trained {fit.cut:.3f}; equal priors {equal.cut:.3f}; costly eights {careful.cut:.3f}",
    lk.evaluate(careful, test=test).confusion,
)

with warnings.catch_warnings(record=True, action="always") as caught:
    lk.glm("digit ~ .", train, family="binomial")
tell("Logistic regression needs a penalty here", caught[0].message)

rules = {
    "plain": plain,
    "two cuts": plain.update(cut="two-sided"),
    "shrunk": fit,
    "logistic": lk.glm("digit ~ .", train, family="binomial", penalty="ridge"),
}
ranking = lk.compare(rules, test=test)
tell("Does a second cut help? Does logistic regression?", ranking)
save(ranking.plot(), "digits-comparison")

# The bundled digits have two classes. Splitting the zeros by their ink makes a third.
ink = train.drop(columns="digit").mean(axis=1)
is_bold = (train.digit == 0) & (ink > ink.median())
three = train.assign(digit=train.digit.astype(str).mask(is_bold, "bold 0"))
tell("More than two classes work in the same way", lk.evaluate(fit.update(data=three)).confusion)
