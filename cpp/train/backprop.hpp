// The gradient of a batch.
#pragma once

#include "train/plan.hpp"

namespace fastmlp {

template <class T>
class LeastSquares;

template <class T>
struct Batch {
  const Subset<T>& data;
  Selection selection;
  Index rows;
  Index mean_over;  // `rows`, or those of all processes together
  StepState* state;
  bool training;  // dropout and batch statistics
  bool updates_statistics;
};

template <class T>
class Backprop {
 public:
  using BlockFn = FunctionRef<void(const ParameterBlock&)>;

  // `rates` has each layer's factor on the learning rate; a layer with 0 gets no gradient.
  Backprop(const Network<T>& network, const BatchPlan& plan, std::vector<double> rates);

  // The plan for batches of up to `rows`.
  static BatchPlan plan_for(const Network<T>& network, const Subset<T>& data, Index rows,
                            bool training);

  // Calls `finish` on each block as soon as its gradient is complete, while that is in cache.
  // The heartbeat is not heard once the first block is finished.
  void compute(const Batch<T>& batch, Heartbeat& heartbeat, BlockFn finish);

  // Adds the L2 penalty's gradient, and notes the block's Σ weight².
  void penalise(const ParameterBlock& block, double l2) const;

  // `extra_cost` is what `fn` costs for each cell beyond an update.
  void for_parameter_blocks(BlockFn fn, double extra_cost = 0) const;

  // Computes the penalised loss and the gradient of all of `data`, and waits for them.
  double evaluate(const Subset<T>& data, StepState state, bool training, Heartbeat& heartbeat);

  // Books the loss of the last `compute`, which covered `rows`.
  void end_step(StepState* state, Index rows, double l2, double* history = nullptr) const;

  // Forgets the losses of a step that was cancelled.
  void discard_losses() { loss_sums_.clear(); }

  const std::vector<ParameterBlock>& blocks() const { return blocks_; }
  const BatchPlan& plan() const { return plan_; }
  const std::vector<double>& rates() const { return rates_; }
  T* gradient() const { return gradients_.data(); }
  Index strips() const { return squared_weights_.size(); }

 private:
  void compute_objective(const Batch<T>& batch, Heartbeat& heartbeat, BlockFn finish);
  void compute_shard(const Batch<T>& batch, Index shard, Heartbeat& heartbeat, BlockFn finish);

  const Network<T>& network_;
  BatchPlan plan_;
  std::vector<double> rates_;
  std::vector<ParameterBlock> blocks_;
  Index sums_per_shard_;
  Buffer<T> gradients_;  // one per shard; the first ends up with the total
  Buffer<T> ones_;
  Buffer<double> loss_sums_, squared_weights_;
  std::shared_ptr<LeastSquares<T>> terms_;  // made on first use
};

}  // namespace fastmlp
