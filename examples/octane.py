"""Octane from a spectrum: 60 samples, and 401 wavelengths that nearly repeat each other.

The spectra are simulated, from five compounds of known peaks. It needs scikit-learn.
The figures are saved in ./figures.
"""

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from storytelling import save, tell

import lmkit as lk

rng, wavelengths = np.random.default_rng(1), np.arange(900, 1701, 2)
peaks = np.exp(-(((wavelengths - np.c_[[1020, 1150, 1200, 1390, 1640]]) / 35) ** 2))
amounts = rng.gamma(20, 0.05, (60, 5))
drift = rng.normal(0, 0.05, (60, 2)) @ [np.ones(401), np.linspace(-1, 1, 401)]
spectra = amounts @ peaks + drift + rng.normal(0, 0.02, (60, 401))
samples = pd.DataFrame(spectra, columns=[f"nm{nm}" for nm in wavelengths])
samples = samples.assign(octane=87 + amounts @ [0, 5, -6, 2, 0] + rng.normal(0, 0.2, 60))

lasso = lk.lm("octane ~ .", samples, penalty="lasso", strength="1se", cv=5)
tell("The lasso keeps a few wavelengths, near the peaks at 1150, 1200 and 1390", lasso.summary())
save(lasso.plot("path"), "octane-path")
save(lasso.plot("score"), "octane-strength")

ridge = lk.lm("octane ~ .", samples, penalty="ridge", cv=5)
save(ridge.plot("coefficients"), "octane-ridge")
pls = lk.from_sklearn("octane ~ .", samples, PLSRegression(5))
tell(
    "Each is tuned again in every fold, so these scores are honest",
    lk.compare({"lasso": lasso, "ridge": ridge, "PLS": pls}, cv=5),
)

used = lk.importance(lasso, cv=3)
tell("What the lasso relies on. A neighbouring wavelength would do as well", used)
save(used.plot(), "octane-importance")
print("\nThe figures are in ./figures.")
