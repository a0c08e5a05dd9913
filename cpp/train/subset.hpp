#pragma once

#include <span>

#include "base/heartbeat.hpp"
#include "train/dataset.hpp"
#include "train/objective.hpp"
#include "train/residuals.hpp"

namespace fastmlp {

struct RowChoice {
  std::span<const Index> rows = {};  // empty for all
  DenseArray weights = {};           // one column, for all of the data set's rows; unset for ones
  bool checked = false;              // the rows are known to be valid for this network and loss
};

struct TargetSlots {
  Slot targets, weights;
};

// Some of a data set's rows with their weights, as one network and its objective see them.
template <class T>
class Subset {
 public:
  Subset(const Network<T>& network, const Objective<T>& objective, const Dataset<T>& dataset,
         const RowChoice& choice = {});

  Index rows() const { return rows_; }
  const InputReader<T>& input() const { return input_; }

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
  Terms terms;                         // of derivatives; training adds them to the objective's loss
  bool terms_cover_objective = false;  // that loss is a part of one of them

 private:
  template <class F>
  void sweep(Heartbeat& heartbeat, bool only_checks, F fn) const;

  const Network<T>& network_;
  InputReader<T> input_;
  const StagedDense& targets_;
  StagedDense weights_;
  Mirror<const Index> subset_;
  Index rows_;
  bool checked_;
  Buffer<Index> order_;
};

}  // namespace fastmlp
