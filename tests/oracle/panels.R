# Real panels, and AER's two-stage least squares on some of them.

fetch <- function(name, package, columns = TRUE) {
  d <- as.data.frame(get(data(list = name, package = package)))[columns]
  `rownames<-`(d, NULL)
}
cigarettes <- transform(fetch("CigarettesSW", "AER"),
  rprice = price / cpi, rincome = income / population / cpi, tdiff = (taxs - tax) / cpi, rtax = tax / cpi)
more <- list(
  Fatalities = fetch("Fatalities", "AER", c("state", "year", "fatal", "pop", "beertax", "unemp", "income", "jail")),
  Cigarettes = cigarettes[c("state", "year", "packs", "population", "rprice", "rincome", "tdiff", "rtax")],
  Grunfeld = fetch("Grunfeld", "AER"),
  Guns = fetch("Guns", "AER", c("state", "year", "violent", "law", "prisoners", "density")),
  SeatBelts = fetch("USSeatBelts", "AER", c("state", "year", "fatalities", "seatbelt", "speed65", "enforce", "miles")),
  Produc = fetch("Produc", "plm", c("state", "year", "region", "gsp", "pcap", "pc", "emp", "unemp")),
  EmplUK = fetch("EmplUK", "plm"),
  Gasoline = fetch("Gasoline", "plm"),
  Crime = fetch("Crime", "plm", c("county", "year", "crmrte", "prbarr", "polpc", "density", "taxpc", "mix")),
  Males = fetch("Males", "plm", c("nr", "year", "union", "married", "wage", "industry"))[1:1200, ]
)
save_fixture(lapply(more, describe_set), "panel_data")
sets <- c(sets, more)

iv_cases <- read.table(sep = ";", strip.white = TRUE, fill = TRUE, quote = "", col.names = c("data", "formula", "weights"), text = "
Cigarettes; log(packs) ~ log(rprice) | tdiff
Cigarettes; log(packs) ~ log(rprice) + log(rincome) + year | log(rincome) + year + tdiff + rtax
Cigarettes; log(packs) ~ log(rprice) + log(rincome) | log(rincome) + tdiff + rtax; population
Cigarettes; log(packs) ~ log(rprice) * year | (tdiff + rtax) * year
Crime; log(crmrte) ~ log(prbarr) + log(polpc) + density | density + log(taxpc) + log(mix) + factor(year)
Produc; log(gsp) ~ 0 + log(emp) + unemp | 0 + unemp + log(pc)
SeatBelts; fatalities ~ seatbelt + speed65 | speed65 + enforce
")

save_fixture(each_case(iv_cases, function(case) {
  call <- list(as.formula(case$formula), data = sets[[case$data]])
  if (nzchar(case$weights)) call$weights <- as.name(case$weights)
  fit <- do.call(AER::ivreg, call)
  shown <- summary(fit, diagnostics = TRUE)
  list(
    names = listed(names(coef(fit))), coef = listed(coef(fit)), se = listed(sqrt(diag(vcov(fit)))),
    hc1 = listed(sqrt(diag(sandwich::vcovHC(fit, type = "HC1")))), r_squared = shown$r.squared,
    wald = shown$waldtest[1], tests = listed(shown$diagnostics[, "statistic"]), fitted = listed(head(fitted(fit)))
  )
}), "ivreg")
