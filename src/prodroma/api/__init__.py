"""The public functions: each does the work, then writes its files."""
