"""Files to a `Cohort`: people, their visits and their variables."""
