#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cmath>

at::Tensor rms_norm(const at::Tensor& input, double eps) {
  const at::Tensor x = input.contiguous();
  at::Tensor y = x.new_empty(x.sizes());
  const float* from = x.const_data_ptr<float>();
  float* to = y.mutable_data_ptr<float>();
  const int64_t cols = x.size(-1);
  for (int64_t row = 0; row < x.numel(); row += cols) {
    float squares = 0;
    for (int64_t i = 0; i < cols; ++i) squares += from[row + i] * from[row + i];
    const float scale = 1 / std::sqrt(squares / cols + eps);
    for (int64_t i = 0; i < cols; ++i) to[row + i] = from[row + i] * scale;
  }
  return y;
}

TORCH_LIBRARY(fastops, library) { library.def("rms_norm", &rms_norm); }
