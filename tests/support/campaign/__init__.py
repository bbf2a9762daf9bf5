"""A fault campaign: sweeps, comparisons and nights, with seeded faults while they run."""
