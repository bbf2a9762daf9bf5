"""Plots of a run: described once, then drawn in the dashboard, in a report or into a file."""
