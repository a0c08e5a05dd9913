// The seam between the model and a device. Above it, nothing dereferences a view.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "backend/gemm.hpp"
#include "backend/operations/all.hpp"
#include "backend/tuning.hpp"
#include "base/function_ref.hpp"

namespace fastmlp {

template <class T>
struct JetKernels;
struct PanelKernels;

// Memory that a back end's operations can reach, aligned to a cache line.
class Device {
 public:
  enum Access { device_only, other_libraries_too };

  virtual ~Device() = default;

  virtual void* allocate(std::size_t bytes, Access access) = 0;
  // Operations that have been issued may still use the memory.
  virtual void release(void* memory, std::size_t bytes, Access access) noexcept = 0;
  // Both are ordered after the operations issued so far. When `copy` returns, the host may read.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void clear(void* memory, std::size_t bytes) = 0;
  // Returns when the operations issued so far are done.
  virtual void finish() = 0;

  // True if operations can read any host memory in place.
  bool is_host() const { return is_host_; }

 protected:
  explicit Device(bool is_host) : is_host_(is_host) {}

 private:
  bool is_host_;
};

// The part of a product that gives these rows and columns of c.
template <class T>
Gemm<T> part_of(Gemm<T> p, Range rows, Range cols) {
  p.a = p.transposed == p.left ? p.a.col_range(rows) : p.a.row_range(rows);
  p.b = p.transposed == p.right ? p.b.row_range(cols) : p.b.col_range(cols);
  p.c = p.c.row_range(rows).col_range(cols);
  if (p.bias) p.bias += cols.begin;
  if (p.activation_gradient.values)
    p.activation_gradient.values = p.activation_gradient.values.row_range(rows).col_range(cols);
  return p;
}

template <class T>
class Backend {
 public:
  Backend(Device& its_device, const Tuning& its_tuning) : device(its_device), tuning(its_tuning) {}
  virtual ~Backend() = default;

  virtual void gemm(const Gemm<T>& product) = 0;

  // Throws std::invalid_argument unless products may ask for this precision.
  virtual void require(Precision precision) const = 0;

  // Rounds weights that will not change, for `Gemm::packed`. Null if they are best read as they
  // are. Only int8 reads the bias and the grids.
  virtual std::shared_ptr<const PackedFactor> pack(Matrix<const T> /*weights*/, const T* /*bias*/,
                                                   Precision, const Quantisation&) const {
    return nullptr;
  }

  // Null on a device that has none. They read and write host memory.
  virtual const JetKernels<T>* jet_kernels() const { return nullptr; }
  virtual const PanelKernels* panel_kernels() const { return nullptr; }

  template <class Operation>
  void run(const Operation& operation) {
    launch(Operations<T>::template index_of<Operation>, &operation, operation.work());
  }

  // Calls fn(0) … fn(count - 1), in any order and perhaps at once. `cost` is their total, in
  // multiply-adds. Where there is one block only, the operations inside it share the threads.
  virtual void for_blocks(Index count, double cost, FunctionRef<void(Index)> fn) = 0;

  // Calls both, in turn. Neither's operations depend on the other's.
  virtual void alongside(FunctionRef<void()> first, FunctionRef<void()> second) {
    first();
    second();
  }

  // How many blocks would keep the device busy with that much work.
  virtual int parallelism(double cost) const = 0;

  // Calls `step` that many times, or records it and replays the recording. So unless `times` is
  // one, it must issue the same operations each time, and neither copy nor clear.
  virtual void repeat(Index times, FunctionRef<void()> step) = 0;

  Strips strips(Index size) const { return {size, tuning.strip_length}; }

  // The same total in few enough terms for one item to add up.
  Partials folded(Partials partials) {
    while (partials.count > 2 * FoldPartials::kRun) {
      const FoldPartials fold{partials};
      run(fold);
      partials = fold.folded();
    }
    return partials;
  }

  Device& device;
  const Tuning tuning;

 protected:
  virtual void launch(int kind, const void* operation, Work work) = 0;
};

// For "bfloat16" or "int8", or the name of the parameters' own type.
Precision find_precision(const std::string& name);

// The number of the GPU that "cuda" or "cuda:1" names.
int find_gpu(const std::string& device);

// The back end for a device's name. It lives as long as the process.
template <class T>
Backend<T>& find_backend(const std::string& device);

}  // namespace fastmlp
