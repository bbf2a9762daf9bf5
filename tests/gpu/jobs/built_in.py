"""A few built-in jobs, whose `cuda` implementation runs on the stand-in instead."""

from dataclasses import replace

from benchsys.jobs.activations import gelu
from benchsys.jobs.digits import digits
from benchsys.jobs.reductions import sum_rows

for job in (gelu, sum_rows, digits):
    job.impls["stand_in"] = replace(job.impls["cuda"], name="stand_in", device="stand_in")
    job.dtypes = job.dtypes[:1]
