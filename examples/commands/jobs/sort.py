import benchsys

sort = benchsys.command(
    "sort -n {tmp}/numbers -o {tmp}/sorted",
    grid={"lines": [100_000]},
    setup="shuf -i 1-{lines} -o {tmp}/numbers",
    prepare="rm -f {tmp}/sorted",
    check=lambda output, tmp: (tmp / "sorted").read_text().startswith("1\n2\n3\n"),
)
sort.impl("small buffer", "sort -n -S 1M {tmp}/numbers -o {tmp}/sorted")
