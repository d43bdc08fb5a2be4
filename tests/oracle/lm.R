# Linear models on real data: every statistic, and the printed summary.

lm_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "weights"), text = "
cars; Fuel ~ Weight
cars; Fuel ~ Weight + Disp.
cars; Fuel ~ Disp.
cars; Fuel ~ Type
cars; Fuel ~ Weight + Type
cars; Price ~ Country + Reliability + HP
cars; Fuel ~ . - Model - Mileage - Reliability
cars; log(Price) ~ Country * Type
cars; Fuel ~ 1
cars; Fuel ~ 0 + Type
cars; Fuel ~ 0
cars; I(Fuel * 1e-9) ~ I(Weight * 1e6) + HP
cars; I(Price * 1e5) ~ Weight + HP
mtcars; mpg ~ .
mtcars; mpg ~ wt * hp + factor(cyl)
mtcars; log(mpg) ~ poly(disp, 3) + factor(am):wt
mtcars; mpg ~ wt + hp; carb
mtcars; mpg ~ wt + hp; vs
mtcars; mpg ~ wt + offset(hp/10)
mtcars; mpg ~ factor(cyl) * factor(gear)
mtcars; mpg ~ wt + I(2 * wt) + qsec
iris; Sepal.Length ~ .
iris; Petal.Width ~ Species/Petal.Length - 1
iris; Sepal.Width ~ (Sepal.Length + Petal.Length + Petal.Width + Species)^4
airquality; Ozone ~ .
airquality; log(Ozone) ~ ns(Temp, 3) + bs(Wind, 4) + factor(Month)
airquality; Ozone ~ scale(Solar.R) + cut(Temp, 4); Day
swiss; Fertility ~ .
longley; Employed ~ .
trees; log(Volume) ~ log(Girth) + log(Height)
trees; Volume ~ 0 + I(Girth^2 * Height)
women; weight ~ height + I(height^2) + I(height^3)
stackloss; stack.loss ~ .^2
warpbreaks; breaks ~ wool * tension
warpbreaks; breaks ~ wool:tension
npk; yield ~ block + N * P * K
ToothGrowth; len ~ supp * ordered(dose)
PlantGrowth; weight ~ group
InsectSprays; sqrt(count) ~ spray
chickwts; weight ~ relevel(feed, 'soybean')
CO2; uptake ~ Type * Treatment + log(conc) + Plant
esoph; ncases ~ agegp + alcgp + tobgp; ncontrols
faithful; eruptions ~ waiting * I(waiting > 67)
attitude; rating ~ .
LifeCycleSavings; sr ~ pop15 + pop75 + dpi + ddpi
rock; perm ~ area + peri + shape
pressure; pressure ~ poly(temperature, 5, raw = TRUE)
BOD; demand ~ Time
BOD; demand ~ factor(Time)
Formaldehyde; optden ~ carb
ChickWeight; weight ~ Time * Diet
states; `Life Exp` ~ Murder + `HS Grad` + Area + region; Population
whiteside; Gas ~ Insul/Temp
hills; time ~ dist + climb
quine; log(Days + 1) ~ (Eth + Sex + Age + Lrn)^3
survey; Height ~ Sex * Wr.Hnd + Smoke + Exer + Pulse
genotype; Wt ~ Litter * Mother
Prestige; prestige ~ education + log2(income) * type
Duncan; prestige ~ income + education + type
Moore; conformity ~ fcategory * partner.status
awkward; y ~ class + C + größe + `in`
awkward; y ~ x * a + gappy; w
")

fit_case <- function(case) {
  d <- sets[[case$data]]
  call <- call("lm", as.formula(case$formula), quote(d))
  if (nzchar(case$weights)) call$weights <- as.name(case$weights)
  eval(call)
}

printed_from <- function(value, first) {
  lines <- capture.output(print(value))
  listed(head(lines[grep(first, lines)[1]:length(lines)], -1))
}

save_fixture(each_case(lm_cases, function(case) {
  fit <- fit_case(case)
  s <- summary(fit)
  new <- sets[[case$data]][names(residuals(fit))[c(1, 3, 5)], ]
  # R learns the breaks of cut() again from new rows, and has no interval without coefficients.
  can_predict <- !grepl("cut(", case$formula, fixed = TRUE) && fit$rank > 0
  list(
    names = listed(names(coef(fit))), coef = listed(coef(fit)),
    se = listed(sqrt(diag(vcov(fit)))), vcov_sums = listed(rowSums(vcov(fit), na.rm = TRUE)),
    lower = if (fit$rank > 0) listed(confint(fit, level = 0.9)[, 1]),
    residuals = listed(residuals(fit)), fitted = listed(fitted(fit)),
    statistics = list(
      sigma = s$sigma, r_squared = s$r.squared, adj_r_squared = s$adj.r.squared, nobs = nobs(fit),
      df_resid = fit$df.residual, deviance = deviance(fit), loglik = c(logLik(fit)), aic = AIC(fit),
      bic = BIC(fit)
    ),
    confidence = if (can_predict) unname(predict(fit, new, interval = "confidence")),
    prediction = if (can_predict) unname(predict(fit, new, interval = "prediction", level = 0.8)),
    summary = printed_from(s, "Residuals:")
  )
}), "lm")
