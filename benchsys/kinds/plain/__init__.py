"""Plain benchmarks: any Python callable. Nothing here imports torch."""
