import benchsys
from words import unique


def words(size):
    return [f"word{n % 50}" for n in range(size)]


benchsys.benchmark(
    unique, grid={"size": [100, 10_000]}, setup=words, check=lambda found: len(found) == 50
)
