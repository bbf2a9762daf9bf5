import benchsys

frame = benchsys.history("parse", metric="latency_seconds", since="2024-01-01")
print(frame.pivot_table(index="commit", columns="job", values="value"))
