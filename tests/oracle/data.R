# The data sets of the fixtures: small ones from R's packages, and one made at random.

made_up <- function(n) {
  pick <- function(levels) sample(rep_len(levels, n))
  d <- data.frame(
    x = round(runif(n, 0.5, 5), 2), z = round(runif(n, 1, 6), 2), lambda = round(rnorm(n), 3),
    Disp. = round(runif(n, 70, 300)), `my var` = round(rnorm(n, 10, 3), 1), cyl = pick(c(4, 6, 8)),
    a = factor(pick(c("a1", "a2", "a3"))),
    b = pick(c("b1", "b2")), c = pick(c("c1", "c2", "c3", "c4")),
    o = ordered(pick(c("low", "mid", "high")), c("low", "mid", "high")), l = pick(c(TRUE, FALSE)),
    s = rpois(n, 4), f = rpois(n, 6), check.names = FALSE
  )
  cbind(y = round(2 + d$x - d$z / 2 + (d$a == "a2") + rnorm(n), 3), d)
}

awkward <- made_up(90)[c("y", "x", "z", "a")]
awkward$class <- sample(c("oak", "Oak", "elm", "Élan", "Fir", "_x", "a b", "a-b", "10", "9"), 90, TRUE)
awkward$C <- rnorm(90)
awkward$`größe` <- runif(90)
awkward$`in` <- sample(c("日本", "中国", "UK"), 90, TRUE)
awkward$gappy <- replace(rnorm(90), c(3, 17, 40), NA)
awkward$w <- sample(0:4, 90, TRUE)

sets <- list(
  made_up = made_up(240), awkward = awkward,
  cars = transform(read.csv("data/cars.csv"), Type = factor(Type)),
  mtcars = mtcars, iris = iris, airquality = airquality, swiss = swiss, longley = longley,
  trees = trees, women = women, stackloss = stackloss, warpbreaks = warpbreaks, npk = npk,
  ToothGrowth = ToothGrowth, PlantGrowth = PlantGrowth, InsectSprays = InsectSprays,
  chickwts = chickwts, CO2 = CO2, esoph = esoph, faithful = faithful, attitude = attitude,
  LifeCycleSavings = LifeCycleSavings, rock = rock, pressure = pressure, BOD = BOD,
  Formaldehyde = Formaldehyde, ChickWeight = ChickWeight, infert = infert,
  states = data.frame(state.x77, region = state.region, check.names = FALSE),
  whiteside = MASS::whiteside, hills = MASS::hills, quine = MASS::quine, survey = MASS::survey,
  Insurance = MASS::Insurance, birthwt = MASS::birthwt, genotype = MASS::genotype,
  menarche = MASS::menarche, Pima = MASS::Pima.tr, ships = MASS::ships,
  Prestige = carData::Prestige, Duncan = carData::Duncan, Moore = carData::Moore
)
sets <- lapply(sets, as.data.frame)

describe_set <- function(d) {
  numbered <- identical(rownames(d), as.character(seq_len(nrow(d))))
  list(
    index = if (!numbered) listed(rownames(d)),
    columns = lapply(d, function(x) list(
      values = listed(if (is.factor(x)) as.character(x) else as.vector(x)),
      levels = if (is.factor(x)) listed(levels(x)), ordered = is.ordered(x)
    ))
  )
}
save_fixture(lapply(sets, describe_set), "data")
