#include "train/backprop.hpp"

#include "model/sweep.hpp"
#include "train/least_squares.hpp"

namespace fastmlp {

template <class T>
Backprop<T>::Backprop(const Network<T>& network, const BatchPlan& plan, std::vector<double> rates)
    : network_(network), plan_(plan), rates_(std::move(rates)) {
  if (std::ssize(rates_) != network.depth()) throw std::invalid_argument("one rate per layer");
  Device& device = network.backend.device;
  blocks_ = plan_parameters(network, rates_);
  const Index groups = ceil_div(plan.micro_batch_rows, network.backend.tuning.loss_group_rows);
  sums_per_shard_ = round_up(groups, kLine<double>);
  gradients_ = Buffer<T>(device, plan.shards * network.flat_size());
  ones_ = Buffer<T>::from(device, std::vector<T>(plan.micro_batch_rows + kLine<T>, 1));
  loss_sums_ = Buffer<double>(device, plan.shards * sums_per_shard_);
  squared_weights_ = Buffer<double>(
      device, blocks_.empty() ? 0 : blocks_.back().first_strip + blocks_.back().strips.count());
}

template <class T>
BatchPlan Backprop<T>::plan_for(const Network<T>& network, const Subset<T>& data, Index rows,
                                bool training) {
  const bool indivisible = data.objective.is_custom() || (training && network.couples_rows());
  return plan_batch(network, data, rows, indivisible);
}

template <class T>
void Backprop<T>::compute(const Batch<T>& batch, Heartbeat& heartbeat, BlockFn finish) {
  if (batch.data.terms.empty()) return compute_objective(batch, heartbeat, finish);
  if (!terms_)
    terms_ = std::make_shared<LeastSquares<T>>(network_.backend, network_.jet_program(rates_));
  if (batch.data.terms_cover_objective) {
    std::fill_n(gradient(), network_.flat_size(), T(0));
  } else {
    compute_objective(batch, heartbeat, [](const ParameterBlock&) {});
  }
  for (const auto& term : batch.data.terms) {
    const double loss = terms_->add_gradient({*term, batch.selection, batch.rows},
                                             network_.parameters(), gradient(), heartbeat);
    *loss_sums_.data() += loss * static_cast<double>(batch.rows);  // only a host has terms
  }
  for_parameter_blocks(finish);
}

template <class T>
void Backprop<T>::compute_objective(const Batch<T>& batch, Heartbeat& heartbeat, BlockFn finish) {
  Backend<T>& backend = network_.backend;
  const Index shards = ceil_div(batch.rows, plan_.shard_rows);
  if (shards == 1) return compute_shard(batch, 0, heartbeat, finish);
  if (shards == 0) {  // this process has no rows in the batch
    gradients_.clear();
    return for_parameter_blocks(finish);
  }
  const double cost =
      3 * static_cast<double>(batch.rows) * network_.cost_per_row(batch.data.input().array());
  backend.for_blocks(shards, cost, [&](Index shard) {
    compute_shard(batch, shard, heartbeat, [](const ParameterBlock&) {});
  });
  for_parameter_blocks(
      [&](const ParameterBlock& block) {
        backend.run(
            SumBuffers<T>{block.strips, gradient() + block.start, shards, network_.flat_size()});
        finish(block);
      },
      8 * static_cast<double>(shards));
}

template <class T>
void Backprop<T>::compute_shard(const Batch<T>& batch, Index shard, Heartbeat& heartbeat,
                                BlockFn finish) {
  Backend<T>& backend = network_.backend;
  const Subset<T>& data = batch.data;
  const Index depth = data.objective.depth();
  const Index first_learner = blocks_.empty() ? depth : blocks_.front().tensor->layer;
  const double row_cost = network_.cost_per_row(data.input().array());

  WorkspaceLayout<T> layout = network_.workspace(true);
  const Slot input = data.input().reserve(layout);
  const TargetSlots targets = data.reserve(layout);
  const Scratch scratch(backend.device, layout.bytes(plan_.micro_batch_rows));

  const Range shard_rows = Range{0, batch.rows}.piece(shard, plan_.shard_rows);
  const Index micro_batches = ceil_div(shard_rows.size(), plan_.micro_batch_rows);
  for (Index micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    if (micro_batch > 0) heartbeat.beat();
    const Range rows = shard_rows.piece(micro_batch, plan_.micro_batch_rows);
    const Selection selection = batch.selection.skip(rows.begin);
    Pass<T> whole{.backend = backend,
                  .parameters = network_.parameters(),
                  .workspace = scratch.as<T>(),
                  .capacity = plan_.micro_batch_rows,
                  .rows = {0, rows.size()},
                  .derivatives = true,
                  .training = batch.training ? batch.state : nullptr,

                  .rates = rates_.data(),
                  .batch_rows = rows.size(),
                  .first_row = rows.begin};
    const bool in_place = data.input().attach(
        whole, input, selection,
        data.checked() && network_.is_cheaper_than_copying() && data.input().is_plain());
    const double cost = static_cast<double>(rows.size()) * row_cost;
    const bool is_long = cost > backend.tuning.long_block_cost;
    const bool is_one_long_block = is_long && plan_.indivisible;
    if (is_one_long_block) whole.between_layers = &heartbeat;

    // First meeting: blocks of rows go through every layer, forward and back.
    const Index length = plan_.indivisible
                             ? plan_.micro_batch_rows
                             : block_rows(network_, rows.size(), plan_.most_block_rows, 2 * cost);
    backend.for_blocks(ceil_div(rows.size(), length), 2 * cost, [&](Index i) {
      if (i > 0 && is_long) heartbeat.beat();
      Pass<T> pass = whole;
      pass.rows = whole.rows.piece(i, length);
      if (!in_place) data.input().load(pass, selection, &batch.state->faults, data.checked());
      LossBlock<T> loss = data.load_targets(pass, targets, selection, &batch.state->faults);
      network_.forward(pass, {0, depth});
      loss.gradient = pass.delta(network_.after(depth));
      loss.sums = loss_sums_.data() + shard * sums_per_shard_ + pass.rows.begin / loss.group_rows;
      loss.batch_rows = batch.mean_over;
      data.objective.apply(loss);
      network_.backward(pass, {first_learner + 1, depth});
    });

    // Second meeting: blocks of parameters sum their gradient over all of those rows.
    for_parameter_blocks(
        [&](const ParameterBlock& block) {
          network_.layer(block.tensor->layer)
              .gradient(whole,
                        {*block.tensor, block.rows, gradient() + shard * network_.flat_size(),
                         micro_batch > 0, micro_batch == micro_batches - 1, ones_.data()});
          if (is_one_long_block) {
            heartbeat.beat();
          } else if (micro_batch == micro_batches - 1) {
            finish(block);
          }
        },
        cost / static_cast<double>(network_.flat_size()));
    // Last of all, so that a batch that is refused or interrupted leaves no trace.
    if (batch.updates_statistics && plan_.indivisible) network_.track_statistics(whole, {0, depth});
    if (is_one_long_block) for_parameter_blocks(finish);
  }
}

template <class T>
void Backprop<T>::for_parameter_blocks(BlockFn fn, double extra_cost) const {
  const double cost_per_cell = network_.backend.tuning.update_cost + extra_cost;
  network_.backend.for_blocks(std::ssize(blocks_),
                              cost_per_cell * static_cast<double>(network_.flat_size()),
                              [&](Index i) { fn(blocks_[i]); });
}

template <class T>
void Backprop<T>::penalise(const ParameterBlock& block, double l2) const {
  if (l2 == 0 || block.tensor->role != Tensor::weight) return;
  const T* weights = network_.parameters() + block.start;
  T* block_gradient = gradient() + block.start;
  network_.backend.run(
      Dot<T>{block.strips, weights, weights, squared_weights_.data() + block.first_strip});
  network_.backend.run(
      Combine<T>{block.strips, block_gradient, 1, block_gradient, static_cast<T>(l2), weights});
}

template <class T>
void Backprop<T>::end_step(StepState* state, Index rows, double l2, double* history) const {
  Backend<T>& backend = network_.backend;
  backend.run(EndStep{state, backend.folded({loss_sums_.data(), loss_sums_.size()}),
                      backend.folded({squared_weights_.data(), l2 > 0 ? strips() : 0}), l2 / 2,
                      rows, history});
}

template <class T>
double Backprop<T>::evaluate(const Subset<T>& data, StepState state, bool training,
                             Heartbeat& heartbeat) {
  const Mirror<StepState> device_state(network_.backend.device, &state, 1);
  const Index rows = data.rows();
  const double l2 = data.objective.l2(rows);
  discard_losses();
  compute({data, {0, data.in_order()}, rows, rows, device_state.data(), training, false}, heartbeat,
          [&](const ParameterBlock& block) { penalise(block, l2); });
  end_step(device_state.data(), rows, l2);
  device_state.download();
  raise_faults(state.faults, network_.inputs(), data.objective.target_cols());
  return state.loss_sum / static_cast<double>(rows);
}

template class Backprop<float>;
template class Backprop<double>;

}  // namespace fastmlp
