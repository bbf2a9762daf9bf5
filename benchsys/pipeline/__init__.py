"""Plan, check, time and judge. A sweep has one side, and a comparison has two."""
