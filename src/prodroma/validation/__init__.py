"""Splits, the in-fold procedure and its honest scores. Nothing here knows of the disease."""
