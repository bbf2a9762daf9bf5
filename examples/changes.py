from benchsys import detect_changes

(change,) = detect_changes([10.0] * 30 + [11.0] * 8)
assert (change.kind, change.index, change.before, change.after) == ("step", 30, 10.0, 11.0)
