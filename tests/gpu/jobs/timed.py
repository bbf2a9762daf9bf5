"""The kernels that the reference timers time too."""

from gpu.device import DEVICE
from gpu.kernels import TIMED

for name, stock in TIMED.items():
    stock.job(name).impl("stock", device=DEVICE)(stock.call)
