"""Is it right? A library on callables and tensors, which starts no process and writes no file.

`checker.check(problem, candidate)` is the way in.
"""
