# missMDA's imputePCA. Arguments: a file of doubles by column, its rows, the rank, the file to write.
# It prints the CPU time of that one call.
suppressMessages(library(missMDA))
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
values[is.nan(values)] <- NA
gappy <- matrix(values, nrow = as.integer(arguments[2]))
time <- system.time(found <- imputePCA(gappy, ncp = as.integer(arguments[3]), scale = FALSE))
writeBin(as.vector(found$completeObs), arguments[4])
cat(time[["user.self"]] + time[["sys.self"]])
