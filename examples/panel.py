"""Do beer taxes save lives, and do dearer cigarettes sell less? Stock and Watson's two studies.

The figures are saved in ./figures.
"""

from pathlib import Path

from storytelling import save, tell

import lmkit as lk

folder = Path(__file__).parent / "data"
states = lk.read(folder / "fatalities.csv")
states["deaths"] = 10_000 * states["fatal"] / states["pop"]

pooled = lk.lm("deaths ~ beertax", states, cluster="state")
within = lk.lm("deaths ~ beertax | state", states, cluster="state")
both = lk.lm("deaths ~ beertax | state + year", states, cluster="state")
save(lk.plot("deaths ~ beertax", states), "panel-deaths-by-tax")
tell(
    "States with higher taxes have more deaths, but a state that raises its tax has fewer",
    lk.table(pooled, within, both),
)
tell("The book has -0.64, with a standard error of 0.36", both.summary())
save(both.plot("added"), "panel-within-states")
tell("Can the model be trusted?", lk.check(both))
save(both.plot(), "panel-diagnostics")

sales = lk.read(folder / "cigarettes.csv")
demand = lk.iv(
    "log(packs) ~ log(rincome) | log(rprice) ~ tdiff + rtax",
    sales,
    subset="year == 1995",
    vcov="HC1",
)
tell("Taxes move prices but not tastes. The book's elasticity is -1.28 (0.25)", demand.summary())

changes = lk.iv("log(packs) ~ log(rincome) | state + year | log(rprice) ~ tdiff + rtax", sales)
tell("Within states it is -1.20, but there the two taxes disagree", changes.summary())
print("\nThe figures are in ./figures.")
