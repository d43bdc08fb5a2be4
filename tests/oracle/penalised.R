# glmnet, run to convergence.

library(glmnet)
glmnet.control(epsnr = 1e-14, mxitnr = 1000)
wide <- matrix(rnorm(40 * 120), 40) %*% chol(0.8^abs(outer(1:120, 1:120, "-")))
wide <- data.frame(round(wide, 3))
wide <- transform(wide, y = round(X5 - 2 * X60 + X100 + rnorm(40), 3), class = cut(X5 - X60 + rnorm(40, 0, 0.3), 3, c("a", "b", "c")))
save_fixture(list(wide = describe_set(wide)), "penalised_data")
sets$wide <- wide

cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", colClasses = "character",
  col.names = c("data", "formula", "family", "mix", "weights", "keep"), text = "
mtcars; mpg ~ .; gaussian; 1
mtcars; mpg ~ .; gaussian; 0.3; carb
mtcars; mpg ~ .; gaussian; 0
longley; Employed ~ .; gaussian; 1
cars; Fuel ~ Weight * Type + HP + offset(Disp. / 100); gaussian; 0.5
airquality; log(Ozone) ~ poly(Temp, 3) + Wind + Solar.R + factor(Month); gaussian; 1;; Wind
wide; y ~ . - class; gaussian; 1
wide; y ~ . - class; gaussian; 0.2;; X7
Pima; type ~ .; binomial; 1
Pima; type ~ .; binomial; 0.5; age; glu
Pima; type ~ .; binomial; 0
esoph; cbind(ncases, ncontrols) ~ agegp + alcgp * tobgp; binomial; 1
wide; I(y > 0) ~ . - class; binomial; 1
wide; I(y > 0) ~ . - class; binomial; 0
Insurance; Claims ~ District + Group + Age + offset(log(Holders)); poisson; 1
quine; Days ~ Eth * Sex * Age; poisson; 0.7
iris; Species ~ .; multinomial; 1
iris; Species ~ .; multinomial; 0.5; Sepal.Width
iris; Species ~ .; multinomial; 0
made_up; c ~ x + z + a + y; multinomial; 1;; x
wide; class ~ . - y; multinomial; 1
")

save_fixture(each_case(cases, function(case) {
  d <- sets[[case$data]]
  frame <- model.frame(as.formula(case$formula), d)
  x <- model.matrix(attr(frame, "terms"), frame)[, -1]
  y <- model.response(frame)
  if (is.matrix(y)) y <- y[, 2:1] else if (case$family %in% c("binomial", "multinomial")) y <- factor(y)
  given <- list(x, y, family = case$family, alpha = as.numeric(case$mix), offset = model.offset(frame),
    weights = if (nzchar(case$weights)) d[rownames(frame), case$weights], penalty.factor = 1 * (colnames(x) != case$keep), maxit = 1e7)
  usual <- do.call(glmnet, c(given, thresh = 1e-14))$lambda
  strengths <- if (case$mix == "0") c(1, 0.1, 0.01) else usual[round(length(usual) * c(0.1, 0.4, 0.8))]
  for (thresh in 10^-c(26, 22, 18, 14)) { # the tightest that it can reach
    fit <- do.call(glmnet, c(given, list(lambda = strengths, thresh = thresh)))
    if (length(fit$lambda) == 3) break
  }
  coefs <- if (is.list(found <- coef(fit))) do.call(rbind, lapply(found, as.matrix)) else as.matrix(found)
  folds <- rep_len(1:5, nrow(d))
  tuned <- if (case$mix == "1") {
    do.call(cv.glmnet, c(given, list(lambda = usual, thresh = 1e-12, foldid = folds[match(rownames(frame), rownames(d))])))
  }
  list(
    thresh = thresh, strengths = listed(strengths), coef = lapply(1:3, function(i) listed(coefs[, i])),
    tuned = if (!is.null(tuned)) list(strengths = listed(usual), deviance = listed(tuned$cvm), std_error = listed(tuned$cvsd), best = tuned$lambda.min, one = tuned$lambda.1se)
  )
}), "glmnet")
