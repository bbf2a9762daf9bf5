"""Public suites of kernels as jobs."""
