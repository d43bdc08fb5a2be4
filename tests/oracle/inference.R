# What follows a fit: anova, influence, robust errors and tests, from stats, car and sandwich.

inference_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "weights"), text = "
cars; Fuel ~ Weight + Type
cars; Fuel ~ Weight * Type + Reliability; HP
cars; log(Price) ~ Country + HP
cars; log(Price) ~ Country * Type
mtcars; mpg ~ wt * hp + factor(cyl)
mtcars; mpg ~ factor(cyl) * factor(gear) + wt
mtcars; mpg ~ wt + I(2 * wt) + qsec
mtcars; mpg ~ wt + qsec + offset(hp/10); carb
mtcars; mpg ~ 0 + factor(am) + wt
airquality; log(Ozone) ~ poly(Temp, 2) + Wind + factor(Month) + Solar.R
longley; Employed ~ .
npk; yield ~ block + N * P * K
quine; log(Days + 1) ~ Eth * Sex * Age
whiteside; Gas ~ Insul/Temp
genotype; Wt ~ Litter * Mother
Prestige; prestige ~ education + log2(income) * type
Moore; conformity ~ fcategory * partner.status
made_up; y ~ o * x + l
")

as_table <- function(table, change = grep("Sum", names(table)), statistic = grep("^F", names(table))) {
  table <- table[!rownames(table) %in% c("<none>", "NULL"), ]
  list(
    terms = listed(rownames(table)), df = listed(table$Df),
    change = if (length(change)) listed(table[[change]]),
    statistic = listed(table[[statistic]]), p_value = listed(table[[ncol(table)]])
  )
}

with_sum_contrasts <- function(make) {
  old <- options(contrasts = c("contr.sum", "contr.sum"))
  on.exit(options(old))
  make()
}

influence_of <- function(fit) list(
  leverage = listed(hatvalues(fit)), std_residual = listed(rstandard(fit)),
  student_residual = listed(rstudent(fit)), cooks_d = listed(cooks.distance(fit)),
  dffits = listed(dffits(fit))
)

errors_of <- function(fit, d) {
  groups <- (seq_len(nrow(d)) %% 9)[rownames(d) %in% names(residuals(fit))]
  can_judge <- max(hatvalues(fit)) < 1 - 1e-9
  kinds <- c("HC0", "HC1", if (can_judge) c("HC2", "HC3"))
  covariances <- c(sapply(kinds, function(kind) sandwich::vcovHC(fit, kind), simplify = FALSE), list(
    lags = sandwich::NeweyWest(fit, lag = 3, prewhite = FALSE),
    cluster = sandwich::vcovCL(fit, cluster = groups)
  ))
  if (can_judge) covariances$HAC <- sandwich::vcovHAC(fit)
  lapply(covariances, function(v) listed(sqrt(diag(v))))
}

save_fixture(each_case(inference_cases, function(case) {
  d <- sets[[case$data]]
  fit <- fit_case(case)
  environment(fit$terms) <- environment()
  is_full <- !anyNA(coef(fit))
  is_regular <- is_full && max(hatvalues(fit)) < 1 - 1e-9
  # sandwich sums in the raw columns, and so loses the digits that Longley's data is known for.
  keeps_digits <- case$data != "longley"
  robust <- sandwich::vcovHC(fit, "HC1")
  both <- tail(names(coef(fit)), 2)
  hypothesis <- rbind(1 * (names(coef(fit)) == both[1]), 2 * (names(coef(fit)) == both[2]))
  list(
    type1 = as_table(anova(fit)), type2 = as_table(car::Anova(fit, singular.ok = TRUE)),
    type3 = if (is_full) as_table(with_sum_contrasts(function() car::Anova(fit_case(case), type = 3))),
    robust2 = if (is_regular && keeps_digits) as_table(car::Anova(fit, vcov. = robust)),
    drop1 = c(as_table(drop1(fit, test = "F")), list(aic_change = listed(drop1(fit)$AIC[-1] - drop1(fit)$AIC[1]))),
    influence = influence_of(fit), dfbetas = unname(dfbetas(fit)),
    gvif = if (is_full && attr(terms(fit), "intercept")) listed(as.matrix(car::vif(fit))[, 1]),
    errors = if (keeps_digits) errors_of(fit, d),
    hypothesis = if (is_regular) list(
      text = sprintf("%s = 0.5, 2 * %s = 1", both[1], both[2]),
      classical = car::linearHypothesis(fit, hypothesis, c(0.5, 1))$F[2],
      robust = car::linearHypothesis(fit, hypothesis, c(0.5, 1), vcov. = robust)$F[2]
    )
  )
}), "inference")

d <- sets$cars
small <- lm(Fuel ~ Weight, d)
middle <- lm(Fuel ~ Weight + Type, d)
large <- lm(Fuel ~ poly(Weight, 2) + Type + HP, d)
robust <- lmtest::coeftest(middle, sandwich::vcovHC(middle))
save_fixture(list(
  nested = as_table(anova(small, middle, large)),
  wald = lmtest::waldtest(small, middle, vcov = sandwich::vcovHC)$F[2],
  overall = lmtest::waldtest(middle, . ~ 1, vcov = sandwich::vcovHC)$F[2],
  p_values = listed(robust[, 4]), lower = listed(confint(robust)[, 1]),
  add1 = as_table(add1(middle, ~ .^2 + HP * Disp., test = "F")),
  add1_gaps = as_table(add1(update(middle, data = na.omit(d)), ~ . + HP + Reliability, test = "F")),
  checks = list(
    spread = unname(lmtest::bptest(middle)$statistic), shapiro = shapiro.test(rstandard(middle))$p.value,
    durbin_watson = lmtest::dwtest(middle, exact = FALSE, alternative = "two.sided")$p.value,
    curve = anova(middle, update(middle, ~ . + I(Weight^2) + I(Weight^3)))$F[2],
    outlier = unname(car::outlierTest(lm(time ~ dist + climb, sets$hills))$bonf.p[1])
  ),
  nist = sapply(c("AtmWtAg", "SiRstv", sprintf("SmLs%02d", 1:9)), simplify = FALSE, function(name) {
    table <- anova(lm(V2 ~ factor(V1), read.table(sprintf("tests/fixtures/nist/%s.dat.xz", name), skip = 60)))
    c(table$`Sum Sq`, table$`F value`[1])
  }),
  box = listed(boxplot.stats(d$Disp.)$stats), lowess = lowess(d$Weight, d$Fuel)$y[c(1, 60)]
), "cars")
