# Where R's step ends, and average predictions from emmeans.

step_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "scope", "family"), text = "
mtcars; mpg ~ .
mtcars; mpg ~ 1; ~ cyl + disp + hp + drat + wt + qsec + vs + am + gear + carb
mtcars; mpg ~ wt + I(2 * wt) + qsec + hp
mtcars; mpg ~ wt + qsec + hp; ~ .^2 + factor(cyl)
mtcars; mpg ~ 0 + factor(gear) + wt + drat + disp
mtcars; mpg ~ factor(cyl) * factor(gear) + wt + offset(hp/50)
swiss; Fertility ~ .
longley; Employed ~ .
npk; yield ~ block + N * P * K
quine; log(Days + 1) ~ (Eth + Sex + Age + Lrn)^3
quine; log(Days + 1) ~ 1; ~ Eth * Sex * Age * Lrn
cars; Fuel ~ Type/Weight + poly(HP, 2) + Disp. + Price
Pima; type ~ .; ; binomial
birthwt; low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv; ~ . + age:ftv + smoke:ui; binomial
warpbreaks; breaks ~ 1; ~ wool * tension; poisson
Insurance; Claims ~ District * Group + Age + offset(log(Holders)); ; poisson
")

ends <- each_case(step_cases, function(case) {
  d <- sets[[case$data]]
  formula <- as.formula(case$formula)
  fit <- if (nzchar(case$family)) glm(formula, case$family, d) else lm(formula, d)
  lapply(c(aic = 2, bic = log(nobs(fit))), function(k) {
    end <- if (nzchar(case$scope)) step(fit, as.formula(case$scope), k = k, trace = 0) else step(fit, k = k, trace = 0)
    list(terms = listed(labels(terms(end))), aic = AIC(end))
  })
})

# Every pair of the other predictors occurs, or they enter additively, so these grids of emmeans
# give the average over the rows.
d <- sets$cars
means <- emmeans::emmeans(lm(Fuel ~ Weight * Type + HP, d), "Type")
slopes <- emmeans::emtrends(lm(Fuel ~ Weight * Type + HP, d), "Type", "Weight")
counts <- glm(breaks ~ wool + tension, poisson, sets$warpbreaks, control = list(epsilon = 1e-15, maxit = 99))
counts <- update(counts, start = coef(counts))
rates <- emmeans::emmeans(emmeans::regrid(emmeans::ref_grid(counts)), "tension")
within <- pairs(emmeans::emmeans(lm(breaks ~ wool * tension, sets$warpbreaks), ~ tension | wool))
columns <- function(result) unname(as.list(Filter(is.numeric, as.data.frame(result))))

save_fixture(list(
  ends = ends, means = columns(means), pairs = columns(pairs(means)), slopes = columns(slopes),
  rates = columns(rates), rate_pairs = columns(pairs(rates)), within = columns(within),
  tukey = unname(TukeyHSD(aov(weight ~ feed, sets$chickwts))$feed),
  npk = columns(pairs(emmeans::emmeans(lm(yield ~ block + N * P * K, sets$npk), "N", nesting = NULL)))
), "selection")
