"""A module for each kind of page: what it reads, and its JSON."""
