# Design matrices and fits for listed and random formulas, all on the made-up data.

numeric_atoms <- c(
  "x", "z", "x", "z", "lambda", "Disp.", "`my var`", "log(z)", "sqrt(x)", "I(x^2)", "I(x/z - 1)",
  "scale(Disp.)", "poly(z, 2)", "poly(lambda, 2, raw = TRUE)", "ns(Disp., 2)", "pmin(x, 3)",
  "ifelse(z > 3, z, 0)", "exp(-x)"
)
factor_atoms <- c(
  "a", "b", "c", "a", "b", "o", "l", "factor(cyl)", "cut(x, 3)", "I(z > 3)", "ordered(cyl)"
)

random_terms <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) {
    return(sample(if (runif(1) < 0.55) factor_atoms else numeric_atoms, 1))
  }
  operator <- sample(c("+", ":", "*", "/", "-", "%in%", "^"), 1, prob = c(7, 3, 3, 1.5, 1, 1, 1))
  if (operator == "^") {
    inside <- paste(sample(c(factor_atoms[c(1:3, 6:7)], "x", "z"), 3), collapse = " + ")
    return(sprintf("(%s)^%d", inside, sample(2:3, 1)))
  }
  wrap <- function(text) if (runif(1) < 0.6) paste0("(", text, ")") else text
  paste(wrap(random_terms(depth - 1)), operator, wrap(random_terms(depth - 1)))
}

random_formula <- function() {
  left <- sample(c("y", "y", "y", "log(y + 10)", "y/z"), 1)
  end <- sample(c("", "", "", "", " - 1", " + 0", " + 1", " + offset(z/2)"), 1)
  paste0(left, " ~ ", random_terms(sample(1:3, 1)), end)
}

describe_formula <- function(text) {
  d <- sets$made_up
  x <- model.matrix(as.formula(text), d)
  # Two weighted sums stand for each column, to keep the file small.
  case <- list(
    formula = text, names = listed(colnames(x)),
    sums = listed(crossprod(x, sin(seq_len(nrow(x))))), squares = listed(colSums(x^2))
  )
  if (!startsWith(text, "cbind")) {
    fit <- lm(as.formula(text), d)
    case$coef <- listed(coef(fit))
    case$se <- listed(sqrt(diag(vcov(fit))))
  }
  case
}

is_usable <- function(text) {
  x <- tryCatch(model.matrix(as.formula(text), sets$made_up), error = function(e) NULL)
  if (is.null(x) || ncol(x) == 0 || ncol(x) > 80) return(FALSE)
  # Rounding in contr.poly can leave R a column of 1e-16s, which it then fits.
  if (any(colSums(x^2) > 0 & colSums(x^2) < 1e-20)) return(FALSE)
  # R loses every term of (a - a) * b, and its rank is arbitrary near its tolerance.
  spectrum <- svd(scale(x[, colSums(x^2) > 0, drop = FALSE], center = FALSE))$d
  !has_empty_operand(as.formula(text)[[3]]) && !any(spectrum < 1e-4 * spectrum[1] & spectrum > 1e-13 * spectrum[1])
}

has_empty_operand <- function(e) {
  if (!is.call(e) || !as.character(e[[1]]) %in% c("+", "-", "*", "/", ":", "%in%", "(")) return(FALSE)
  is_empty <- length(labels(terms(eval(call("~", e))))) == 0
  is_empty || any(vapply(as.list(e)[-1], has_empty_operand, NA))
}

more <- c(
  "y ~ 1", "y ~ -1 + x + 1", "y ~ x - 0", "y ~ x - (z - 1) - 1", "y ~ 0 + x:a + b", "y ~ (a + b)/x",
  "y ~ a/b/l", "y ~ (a + b):(x + z)", "y ~ . - a + a:x", "log(y + 10) ~ .", "y ~ poly(x, 1)",
  "y ~ poly(x, 2):poly(z, 2)", "y ~ a:poly(x, 2):b", "y ~ poly(x, z, degree = 2)",
  "y ~ poly(x, z, degree = 2, raw = TRUE)", "y ~ poly(x, degree = 4)", "y ~ bs(x)",
  "y ~ bs(pmin(x, 3), df = 5)", "y ~ bs(pmax(x, 3), df = 5)", "y ~ ns(pmax(x, 2.5), df = 3)",
  "y ~ bs(x, knots = c(2, 3), degree = 2)", "y ~ 0 + bs(x, df = 6, intercept = TRUE)",
  "y ~ bs(x, df = 5, Boundary.knots = c(1, 4))", "y ~ ns(x, knots = c(2, 3))", "y ~ ns(x)",
  "y ~ ns(x, 4, Boundary.knots = c(1, 4))", "y ~ 0 + ns(x, 3, intercept = TRUE)",
  "y ~ cut(x, c(0, 2, 4, Inf))", "y ~ cut(x, c(-Inf, 2, Inf))",
  "y ~ cut(x, c(-Inf, 2, 9), right = FALSE)", "y ~ cut(Disp. * 100, 4)",
  "y ~ cut(x, quantile(x), include.lowest = TRUE)", "y ~ cut(x, 3, labels = c('s', 'm', 'l'))",
  "y ~ cut(x, 3, labels = FALSE)", "y ~ cut(x, 0:5, ordered_result = TRUE)", "y ~ cut(x + 1000, 3)",
  "y ~ cut(x, seq(0, 6, by = 2), dig.lab = 1)", "y ~ interaction(a, b)",
  "y ~ interaction(b, cyl, sep = '_')", "y ~ as.numeric(o)", "y ~ as.numeric(factor(a))",
  "y ~ as.numeric(l) + as.integer(x)", "y ~ factor(o, ordered = FALSE)", "y ~ as.factor(cyl)",
  "y ~ factor(cyl, levels = c(8, 4, 6))", "y ~ factor(cyl, labels = c('u', 'v', 'u'))",
  "y ~ factor(l)", "y ~ factor(cyl/10)", "y ~ ordered(c)", "y ~ ordered(s %% 6)",
  "y ~ relevel(factor(cyl), '6')", "y ~ relevel(factor(a), 3)", "y ~ I(a == 'a1' | !l)",
  "y ~ I(o > 'low')", "y ~ I(a %in% c('a1', 'a3'))", "y ~ I(cyl %in% c(4, 8))", "y ~ I(l * x)",
  "y ~ ifelse(x > 2, 'big', c)", "y ~ ifelse(x > 2, l, FALSE)", "y ~ (x > 2)", "y ~ (x > 2):a",
  "y ~ I(-x^2) + I((-z)^2) + I(2^-x) + I(2^z^0.5)", "y ~ I(s%%3) + I(-f%/%4) + I(x**3)",
  "y ~ I(x * 1e5 + 0.0001) + I(z * 123456.70)", "y ~ poly(x, 2L)", "y ~ I(x - mean(x)) + I(z/sd(z))",
  "y ~ log(x, 2) + log10(z) + log(Disp., base = 3) + log1p(s)", "y ~ pmax(x, z, 3) + abs(lambda)",
  "y ~ round(x, 1) + floor(z) + ceiling(lambda) + sign(lambda)", "y ~ sin(2 * pi * x) + atan(z)",
  "y ~ scale(x, scale = FALSE) + scale(z, FALSE) + scale(Disp., 100, 10)", "y ~ cbind(x, log(z))",
  "y ~ I(scale(x)^2)", "y ~ x + offset(z) + offset(lambda)", "l ~ x", "I(y > 3) ~ a", "scale(y) ~ x"
)
listed_cases <- lapply(readLines("tests/fixtures/formulas.txt"), describe_formula)

random <- character()
while (length(random) < n_random) {
  text <- random_formula()
  if (is_usable(text)) random <- union(random, text)
}

contrasts <- lapply(c("sum", "helmert", "poly", "SAS"), function(name) {
  text <- sprintf("y ~ C(factor(c), %s) * x", name)
  c(describe_formula(text), contrast = name)
})

updates <- lapply(list(
  c("y ~ x + a", ". ~ . + z"), c("y ~ x * a", ". ~ . - x:a"), c("y ~ x", "log(.) ~ ."),
  c("y ~ x + a - 1", "~ . + b"), c("y ~ x + a", ". ~ .^2"), c("y ~ x + z", ". ~ . * a"),
  c("y/z ~ x", "sqrt(.) ~ ."), c("y/z ~ x", ".^2 ~ 1"), c("y ~ x + offset(z)", ". ~ . + a"),
  c("y ~ 1", ". ~ . + `my var`"), c("y ~ x + a", "z ~ . - 1"), c("y ~ 0 + x", ". ~ . + 1")
), function(p) list(old = p[1], change = p[2], new = deparse1(update(as.formula(p[1]), p[2]))))

save_fixture(list(
  listed = listed_cases, more = lapply(more, describe_formula),
  random = lapply(random, describe_formula), contrasts = contrasts, updates = updates
), "formulas")
