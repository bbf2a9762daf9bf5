"""A folder for each kind of job. Only this package knows one kind from another."""
