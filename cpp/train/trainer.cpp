#include "train/trainer.hpp"

#include <algorithm>
#include <cmath>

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

  void alone(Index batch_rows) {
    Index slice = trainer.steps_per_slice(data, batch_rows);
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
      step(next_rows(), group.own_rows(next) - group.own_rows(done), next - done, timing);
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

  // Steps that each take all rows, and so are epochs. Returns their losses.
  std::vector<double> whole_epochs(Index count) {
    std::vector<double> losses(count);
    const Mirror<double> history(backend.device, losses.data(), count);
    const Index rows = data.rows();
    const Timing timing{chunk.position, chunk.length, chunk.length, rows};
    backend.repeat(count, [&] { step({0, order}, rows, rows, timing, history.data()); });
    state.download();
    history.download();
    return losses;
  }

  // The rows that follow those which are done.
  Selection next_rows() const { return {0, order, &state.data()->cursor, order ? data.rows() : 0}; }

  void own_step(Index rows) {
    const double per_row = chunk.length / static_cast<double>(data.rows());
    step(next_rows(), rows, rows, {chunk.position, per_row, per_row * static_cast<double>(rows)});
  }

  void step(Selection selection, Index rows, Index mean_over, Timing timing,
            double* history = nullptr) {
    UpdateRule rule = options.rule;
    rule.rate *= chunk.rate_factor;
    const double l2 = data.objective.l2(mean_over);
    const Batch<T> batch{data, selection, rows, mean_over, state.data(), true, true};
    const auto begin = [&] {
      backend.run(BeginStep{state.data(), rule, options.schedule, timing});
    };
    const auto end = [&] { backprop.end_step(state.data(), rows, l2, history); };
    if (options.group || options.clip_norm > 0 || backend.tuning.whole_batches) {
      backend.alongside(begin,
                        [&] { backprop.compute(batch, heartbeat, [](const ParameterBlock&) {}); });
      run_hooks(l2);
      backend.alongside(end, [&] {
        backprop.for_parameter_blocks([&](const ParameterBlock& block) { update(block); });
        follow_updates();
      });
      return;
    }
    begin();
    backprop.compute(batch, heartbeat, [&](const ParameterBlock& block) {
      backprop.penalise(block, l2);
      update(block);
    });
    follow_updates();
    end();
  }

  void run_hooks(double l2) const {
    if (options.group) sum_over_processes(*options.group);
    if (l2 == 0 && options.clip_norm == 0) return;
    const Partials squares{trainer.squares_.data(), backprop.strips()};
    backprop.for_parameter_blocks([&](const ParameterBlock& block) {
      backprop.penalise(block, l2);
      if (options.clip_norm == 0) return;
      const T* block_gradient = backprop.gradient() + block.start;
      backend.run(
          Dot<T>{block.strips, block_gradient, block_gradient, squares.data + block.first_strip});
    });
    if (options.clip_norm > 0)
      backend.run(ClipGradient{state.data(), backend.folded(squares), options.clip_norm});
  }

  void sum_over_processes(const ProcessGroup& group) const {
    const Index bytes = network.flat_size() * Index{sizeof(T)};
    if (backend.device.is_host()) return group.sum_gradient(backprop.gradient(), bytes);
    std::vector<T> copy(network.flat_size());
    backend.device.copy(copy.data(), backprop.gradient(), bytes);
    group.sum_gradient(copy.data(), bytes);
    backend.device.copy(backprop.gradient(), copy.data(), bytes);
  }

  // Updates the rotated tensors, and then the average.
  void follow_updates() const {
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
  const auto book = [&](double loss) {
    losses.push_back(loss);
    optimizer.end_epoch();
    chunk.position += chunk.length;
    chunk.continues = true;
  };
  bool hurries = network_.backend.tuning.whole_batches && data.rows() <= options.batch_size &&
                 !options.group && !options.soap && options.averaging == 0;
  while (std::ssize(losses) < count) {
    if (!losses.empty()) heartbeat.beat();
    book(train_chunk(data, options, chunk, heartbeat));
    if (!hurries) continue;
    // An epoch that the guard watches always follows.
    const Index many = min(count - std::ssize(losses) - 1, steps_per_slice(data, data.rows()));
    if (many < 2) continue;
    const std::vector<double> hurried = try_epochs_at_once(data, options, chunk, many);
    std::ranges::for_each(hurried, book);
    hurries = !hurried.empty();
  }
  return losses;
}

// Asking a GPU for each epoch's loss takes longer than a small full batch does. If any of these
// epochs goes wrong, all are undone and no losses return, so that the guard gets to see which.
template <class T>
std::vector<double> Trainer<T>::try_epochs_at_once(const Subset<T>& data,
                                                   const TrainingOptions& options,
                                                   const Chunk& chunk, Index count) {
  Heartbeat silent;
  state_ = fresh_state();
  Run run{*this, data, options, chunk, silent, data.in_order()};
  const FlatVectors<T> vectors(network_);
  std::vector<std::pair<T*, Buffer<T>>> saved;
  for (T* flat : {network_.parameters(), run.moment1, run.moment2}) {
    if (flat) vectors.copy(saved.emplace_back(flat, vectors.make()).second.data(), flat);
  }
  const std::vector<double> losses = run.whole_epochs(count);
  if (!state_.faults.any() &&
      std::ranges::all_of(losses, [&](double loss) { return guard_.is_plausible(loss); })) {
    optimizer.advance_to(state_.step, options.layer_rates);
    return losses;
  }
  for (const auto& [flat, copy] : saved) vectors.copy(flat, copy.data());
  return {};
}

// Steps come in slices of a few milliseconds, between which the host looks at the state.
template <class T>
Index Trainer<T>::steps_per_slice(const Subset<T>& data, Index batch_rows) const {
  if (data.objective.is_custom() || !data.terms.empty() ||
      batch_rows > backprop_->plan().micro_batch_rows) {
    return 1;  // such a step cannot be replayed
  }
  const Tuning& tuning = network_.backend.tuning;
  const double step_cost =
      3 * static_cast<double>(batch_rows) * network_.cost_per_row(data.input().array()) +
      tuning.update_cost * static_cast<double>(network_.flat_size()) + tuning.slice_cost / 1000;
  return 1 + static_cast<Index>(tuning.slice_cost / step_cost);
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
