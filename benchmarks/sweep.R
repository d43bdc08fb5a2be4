# For sweep.py: fits `y ~ .` to each CSV file in a folder, and writes what R found beside it.
stopifnot(nzchar(Sys.setlocale("LC_ALL", "en_US.UTF-8")))
options(warn = -1)
for (file in list.files(commandArgs(TRUE), "csv$", full.names = TRUE)) {
  d <- read.csv(file, check.names = FALSE, na.strings = "")
  is_binary <- length(unique(na.omit(d$y))) == 2
  if (is_binary) d$y <- factor(d$y)
  fit <- try(silent = TRUE, if (is_binary) glm(y ~ ., binomial, d) else lm(y ~ ., d))
  # R stops early, and a tighter epsilon would also change which columns it takes as aliased.
  for (again in seq_len(3 * (is_binary && is.list(fit)))) {
    fit <- glm(y ~ ., binomial, d, start = replace(coef(fit), is.na(coef(fit)), 0))
  }
  found <- if (!is.list(fit)) list(error = as.character(fit)) else list(
    names = I(names(coef(fit))), coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))),
    nobs = nobs(fit), deviance = deviance(fit)
  )
  writeLines(jsonlite::toJSON(found, digits = I(17), na = "null", auto_unbox = TRUE), paste0(file, ".json"))
}
