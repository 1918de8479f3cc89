# missMDA's imputeFAMD. Arguments: a CSV whose empty cells are holes, the rank, the CSV to write.
# Where it fails to converge, its message asks for fewer iterations, so it gets ever fewer.
# It prints the CPU time of the call that ends, that call's most iterations, and the time of all.
suppressMessages(library(missMDA))
arguments <- commandArgs(trailingOnly = TRUE)
gappy <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
cpu <- function() sum(proc.time()[c("user.self", "sys.self")])
first <- cpu()
for (most in c(1000, 40, 20, 10, 5)) {
  started <- cpu()
  found <- try(suppressWarnings(imputeFAMD(gappy, ncp = as.integer(arguments[2]), maxiter = most)), TRUE)
  if (!inherits(found, "try-error")) break
}
ended <- cpu()
write.csv(found$completeObs, arguments[3], row.names = FALSE)
cat(ended - started, most, ended - first)
