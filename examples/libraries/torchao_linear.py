"""torchao's quantised linear layers, in the configurations that run on a CPU.

    pip install torchao
    benchsys check examples/libraries/torchao_linear.py

The oracle is the layer before quantisation. Each implementation declares the formats that its
configuration documents, and is allowed the error that they explain.
"""

import importlib.util

import torch
from benchsys import Format, Input, module
from torch import nn

if importlib.util.find_spec("torchao"):  # without it, `requires` skips the cases
    from torchao import quantization as ao
    from torchao.prototype import mx_formats
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig
    from torchao.quantization.quantize_.common import KernelPreference

GROUP = 32


@module(
    inputs=lambda tokens, width: [Input(*tokens, width)],
    grid=[
        {"tokens": (6,), "width": 128, "bias": True},
        {"tokens": (2, 9), "width": 64, "bias": False},
    ],
    dtypes=["float32", "bfloat16"],
    backward=False,
    requires=["torchao"],
)
def torchao_linear(width, bias):
    return nn.Linear(width, 48, bias=bias)


def quantised(name, config, *, weight, activations=None, **options):
    """Add the implementation that `config()` describes."""
    rounds = {"weight": weight} | ({"input": activations} if activations else {})

    @torchao_linear.impl(name, rounds=rounds, **options)
    def quantise(layer):
        ao.quantize_(layer, config())
        return layer


torchao_linear.impl("unquantised")(lambda layer: layer)

# int8 weights

INT8_ROWS = Format("int8", scale="row")

quantised("int8_rows", lambda: ao.Int8WeightOnlyConfig(), weight=INT8_ROWS)
quantised("int8_tensor", lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()), weight="int8")
quantised(
    "int8_groups",
    lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(GROUP)),
    weight=Format("int8", scale=GROUP),
)

# int8 weights, and activations that are quantised on each call

quantised(
    "dynamic_int8_rows",
    lambda: ao.Int8DynamicActivationInt8WeightConfig(),
    weight=INT8_ROWS,
    activations=INT8_ROWS,
)
quantised(
    "dynamic_int8_tensor",
    lambda: ao.Int8DynamicActivationInt8WeightConfig(granularity=ao.PerTensor()),
    weight="int8",
    activations="int8",
)
quantised(
    "dynamic_int8_asymmetric",
    lambda: ao.Int8DynamicActivationInt8WeightConfig(act_mapping_type=ao.MappingType.ASYMMETRIC),
    weight=INT8_ROWS,
    activations=INT8_ROWS,
)

# float8 weights. Dynamic float8 activations need a GPU.

quantised(
    "float8_e4m3",
    lambda: ao.Float8WeightOnlyConfig(),
    weight=Format("float8_e4m3fn", scale="row"),
)
quantised(
    "float8_e5m2",
    lambda: ao.Float8WeightOnlyConfig(weight_dtype=torch.float8_e5m2),
    weight=Format("float8_e5m2", scale="row"),
)

# Narrower integers, in groups. Int4WeightOnlyConfig needs a GPU; its prototype is for CPUs.

INT4_GROUPS = Format("int4", scale=GROUP)

for bits in (2, 3, 4, 6):
    quantised(
        f"int{bits}_groups",
        lambda bits=bits: ao.IntxWeightOnlyConfig(getattr(torch, f"int{bits}"), ao.PerGroup(GROUP)),
        weight=Format(f"int{bits}", scale=GROUP),
    )
quantised(
    "int4_rows",
    lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerAxis(0)),
    weight=Format("int4", scale="row"),
)
quantised(
    "int4_asymmetric",
    lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(GROUP), ao.MappingType.ASYMMETRIC),
    weight=INT4_GROUPS,
)
quantised(
    "int4_hqq",
    lambda: ao.IntxWeightOnlyConfig(
        torch.int4, ao.PerGroup(GROUP), intx_choose_qparams_algorithm="hqq_scale_only"
    ),
    weight=INT4_GROUPS,
)
quantised(
    "int4_packed", lambda: PrototypeInt4WeightOnlyConfig(group_size=GROUP), weight=INT4_GROUPS
)
quantised(
    "dynamic_int8_int4",
    lambda: ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(GROUP)),
    weight=INT4_GROUPS,
    activations=INT8_ROWS,
)

# Block formats, which torchao emulates on a CPU

MXFP8 = Format("float8_e4m3fn", scale=32)

quantised(
    "mxfp8",
    lambda: mx_formats.MXDynamicActivationMXWeightConfig(
        kernel_preference=KernelPreference.EMULATED
    ),
    weight=MXFP8,
    activations=MXFP8,
    supports=lambda dtype: dtype == torch.bfloat16 or "MX layers are bfloat16 only",
)
quantised(
    "nvfp4", lambda: mx_formats.NVFP4WeightOnlyConfig(), weight=Format("float4_e2m1", scale=16)
)
