// The training loop: shuffle, and then for each batch the gradient, an optional hook, the update.
#pragma once

#include <numeric>
#include <optional>

#include "train/backprop.hpp"
#include "train/divergence_guard.hpp"
#include "train/optimizer_state.hpp"
#include "train/soap.hpp"

namespace fastmlp {

// The other processes of a data-parallel fit.
struct ProcessGroup {
  std::vector<Index> shard_rows;  // of every process
  Index rank = 0;
  std::function<void(void* gradient, Index bytes)> sum_gradient;  // in place
  std::function<double(double)> sum_number;

  Index total_rows() const {
    return std::accumulate(shard_rows.begin(), shard_rows.end(), Index{0});
  }

  // This process's rows among the first `done` of all. Each process in turn takes its proportion
  // of what is left, so the shards never shrink and always add up to `done`.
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
  std::optional<ProcessGroup> group = {};
  // Its bases last from one chunk to the next, but are no part of a snapshot.
  std::optional<SoapLimits> soap = {};
};

// Where the rows that are to be trained on stand in a fit. They are an epoch, or a chunk of one.
struct Chunk {
  Index index = 0;  // within its epoch
  double rate_factor = 1;
  double position = 0, length = 1;  // for the schedule, in epochs
  bool continues = false;           // the last chunk was of the same fit
};

template <class T>
class Trainer {
 public:
  Trainer(const Network<T>& network, std::uint64_t seed);

  // Both return the mean loss over the rows of all processes, and throw Diverged or InvalidCell.
  double train_chunk(Subset<T>& data, const TrainingOptions& options, const Chunk& chunk,
                     Heartbeat& heartbeat);
  std::vector<double> train_epochs(Subset<T>& data, const TrainingOptions& options, Chunk first,
                                   Index count, Heartbeat& heartbeat);

  // The state for a chunk that starts now.
  StepState fresh_state() const;
  // Of the current chunk.
  Index rows_done() const { return state_.cursor; }

  OptimizerState<T> optimizer;

 private:
  struct Run;

  void prepare(const Subset<T>& data, const TrainingOptions& options, Index batch_rows);
  Index steps_per_slice(const Subset<T>& data, Index batch_rows) const;
  std::vector<double> try_epochs_at_once(const Subset<T>& data, const TrainingOptions& options,
                                         const Chunk& chunk, Index count);
  double judge_chunk(const TrainingOptions& options);

  const Network<T>& network_;
  StepState state_;
  std::optional<Backprop<T>> backprop_;
  std::optional<Soap<T>> soap_;
  Buffer<double> squares_;
  DivergenceGuard<T> guard_;
};

}  // namespace fastmlp
