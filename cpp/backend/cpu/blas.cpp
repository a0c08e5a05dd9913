#include "backend/cpu/blas.hpp"

#include <cblas.h>

#include "base/shared_library.hpp"

namespace fastmlp {
namespace {

#ifdef FASTMLP_BUNDLED_BLAS

// The private copy of OpenBLAS is opened on first use, because opening it starts threads.
struct Blas {
  Blas() {
    library.find<decltype(scipy_openblas_set_num_threads)>("scipy_openblas_set_num_threads")(1);
  }

  std::string description() const {
    return library.find<decltype(scipy_openblas_get_config)>("scipy_openblas_get_config")();
  }

  SharedLibrary library{{SharedLibrary::own_folder() / FASTMLP_BUNDLED_BLAS}, "Reinstall fastmlp"};
  decltype(scipy_cblas_sgemm)* sgemm =
      library.find<decltype(scipy_cblas_sgemm)>("scipy_cblas_sgemm");
  decltype(scipy_cblas_dgemm)* dgemm =
      library.find<decltype(scipy_cblas_dgemm)>("scipy_cblas_dgemm");
};

#else

struct Blas {
  std::string description() const { return "system BLAS"; }

  decltype(cblas_sgemm)* sgemm = cblas_sgemm;
  decltype(cblas_dgemm)* dgemm = cblas_dgemm;
};

#endif

const Blas& blas() {
  static const Blas instance;
  return instance;
}

auto gemm(float) { return blas().sgemm; }
auto gemm(double) { return blas().dgemm; }

}  // namespace

template <class T>
void blas_gemm(const Gemm<T>& p) {
  const auto narrow = [](Index n) { return static_cast<int>(n); };
  gemm(T{})(CblasRowMajor, p.transposed == p.left ? CblasTrans : CblasNoTrans,
            p.transposed == p.right ? CblasTrans : CblasNoTrans, narrow(p.c.rows), narrow(p.c.cols),
            narrow(p.depth()), 1, p.a.data, narrow(p.a.stride), p.b.data, narrow(p.b.stride),
            p.accumulate ? 1 : 0, p.c.data, narrow(p.c.stride));
}

template void blas_gemm(const Gemm<float>&);
template void blas_gemm(const Gemm<double>&);

std::string blas_description() { return blas().description(); }

}  // namespace fastmlp
