#include <stdexcept>

#include "backend/cuda/cuda_backend.hpp"

namespace fastmlp {
namespace {

[[noreturn]] void refuse() {
  throw std::runtime_error(
      "this fastmlp was built without CUDA. Install it again with FASTMLP_CUDA: "
      "pip install . -C cmake.define.FASTMLP_CUDA=ON");
}

}  // namespace

const char* cuda_build() { return "off"; }
Device& cuda_device(int) { refuse(); }
int default_gpu() { refuse(); }
void wait_for_default_stream(int) { refuse(); }
void allow_tf32(bool allowed) {
  if (allowed) refuse();
}

template <class T>
Backend<T>& cuda_backend(int) {
  refuse();
}

template Backend<float>& cuda_backend(int);
template Backend<double>& cuda_backend(int);

}  // namespace fastmlp
