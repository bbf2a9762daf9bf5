import benchsys

benchsys.command(
    "build/count",
    grid={"words": [200_000]},
    stdin=lambda words: " ".join(f"w{n % 5000}" for n in range(words)),
    check=lambda output: "distinct=5000\n" in output.stdout,
    metrics=[benchsys.Reported("words_per_second", unit="1/s", better="higher")],
)
