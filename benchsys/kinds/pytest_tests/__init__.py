"""pytest-benchmark's tests as jobs. pytest collects them, sets them up and runs them."""
