import torch
from benchsys import Format, Input, kernel


def page_table(lengths, generator):
    pages = torch.randperm(12, generator=generator).view(3, 4)
    return pages.masked_fill(torch.arange(4) >= lengths[:, None], -1)


@kernel(
    inputs=[
        Input(12, 64),
        Input(3, make=lambda: torch.randint(1, 5, (3,))),
        Input(3, 4, make=page_table),
    ]
)
def pooled(cache, lengths, table):
    return torch.stack([cache[row[:n]].sum(0) for row, n in zip(table, lengths, strict=True)])


pooled.impl("masked")(lambda cache, lengths, table: (cache[table] * (table >= 0)[..., None]).sum(1))


def to_int8(x, weight):
    scale = weight.abs().amax(-1).clamp_min(1e-8) / 127
    return x, (weight / scale[:, None]).round().to(torch.int8), scale


@kernel(inputs=[Input(8, 128), Input(64, 128)])
def projection(x, weight):
    return x @ weight.T


@projection.impl("int8", setup=to_int8, rounds={"weight": Format("int8", scale="row")})
def quantised(x, codes, scale):
    return x @ codes.T.to(x.dtype) * scale
