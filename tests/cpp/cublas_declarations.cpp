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

static_assert(kAgrees<ours::Create, cublasCreate_v2> && kAgrees<ours::Destroy, cublasDestroy_v2>);
static_assert(kAgrees<ours::SetStream, cublasSetStream_v2>);
static_assert(kAgrees<ours::SetWorkspace, cublasSetWorkspace_v2>);
static_assert(kAgrees<ours::SetMathMode, cublasSetMathMode>);
static_assert(kAgrees<ours::GetStatusString, cublasGetStatusString>);
static_assert(kAgrees<ours::Gemm<float>, cublasSgemm_v2> &&
              kAgrees<ours::Gemm<double>, cublasDgemm_v2>);
static_assert(+ours::success == CUBLAS_STATUS_SUCCESS &&
              +ours::alloc_failed == CUBLAS_STATUS_ALLOC_FAILED);
static_assert(+ours::as_is == CUBLAS_OP_N && +ours::transposed == CUBLAS_OP_T);
static_assert(+ours::full_precision == CUBLAS_DEFAULT_MATH &&
              +ours::tf32 == CUBLAS_TF32_TENSOR_OP_MATH);
