"""Benchmarks and accuracy experiments. `python -m benchmarks --help` lists the timing suites."""
