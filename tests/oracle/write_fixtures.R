# Writes R's answers to tests/fixtures/r, so that the tests need no R.
#
#     Rscript tests/oracle/write_fixtures.R [seed] [number of random formulas] [folder] [parts]
#
# Run it from the top of the checkout. It needs the locale en_US.UTF-8, and the packages
# jsonlite, car, sandwich, lmtest, emmeans, clubSandwich, ordinal, mlbench, AER, plm, lmerTest,
# performance, glmnet and survey.
# The part "effects" needs marginaleffects, and "fixest" and "serial" need fixest. Those are written
# only if named.

given <- commandArgs(trailingOnly = TRUE)
settings <- replace(c("1", "400", "tests/fixtures/r"), seq_along(given), given)
n_random <- as.integer(settings[2])
folder <- settings[3]
stopifnot(nzchar(Sys.setlocale("LC_ALL", "en_US.UTF-8")))
options(warn = -1, width = 80)
library(splines)
dir.create(folder, showWarnings = FALSE, recursive = TRUE)

save_fixture <- function(value, name) {
  file <- xzfile(file.path(folder, paste0(name, ".json.xz")), "w")
  writeLines(jsonlite::toJSON(value, digits = I(17), na = "null", null = "null", auto_unbox = TRUE), file)
  close(file)
}

# I() keeps a vector of one from being written as a scalar.
listed <- function(x) I(if (is.null(x)) list() else unname(c(x)))

each_case <- function(cases, describe) {
  lapply(seq_len(nrow(cases)), function(i) c(as.list(cases[i, ]), describe(cases[i, ])))
}

parts <- c("formulas", "lm", "numbers", "inference", "classes", "selection", "trees", "clusters", "spellings", "categorical", "panels", "mixed", "penalised", "surveys")
for (part in c("data", if (length(given) > 3) given[-(1:3)] else parts)) {
  set.seed(as.integer(settings[1]))
  source(file.path("tests/oracle", paste0(part, ".R")), encoding = "UTF-8")
}
