"""Parallel, resumable tasks with progress."""
