import benchsys
import torch


def stock(x):
    return torch.nn.functional.silu(x)


def mine(x):
    return x * x.sigmoid()


def before(x):
    from triton.testing import do_bench

    stock_ms = do_bench(lambda: stock(x))
    my_ms = do_bench(lambda: mine(x))
    print(f"{my_ms:.3f} ms, {stock_ms / my_ms:.2f} times as fast")


def after(x):
    times = benchsys.timeit({"stock": stock, "mine": mine}, x)
    print(times.loc["mine", ["seconds", "speedup", "speedup_low", "speedup_high"]])
