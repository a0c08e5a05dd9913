// cuBLAS's column-major calls, with its checks of their arguments, answered by CBLAS.
#include <cblas.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "backend/cuda/cublas_api.hpp"

using namespace fastmlp::cuda::cublas;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

constexpr auto kInvalidValue = static_cast<Status>(7);

std::vector<float> widened(const void* halves, int count) {
  std::vector<float> cells(count);
  for (int i = 0; i < count; ++i)
    cells[i] =
        std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(halves)[i]} << 16);
  return cells;
}

}  // namespace

extern "C" {

Status cublasCreate_v2(Handle* handle) {
  simulated::count(&simulated::Counts::cublas_handles);
  return *handle = new cublasContext, success;
}
Status cublasSetStream_v2(Handle handle, cudaStream_t stream) {
  return handle->stream = stream, success;
}
const char* cublasGetStatusString(Status) { return "invalid value"; }

Status cublasGemmEx(Handle handle, Operation op_a, Operation op_b, int m, int n, int k,
                    const void* alpha, const void* a, DataType a_type, int lda, const void* b,
                    DataType b_type, int ldb, const void* beta, void* c, DataType c_type, int ldc,
                    ComputeType compute, Algorithm) {
  using simulated::is_device_memory;
  const bool fits = lda >= std::max(1, op_a == as_is ? m : k) &&
                    ldb >= std::max(1, op_b == as_is ? k : n) && ldc >= std::max(1, m);
  const bool types_agree =
      a_type == b_type && (c_type == float64) == (compute == in_float64) &&
      (a_type == c_type || (a_type == DataType::bfloat16 && compute == in_float32));
  if (!fits || !types_agree || !is_device_memory(a) || !is_device_memory(b) || !is_device_memory(c))
    return kInvalidValue;
  if (a_type == DataType::bfloat16) simulated::count(&simulated::Counts::bfloat16_products);

  const auto scalar = [&](const void* x) {
    return c_type == float64 ? *static_cast<const double*>(x) : *static_cast<const float*>(x);
  };
  // A small error stands in for TF32's, so that a test can tell which mode was asked for.
  const double factor = scalar(alpha) * (compute == in_tf32 ? 1 + 0x1p-11 : 1), kept = scalar(beta);
  const auto call = [=]<class T>(auto cblas, const T* left, const T* right) {
    const auto flag = [](Operation op) { return op == as_is ? CblasNoTrans : CblasTrans; };
    cblas(CblasColMajor, flag(op_a), flag(op_b), m, n, k, static_cast<T>(factor), left, lda, right,
          ldb, static_cast<T>(kept), static_cast<T*>(c), ldc);
  };
  const cudaError_t status = simulated::launch(handle->stream, [=] {
    if (a_type == float64) {
      call(scipy_cblas_dgemm, static_cast<const double*>(a), static_cast<const double*>(b));
    } else if (a_type == float32) {
      call(scipy_cblas_sgemm, static_cast<const float*>(a), static_cast<const float*>(b));
    } else {
      const auto left = widened(a, lda * (op_a == as_is ? k : m));
      const auto right = widened(b, ldb * (op_b == as_is ? n : k));
      call(scipy_cblas_sgemm, left.data(), right.data());
    }
  });
  return status == cudaSuccess ? success : kInvalidValue;
}
}
