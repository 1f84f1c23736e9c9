"""Reads time series of prices or returns: plans which columns hold which fields, then extracts their values."""
