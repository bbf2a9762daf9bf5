"""Where a value came from must not depend on where the allocator happens to put it."""

import torch

from benchsys import Input
from benchsys.check import probes
from benchsys.check.noise import Look, Noise
from benchsys.check.origins import CONSTANT, INPUT, Origins
from benchsys.check.precision import Precision
from benchsys.check.problem import Problem
from benchsys.check.reference import clean_run, with_error_scale


def test_a_new_tensor_at_an_old_address_is_a_constant():
    memory, origins = bytearray(64), Origins()
    old = torch.frombuffer(memory, dtype=torch.float64)
    origins[old], address = INPUT, old.data_ptr()
    del old
    new = torch.frombuffer(memory, dtype=torch.float64)
    assert (new.data_ptr(), origins[new]) == (address, CONSTANT)


def test_a_view_keeps_the_origin_of_a_tensor_that_is_gone():
    origins, x = Origins(), torch.ones(4, 4)
    origins[x], row = INPUT, x.detach()[1].detach()
    del x
    assert origins[row] == INPUT


def test_a_copy_that_a_decomposition_makes_keeps_its_origin():
    noise, x = Noise(Precision(torch.bfloat16), 0, Look.FIRST, False), torch.ones(4, 4).double()
    noise.admit(x)
    with noise:
        y = x.T.softmax(-1)  # its decomposition starts with contiguous()
    assert noise.origins[y].derived


def test_a_seed_repeats_sigma_whatever_the_heap_holds():
    def attention(q, k, v):
        scores = (q @ k.mT).mT * torch.tensor(0.25) + torch.eye(12) * torch.tensor(0.3)
        return scores.mT.softmax(-1).mT.log_softmax(-1).exp() @ v

    problem = Problem(attention, (Input(2, 12, 12, grad=True),) * 3)
    probe, sigmas = probes.draw(problem, "normal"), set()
    for attempt in range(8):
        held = [torch.empty(size * (attempt + 1)) for size in range(1, 600, 3)][attempt::2]
        reference = with_error_scale(problem, probe, clean_run(problem, probe))
        sigmas.add(tuple(sigma.sum().item() for sigma in reference.sigma.values()))
        del held
    assert len(sigmas) == 1
