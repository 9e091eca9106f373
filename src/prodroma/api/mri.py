"""Building a library of labelled scans, and grading scans against it."""
