"""The study file, the analyses that it asks for, and their run."""
