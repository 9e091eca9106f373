# Writes the demo's table from `ad_data` in the R package modeldata (Debian: r-cran-modeldata).
# Run from the project's root: Rscript scripts/extract_demo_data.R
#
# The package stores transformed values and does not say how. The inverses below are inferred:
# they turn every age into a whole number of tenths, and every Abeta42 into hundredths.
data(ad_data, package = "modeldata")

table <- data.frame(
  id = sprintf("P%03d", seq_len(nrow(ad_data))),
  age = round(1 / (1 - ad_data$age), 1),
  sex = ifelse(ad_data$male == 1, "male", "female"),
  apoe = as.character(ad_data$Genotype),
  impairment = ifelse(ad_data$Class == "Impaired", "yes", "no"),
  csf_ab42 = round((0.2 * ad_data$Ab_42 + 1)^5, 2),
  csf_tau = round(exp(ad_data$tau), 2),
  csf_ptau = round(exp(ad_data$p_tau), 2)
)
write.csv(table, "src/prodroma/api/demo_data/craig-schapiro-2011.csv", row.names = FALSE, quote = FALSE)
