import benchsys
import torch


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def my_rms_norm(x, weight, eps):  # its epsilon is outside the root
    return x / (x.square().mean(-1, keepdim=True).sqrt() + eps) * weight


def test_before():
    x = torch.randn(8, 64, requires_grad=True)
    weight = torch.randn(64, requires_grad=True)
    expected, got = rms_norm(x, weight, eps=1e-6), my_rms_norm(x, weight, eps=1e-6)
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)
    incoming = torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, (x, weight), incoming),
        torch.autograd.grad(expected, (x, weight), incoming),
        rtol=1e-3,
        atol=1e-3,
    )


def test_after():
    x = torch.randn(8, 64, requires_grad=True)
    weight = torch.randn(64, requires_grad=True)
    benchsys.assert_correct(rms_norm, my_rms_norm, x, weight, eps=1e-6)
