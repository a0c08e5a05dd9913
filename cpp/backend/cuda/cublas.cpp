#include "backend/cuda/cublas.hpp"

#include <atomic>

#include "backend/cuda/cublas_api.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/runtime.hpp"
#include "backend/memory.hpp"
#include "base/errors.hpp"
#include "base/shared_library.hpp"

namespace fastmlp {
namespace cuda {
namespace {

std::atomic<bool> tf32_allowed = false;

struct Library {
  // The toolkit's, one that the loader finds, or the one from NVIDIA's wheels.
  SharedLibrary file{
      {std::filesystem::path(FASTMLP_CUDA_LIBRARIES) / FASTMLP_CUBLAS, FASTMLP_CUBLAS,
       SharedLibrary::own_folder() / "../nvidia/cublas/lib" / FASTMLP_CUBLAS,
       SharedLibrary::own_folder() / "../nvidia/cu13/lib" / FASTMLP_CUBLAS},
      "Install cuBLAS: pip install nvidia-cublas (nvidia-cublas-cu12 for CUDA 12)"};
  cublas::Create* create = file.find<cublas::Create>("cublasCreate_v2");
  cublas::Destroy* destroy = file.find<cublas::Destroy>("cublasDestroy_v2");
  cublas::SetStream* set_stream = file.find<cublas::SetStream>("cublasSetStream_v2");
  cublas::SetWorkspace* set_workspace = file.find<cublas::SetWorkspace>("cublasSetWorkspace_v2");
  cublas::SetMathMode* set_math_mode = file.find<cublas::SetMathMode>("cublasSetMathMode");
  cublas::GetStatusString* describe = file.find<cublas::GetStatusString>("cublasGetStatusString");
  cublas::Gemm<float>* sgemm = file.find<cublas::Gemm<float>>("cublasSgemm_v2");
  cublas::Gemm<double>* dgemm = file.find<cublas::Gemm<double>>("cublasDgemm_v2");

  auto gemm(float) const { return sgemm; }
  auto gemm(double) const { return dgemm; }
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

class Session {
 public:
  // With a workspace of its own, cuBLAS allocates nothing while a graph is being recorded. Setting
  // the stream resets the workspace, so that comes first.
  Session() {
    cublas::Handle created = nullptr;
    check_cublas(library().create(&created));
    handle_.reset(created);
    check_cublas(library().set_stream(created, stream()));
    check_cublas(library().set_workspace(created, workspace_.data(), workspace_.size()));
  }

  cublas::Handle handle() const { return handle_.get(); }

 private:
  struct Close {
    void operator()(cublas::Handle handle) const {
      if (library().destroy(handle) != cublas::success) report(cudaErrorUnknown, "closing cuBLAS");
    }
  };

  Buffer<std::byte> workspace_ = Buffer<std::byte>::uninitialised(cuda_device(), 32 << 20);
  std::unique_ptr<cublasContext, Close> handle_;
};

cublas::Handle this_threads_handle() {
  thread_local const Session session;
  return session.handle();
}

}  // namespace

void load_cublas() { library(); }

// cuBLAS is column-major, and sees each of our matrices as its transpose. So it is asked for
// cᵀ = bᵀ · aᵀ. Alpha and beta are read on the host, as the call is made or recorded.
template <class T>
void cublas_gemm(const Gemm<T>& p) {
  const cublas::Handle handle = this_threads_handle();
  const T one = 1, beta = p.accumulate ? 1 : 0;
  const auto narrow = [](Index n) { return static_cast<int>(n); };
  const auto operation = [&](auto side) {
    return p.transposed == side ? cublas::transposed : cublas::as_is;
  };
  check_cublas(
      library().set_math_mode(handle, tf32_allowed ? cublas::tf32 : cublas::full_precision));
  check_cublas(library().gemm(T{})(handle, operation(p.right), operation(p.left), narrow(p.c.cols),
                                   narrow(p.c.rows), narrow(p.depth()), &one, p.b.data,
                                   narrow(p.b.stride), p.a.data, narrow(p.a.stride), &beta,
                                   p.c.data, narrow(p.c.stride)));
}

template void cublas_gemm(const Gemm<float>&);
template void cublas_gemm(const Gemm<double>&);

}  // namespace cuda

void allow_tf32(bool allowed) { cuda::tf32_allowed = allowed; }

}  // namespace fastmlp
