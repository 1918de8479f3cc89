# DRR's codes and inverse for the scores in a folder. Arguments: the folder, sigma, lambda, ranks.
suppressMessages(library(DRR))
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], paste0(name, ".txt"))
scores <- function(name) as.matrix(read.table(path(name)))

set.seed(0)
model <- drr(
  scores("train"),
  lambda = as.numeric(arguments[3]), kernel.pars = list(sigma = as.numeric(arguments[2])),
  pca = TRUE, fastkrr.nblocks = 1, cv.folds = 2, verbose = FALSE
)
codes <- model$apply(scores("held_out"))
for (rank in seq_len(as.integer(arguments[4]))) {
  rebuilt <- model$inverse(codes[, seq_len(rank), drop = FALSE])
  write.table(rebuilt, path(rank), row.names = FALSE, col.names = FALSE)
}
