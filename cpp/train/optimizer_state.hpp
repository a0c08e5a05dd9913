// All that training keeps from one call to the next. It changes only under the weights' write lock.
#pragma once

#include <array>
#include <vector>

#include "train/flat_vectors.hpp"

namespace fastmlp {

// The first three are UpdateRule's kinds.
enum class OptimizerKind { sgd, adam, adamw, lbfgs, levenberg_marquardt, none };

struct OptimizerCounts {
  OptimizerKind kind = OptimizerKind::none;
  Index step = 0, epoch = 0;
  std::vector<Index> layer_steps = {};  // a layer takes none while it is frozen
  bool shows_average = false;           // the parameters hold it, and `unaveraged` the weights
};

template <class T>
class OptimizerState {
 public:
  enum Store { moment1, moment2, average, unaveraged };

  OptimizerState(const Network<T>& network, std::uint64_t its_seed)
      : seed(its_seed), network_(network), vectors_(network) {
    counts.layer_steps.resize(network.depth());
  }

  // A flat buffer, which is allocated on first use and never moves.
  T* store(Store which) {
    if (!stores_[which].data())
      stores_[which] = Buffer<T>(network_.backend.device, network_.flat_size());
    return stores_[which].data();
  }
  // Null for one that has only ever held zeros.
  const T* stored(Store which) const { return stores_[which].data(); }

  void clear_moments() {
    stores_[moment1].clear();
    stores_[moment2].clear();
    std::fill(counts.layer_steps.begin(), counts.layer_steps.end(), 0);
    counts.step = 0;
  }

  // Starts afresh with that kind of optimizer.
  void reset(OptimizerKind kind) {
    clear_moments();
    counts.kind = kind;
    counts.epoch = 0;
    counts.shows_average = is_averaging_ = false;
  }

  void scale_velocity(double factor) { vectors_.combine(store(moment1), factor, store(moment1)); }

  // Before any steps. `continues` says that the last ones were of the same fit.
  void begin(OptimizerKind kind, bool averages, bool continues) {
    if (kind != counts.kind) reset(kind);
    if (averages && counts.shows_average) {
      network_.backend.run(Unaverage<T>{network_.backend.strips(network_.flat_size()),
                                        network_.parameters(), store(average), store(unaveraged)});
    } else if (averages && !(is_averaging_ && continues)) {
      vectors_.copy(store(average), network_.parameters());
    }
    counts.shows_average = false;
    is_averaging_ = averages;
  }

  // Counts the steps up to `step` for the layers whose rate is not zero.
  void advance_to(Index step, const std::vector<double>& rates) {
    for (std::size_t i = 0; i < rates.size(); ++i) {
      if (rates[i] != 0) counts.layer_steps[i] += step - counts.step;
    }
    counts.step = step;
  }

  void end_epoch() {
    ++counts.epoch;
    if (!std::exchange(is_averaging_, false)) return;
    vectors_.copy(store(unaveraged), network_.parameters());
    vectors_.copy(network_.parameters(), store(average));
    counts.shows_average = true;
  }

  std::uint64_t seed;  // of shuffles and dropout
  OptimizerCounts counts;

 private:
  const Network<T>& network_;
  FlatVectors<T> vectors_;
  std::array<Buffer<T>, 4> stores_;
  bool is_averaging_ = false;  // within an epoch
};

}  // namespace fastmlp
