"""How fast is it? Timers, traces and hardware facts."""
