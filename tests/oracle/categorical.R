# Multinomial, ordinal and negative binomial fits, each run to convergence.

wide <- reshape(MASS::housing, direction = "wide", idvar = c("Infl", "Type", "Cont"), timevar = "Sat")
rownames(wide) <- NULL
more <- lapply(list(
  housing = MASS::housing, housing_wide = wide, Womenlf = carData::Womenlf, wine = ordinal::wine,
  Ornstein = carData::Ornstein, epil = MASS::epil, Traffic = MASS::Traffic, minn38 = MASS::minn38
), as.data.frame)
save_fixture(lapply(more, describe_set), "categorical_data")
sets <- c(sets, more)

cases <- function(text) read.table(text = text, sep = ";", header = TRUE, strip.white = TRUE, fill = TRUE, quote = "")
fitted_by <- function(name, case, ...) {
  call <- list(as.formula(case$formula), data = sets[[case$data]], ...)
  if (!is.na(case$weights) && nzchar(case$weights)) call$weights <- as.name(case$weights)
  do.call(name, call)
}
printed <- function(fit, from) {
  lines <- capture.output(print(summary(fit)))
  listed(lines[grep(from, lines)[1]:length(lines)])
}
shared <- function(fit) list(deviance = deviance(fit), aic = AIC(fit), bic = BIC(fit))
type_two <- function(fit) lapply(as.data.frame(car::Anova(fit))[1:2], listed)

multinom <- nnet::multinom
multinomial <- each_case(cases("data; formula; weights
  housing; Sat ~ Infl + Type + Cont; Freq
  housing; Sat ~ Infl * Type + Cont; Freq
  housing_wide; cbind(Freq.Low, Freq.Medium, Freq.High) ~ Infl + Type + Cont
  minn38; phs ~ hs + fol + sex; f
  Womenlf; partic ~ hincome + children
  birthwt; factor(race) ~ lwt + smoke + age
  survey; Exer ~ Sex + Pulse + Age
  genotype; Litter ~ Wt + Mother
  warpbreaks; tension ~ breaks * wool
  chickwts; feed ~ scale(weight)
  infert; education ~ age + parity
  mtcars; factor(am) ~ wt
  ToothGrowth; factor(dose) ~ 0 + supp + log(len)"), function(case) {
  fit <- fitted_by("multinom", case, trace = FALSE, reltol = 0, abstol = 0, maxit = 10000, Hess = TRUE)
  c(shared(fit), list(
    names = listed(colnames(vcov(fit))), coef = listed(t(coef(fit))), se = listed(sqrt(diag(vcov(fit)))),
    first = listed(fitted(fit)[1, ]), printed = printed(fit, "^Coefficients"),
    anova = if (case$data %in% c("housing", "Womenlf")) type_two(fit)
  ))
})

# polr's Hessian is numerical, so clm gives the standard errors that are exact.
polr <- MASS::polr
clm <- ordinal::clm
ordinal <- each_case(cases("data; formula; link; weights
  housing; Sat ~ Infl + Type + Cont; logit; Freq
  housing; Sat ~ Infl * Type + Cont; probit; Freq
  housing; Sat ~ Infl + Type + Cont; cloglog; Freq
  wine; rating ~ temp + contact; logit
  wine; rating ~ temp + offset(response / 50); cloglog
  Womenlf; ordered(partic, levels = c('not.work', 'parttime', 'fulltime')) ~ hincome + children; logit
  survey; factor(Exer, levels = c('None', 'Some', 'Freq')) ~ Sex + Pulse; probit
  infert; factor(spontaneous) ~ case + parity; logit
  mtcars; factor(gear) ~ mpg; probit
  cars; factor(Reliability) ~ scale(Weight) + Fuel; logit
  ToothGrowth; factor(dose) ~ len + supp; cloglog
  esoph; tobgp ~ alcgp; logit; ncontrols
  warpbreaks; tension ~ 1; logit"), function(case) {
  method <- sub("logit", "logistic", case$link)
  fit <- fitted_by("polr", case, method = method, Hess = TRUE, control = list(reltol = 1e-15, maxit = 10000))
  exact <- fitted_by("clm", case, link = case$link, control = ordinal::clm.control(gradTol = 1e-11))
  names <- colnames(vcov(fit))
  has_slopes <- length(coef(fit)) > 0
  is_plain <- has_slopes && case$link == "logit" && is.null(model.weights(fit$model))
  c(shared(fit), list(
    names = listed(names), coef = listed(c(coef(fit), fit$zeta)), se = listed(sqrt(diag(vcov(fit)))),
    exact_coef = listed(coef(exact)[names]), exact_se = listed(sqrt(diag(vcov(exact)))[names]),
    first = listed(fitted(fit)[1, ]), df_resid = df.residual(fit), printed = printed(fit, "oefficients"),
    profile = if (has_slopes) listed(confint(exact)),
    robust = if (is_plain) listed(sqrt(diag(sandwich::sandwich(fit)))),
    anova = if (case$data == "housing" && case$link == "logit") type_two(fit)  # car refits by logit
  ))
})

glm.nb <- MASS::glm.nb
negative_binomial <- each_case(cases("data; formula; link; weights
  quine; Days ~ Sex + Age + Eth + Lrn; log
  quine; Days ~ Sex / (Age + Eth * Lrn); log
  quine; Days ~ Eth + Age; sqrt
  warpbreaks; breaks ~ wool * tension; log
  warpbreaks; breaks ~ wool + tension; identity
  InsectSprays; count ~ spray; log
  Insurance; Claims ~ District + offset(log(Holders)); log
  Ornstein; interlocks ~ log(assets) + nation + sector; log
  epil; y ~ lbase * trt + lage + V4; log
  Traffic; y ~ limit + factor(year); log
  birthwt; ftv ~ age + smoke; log; race
  minn38; f ~ hs + phs + fol + sex; log"), function(case) {
  fit <- fitted_by("glm.nb", case, link = as.name(case$link), control = glm.control(1e-13, 200))
  d <- sets[[case$data]]
  # glm.nb takes theta's error one step short of the maximum, which shows in its fourth digit.
  theta <- MASS::theta.ml(fit$y, fitted(fit), sum(fit$prior.weights), fit$prior.weights, 100, 1e-10)
  c(shared(fit), list(
    names = listed(names(coef(fit))), coef = listed(coef(fit)), se = listed(sqrt(diag(vcov(fit)))),
    theta = fit$theta, theta_se = attr(theta, "SE"), null_deviance = fit$null.deviance,
    printed = printed(fit, "^Deviance Res"), sequential = listed(anova(fit)$Deviance[-1]),
    robust = listed(sqrt(diag(sandwich::sandwich(fit)))),
    clustered = listed(sqrt(diag(sandwich::vcovCL(fit, seq_len(nrow(d)) %% 31))))
  ))
})

quine <- MASS::quine
housing <- MASS::housing
larger <- glm.nb(Days ~ Sex + Age + Eth + Lrn, quine)
studies <- list(
  nested = anova(update(larger, . ~ Eth), larger)$`LR stat.`[2],
  quine = labels(terms(MASS::stepAIC(larger, trace = 0))),
  multinomial = labels(terms(step(multinom(Sat ~ Infl * Type * Cont, housing, Freq, trace = FALSE), trace = 0))),
  ordinal = labels(terms(MASS::stepAIC(polr(Sat ~ Infl + Type + Cont, housing, Freq), ~ .^2, trace = 0)))
)
save_fixture(list(multinomial = multinomial, ordinal = ordinal, negative_binomial = negative_binomial, studies = studies), "categorical")
