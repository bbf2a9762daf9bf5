"""Talking to GitHub and GitLab."""
