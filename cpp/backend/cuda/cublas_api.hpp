// The part of cuBLAS that is used. The library is opened on first use, so that neither building nor
// importing needs it. tests/cpp/cublas_declarations.cpp holds these against NVIDIA's header.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

struct cublasContext;

namespace fastmlp::cuda::cublas {

using Handle = cublasContext*;

enum Status : int { success = 0, alloc_failed = 3 };
enum Operation : int { as_is = 0, transposed = 1 };
enum MathMode : int { full_precision = 0, tf32 = 3 };

using Create = Status(Handle*);
using Destroy = Status(Handle);
using SetStream = Status(Handle, cudaStream_t);
using SetWorkspace = Status(Handle, void*, std::size_t);
using SetMathMode = Status(Handle, MathMode);
using GetStatusString = const char*(Status);

// Column-major: (handle, op a, op b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
template <class T>
using Gemm = Status(Handle, Operation, Operation, int, int, int, const T*, const T*, int, const T*,
                    int, const T*, T*, int);

}  // namespace fastmlp::cuda::cublas
