#pragma once

#include <cmath>

#include "base/errors.hpp"
#include "train/flat_vectors.hpp"

namespace fastmlp {

// Keeps the weights from before a chunk, and puts them back if the chunk blows up.
template <class T>
class DivergenceGuard {
 public:
  explicit DivergenceGuard(const Network<T>& network) : network_(network), vectors_(network) {}

  // `continues` says that the last chunk was of the same fit.
  void before_chunk(bool continues) {
    continues_ = continues;
    if (continues) std::swap(newer_, older_);
    if (!newer_.data()) newer_ = vectors_.make();
    vectors_.copy(newer_.data(), network_.parameters());
  }

  // Returns what went wrong, if anything did, after restoring the weights.
  const char* after_chunk(double mean_loss, double first_batch_loss) {
    if (!continues_) initial_loss_ = first_batch_loss;
    const char* verdict = judge(mean_loss);
    if (!verdict) return nullptr;
    // If the very first batch failed, the damage was done by the end of the chunk before.
    const bool damaged_earlier = continues_ && !is_plausible(first_batch_loss);
    vectors_.copy(network_.parameters(), (damaged_earlier ? older_ : newer_).data());
    return verdict;
  }

  bool is_plausible(double loss) const {
    return std::abs(loss) <= 1e6 * (1 + std::abs(initial_loss_));
  }

 private:
  // Without the constants, which may be of any size.
  double squared_parameters() {
    const T* parameters = network_.parameters();
    double sum = 0;
    Index from = 0;
    for (const Tensor& tensor : network_.tensors()) {
      if (tensor.role != Tensor::constant) continue;
      if (from < tensor.start) sum += vectors_.dot(parameters, parameters, {from, tensor.start});
      from = tensor.start + round_up(tensor.rows * tensor.stride, kLine<T>);
    }
    return sum + vectors_.dot(parameters, parameters, {from, network_.flat_size()});
  }

  const char* judge(double loss) {
    if (!std::isfinite(loss)) return "the loss is not finite";
    const double squares = squared_parameters();
    if (!std::isfinite(squares)) return "the weights are not finite";
    // An outlier among the targets can do the first of these, but not the second.
    return !is_plausible(loss) && squares > 1e12 ? "the loss and the weights exploded" : nullptr;
  }

  const Network<T>& network_;
  FlatVectors<T> vectors_;
  Buffer<T> newer_, older_;
  bool continues_ = false;
  double initial_loss_ = 0;
};

}  // namespace fastmlp
