from benchsys.jobs.activations import relu

relu.impl("masked")(lambda x: x.masked_fill(x <= 0, 0))
