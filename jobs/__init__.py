"""The built-in jobs, written with the public API alone."""
