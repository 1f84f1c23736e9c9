"""Detects the tables in a grid: their titles, headers, bodies and summary rows."""
