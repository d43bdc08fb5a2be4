# Writes a workspace whose columns and objects R serializes in unusual ways.
#
#     Rscript tests/oracle/workspace.R

compact <- data.frame(y = c(1, 3, 2, 5), x = 1:4, year = 2020:2017)
compact$code <- as.character(c(1, 1e5, NA, 0.1 + 0.2))
compact$id <- as.character(c(1L, 100000L, NA, 4L))
compact$sorted <- sort(c(2.5, 1, 4, 3))
compact <- c(compact, list(g = setNames(factor(c("a", "b", NA, "b")), letters[1:4])))
attributes(compact) <- list(names = names(compact), class = "data.frame", row.names = c(NA, -4L))
compact$shape <- list(1, "a", NULL, sum)
compact$pair <- matrix(1:8, 4)
compact$bytes <- as.raw(1:4)

counts <- table(1:2, 1:2)
model <- glm(y ~ x, poisson, compact[c("x", "y")])
compiled <- compiler::cmpfun(function(x) { force(x); function(y = base::mean) x })
save(counts, model, compiled, compact, file = "tests/fixtures/files/workspace.rda", compress = "xz")
