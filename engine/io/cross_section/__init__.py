"""Reads tables with one row per item: features, `--info` tables and the rows of a statement."""
