// The part of cuBLAS that is used. The library is opened on first use, so that neither building nor
// importing needs it. tests/cpp/cublas_declarations.cpp holds these against NVIDIA's header.
#pragma once

#include <cuda_runtime.h>

struct cublasContext;

namespace fastmlp::cuda::cublas {

using Handle = cublasContext*;

enum Status : int { success = 0, alloc_failed = 3 };
enum Operation : int { as_is = 0, transposed = 1 };
enum DataType : int { float32 = 0, float64 = 1, bfloat16 = 14 };
enum ComputeType : int { in_float32 = 68, in_float64 = 70, in_tf32 = 77 };
enum Algorithm : int { best = -1 };

using Create = Status(Handle*);
using SetStream = Status(Handle, cudaStream_t);
using GetStatusString = const char*(Status);

// Column-major: (handle, op a, op b, m, n, k, alpha, a, its type, lda, the same for b, beta, for c,
// …)
using GemmEx = Status(Handle, Operation, Operation, int, int, int, const void*, const void*,
                      DataType, int, const void*, DataType, int, const void*, void*, DataType, int,
                      ComputeType, Algorithm);

}  // namespace fastmlp::cuda::cublas
