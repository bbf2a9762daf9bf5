import benchsys
import torch

benchsys.opinfo(["linalg.*", "softmax", "nn.functional.gelu"], dtypes=["float32", "bfloat16"])

benchsys.opinfo("special.*", samples=1, impls={"compile": torch.compile}, suites="nightly")
