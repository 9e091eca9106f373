# CPU seconds to simulate and analyse one trial of 300 people at 5 visits. benchmarks/trials.py calls it.
method <- commandArgs(trailingOnly = TRUE)[1]
suppressMessages(library(if (method == "slopes") "lme4" else "mmrm", character.only = TRUE))

one <- function() {
  d <- expand.grid(time = 0:4 / 2, id = factor(1:300))
  d$arm <- as.integer(as.integer(d$id) > 150)
  effects <- matrix(rnorm(600), 300) %*% chol(matrix(c(0.7, 0.2, 0.2, 0.6), 2))
  d$y <- effects[d$id, 1] + (1 + effects[d$id, 2] - 0.25 * d$arm) * d$time + rnorm(1500, sd = sqrt(0.35))
  d$baseline <- d$y[d$time == 0][d$id]
  d <- d[runif(300)[d$id] < 0.9^d$time, ]
  if (method == "slopes") return(lmer(y ~ arm * time + (time | id), d))
  d <- transform(d[d$time > 0, ], visit = factor(time))
  df_1d(mmrm(y ~ 0 + visit + visit:baseline + visit:arm + us(visit | id), d), c(rep(0, 11), 1))
}

set.seed(1)
invisible(one())
spent <- system.time(for (i in 1:50) suppressMessages(suppressWarnings(one())))
cat((spent[[1]] + spent[[2]]) / 50)
