# Times caret's train() on given outer and inner folds. benchmarks/caret.py calls it.
# Arguments: table, folds, output, methods.
suppressMessages(library(caret))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
folds <- read.csv(arguments[2])
x <- table[names(table) != "y"]
y <- factor(ifelse(table$y == 1, "b_positive", "a_negative"))

one <- function(method, split) {
  inner <- folds[[split]]
  train_rows <- which(inner >= 0)
  index <- lapply(sort(unique(inner[train_rows])), function(k) which(inner[train_rows] != k))
  names(index) <- seq_along(index)
  extra <- switch(method, gbm = list(verbose = FALSE), ranger = list(num.threads = 1), list())
  set.seed(split)
  spent <- system.time(gcFirst = FALSE, {
    model <- suppressWarnings(do.call(train, c(
      list(x[train_rows, ], y[train_rows], method, trControl = trainControl("cv", index = index)),
      extra
    )))
    predicted <- predict(model, x[-train_rows, ])
  })
  data.frame(method, split, seconds = spent[[1]] + spent[[2]], accuracy = mean(predicted == y[-train_rows]))
}

rows <- list()
for (method in arguments[-(1:3)]) {
  one(method, 1)  # Loads the package.
  for (split in seq_along(folds)) rows[[length(rows) + 1]] <- one(method, split)
}
write.csv(do.call(rbind, rows), arguments[3], row.names = FALSE)
