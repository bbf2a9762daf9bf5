"""Model jobs: variants of a network, judged against the reference on a data set."""
