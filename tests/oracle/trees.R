# rpart's trees on real data, with given folds, and its predictions where cells are blanked.

library(rpart)
from_mlbench <- function(name) get(data(list = name, package = "mlbench", envir = environment()))

tree_sets <- lapply(list(
  kyphosis = kyphosis, stagec = stagec, cu.summary = cu.summary, solder = solder.balance,
  car90 = car90[c("Price", "Country", "Disp", "Front.Hd", "Mileage", "Reliability", "Tires", "Type")],
  fgl = MASS::fgl, Cars93 = MASS::Cars93[c(1, 3, 5, 7, 9:13, 23:26)], biopsy = MASS::biopsy[-1],
  Pima.te = MASS::Pima.te, HouseVotes84 = from_mlbench("HouseVotes84"),
  Soybean = from_mlbench("Soybean"), Ozone = from_mlbench("Ozone"), Servo = from_mlbench("Servo"),
  Zoo = from_mlbench("Zoo"), Chile = carData::Chile[1:900, ], TitanicSurvival = carData::TitanicSurvival
), as.data.frame)
save_fixture(lapply(tree_sets, describe_set), "tree_data")

grown <- function(data, formula, cp = 0.01, min_split = 20, min_leaf = 7, max_depth = 30,
                  weights = NULL, priors = NULL, losses = NULL) {
  d <- c(tree_sets, sets)[[data]]
  rownames(d) <- NULL
  f <- as.formula(formula)
  y <- eval(f[[2]], d)
  is_class <- !is.numeric(y) || length(unique(na.omit(y))) == 2
  k <- nlevels(factor(y))
  parms <- c(
    if (!is.null(priors)) list(prior = unlist(priors)),
    if (!is.null(losses)) list(loss = unlist(losses) * (1 - diag(k)))
  )
  folds <- seq_len(nrow(d)) %% 5 + 1
  frame <- model.frame(f, d, na.action = na.rpart)
  fit <- do.call(rpart, c(
    list(f, d, method = if (is_class) "class" else "anova"),
    if (!is.null(weights)) list(weights = d[[weights]]), if (!is.null(parms)) list(parms = parms),
    list(control = rpart.control(
      cp = cp, minsplit = min_split, minbucket = min_leaf, maxdepth = max_depth,
      xval = folds[as.integer(rownames(frame))]
    ))
  ))
  if (!is.null(losses)) {
    # rpart's own xerror charges each mistake the loss of the predicted class, not the true one.
    truth <- as.integer(factor(frame[[1]]))
    tilt <- if (is.null(priors)) 1 else unlist(priors) / tabulate(truth) * length(truth)
    held_out <- xpred.rpart(fit, folds[as.integer(rownames(frame))])
    lost <- (held_out != truth) * (unlist(losses) * tilt)[truth]
    fit$cptable[, 4:5] <- c(colSums(lost), sqrt(colSums(scale(lost, scale = FALSE)^2))) / fit$frame$dev[1]
  }
  gappy <- d
  for (j in seq_along(d)) gappy[(seq_len(nrow(d)) + j) %% 3 == 0, j] <- NA
  predicted <- function(new) listed(as.vector(predict(fit, new, type = if (is_class) "class" else "vector")))
  options <- list(
    cp = cp, min_split = min_split, min_leaf = min_leaf, max_depth = max_depth,
    weights = weights, priors = priors, losses = losses
  )
  nodes <- fit$frame
  n_rules <- (nodes$var != "<leaf>") + nodes$ncompete + nodes$nsurrogate
  place <- sequence(n_rules) - rep(nodes$ncompete, n_rules)
  of <- rep(as.numeric(rownames(nodes)), n_rules)
  splits <- as.data.frame(fit$splits, row.names = seq_along(of))
  splits$variable <- rownames(fit$splits)
  splits$node <- of
  list(
    data = data, formula = formula, options = options, node = listed(as.numeric(rownames(nodes))),
    rule = listed(labels(fit, digits = 7, minlength = 0L)), n = listed(nodes$n), loss = listed(nodes$dev),
    splits = splits[place <= 1, ], surrogates = splits[place > 1, ],
    cp_table = unname(fit$cptable), importance = as.list(fit$variable.importance),
    predicted = predicted(d), predicted_with_gaps = predicted(gappy),
    probabilities = if (is_class) unname(predict(fit, d[1:20, ]))
  )
}

save_fixture(list(
  grown("kyphosis", "Kyphosis ~ ."),
  grown("kyphosis", "Kyphosis ~ .", priors = list(absent = 0.65, present = 0.35)),
  grown("kyphosis", "Kyphosis ~ .", losses = list(absent = 1, present = 4)),
  grown("stagec", "pgstat ~ age + eet + g2 + grade + gleason + ploidy"),
  grown("stagec", "pgstat ~ age + eet + g2 + grade + gleason + ploidy", weights = "pgtime"),
  grown("cu.summary", "Reliability ~ ."), grown("cu.summary", "Price ~ ."),
  grown("solder", "sqrt(skips) ~ .", cp = 0.001), grown("car90", "Price ~ ."),
  grown("fgl", "type ~ ."), grown("Cars93", "Price ~ ."), grown("Cars93", "Type ~ Price + Horsepower + Weight + DriveTrain + Luggage.room"),
  grown("biopsy", "class ~ ."), grown("Pima.te", "type ~ .", cp = 0), grown("Pima.te", "glu ~ .", max_depth = 3),
  grown("HouseVotes84", "Class ~ .", cp = 0), grown("Soybean", "Class ~ ."), grown("Ozone", "V4 ~ .", cp = 0.002),
  grown("Servo", "Class ~ ."), grown("Zoo", "type ~ .", min_split = 8, min_leaf = 3),
  grown("Chile", "vote ~ .", cp = 0.004), grown("Chile", "statusquo ~ .", cp = 0.002, weights = "population"),
  grown("Chile", "vote ~ .", cp = 0.004, priors = list(A = 0.25, N = 0.25, U = 0.25, Y = 0.25), losses = list(A = 1, N = 2, U = 1, Y = 3)),
  grown("TitanicSurvival", "survived ~ .", cp = 0.002), grown("TitanicSurvival", "survived ~ age", cp = 0.002),
  grown("iris", "Species ~ ."), grown("airquality", "Ozone ~ ."), grown("airquality", "Temp ~ Ozone + Solar.R"),
  grown("cars", "Fuel ~ Weight + Type + Reliability + log(HP)"), grown("survey", "Exer ~ ."), grown("survey", "Height ~ ."),
  grown("esoph", "ncases ~ agegp + alcgp + tobgp", cp = 0.001), grown("quine", "Days ~ ."),
  grown("Prestige", "prestige ~ poly(income, 2) + type + women"), grown("birthwt", "low ~ . - bwt", cp = 0, min_split = 10, min_leaf = 3),
  grown("ChickWeight", "weight ~ Time + Chick + Diet", cp = 0.001)
), "trees")
