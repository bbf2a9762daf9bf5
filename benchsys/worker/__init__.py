"""One slot on one node: core claims, disposable children and their supervision."""
