"""Benchmarks. Each module has `run(reference)` and says what it measures."""
