"""What every model is: an estimator, its data, and a fit."""
