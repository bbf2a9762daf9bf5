"""Command lines as benchmarks."""
