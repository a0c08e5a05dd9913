#include "backend/cuda/cublas.hpp"

#include <atomic>

#include "backend/cuda/cuda_backend.hpp"
#include "base/errors.hpp"
#include "base/shared_library.hpp"

namespace fastmlp {
namespace cuda {
namespace {

std::atomic<bool> tf32_allowed = false;

// cuBLAS needs the cuBLASLt of its own version. So if another library has loaded that, the cuBLAS
// beside it comes first. Then come the toolkit's, one that the loader finds, and NVIDIA's wheels.
std::vector<std::filesystem::path> places() {
  const std::filesystem::path wheels = SharedLibrary::own_folder() / "../nvidia";
  std::vector<std::filesystem::path> all{
      std::filesystem::path(FASTMLP_CUDA_LIBRARIES) / FASTMLP_CUBLAS, FASTMLP_CUBLAS,
      wheels / "cublas/lib" / FASTMLP_CUBLAS, wheels / "cu13/lib" / FASTMLP_CUBLAS};
  if (const auto loaded = SharedLibrary::folder_if_loaded(FASTMLP_CUBLAS_LT, "cublasLtCreate"))
    all.insert(all.begin(), *loaded / FASTMLP_CUBLAS);
  return all;
}

struct Library {
  SharedLibrary file{places(),
                     "Install cuBLAS: pip install nvidia-cublas (nvidia-cublas-cu12 for CUDA 12)"};
  cublas::Create* create = file.find<cublas::Create>("cublasCreate_v2");
  cublas::SetStream* set_stream = file.find<cublas::SetStream>("cublasSetStream_v2");
  cublas::GetStatusString* describe = file.find<cublas::GetStatusString>("cublasGetStatusString");
  cublas::GemmEx* gemm = file.find<cublas::GemmEx>("cublasGemmEx");
};

const Library& library() {
  static const Library loaded;
  return loaded;
}

void check_cublas(cublas::Status status) {
  if (status == cublas::alloc_failed)
    throw OutOfDeviceMemory("the GPU is out of memory for cuBLAS");
  if (status != cublas::success)
    throw std::runtime_error(std::string("cuBLAS failed: ").append(library().describe(status)));
}

}  // namespace

void load_cublas() { library(); }

Cublas::Cublas(cudaStream_t stream) {
  check_cublas(library().create(&handle_));
  check_cublas(library().set_stream(handle_, stream));
}

// cuBLAS is column-major, and sees each of our matrices as its transpose. So it is asked for
// cᵀ = bᵀ · aᵀ.
template <class T>
void Cublas::gemm(const Gemm<T>& p, bool rounded) const {
  const T one = 1, beta = p.accumulate ? 1 : 0;
  const auto narrow = [](Index n) { return static_cast<int>(n); };
  const auto operation = [&](auto side) {
    return p.transposed == side ? cublas::transposed : cublas::as_is;
  };
  const auto sums = kIsSingle<T> ? cublas::float32 : cublas::float64;
  const auto factors = rounded ? cublas::bfloat16 : sums;
  const auto compute = !kIsSingle<T>              ? cublas::in_float64
                       : tf32_allowed && !rounded ? cublas::in_tf32
                                                  : cublas::in_float32;
  check_cublas(library().gemm(handle_, operation(p.right), operation(p.left), narrow(p.c.cols),
                              narrow(p.c.rows), narrow(p.depth()), &one, p.b.data, factors,
                              narrow(p.b.stride), p.a.data, factors, narrow(p.a.stride), &beta,
                              p.c.data, sums, narrow(p.c.stride), compute, cublas::best));
}

template void Cublas::gemm(const Gemm<float>&, bool) const;
template void Cublas::gemm(const Gemm<double>&, bool) const;

}  // namespace cuda

void allow_tf32(bool allowed) { cuda::tf32_allowed = allowed; }

}  // namespace fastmlp
