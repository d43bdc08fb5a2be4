# fixest's Newey-West and Driscoll-Kraay errors, on the panels that panels.R stored.

library(fixest)
setFixest_notes(FALSE)
panels <- jsonlite::fromJSON(readLines("tests/fixtures/r/panel_data.json.xz"))

serial_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "family", "unit", "subset"), text = "
Grunfeld; invest ~ value + capital; gaussian; firm; year > 0
Grunfeld; invest ~ value + capital | firm; gaussian; firm; year != 1940 & year != 1941
Grunfeld; invest ~ value + capital | firm + year; gaussian; firm; round(value) %% 4 > 0
Grunfeld; invest ~ value + capital; gaussian; ; firm == 'IBM' & year != 1945
EmplUK; log(emp) ~ log(wage) + log(capital) | firm; gaussian; firm; year > 0
Fatalities; fatal ~ beertax + unemp | state; poisson; state; fatal %% 5 > 0
")

save_fixture(each_case(serial_cases, function(case) {
  columns <- lapply(panels[[case$data]]$columns, function(x) x$values)
  data <- as.data.frame(columns)
  data <- data[eval(str2lang(case$subset), data), ]
  data$year <- as.integer(data$year)
  call <- list(as.formula(case$formula), data = data, fixef.tol = 1e-11)
  fit <- if (case$family == "poisson") do.call(fepois, c(call, glm.tol = 3e-13)) else do.call(feols, call)
  errors <- function(kind, ...) listed(se(fit, vcov = as.formula(paste(kind, "~", paste(c(...), collapse = "+")))))
  unit <- if (nzchar(case$unit)) case$unit
  list(
    df = length(unique(data$year)) - 1, nw = errors("NW(2)", unit, "year"), dk = errors("DK(3)", "year"),
    nw_default = if (!is.null(unit)) errors("NW", unit, "year"), dk_default = errors("DK", "year")
  )
}), "serial")
