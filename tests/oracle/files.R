# Writes one small table to tests/fixtures/files, in the formats of R, Stata, SPSS and SAS.
#
#     Rscript tests/oracle/files.R

library(haven)
stopifnot(nzchar(Sys.setlocale("LC_ALL", "C.UTF-8")))
setwd("tests/fixtures/files")

plain <- data.frame(
  y = c(1.5, 2, NA, 4.25, 7, 3),
  count = c(100L, 120L, 3L, NA, 5L, 6L),
  tree = c("ch\u00eane", 'the "red" oak', NA, "elm, young", "it's\ta yew", "C:\\"),
  day = as.Date("2020-02-27") + c(0:4, NA)
)
write.table(plain, "table.txt")
size <- factor(c("small", "large", "large", NA, "small", "medium"), c("small", "medium", "large"))

survey <- cbind(plain, size)
survey$income <- labelled(c(10, 20, 30, 40, 999, 50), c(refused = 999))
survey$answer <- labelled(c(1, 2, tagged_na("a"), 2, 1, 1), c(no = 1, yes = 2, unsure = tagged_na("a")))
write_dta(survey, "survey.dta")
survey$answer <- labelled_spss(c(1, 2, 9, 2, 1, 1), c(no = 1, yes = 2, unsure = 9), na_values = 9)
write_sav(survey, "survey.sav")
saveRDS(tibble::as_tibble(survey), "survey.rds")
write_sas(plain, "plain.sas7bdat")

kinds <- data.frame(
  grade = as.ordered(size),
  sick = c(TRUE, FALSE, NA, TRUE, TRUE, FALSE),
  moment = as.POSIXct("2020-06-01 12:30:00", tz = "Europe/Oslo") + c(0:4, NA),
  wait = as.difftime(c(90, 1:4, NA), units = "mins"),
  series = ts(11:16, start = 2001),
  row.names = letters[1:6]
)
kinds$scaled <- scale(c(0, 0, 0, 0, 0, 6), scale = FALSE)
save(kinds, plain, size, file = "two.rda")
saveRDS(size, "vector.rds")
