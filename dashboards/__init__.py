"""The web app, and the self-contained HTML report."""
