"""Each module is one stage, and has a function `run(stage)`."""
