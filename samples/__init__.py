"""Bundled data, and the generators of the simulated sets."""
