#include "backend/cpu/cpu_backend.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/derivative_kernels.hpp"
#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/packing.hpp"
#include "backend/cpu/rounded_kernels.hpp"
#include "backend/memory.hpp"
#include "base/thread_pool.hpp"

namespace fastmlp {
namespace {

class HostDevice final : public Device {
 public:
  HostDevice() : Device(true) {}

  void* allocate(std::size_t bytes, Access) override {
    const auto [alignment, size] = shape_of(bytes);
    void* memory = std::aligned_alloc(alignment, size);
    if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory;
  }
  void release(void* memory, [[maybe_unused]] std::size_t bytes, Access) noexcept override {
#ifdef MADV_HUGEPAGE
    // The heap seldom reuses the hole that such a block leaves, and would keep its pages.
    const auto [alignment, size] = shape_of(bytes);
    if (alignment == kHugePage) madvise(memory, size, MADV_DONTNEED);
#endif
    std::free(memory);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void clear(void* memory, std::size_t bytes) override { std::memset(memory, 0, bytes); }
  void finish() override {}

 private:
  static constexpr std::size_t kHugePage = 2 << 20;

  // A block's alignment and size. Kernels walk down the columns of wide matrices, which would take
  // many small pages.
  static std::pair<std::size_t, std::size_t> shape_of(std::size_t bytes) {
    const std::size_t alignment = bytes >= kHugePage / 4 ? kHugePage : 64;
    return {alignment, (bytes + alignment - 1) / alignment * alignment};
  }
};

Tuning chosen_tuning() {
  Tuning tuning = instruction_set().tuning.work;
  const char* forced = std::getenv("FASTMLP_BLAS_FROM");
  if (forced && *forced) tuning.library_from = std::max(std::atoll(forced), 16LL);
  return tuning;
}

template <Index Bytes>
void* gemm_scratch() {
  thread_local const auto memory = Buffer<std::byte>::uninitialised(host_device(), Bytes);
  return memory.data();
}

template <class T>
class CpuBackend final : public Backend<T> {
 public:
  CpuBackend() : Backend<T>(host_device(), chosen_tuning()) {}

  void gemm(const Gemm<T>& p) override {
    // With few rows, the time goes into reading b and not into arithmetic.
    const double cost =
        static_cast<double>((p.c.rows + 4) * p.c.cols) * static_cast<double>(p.depth());
    const RoundedKernels* rounded =
        p.precision == Precision::full ? nullptr : rounded_kernels(p.precision);
    if (!rounded && std::min({p.batch_rows, p.c.cols, p.depth()}) >= this->tuning.library_from &&
        !kernels_.skips_zeros(p)) {
      return gemm_with_blas(p, cost);
    }
    const auto by_tiles = [&](const Gemm<T>& part) {
      if constexpr (kCanRound) {
        if (rounded) return rounded->gemm(part, gemm_scratch<kRoundedScratchBytes>());
      }
      kernels_.gemm(part, gemm_scratch<kGemmScratchBytes>());
    };
    // The tiles sum each cell in one order, so the cut does not show in the result.
    const double tile_cost = rounded ? cost / static_cast<double>(rounded->terms_per_word) : cost;
    const int threads = parallelism(tile_cost);
    threads > 1 ? in_parts(p, threads, tile_cost, by_tiles) : by_tiles(p);
    Activation<T> rest = p.activation;
    if (p.fuses_relu()) rest.kind = kLinear;
    if (!rest.is_identity()) this->run(Activate<T>{p.c, p.c, rest});
  }

  void require(Precision precision) const override {
    if (kCanRound || precision == Precision::full) return;
    throw std::invalid_argument("bfloat16 and int8 products need float32 parameters");
  }

  std::shared_ptr<const PackedFactor> pack(Matrix<const T> weights, const T* bias,
                                           Precision precision,
                                           const Quantisation& grids) const override {
    if constexpr (kCanRound) return pack_on_cpu(weights, bias, precision, grids);
    return Backend<T>::pack(weights, bias, precision, grids);
  }

  const JetKernels<T>* jet_kernels() const override {
    if constexpr (sizeof(T) == 4) {
      return &derivative_kernels().float32;
    } else {
      return &derivative_kernels().float64;
    }
  }
  const PanelKernels* panel_kernels() const override { return &derivative_kernels().panels; }

  void for_blocks(Index count, double cost, FunctionRef<void(Index)> fn) override {
    parallel_for(count, cost * kCostScale, fn);
  }

  int parallelism(double cost) const override { return threads_for(cost * kCostScale); }

  void repeat(Index times, FunctionRef<void()> step) override {
    for (Index i = 0; i < times; ++i) step();
  }

 private:
  static constexpr bool kCanRound = std::is_same_v<T, float>;
  static constexpr double kCostScale = sizeof(T) / sizeof(float);

  void launch(int kind, const void* operation, Work work) override {
    const auto kernel = kernels_.operations[kind];
    const int threads = parallelism(work.cost);
    if (threads == 1) return kernel(operation, {0, work.items});
    const Index length = round_up(ceil_div(work.items, 2 * threads), work.grain);
    for_blocks(ceil_div(work.items, length), work.cost,
               [&](Index i) { kernel(operation, Range{0, work.items}.piece(i, length)); });
  }

  // Calls fn on about `parts` pieces of the product, cut by columns first.
  template <class F>
  void in_parts(const Gemm<T>& p, Index parts, double cost, F fn) {
    const Range rows{0, p.c.rows}, cols{0, p.c.cols};
    const Index width = std::max(round_up(ceil_div(cols.end, parts), kLine<T>), 4 * kLine<T>);
    const Index across = ceil_div(cols.end, width);
    const Index height = round_up(ceil_div(rows.end, ceil_div(parts, across)), kRowAlignment);
    for_blocks(across * ceil_div(rows.end, height), cost, [&](Index i) {
      fn(part_of(p, rows.piece(i / across, height), cols.piece(i % across, width)));
    });
  }

  void gemm_with_blas(const Gemm<T>& p, double cost) {
    in_parts(p, ceil_div(p.c.rows * p.c.cols, instruction_set().tuning.library_cells), cost,
             blas_gemm<T>);
    if (p.activation_gradient.values) {
      this->run(ApplyActivationGradient<T>{p.c, p.c, p.activation_gradient});
    } else {  // even if it only pads c
      this->run(Activate<T>{.in = p.c, .out = p.c, .activation = p.activation, .bias = p.bias});
    }
  }

  const Kernels<T>& kernels_ = instruction_set().template kernels<T>();
};

}  // namespace

// These are never destroyed, because other threads may still be at work as the process exits.
Device& host_device() {
  static Device& device = *new HostDevice;
  return device;
}

template <class T>
Backend<T>& cpu_backend() {
  static Backend<T>& backend = *new CpuBackend<T>;
  return backend;
}

template Backend<float>& cpu_backend();
template Backend<double>& cpu_backend();

}  // namespace fastmlp
