"""Which code is measured: git, snapshots of a revision, and the history of a branch."""
