"""Turns account values by date into one row of performance metrics per account."""
