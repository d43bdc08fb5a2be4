# Errors and tests for few clusters from clubSandwich, and for two ways from sandwich.

cluster_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "cluster", "family", "link", "weights"), text = "
CO2; uptake ~ log(conc) + Type * Treatment; Plant
CO2; uptake ~ Plant + log(conc) + I(conc > 300); Plant
ChickWeight; weight ~ Time * Diet; Chick
cars; Fuel ~ Weight + HP + Price; Country
cars; Fuel ~ Weight + HP + Price; Country; ; ; Mileage
cars; Fuel ~ Type + Weight + HP; Type; ; ; Price
airquality; log(Ozone) ~ Temp + Wind + Solar.R; Month
npk; yield ~ block + N + P + K; block
longley; Employed ~ GNP + Year + Unemployed + Population; Armed.Forces %/% 40
made_up; y ~ a + x + z + I(2 * x); s
made_up; l ~ a + x + z; s; binomial; logit
made_up; s ~ c + x + z; c; poisson; log
esoph; cbind(ncases, ncontrols) ~ alcgp + as.numeric(tobgp); agegp; binomial; probit
Insurance; Claims ~ Age + offset(log(Holders)); District:Group; poisson; log
quine; Days ~ Eth + Sex + Lrn; Age; quasipoisson; log
cars; Price ~ Weight + HP; Country; Gamma; log; Mileage
infert; case ~ spontaneous + induced + age; pooled.stratum %/% 4; binomial; cloglog
")

converged_fit <- function(case, d) {
  if (!nzchar(case$family)) return(fit_case(case))
  call <- glm_call(case)
  fit <- eval(call)
  for (again in 1:30) fit <- eval(`$<-`(call, "start", coef(fit)))
  fit
}

save_fixture(list(few = each_case(cluster_cases, function(case) {
  d <- sets[[case$data]]
  fit <- converged_fit(case, d)
  groups <- as.integer(factor(eval(str2lang(case$cluster), d)))
  covariance <- clubSandwich::vcovCR(fit, groups[rownames(d) %in% names(residuals(fit))], "CR2")
  tests <- clubSandwich::coef_test(fit, covariance)
  last <- nrow(covariance) - 1:0
  joint <- clubSandwich::Wald_test(fit, clubSandwich::constrain_zero(last), covariance)
  list(
    groups = listed(groups), names = listed(rownames(covariance)), se = listed(tests$SE),
    df = listed(tests$df_Satt), p_value = listed(tests$p_Satt),
    joint = list(statistic = joint$Fstat, df_resid = joint$df_denom, p_value = joint$p_val)
  )
}), two_way = each_case(read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "cluster", "family", "link", "weights"), text = "
ChickWeight; weight ~ Time + Diet; Chick Time
ChickWeight; weight ~ Chick + factor(Time) + Time:Diet; Chick Time
made_up; y ~ x + z + a; s f; ; ; Disp.
made_up; y ~ x + z + a; c cyl
made_up; l ~ x + z; s f; binomial; logit
"), function(case) {
  d <- sets[[case$data]]
  d$Chick <- if (!is.null(d$Chick)) factor(d$Chick, ordered = FALSE)
  fit <- if (nzchar(case$family)) converged_fit(case, d) else lm(as.formula(case$formula), d, weights = if (nzchar(case$weights)) d[[case$weights]])
  ways <- d[strsplit(case$cluster, " ")[[1]]]
  list(variances = listed(diag(sandwich::vcovCL(fit, cluster = ways))))
})), "clusters")
