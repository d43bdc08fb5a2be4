# fixest's fits of the panels that panels.R stored, run to convergence.

library(fixest)
setFixest_notes(FALSE)
stored <- function(name) jsonlite::fromJSON(readLines(file.path("tests/fixtures/r", paste0(name, ".json.xz"))))
for (panels in lapply(c("panel_data", "categorical_data"), stored)) for (name in names(panels)) {
  columns <- lapply(panels[[name]]$columns, function(x) if (is.null(x$levels)) x$values else factor(x$values, x$levels))
  sets[[name]] <- as.data.frame(columns)
}

panel_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "family", "cluster", "weights"), text = "
Fatalities; I(10000 * fatal / pop) ~ beertax | state + year; gaussian; state
Fatalities; I(10000 * fatal / pop) ~ beertax + jail + unemp + log(income) | state + year; gaussian; state; pop
Grunfeld; invest ~ value + capital | firm; gaussian; year
Guns; log(violent) ~ law + prisoners + density | state + year; gaussian; state + year
SeatBelts; fatalities ~ seatbelt + speed65 | state + year; gaussian; state
Produc; log(gsp) ~ log(pcap) + log(pc) + log(emp) + unemp | state + region^year; gaussian; state
EmplUK; log(emp) ~ log(wage) + log(capital) | firm + sector^year; gaussian; firm
Gasoline; lgaspcar ~ lincomep * lrpmg | country + year; gaussian; country
Males; wage ~ union + married | nr + year + industry; gaussian; nr
ChickWeight; weight ~ Time:Diet | Chick; gaussian; Chick
Fatalities; fatal ~ beertax + unemp + offset(log(pop)) | state + year; poisson; state
epil; y ~ V4 | subject; poisson; subject
Guns; violent ~ law + density | state + year; poisson; state; prisoners
Males; I(union == 'yes') ~ wage + married | nr + year; binomial; nr
EmplUK; emp ~ log(wage) + log(output) | firm + year; Gamma; firm
Fatalities; fatal ~ beertax + unemp | state; negative_binomial; state
Cigarettes; log(packs) ~ log(rincome) | state + year | log(rprice) ~ tdiff + rtax; iv; state
Crime; log(crmrte) ~ density | county + year | log(prbarr) + log(polpc) ~ log(taxpc) + log(mix); iv; county
SeatBelts; fatalities ~ speed65 | state + year | seatbelt ~ enforce; iv; state; miles
Cigarettes; log(packs) ~ log(rincome) + year | log(rprice) ~ tdiff + rtax; iv; state
")

save_fixture(each_case(panel_cases, function(case) {
  call <- list(as.formula(case$formula), data = sets[[case$data]], fixef.tol = 1e-11)
  if (nzchar(case$weights)) call$weights <- sets[[case$data]][[case$weights]]
  fit <- switch(case$family,
    gaussian = , iv = do.call(feols, call),
    negative_binomial = do.call(fenegbin, call),
    do.call(feglm, c(call, list(
      family = if (case$family == "Gamma") Gamma("log") else case$family, glm.tol = 3e-13, glm.iter = 200
    )))
  )
  errors <- function(...) listed(se(fit, ...)[names(coef(fit))])
  is_linear <- case$family %in% c("gaussian", "iv")
  # With weights, version 0.14 gives a Sargan statistic below zero.
  tests <- if (case$family == "iv" && !nzchar(case$weights)) fitstat(fit, ~ ivf + wh + sargan)
  list(
    names = listed(sub("^fit_", "", names(coef(fit)))), coef = listed(coef(fit)), nobs = nobs(fit),
    se = errors(vcov = "iid"), hc1 = errors(vcov = "hetero"), clustered = errors(cluster = as.formula(paste("~", case$cluster)), vcov_fix = FALSE),
    df_resid = degrees_freedom(fit, "resid", vcov = "iid"), fitted = listed(head(if (is_linear) model.matrix(fit, type = "lhs") - resid(fit) else fitted(fit))),
    within = if (case$family == "gaussian") unname(r2(fit, "wr2")),
    loglik = if (case$family != "iv" && !nzchar(case$weights)) as.numeric(logLik(fit)),
    tests = listed(unlist(lapply(tests, function(test) if (is.list(test)) test$stat else NA)))
  )
}), "fixest")
