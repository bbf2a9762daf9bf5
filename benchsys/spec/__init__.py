"""What a user declares, the cases that follow from it, and their results."""
