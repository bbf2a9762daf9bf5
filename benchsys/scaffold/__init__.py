"""The files that `benchsys init` writes into a project."""
