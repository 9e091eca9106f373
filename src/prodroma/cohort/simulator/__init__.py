"""A simulated cohort, drawn from a stated disease model. It describes no real people."""
