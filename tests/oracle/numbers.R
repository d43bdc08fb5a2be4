# How R prints numbers and coefficient tables, over many magnitudes.

spread_out <- function(n) {
  signif(rnorm(n) * 10^(sample(-9:9, 1) + rnorm(n, sd = sample(0:3, 1))), sample(c(1:5, 15, 15), 1))
}

vectors <- replicate(n_random, simplify = FALSE, {
  x <- spread_out(sample(1:5, 1))
  digits <- sample(c(1, 3, 4, 7), 1)
  list(values = listed(x), digits = digits, text = listed(trimws(format(x, digits = digits))))
})

tables <- replicate(n_random, simplify = FALSE, {
  n <- sample(1:5, 1)
  se <- abs(spread_out(n)) * runif(n)
  t <- rnorm(n) * 10^runif(n, -3.5, sample(1:6, 1))
  table <- cbind(Estimate = se * t, `Std. Error` = se, `t value` = t, `Pr(>|t|)` = 2 * pt(-abs(t), 30))
  rownames(table) <- strrep(letters[1:n], sample(c(3, 36:48), 1))
  list(
    names = listed(rownames(table)), columns = unname(t(table)),
    text = listed(capture.output(printCoefmat(table, digits = 4)))
  )
})

words <- c(
  "a b", "ab", "a_b", "a-b", "a.b", "A", "a", "B", "b", "aB", "Ab", "_x", "1", "10", "9", "é", "e",
  "E", "f", "Éa", "eb", "<5", ">5", "+", "(a)", "", " a", "Zoë", "zoe", "øl", "ol", "pa", "ß", "st",
  "$5", "5%", "a/b", "a&b", "α", "я"
)

save_fixture(list(vectors = vectors, tables = tables, sorted = sort(words)), "numbers")
