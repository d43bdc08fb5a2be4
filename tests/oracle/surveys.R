# svyglm's fits to the samples of California schools in the survey package.

library(survey)
data(api)
used <- c("api00", "ell", "meals", "avg.ed", "enroll", "sch.wide", "stype", "dnum", "pw", "fpc")
samples <- list(stratified = apistrat[used], clustered = apiclus1[used])
# Districts within strata, under labels that each stratum uses again.
samples$both <- transform(samples$stratified, dnum = dnum %% 7, fpc = 20 + 5 * as.integer(stype))

survey_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "family", "weights", "strata", "cluster", "population_size", "subset"), colClasses = "character", text = "
stratified; api00 ~ ell + meals; gaussian; pw; stype; ; fpc
stratified; api00 ~ ell + meals; gaussian; ; stype; ; fpc
stratified; api00 ~ ell + stype; gaussian; pw; stype
stratified; api00 ~ ell + meals; gaussian; pw
stratified; api00 ~ ell; gaussian; pw; stype; ; fpc; meals > 60
stratified; sch.wide ~ ell + meals; binomial; pw; stype; ; fpc
clustered; api00 ~ ell + avg.ed; gaussian; pw; ; dnum; fpc
clustered; api00 ~ ell + stype; gaussian; pw; ; dnum
clustered; api00 ~ ell; gaussian; pw; ; dnum; fpc; stype == 'H'
clustered; enroll ~ ell + stype; poisson; pw; ; dnum; fpc
both; api00 ~ ell + meals; gaussian; pw; stype; dnum; fpc
both; sch.wide ~ meals; binomial; pw; stype; dnum; ; ell > 25
")

as_formula <- function(name, default = NULL) if (nzchar(name)) reformulate(name) else default
cases <- each_case(survey_cases, function(case) {
  design <- svydesign(
    as_formula(case$cluster, ~1), strata = as_formula(case$strata), weights = as_formula(case$weights),
    fpc = as_formula(case$population_size), data = samples[[case$data]], nest = TRUE
  )
  if (nzchar(case$subset)) design <- design[eval(str2lang(case$subset), design$variables), ]
  family <- switch(case$family, gaussian = gaussian(), binomial = quasibinomial(), poisson = quasipoisson())
  fit <- svyglm(as.formula(case$formula), design, family = family, control = list(epsilon = 1e-14, maxit = 100))
  table <- coef(summary(fit))
  list(coef = listed(table[, 1]), se = listed(table[, 2]), p_value = listed(table[, 4]), df = fit$df.residual)
})
save_fixture(cases, "surveys")
save_fixture(lapply(samples, describe_set), "survey_data")
