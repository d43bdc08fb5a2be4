"""The lasso, the ridge and the elastic net, for `lm`, `glm` and `multinom`."""
