// Compiles only if backend/cuda/cublas_api.hpp agrees with NVIDIA's header.
#include <cublas_v2.h>

#include <type_traits>

#include "backend/cuda/cublas_api.hpp"

namespace ours = fastmlp::cuda::cublas;

// A signature with each enumeration replaced by its size.
template <class T>
using Plain = std::conditional_t<std::is_enum_v<T>, char (*)[sizeof(T)], T>;
template <class Result, class... Parameters>
auto plain(Result (*)(Parameters...)) -> Plain<Result> (*)(Plain<Parameters>...);

template <class Ours, auto Theirs>
constexpr bool kAgrees =
    std::is_same_v<decltype(plain(std::declval<Ours*>())), decltype(plain(Theirs))>;

// In C++, cublasGemmEx has a second overload.
constexpr cublasStatus_t (*kGemmEx)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                    int, const void*, const void*, cudaDataType, int, const void*,
                                    cudaDataType, int, const void*, void*, cudaDataType, int,
                                    cublasComputeType_t, cublasGemmAlgo_t) = cublasGemmEx;

static_assert(kAgrees<ours::Create, cublasCreate_v2> && kAgrees<ours::GemmEx, kGemmEx>);
static_assert(kAgrees<ours::SetStream, cublasSetStream_v2>);
static_assert(kAgrees<ours::GetStatusString, cublasGetStatusString>);
static_assert(+ours::success == CUBLAS_STATUS_SUCCESS &&
              +ours::alloc_failed == CUBLAS_STATUS_ALLOC_FAILED);
static_assert(+ours::as_is == CUBLAS_OP_N && +ours::transposed == CUBLAS_OP_T);
static_assert(+ours::float32 == CUDA_R_32F && +ours::float64 == CUDA_R_64F &&
              +ours::bfloat16 == CUDA_R_16BF && +ours::best == CUBLAS_GEMM_DEFAULT);
static_assert(+ours::in_float32 == CUBLAS_COMPUTE_32F && +ours::in_float64 == CUBLAS_COMPUTE_64F &&
              +ours::in_tf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
