import benchsys
import torch


def oracle(x):
    return x.softmax(-1)


def mine(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


x = torch.randn(8, 100)
print(benchsys.verify(oracle, mine, x, seed=1))
print(benchsys.timeit({"stock": oracle, "mine": mine}, x, threads=1))
