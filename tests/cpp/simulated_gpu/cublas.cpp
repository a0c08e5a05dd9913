// cuBLAS's column-major calls, with its checks of their arguments, answered by CBLAS.
#include <cblas.h>

#include <algorithm>

#include "backend/cuda/cublas_api.hpp"

using namespace fastmlp::cuda::cublas;

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
  MathMode mode = full_precision;
};

namespace {

constexpr auto kInvalidValue = static_cast<Status>(7);

template <class T, class Cblas>
Status gemm(Cblas cblas, Handle handle, Operation op_a, Operation op_b, int m, int n, int k,
            const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c,
            int ldc) {
  using simulated::is_device_memory;
  const bool fits = lda >= std::max(1, op_a == as_is ? m : k) &&
                    ldb >= std::max(1, op_b == as_is ? k : n) && ldc >= std::max(1, m);
  if (!fits || !handle->has_workspace || !is_device_memory(a) || !is_device_memory(b) ||
      !is_device_memory(c)) {
    return kInvalidValue;
  }
  // A small error stands in for TF32's, so that a test can tell which mode was asked for.
  const T factor = *alpha * (handle->mode == tf32 && sizeof(T) == 4 ? 1 + T(0x1p-11) : 1);
  const auto flag = [](Operation op) { return op == as_is ? CblasNoTrans : CblasTrans; };
  simulated::enqueue(handle->stream, [=, kept = *beta] {
    cblas(CblasColMajor, flag(op_a), flag(op_b), m, n, k, factor, a, lda, b, ldb, kept, c, ldc);
  });
  return success;
}

}  // namespace

extern "C" {

Status cublasCreate_v2(Handle* handle) { return *handle = new cublasContext, success; }
Status cublasDestroy_v2(Handle handle) { return delete handle, success; }
Status cublasSetMathMode(Handle handle, MathMode mode) { return handle->mode = mode, success; }
const char* cublasGetStatusString(Status) { return "invalid value"; }

Status cublasSetStream_v2(Handle handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return success;
}

Status cublasSetWorkspace_v2(Handle handle, void* workspace, std::size_t) {
  handle->has_workspace = simulated::is_device_memory(workspace);
  return reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 ? success : kInvalidValue;
}

Status cublasSgemm_v2(Handle handle, Operation op_a, Operation op_b, int m, int n, int k,
                      const float* alpha, const float* a, int lda, const float* b, int ldb,
                      const float* beta, float* c, int ldc) {
  return gemm(scipy_cblas_sgemm, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

Status cublasDgemm_v2(Handle handle, Operation op_a, Operation op_b, int m, int n, int k,
                      const double* alpha, const double* a, int lda, const double* b, int ldb,
                      const double* beta, double* c, int ldc) {
  return gemm(scipy_cblas_dgemm, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
}
