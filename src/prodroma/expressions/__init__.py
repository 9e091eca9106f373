"""The small language of populations, outcomes and derived variables. It is never run as code."""
