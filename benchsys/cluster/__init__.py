"""Where work runs: pools of nodes, placement and retries."""
