"""Kernel jobs: implementations of an operator, judged against its oracle in float64."""
