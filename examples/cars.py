"""What makes a car burn fuel? Sixty cars from Consumer Reports, April 1990.

Fuel is gallons per 100 miles. The figures are saved in ./figures.
"""

from storytelling import save, tell

import lmkit as lk

cars = lk.load("cars").set_index("Model")

tell("The data", lk.describe(cars))
save(lk.plot("~ Weight", cars), "cars-weight")
save(lk.plot("Fuel ~ Weight", cars, smooth="moving-average"), "cars-fuel-by-weight")
save(lk.plot("Fuel ~ Type", cars), "cars-fuel-by-type")

weight = lk.lm("Fuel ~ Weight", cars)
tell("Each 1,000 lb costs about 1.3 gallons per 100 miles", weight.summary())
save(weight.plot("residuals"), "cars-weight-residuals")

engine, both = weight.update(". ~ Disp."), weight.update(". ~ . + Disp.")
tell(
    "Engine size matters alone, but adds nothing to weight: big engines are in heavy cars",
    lk.table(weight, engine, both),
    lk.vif(both).round(2),
)
save(both.plot("added"), "cars-added-variables")

kind, full = weight.update(". ~ C(Type)"), lk.lm("Fuel ~ Weight + C(Type)", cars)
tell("Types differ, and mostly by their weight", kind.summary(), full.summary())
tell("But type still adds something", lk.anova(weight, full).round(4).to_string())
tell(
    "Does a van use more than a large car of its weight?", full.test("TypeVan = TypeLarge").round(3)
)
tell("Within a type, engine size matters after all", lk.add1(full, "~ .^2 + Disp. + HP").round(3))
save(full.plot("coefficients", terms="C(Type)"), "cars-types")

heaviest = lk.influence(full).nlargest(3, "cooks_d").iloc[:, :5].round(2)
tell("Can the model be trusted?", lk.check(full), heaviest.to_string())
save(full.plot(), "cars-diagnostics")
save(full.plot("predictors"), "cars-residuals-by-predictor")

new = {"Weight": [2400, 3600], "Type": ["Small", "Van"]}
tell(
    "A small car of 2,400 lb, a van of 3,600 lb", full.predict(new, interval="prediction").round(2)
)
print("\nThe figures are in ./figures.")
