# Mixed models by lme4 and lmerTest, on real data.

fetch <- function(name, package, columns = TRUE) {
  d <- as.data.frame(get(data(list = name, package = package)))[columns]
  d[] <- lapply(d, function(x) if (is.ordered(x)) factor(x, ordered = FALSE) else x)
  `rownames<-`(d, NULL)
}
more <- list(
  sleepstudy = fetch("sleepstudy", "lme4"), Dyestuff = fetch("Dyestuff", "lme4"),
  Dyestuff2 = fetch("Dyestuff2", "lme4"), Pastes = fetch("Pastes", "lme4"),
  Penicillin = fetch("Penicillin", "lme4"), cake = fetch("cake", "lme4"), cbpp = fetch("cbpp", "lme4"),
  grouseticks = fetch("grouseticks", "lme4", c("INDEX", "TICKS", "BROOD", "HEIGHT", "YEAR", "LOCATION")),
  VerbAgg = droplevels(fetch("VerbAgg", "lme4", c("r2", "Anger", "Gender", "btype", "situ", "id", "item"))[(0:7583) %% 316 < 60, ]),
  oats = fetch("oats", "MASS"), epil = fetch("epil", "MASS"), bacteria = fetch("bacteria", "MASS"),
  Orthodont = fetch("Orthodont", "nlme"), Machines = fetch("Machines", "nlme"), Pixel = fetch("Pixel", "nlme"),
  Oxide = fetch("Oxide", "nlme"), BodyWeight = fetch("BodyWeight", "nlme"), Assay = fetch("Assay", "nlme"),
  RatPupWeight = fetch("RatPupWeight", "nlme"), Oxboys = fetch("Oxboys", "nlme"),
  ham = fetch("ham", "lmerTest"), carrots = fetch("carrots", "lmerTest", c("Consumer", "Product", "Preference", "Homesize", "sens1", "sens2"))
)
more$VerbAgg <- `rownames<-`(more$VerbAgg, NULL)
save_fixture(lapply(more, describe_set), "mixed_data")
sets <- c(sets, more)

read_cases <- function(text, ...) {
  read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", colClasses = "character", col.names = c("data", "formula", ...), text = text)
}
linear_cases <- read_cases("
sleepstudy; Reaction ~ Days + (Days | Subject);;;profile
sleepstudy; Reaction ~ Days + (Days | Subject); ML
sleepstudy; Reaction ~ Days + (Days || Subject)
sleepstudy; Reaction ~ Days + (0 + Days | Subject)
sleepstudy; Reaction ~ poly(Days, 2) + (poly(Days, 2) | Subject)
sleepstudy; Reaction ~ Days + I(2 * Days) + offset(Days^2) + (1 | Subject);; Days + 1
sleepstudy; Reaction ~ 0 + (1 | Subject)
Dyestuff; Yield ~ 1 + (1 | Batch);;;profile
Dyestuff2; Yield ~ 1 + (1 | Batch);;;profile
Pastes; strength ~ 1 + (1 | batch/cask);;;profile
Penicillin; diameter ~ 1 + (1 | plate) + (1 | sample);;;profile
cake; angle ~ recipe * temperature + (1 | recipe:replicate)
cake; angle ~ recipe + temp + (1 | replicate/recipe); ML
oats; Y ~ N * V + (1 | B/V)
oats; Y ~ N * V + (1 | B/V);; Y > 70
Orthodont; distance ~ age * Sex + (age | Subject)
Machines; score ~ Machine + (1 | Worker/Machine)
Machines; score ~ Machine + (Machine | Worker)
Machines; score ~ Machine + (0 + Machine | Worker); ML
Pixel; pixel ~ day + I(day^2) + (day | Dog) + (1 | Dog:Side)
Oxide; Thickness ~ Source + (1 | Lot/Wafer)
BodyWeight; weight ~ Time * Diet + (Time | Rat)
Assay; logDens ~ sample * dilut + (1 | Block) + (1 | Block:sample) + (1 | Block:dilut)
RatPupWeight; weight ~ Treatment * sex + Lsize + (1 | Litter)
RatPupWeight; weight ~ Treatment + sex + (1 | Litter);; 1 / Lsize
Oxboys; height ~ age + I(age^2) + (age + I(age^2) | Subject)
ham; Informed.liking ~ Product * Information + Gender + (1 | Consumer) + (1 | Consumer:Product)
carrots; Preference ~ sens2 * Homesize + (sens2 | Consumer) + (1 | Product)
carrots; Preference ~ sens1 + sens2 + (sens1 + sens2 | Consumer)
ChickWeight; log(weight) ~ Time * Diet + (Time | Chick)
CO2; uptake ~ log(conc) + Type * Treatment + (log(conc) | Plant)
airquality; log(Ozone) ~ Temp + Wind + (1 | Month) + (1 | Day)
npk; yield ~ N * P * K + (1 | block)
", "method", "weights", "profile")
generalized_cases <- read_cases("
cbpp; cbind(incidence, size - incidence) ~ period + (1 | herd); binomial; logit; 1;;profile
cbpp; cbind(incidence, size - incidence) ~ period + (1 | herd); binomial; logit; 9
cbpp; incidence / size ~ period + (1 | herd) + (1 | herd:period); binomial; logit; 1; size
cbpp; cbind(incidence, size - incidence) ~ period + (1 | herd); binomial; cloglog; 1
cbpp; incidence ~ period + offset(log(size)) + (1 | herd); poisson; log; 1
bacteria; y ~ trt + I(week > 2) + (1 | ID); binomial; logit; 1
bacteria; y ~ trt + I(week > 2) + (1 | ID); binomial; probit; 1
bacteria; y ~ trt + I(week > 2) + (1 | ID); binomial; probit; 4
bacteria; y ~ trt + week + (week | ID); binomial; logit; 1
epil; y ~ lbase * trt + lage + V4 + (1 | subject); poisson; log; 15
epil; y ~ lbase + trt + period + (period | subject); poisson; log; 1
grouseticks; TICKS ~ YEAR + scale(HEIGHT) + (1 | LOCATION/BROOD) + (1 | INDEX); poisson; log; 1
VerbAgg; r2 ~ scale(Anger) + Gender + btype + situ + (1 | id) + (1 | item); binomial; logit; 1
", "family", "link", "quadrature", "weights", "profile")

with_weights <- function(case) {
  d <- sets[[case$data]]
  d$w <- if (nzchar(case$weights)) as.numeric(eval(str2lang(case$weights), d)) else 1
  d[d$w > 0, ]
}
describe_mixed <- function(fit, case) {
  parts <- as.data.frame(lme4::VarCorr(fit))
  own <- is.na(parts$var2)
  first <- lme4::ranef(fit)[[1]]
  spreads <- as.data.frame(lme4::ranef(fit))
  list(
    names = listed(names(lme4::fixef(fit))), coef = listed(lme4::fixef(fit)), se = listed(coef(summary(fit))[, 2]),
    deviance = -2 * c(logLik(fit)), n_parameters = attr(logLik(fit), "df"), singular = lme4::isSingular(fit, 1e-3),
    groups = listed(sub("[.][0-9]$", "", parts$grp[own])), terms = listed(parts$var1[own]), sd = listed(parts$sdcor[own]),
    correlations = listed(parts$sdcor[!own]), fitted = listed(head(fitted(fit), 12)),
    first = names(lme4::ranef(fit))[1], levels = listed(head(rownames(first))), effects = listed(head(first[[1]])),
    effects_se = listed(head(spreads$condsd)),
    bounds = if (nzchar(case$profile)) {
      found <- confint(fit, oldNames = FALSE, quiet = TRUE, devtol = 1e-6)
      list(names = listed(rownames(found)), lower = listed(found[, 1]), upper = listed(found[, 2]))
    },
    w = if (nzchar(case$weights)) listed(as.numeric(eval(str2lang(case$weights), sets[[case$data]])))
  )
}
tight <- list(rhoend = 1e-10, maxfun = 1e5)

save_fixture(each_case(linear_cases, function(case) {
  control <- lme4::lmerControl(optimizer = "bobyqa", optCtrl = tight)
  call <- list(as.formula(case$formula), with_weights(case), REML = case$method != "ML", weights = quote(w), control = control)
  has_terms <- !grepl("~ 0", case$formula)
  # One optimiser alone can stop at a boundary that is no optimum.
  fits <- lapply(list(call, call[names(call) != "control"]), function(own) {
    suppressMessages(do.call(if (has_terms) lmerTest::lmer else lme4::lmer, own))
  })
  fit <- fits[[1 + (logLik(fits[[2]]) > logLik(fits[[1]]) + 1e-4)]]
  tests <- if (has_terms) lapply(1:3, function(type) {
    found <- suppressMessages(anova(fit, type = type))
    list(terms = listed(rownames(found)), df = listed(found$NumDF), df_test = listed(found$DenDF), statistic = listed(found$`F value`))
  })
  c(describe_mixed(fit, case), list(
    df = if (has_terms) listed(coef(summary(fit))[, "df"]), anova = tests, leverage = listed(head(hatvalues(fit))),
    ml_deviance = -2 * c(logLik(lme4::refitML(fit)))
  ))
}), "lmer")

# By default lme4 stops short of the modes, which moves its deviance in the third or fourth decimal.
save_fixture(each_case(generalized_cases, function(case) {
  control <- lme4::glmerControl(optimizer = "bobyqa", optCtrl = tight, tolPwrss = 1e-13)
  family <- get(case$family)(case$link)
  call <- list(as.formula(case$formula), with_weights(case), family, nAGQ = as.integer(case$quadrature), weights = quote(w))
  fit <- suppressMessages(do.call(lme4::glmer, c(call, list(control = control))))
  found <- describe_mixed(fit, case)
  if (case$quadrature != "1") { # then lme4 measures the likelihood from the saturated model's
    plain <- glm(lme4::nobars(as.formula(case$formula)), family, with_weights(case))
    found$deviance <- found$deviance - 2 * c(logLik(plain)) - deviance(plain)
  }
  found
}), "glmer")

sleep <- lmerTest::lmer(Reaction ~ Days + (Days | Subject), sets$sleepstudy)
plots <- summary(aov(Y ~ N * V + Error(B / V), sets$oats))
pups <- lmerTest::lmer(weight ~ Treatment * sex + Lsize + (1 | Litter), sets$RatPupWeight)
means <- as.data.frame(emmeans::emmeans(pups, "Treatment", lmer.df = "satterthwaite", weights = "proportional"))
save_fixture(list(
  summary = listed(capture.output(summary(sleep))),
  shares = listed(unlist(c(performance::icc(sleep)$ICC_adjusted, performance::r2_nakagawa(sleep)[2:1]))),
  aov = rbind(plots[[2]][[1]], plots[[3]][[1]])[c(3, 1, 4), c("F value", "Pr(>F)")],
  contest = as.list(lmerTest::contest(pups, rbind(c(0, 1, 0, 0, 0, 0, 0), c(0, 0, 0, 1, 0, 0, 0)))),
  contest_names = listed(names(lme4::fixef(pups))),
  means = means[c("emmean", "SE", "df", "lower.CL")]
), "mixed_cases")
