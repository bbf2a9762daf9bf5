"""How fast is it? A library of clocks, timers and traces that works on any callable."""
