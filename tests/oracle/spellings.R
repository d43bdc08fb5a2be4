# More of what an R user types: contrasts, functions of a basis, subset= and offset=.

d <- transform(sets$made_up, c = factor(c))

with_options <- function(formula, subset = NULL, offset = NULL, family = NULL) {
  call <- call(if (is.null(family)) "lm" else "glm", as.formula(formula), data = quote(d))
  if (!is.null(subset)) call$subset <- str2lang(subset)
  if (!is.null(offset)) call$offset <- str2lang(offset)
  if (!is.null(family)) call[c("family", "epsilon")] <- list(family, 1e-15)
  fit <- eval(call)
  list(
    formula = formula, subset = subset, offset = offset, family = family, nobs = nobs(fit),
    names = listed(names(coef(fit))), coef = listed(coef(fit)), se = listed(sqrt(diag(vcov(fit))))
  )
}

save_fixture(c(lapply(c(
  "y ~ C(c, poly, 2)", "y ~ C(c, sum, 1) * x", "y ~ C(c, , 2)", "y ~ C(o, , 1) + a",
  "y ~ C(c, helmert, how.many = 2):x", "y ~ C(c, c(-3, -1, 1, 3))", "y ~ C(c, c(-3, -1, 1, 3), 1) * b",
  "y ~ C(c, cbind(u = c(1, -1, 0, 0), v = c(0, 0, 1, -1), w = c(1, 1, -1, -1)))",
  "y ~ C(c, matrix(c(1, -1, 0, 0, 0, 0, 1, -1), ncol = 2))", "y ~ 0 + C(c, poly, 1) + x",
  "y ~ C(a, matrix(c(1, 0, 0, 1, 2, 2), 3, byrow = TRUE))", "y ~ C(a, rbind(c(1, 0), c(0, 1), c(2, 2)))",
  "y ~ splines::ns(x, 3) + base::log(z) + stats::poly(lambda, 2)", "y ~ unclass(o) * unclass(c)",
  "y ~ scale(poly(x, 2))", "y ~ scale(ns(x, 3), scale = FALSE) + abs(poly(z, 2))",
  "y ~ poly(cbind(x, z), degree = 2)", "y ~ scale(cbind(x, z))", "y ~ cut(x, 3, , TRUE)"
), with_options), list(
  with_options("y ~ x + a", "z > 3 & a != 'a1'"), with_options("y ~ ns(x, 3) + scale(z)", "l"),
  with_options("y ~ log(lambda)", "lambda > 0"), with_options("y ~ c", "x > median(x)", "z/2"),
  with_options("s ~ x + b", "c %in% c('c1', 'c3')", "log(Disp.)", "poisson"),
  with_options("y ~ x + offset(lambda)", NULL, "z")
)), "spellings")
