"""What `ran` says on a card, from events that are shaped as torch's profiler gives them."""

import itertools
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import EventList, FunctionEvent

from benchsys.devices import cuda_kernels
from benchsys.devices.registry import DEVICES
from benchsys.measure.trace import operators

ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
    "std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul>)"
)
SIMT = "cutlass_80_simt_sgemm_128x32_8x5_nn_align1"
CUTLASS = f"void cutlass::Kernel2<{SIMT}>({SIMT}::Params)"
NVJET = "nvjet_tst_128x256_64x4_2x1_v_bz_coopA_NNT"
XMMA = "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_execute_kernel__5x_cublas"
FPROP = "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_execute_kernel__5x_cudnn"
GEMV = (
    "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, int, float, false, 7, "
    "cublasGemvParamsEx<int, cublasGemvTensorStridedBatched<float const>, float> >"
    "(cublasGemvParamsEx<int, cublasGemvTensorStridedBatched<float const>, float>)"
)
TO_NHWC = "void cudnn::engines_precompiled::nchwToNhwcKernel<float, true>(float const*, float*)"
FLASH = "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128> >(Flash_fwd_params)"
OWN = "void (anonymous namespace)::my_gemm<c10::Half, 16>(c10::Half const*, int)"


def events_of(*calls, lose=False):
    """A call is the operators from the outermost inwards, and then the kernel that they launch."""
    events, ids = EventList(use_device="cuda"), itertools.count(1)

    def add(name, start, end, number=None, **options):
        events.append(FunctionEvent(number or next(ids), name, 1, start, end, stack=[], **options))
        return events[-1]

    for start, (*nested, kernel) in zip(itertools.count(0, 100), calls, strict=False):
        above = [add(name, start + depth, start + 50 - depth) for depth, name in enumerate(nested)]
        copies = kernel.startswith("Mem")
        launch = add("cudaMemsetAsync" if copies else "cudaLaunchKernel", start + 20, start + 21)
        if not lose:
            add(kernel, start + 60, start + 70, launch.id, device_type=DeviceType.CUDA)
            for innermost in above[-1:]:
                innermost.append_kernel(kernel, 0, 10)
    add("my label", 60, 70, device_type=DeviceType.CUDA, is_user_annotation=True)
    events._build_tree()
    return events


def ran(*calls, triton=(), lose=False):
    events = events_of(*calls, lose=lose)
    return [*dict.fromkeys(operators(events)), *cuda_kernels.names(events, triton)]


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        (("aten::add", ELEMENTWISE), ["aten::add"]),
        (("aten::matmul", "aten::mm", NVJET), ["aten::mm", f"cublas:{NVJET}"]),
        (("aten::linear", "aten::addmm", CUTLASS), ["aten::addmm", f"cublas:{SIMT}"]),
        (("aten::addmm", ELEMENTWISE), ["aten::addmm"]),
        (("aten::mm", "Memset (Device)"), ["aten::mm"]),
        (("aten::addmv_", GEMV), ["aten::addmv_", "cublas:internal::gemvx::kernel"]),
        ((XMMA,), [f"cublas:{XMMA}"]),
        ((FPROP,), [f"cudnn:{FPROP}"]),
        ((TO_NHWC,), ["cudnn:cudnn::engines_precompiled::nchwToNhwcKernel"]),
        (
            ("aten::conv2d", "aten::cudnn_convolution", CUTLASS),
            ["aten::cudnn_convolution", f"cudnn:{SIMT}"],
        ),
        (("aten::_flash_attention_forward", FLASH), ["aten::_flash_attention_forward"]),
        ((OWN,), ["extension:my_gemm"]),
        (("mine::product", CUTLASS), ["mine::product", f"extension:{SIMT}"]),
        (("MyFunction", "plain_c_kernel"), ["extension:plain_c_kernel"]),
        ((ELEMENTWISE,), ["torch:at::native::vectorized_elementwise_kernel"]),
        (
            ("## Call CompiledFxGraph fabc ##", "triton_poi_fused_add_0", "triton_poi_fused_add_0"),
            ["inductor", "triton:triton_poi_fused_add_0"],
        ),
    ],
)
def test_a_kernel_is_named_after_its_library(call, wanted):
    assert ran(call) == wanted


def test_a_triton_kernel_is_named_once_and_even_if_the_profiler_misses_it():
    assert ran(("add",), ("add",), triton=["add", "add"]) == ["triton:add"]
    assert ran(triton=["add"]) == ["triton:add"]
    assert ran(("aten::mm", NVJET), lose=True) == ["aten::mm", "unrecorded kernels"]


def test_many_kernels_of_one_library_do_not_crowd_out_another():
    found = ran(*[(f"own_{number}",) for number in range(30)], (FPROP,))
    assert (len(found), found[-1]) == (5, f"cudnn:{FPROP}")


def test_a_trace_goes_on_where_the_profiler_cannot_see_the_card(monkeypatch, recwarn):
    class CompiledKernel:
        name = "add_kernel"

        def launch_metadata(self, grid, stream, *args):
            return grid

    plain = CompiledKernel.launch_metadata
    compiler = SimpleNamespace(CompiledKernel=CompiledKernel)
    monkeypatch.setitem(sys.modules, "triton.compiler", compiler)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(type(DEVICES["cuda"]), "watch_memory", lambda self: lambda: 512)
    x = torch.ones(2)
    traced = DEVICES["cuda"].trace(lambda: (x.neg(), CompiledKernel().launch_metadata((4,), 0)))
    assert (traced.ran, traced.peak_bytes) == (("aten::neg", "triton:add_kernel"), 512)
    assert (traced.returned[1], CompiledKernel.launch_metadata, list(recwarn)) == ((4,), plain, [])
