// The training loop: shuffle, and then for each batch the gradient, an optional hook, the update.
#pragma once

#include <numeric>
#include <optional>

#include "train/backprop.hpp"
#include "train/divergence_guard.hpp"

namespace fastmlp {

// The other processes of a data-parallel fit.
struct Peers {
  std::vector<Index> shard_rows;  // of every process
  Index rank = 0;
  std::function<void(void* gradient, Index bytes)> sum_gradient;  // in place
  std::function<double(double)> sum_number;

  Index total_rows() const {
    return std::accumulate(shard_rows.begin(), shard_rows.end(), Index{0});
  }

  // This process's rows among the first `done` of all. Each process in turn takes its proportion
  // of what is left, so the shares never shrink and always add up to `done`.
  Index own_rows(Index done) const {
    for (Index r = 0, left = total_rows();; left -= shard_rows[r++]) {
      const auto taken = left ? static_cast<Index>(__int128_t{done} * shard_rows[r] / left) : 0;
      if (r == rank) return taken;
      done -= taken;
    }
  }
};

struct TrainingOptions {
  Index batch_size = 32;
  bool shuffle = true;
  UpdateRule rule = {};
  Schedule schedule = {};
  double clip_norm = 0;  // 0 for none
  double averaging = 0;  // the decay of the weights' moving average; 0 for none
  std::vector<double> layer_rates = {},
                      layer_decays = {};  // factors per layer; a rate of 0 freezes
  std::optional<Peers> peers = {};
};

// Where one pass over a data set stands in a fit. An epoch is one pass, or one for each chunk.
struct PassOptions {
  std::uint64_t shuffle_key = 0;
  double rate_factor = 1;
  double position = 0, length = 1;  // for the schedule, in epochs
  bool continues = false;           // the last pass was of the same fit

  PassOptions next() const {
    return {shuffle_key + 1, rate_factor, position + length, length, true};
  }
};

// Owns what must outlive a pass: the optimizer's moments and its step count.
template <class T>
class Trainer {
 public:
  Trainer(const Network<T>& network, std::uint64_t seed);

  // Runs `count` passes, each an epoch after the last, and returns their mean losses over all
  // peers' rows. Throws Diverged or InvalidCell.
  std::vector<double> run_passes(Dataset<T>& data, const TrainingOptions& options,
                                 PassOptions first, Index count, Heartbeat& heartbeat);

  // Flat buffers, which are allocated on first use and never move: 0 and 1 are the moments.
  enum Store { moment1, moment2, average };
  T* store(Store which);

  void reset();

  // The state for a pass that starts now.
  StepState fresh_state() const;
  // All passes that have been completed, and the rows of the current one that are done.
  std::pair<Index, Index> progress() const { return {passes_done_, state_.cursor}; }

  Index step = 0;

 private:
  struct Run;

  void prepare(const Dataset<T>& data, const TrainingOptions& options, Index batch_rows);
  double judge_pass(const TrainingOptions& options);

  const Network<T>& network_;
  std::uint64_t seed_;
  StepState state_;
  Index passes_done_ = 0;
  std::optional<Backprop<T>> backprop_;
  Buffer<T> stores_[3];
  Buffer<double> squares_;
  DivergenceGuard<T> guard_;
};

}  // namespace fastmlp
