"""Arrays to fitted predictors. Nothing here knows of Alzheimer's disease."""
