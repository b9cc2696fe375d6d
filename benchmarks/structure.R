# bnlearn's side of benchmarks/structure.py, which runs it with a directory and some tasks.
# It prints the true graph's log-likelihood, and then a line for each task: the name, the seconds
# and any arcs, separated by tabs.

suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
directory <- arguments[1]

rows <- read.csv(file.path(directory, "rows.csv"), colClasses = "factor", check.names = FALSE)
true_dag <- empty.graph(names(rows))
arcs(true_dag) <- as.matrix(read.csv(file.path(directory, "arcs.csv"), colClasses = "character"))
fitted <- bn.fit(true_dag, rows, method = "bayes")
cat(sprintf("%.15g\n", score(true_dag, rows, type = "loglik")))

tasks <- list(
  hc = function() hc(rows),
  tabu = function() tabu(rows),
  fit = function() bn.fit(true_dag, rows, method = "bayes"),
  sample = function() rbn(fitted, nrow(rows))
)

for (name in arguments[-1]) {
  seconds <- c()
  while (length(seconds) < 3 && sum(seconds) < 0.5) {
    invisible(gc())
    start <- Sys.time()
    result <- tasks[[name]]()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  endpoints <- if (inherits(result, "bn")) t(arcs(result))
  cat(paste(c(name, min(seconds), endpoints), collapse = "\t"), "\n", sep = "")
}
