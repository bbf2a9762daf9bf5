"""How close a large copy and a large matrix product come to the limits that are measured."""

import time

from benchsys.devices import host

from support.stand_in import HERE

JOB = """
copy = kernel(
    name="copy", inputs=lambda dtype: [Input(1024, (1 << 16) // dtype.itemsize)],
    dtypes=["float32", "bfloat16"],
)(torch.clone)
copy.impl("clone")(torch.clone)

product = kernel(
    name="product", inputs=[Input(1024, 1024)] * 2, dtypes=["float64", "float32", "bfloat16"]
)(torch.mm)
product.impl("mm")(torch.mm)
"""


def shares(project):
    """Copies of 64 MiB and products of 1,024 rows. Each should be at 70 to 105 % of its limit."""
    project.job(JOB)
    for threads in (1, 2)[: len(host.physical_cores())]:
        for result in project.json("run", *HERE, "--rounds", 3, "--threads", threads).results:
            place = result["roofline"]["forward"]
            yield (
                f"{result['job']} in {result['dtype']}, threads={threads}: "
                f"{place['share']:.0%} of the {place['bound']} limit"
            )
    start = time.monotonic()
    project.json("doctor", "--limits")
    yield f"`doctor --limits` takes {time.monotonic() - start:.1f} s"
