"""Converts each file format to a `Grid` of uninterpreted cells."""
