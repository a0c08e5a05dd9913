#pragma once

#include <span>

#include "base/heartbeat.hpp"
#include "model/staging.hpp"
#include "train/objective.hpp"

namespace fastmlp {

template <class T>
struct Examples {
  InputArray<T> inputs;
  DenseArray targets;
  DenseArray weights = {};             // one column; unset for ones
  std::span<const Index> subset = {};  // the rows to use; empty for all
};

struct TargetSlots {
  Slot targets, weights;
};

// Examples within reach of a network's device, and the objective that they are scored by.
template <class T>
class Dataset {
 public:
  Dataset(const Network<T>& network, const Objective<T>& objective, const Examples<T>& examples);

  Index rows() const { return rows_; }
  const StagedInput<T>& input() const { return input_; }

  // Throws InvalidCell for the first cell that training would refuse.
  void check(Heartbeat& heartbeat);
  bool checked() const { return checked_; }
  // The mean loss in inference, without the penalty.
  double mean_loss(Heartbeat& heartbeat) const;

  const Index* in_order() const { return subset_.data(); }
  const Index* shuffled(std::uint64_t key);

  TargetSlots reserve(WorkspaceLayout<T>& layout) const;
  // Reads the targets and weights of the pass's rows, and fills in that part of a LossBlock.
  LossBlock<T> load_targets(const Pass<T>& pass, const TargetSlots& slots, Selection selection,
                            Faults* faults) const;

  const Objective<T>& objective;

 private:
  template <class F>
  void sweep(Heartbeat& heartbeat, bool only_checks, F fn) const;

  const Network<T>& network_;
  StagedInput<T> input_;
  StagedDense targets_, weights_;
  Mirror<const Index> subset_;
  Index rows_;
  bool checked_ = false;
  Buffer<Index> order_;
};

}  // namespace fastmlp
