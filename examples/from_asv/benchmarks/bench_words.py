from words import unique


class Unique:
    params = (100, 10_000)
    param_names = ("size",)

    def setup(self, size):
        self.words = [f"word{n % 50}" for n in range(size)]

    def time_unique(self, size):
        unique(self.words)

    def peakmem_unique(self, size):
        unique(self.words)
