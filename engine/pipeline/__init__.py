"""Loads data into an analysis, runs its stages, and compares two analyses."""
