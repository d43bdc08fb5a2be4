# Generalised linear models from stats, car and sandwich, and discriminants from MASS.

glm_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "family", "link", "weights"), text = "
mtcars; am ~ wt + hp; binomial; logit
mtcars; vs ~ mpg + I(2 * mpg) + offset(wt/3); binomial; probit
Pima; type ~ .; binomial; logit
Pima; type ~ glu * cut(age, 2) + bmi; binomial; cloglog
birthwt; low ~ age + lwt + factor(race) + smoke; binomial; logit; ftv
survey; Sex ~ Height + Exer; binomial; logit
infert; case ~ education + spontaneous + induced; quasibinomial; logit
menarche; cbind(Menarche, Total - Menarche) ~ Age; binomial; probit
menarche; I(Menarche/Total) ~ poly(Age, 2); binomial; logit; Total
esoph; cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp; binomial; logit
esoph; cbind(ncases, ncontrols) ~ agegp + alcgp; quasibinomial; cloglog
warpbreaks; breaks ~ wool * tension; poisson; log
warpbreaks; breaks ~ 0 + tension + wool; poisson; log
warpbreaks; breaks ~ tension + wool; poisson; sqrt
InsectSprays; count ~ spray; poisson; identity
Insurance; Claims ~ District + Group + Age + offset(log(Holders)); poisson; log
quine; Days ~ Eth * Sex + Age + Lrn; quasipoisson; log
trees; Volume ~ log(Girth) + log(Height); Gamma; log
mtcars; mpg ~ wt + hp; Gamma; inverse
cars; Fuel ~ Weight + Type; Gamma; identity; Reliability
cars; Fuel ~ Weight + Type; gaussian; identity
cars; Price ~ Weight + HP; gaussian; log; Mileage
BOD; demand ~ Time; gaussian; inverse
Pima; type ~ glu + bmi; binomial; cauchit
infert; case ~ spontaneous + induced; binomial; identity
trees; Volume ~ Girth + Height; inverse.gaussian; log
cars; Fuel ~ Weight + Type; inverse.gaussian; 1/mu^2; HP
")

glm_call <- function(case) {
  call <- call("glm", as.formula(case$formula), call(case$family, case$link), quote(d))
  if (nzchar(case$weights)) call$weights <- as.name(case$weights)
  call
}

# R's confint interpolates a coarse profile, so each bound is solved for here.
profile_bounds <- function(fit, j) {
  x <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE]
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  rise <- function(b) {
    start <- (coef(fit)[colnames(x)] + vcov(fit, complete = FALSE)[, j] / at[2]^2 * (b - at[1]))[-j]
    refit <- glm.fit(x[, -j, drop = FALSE], fit$y, fit$prior.weights, start,
                     offset = offset + b * x[, j], family = family(fit), control = list(epsilon = 1e-13, maxit = 200))
    (refit$deviance - fit$deviance) / summary(fit)$dispersion - qnorm(0.975)^2
  }
  at <- coef(summary(fit))[j, 1:2]
  sapply(c(-1, 1), function(side) {
    far <- 1.5
    while (rise(at[1] + side * far * at[2]) < 0) far <- far + 0.1
    uniroot(rise, at[1] + side * c(0, far) * at[2], tol = 1e-10 * at[2])$root
  })
}

glm_table <- function(table) {
  table <- table[!rownames(table) %in% c("<none>", "NULL", "Residuals"), ]
  list(terms = listed(rownames(table)), df = listed(table$Df), p_value = listed(table[[ncol(table)]]))
}

save_fixture(each_case(glm_cases, function(case) {
  d <- sets[[case$data]]
  # R's default stops early, so its fit is taken on to the maximum, keeping the count of steps.
  rough <- eval(glm_call(case))
  call <- glm_call(case)
  fit <- rough
  for (again in 1:60) fit <- eval(`$<-`(call, "start", replace(coef(fit), is.na(coef(fit)), 0)))
  fit$iter <- rough$iter
  fit$call <- call
  environment(fit$terms) <- environment()
  known <- case$family %in% c("binomial", "poisson")
  test <- if (known) "Chisq" else "F"
  rows <- names(residuals(fit))[1:3]
  link <- predict(fit, se.fit = TRUE)
  list(
    names = listed(names(coef(fit))), coef = listed(coef(fit)), se = listed(sqrt(diag(vcov(fit)))),
    fitted = listed(fitted(fit)), residuals = listed(residuals(fit)),
    eta = listed(link$fit[rows]), eta_se = listed(link$se.fit[rows]),
    statistics = list(
      deviance = deviance(fit), null_deviance = fit$null.deviance, dispersion = summary(fit)$dispersion,
      aic = AIC(fit), nobs = nobs(fit), df_resid = fit$df.residual
    ),
    summary = printed_from(summary(fit), "Deviance Residuals:"),
    profile = if (case$data != "BOD") lapply(1:2, function(j) profile_bounds(fit, j)),
    type1 = glm_table(anova(fit, test = test)), drop1 = glm_table(drop1(fit, test = test)),
    type2 = if (!anyNA(coef(fit))) glm_table(car::Anova(fit, test.statistic = if (known) "LR" else "F")),
    influence = influence_of(fit),
    errors = if (all(fit$prior.weights > 0)) errors_of(fit, d)
  )
}), "glm")

lda_case <- function(data, formula, priors = NULL) {
  d <- sets[[data]]
  fit <- if (is.null(priors)) MASS::lda(as.formula(formula), d) else MASS::lda(as.formula(formula), d, prior = unlist(priors))
  list(data = data, formula = formula, priors = priors, posterior = unname(predict(fit, d)$posterior))
}

save_fixture(list(
  lda_case("Pima", "type ~ ."), lda_case("Pima", "type ~ glu + bmi", list(No = 0.2, Yes = 0.8)),
  lda_case("birthwt", "low ~ age + lwt + factor(race) * smoke"), lda_case("iris", "Species ~ ."),
  lda_case("iris", "Species ~ Sepal.Width", list(setosa = 0.1, versicolor = 0.3, virginica = 0.6)),
  lda_case("cars", "Type ~ Weight + HP + Price")
), "lda")
