"""One tree grower, and the learners that stand on it."""
