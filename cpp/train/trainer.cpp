#include "train/trainer.hpp"

#include <cmath>
#include <tuple>

namespace fastmlp {

namespace {

Index largest_batch(Index rows, const TrainingOptions& options) {
  if (!options.group) return min(options.batch_size, rows);
  const ProcessGroup& group = *options.group;
  Index largest = 1;
  for (Index done = 0, total = group.total_rows(); done < total; done += options.batch_size) {
    const Index next = min(done + options.batch_size, total);
    largest = std::max(largest, group.own_rows(next) - group.own_rows(done));
  }
  return largest;
}

}  // namespace

// The steps of one chunk.
template <class T>
struct Trainer<T>::Run {
  Trainer& trainer;
  const Subset<T>& data;
  const TrainingOptions& options;
  const Chunk& chunk;
  Heartbeat& heartbeat;
  const Index* order;

  const Network<T>& network = trainer.network_;
  Backend<T>& backend = network.backend;
  OptimizerState<T>& optimizer = trainer.optimizer;
  Backprop<T>& backprop = *trainer.backprop_;
  Soap<T>* soap = trainer.soap_ ? &*trainer.soap_ : nullptr;
  const Mirror<StepState> state{backend.device, &trainer.state_, 1};
  T* moment1 = options.rule.moments() >= 1 ? optimizer.store(OptimizerState<T>::moment1) : nullptr;
  T* moment2 = options.rule.moments() >= 2 ? optimizer.store(OptimizerState<T>::moment2) : nullptr;
  T* average = options.averaging > 0 ? optimizer.store(OptimizerState<T>::average) : nullptr;

  // Steps come in slices of a few milliseconds, between which the host looks at the state.
  void alone(Index batch_rows) {
    const double slice_cost = backend.tuning.slice_cost;
    const double step_cost =
        3 * static_cast<double>(batch_rows) * network.cost_per_row(data.input().array()) +
        backend.tuning.update_cost * static_cast<double>(network.flat_size()) + slice_cost / 1000;
    const bool replayable = !data.objective.is_custom() && data.terms.empty() &&
                            batch_rows <= backprop.plan().micro_batch_rows;
    Index slice = replayable ? 1 + static_cast<Index>(slice_cost / step_cost) : 1;
    if (soap) slice = min(slice, Soap<T>::kStepsPerObservation);
    for (Index left = data.rows() / batch_rows; left > 0; left -= slice) {
      backend.repeat(min(left, slice), [&] { own_step(batch_rows); });
      if (!look()) return;
      if (soap) soap->observe(backprop.gradient());
    }
    if (const Index rest = data.rows() % batch_rows) {
      own_step(rest);
      look();
    }
  }

  // Each process gives each batch its proportional shard, so all take the same number of steps.
  void with_group(const ProcessGroup& group) {
    const Index total = group.total_rows();
    for (Index done = 0; done < total; done += options.batch_size) {
      const Index next = min(done + options.batch_size, total);
      const double size = static_cast<double>(total);
      const Timing timing{chunk.position + chunk.length * static_cast<double>(done) / size, 0,
                          chunk.length * static_cast<double>(next - done) / size};
      step(group.own_rows(next) - group.own_rows(done), next - done, timing);
      look();  // a process that stopped by itself would leave the others waiting
    }
  }

  // False once there is no point in going on.
  bool look() {
    state.download();
    optimizer.advance_to(trainer.state_.step, options.layer_rates);
    raise_faults(trainer.state_.faults, network.inputs(), data.objective.target_cols());
    if (trainer.state_.cursor < data.rows()) heartbeat.beat();
    return std::isfinite(trainer.state_.loss_sum);
  }

  void own_step(Index rows) {
    const double per_row = chunk.length / static_cast<double>(data.rows());
    step(rows, rows, {chunk.position, per_row, per_row * static_cast<double>(rows)});
  }

  void step(Index rows, Index mean_over, Timing timing) {
    UpdateRule rule = options.rule;
    rule.rate *= chunk.rate_factor;
    backend.run(BeginStep{state.data(), rule, options.schedule, timing});
    const double l2 = data.objective.l2(mean_over);
    const Batch<T> batch{data,         {0, order, &state.data()->cursor, order ? data.rows() : 0},
                         rows,         mean_over,
                         state.data(), true,
                         true};
    if (options.group || options.clip_norm > 0 || backend.tuning.whole_batches) {
      backprop.compute(batch, heartbeat, [](const ParameterBlock&) {});
      run_hooks(l2);
      update_all();
    } else {
      backprop.compute(batch, heartbeat, [&](const ParameterBlock& block) {
        backprop.penalise(block, l2);
        update(block);
      });
    }
    if (soap) {
      soap->step(backprop.gradient(), [&](const Tensor& tensor, T* weights, const T* gradient) {
        update(tensor.layer, tensor.start, backend.strips(tensor.rows * tensor.stride), weights,
               gradient);
      });
    }
    if (average) {
      backend.run(Average<T>{backend.strips(network.flat_size()), network.parameters(), average,
                             options.averaging, state.data()});
    }
    backprop.end_step(state.data(), rows, l2);
  }

  void run_hooks(double l2) const {
    if (options.group) {
      backend.device.finish();
      options.group->sum_gradient(backprop.gradient(), network.flat_size() * Index{sizeof(T)});
    }
    if (l2 == 0 && options.clip_norm == 0) return;
    const Partials squares{trainer.squares_.data(), backprop.strips()};
    backprop.for_parameter_blocks([&](const ParameterBlock& block) {
      backprop.penalise(block, l2);
      if (options.clip_norm == 0) return;
      const T* block_gradient = backprop.gradient() + block.start;
      backend.run(
          Dot<T>{block.strips, block_gradient, block_gradient, squares.data + block.first_strip});
    });
    if (options.clip_norm > 0) backend.run(ClipGradient{state.data(), squares, options.clip_norm});
  }

  void update_all() const {
    if (!backend.tuning.whole_batches) {
      return backprop.for_parameter_blocks([&](const ParameterBlock& block) { update(block); });
    }
    // A launch costs more than its work, so neighbours with the same settings go together.
    const auto settings = [&](const ParameterBlock& b) {
      const Index layer = b.tensor->layer;
      return std::tuple(options.layer_rates[layer], options.layer_decays[layer],
                        optimizer.counts.layer_steps[layer]);
    };
    std::optional<ParameterBlock> run;
    for (const ParameterBlock& block : backprop.blocks()) {
      if (is_rotated(block)) continue;
      if (run && run->start + run->strips.size == block.start &&
          settings(*run) == settings(block)) {
        run->strips.size += block.strips.size;
        continue;
      }
      if (run) update(*run);
      run = block;
    }
    if (run) update(*run);
  }

  bool is_rotated(const ParameterBlock& block) const { return soap && soap->covers(*block.tensor); }

  void update(const ParameterBlock& block) const {
    if (is_rotated(block)) return;
    update(block.tensor->layer, block.start, block.strips, network.parameters() + block.start,
           backprop.gradient() + block.start);
  }

  void update(Index layer, Index start, Strips strips, T* weights, const T* gradient) const {
    const auto part = [&](T* flat) { return flat ? flat + start : nullptr; };
    backend.run(Update<T>{strips, weights, gradient, part(moment1), part(moment2), options.rule,
                          state.data(), options.layer_rates[layer], options.layer_decays[layer],
                          optimizer.counts.step - optimizer.counts.layer_steps[layer]});
  }
};

template <class T>
Trainer<T>::Trainer(const Network<T>& network, std::uint64_t seed)
    : optimizer(network, seed), network_(network), guard_(network) {}

template <class T>
double Trainer<T>::train_chunk(Subset<T>& data, const TrainingOptions& options, const Chunk& chunk,
                               Heartbeat& heartbeat) {
  if (options.batch_size < 1 || (data.rows() == 0 && !options.group) ||
      options.layer_decays.size() != options.layer_rates.size() ||
      (options.soap && (options.group || options.rule.moments() < 2))) {
    throw std::invalid_argument("invalid training options");
  }
  const Index batch_rows = largest_batch(data.rows(), options);
  prepare(data, options, batch_rows);
  optimizer.begin(static_cast<OptimizerKind>(options.rule.kind), options.averaging > 0,
                  chunk.continues);
  state_ = fresh_state();
  if (options.group) state_.seed += options.group->rank;  // each draws its own order and dropout
  guard_.before_chunk(chunk.continues);
  if (!options.soap) soap_.reset();
  if (options.soap && !(soap_ && chunk.continues))
    soap_.emplace(network_, *options.soap, options.layer_rates);
  if (soap_) soap_->read_weights();

  // The order within a single batch changes nothing but the rounding.
  const Index* order = data.in_order();
  if (options.shuffle && data.rows() > batch_rows) {
    const auto place = static_cast<std::uint64_t>(optimizer.counts.epoch) +
                       (static_cast<std::uint64_t>(chunk.index) << 32);
    order = data.shuffled(derive_key(derive_key(state_.seed, 0), place));
  }
  Run run{*this, data, options, chunk, heartbeat, order};
  options.group ? run.with_group(*options.group) : run.alone(batch_rows);
  return judge_chunk(options);
}

template <class T>
std::vector<double> Trainer<T>::train_epochs(Subset<T>& data, const TrainingOptions& options,
                                             Chunk chunk, Index count, Heartbeat& heartbeat) {
  std::vector<double> losses;
  for (Index i = 0; i < count; ++i) {
    if (i > 0) heartbeat.beat();
    losses.push_back(train_chunk(data, options, chunk, heartbeat));
    optimizer.end_epoch();
    chunk.position += chunk.length;
    chunk.continues = true;
  }
  return losses;
}

template <class T>
void Trainer<T>::prepare(const Subset<T>& data, const TrainingOptions& options, Index batch_rows) {
  const BatchPlan plan = Backprop<T>::plan_for(network_, data, batch_rows, true);
  if (!backprop_ || backprop_->plan() != plan || backprop_->rates() != options.layer_rates) {
    backprop_.emplace(network_, plan, options.layer_rates);
    squares_ = Buffer<double>(network_.backend.device, backprop_->strips());
  }
  backprop_->discard_losses();
}

template <class T>
double Trainer<T>::judge_chunk(const TrainingOptions& options) {
  const auto jointly = [&](double x) { return options.group ? options.group->sum_number(x) : x; };
  const double loss = jointly(state_.loss_sum) / jointly(static_cast<double>(state_.cursor));
  if (const char* verdict = guard_.after_chunk(loss, jointly(state_.first_loss))) {
    optimizer.clear_moments();
    throw Diverged(verdict);
  }
  return loss;
}

template <class T>
StepState Trainer<T>::fresh_state() const {
  StepState state;
  state.seed = optimizer.seed;
  state.step = optimizer.counts.step;
  return state;
}

template class Trainer<float>;
template class Trainer<double>;

}  // namespace fastmlp
