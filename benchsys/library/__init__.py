"""The checker and the timer in the caller's own process: `verify`, `assert_correct`, `timeit`."""
