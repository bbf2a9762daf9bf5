"""`make gpu`: the stages that show whether benchsys works on a card. See docs/gpu-check.md."""
