# Average effects from marginaleffects. Its derivatives are numerical, and centred for more digits.
# Splines are left out: for ns(), version 0.32 gives half of the slope that R's predict() has.

effect_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "family"), text = "
mtcars; mpg ~ wt * hp + factor(cyl) + am; gaussian
mtcars; vs ~ log(wt) + I(drat^2) + drat; binomial
birthwt; low ~ age + lwt * smoke + factor(race) + ht; binomial
warpbreaks; breaks ~ wool * tension; poisson
Insurance; Claims ~ District + Age + offset(log(Holders)); poisson
made_up; l ~ (x + I(x^2)) * a + o + z; binomial
trees; Volume ~ Girth + Height; Gamma
")

save_fixture(each_case(effect_cases, function(case) {
  d <- sets[[case$data]]
  fit <- glm(as.formula(case$formula), case$family, d, control = list(epsilon = 1e-15, maxit = 99))
  fit <- update(fit, start = coef(fit))
  as_list <- function(x) lapply(as.data.frame(x)[c("term", "contrast", "estimate", "std.error")], listed)
  slopes <- marginaleffects::avg_slopes(fit, newdata = d, numderiv = "fdcenter")
  levels <- unique(slopes$term[slopes$contrast != "dY/dX"])
  list(slopes = as_list(slopes), log_ratios = if (length(levels)) as_list(marginaleffects::avg_comparisons(
    fit, newdata = d, variables = levels, comparison = "lnratioavg", numderiv = "fdcenter"
  )))
}), "effects")
