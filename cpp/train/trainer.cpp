#include "train/trainer.hpp"

#include <cmath>

namespace fastmlp {

namespace {

Index largest_batch(Index rows, const TrainingOptions& options) {
  if (!options.peers) return at_most(options.batch_size, rows);
  const Peers& peers = *options.peers;
  Index largest = 1;
  for (Index done = 0, total = peers.total_rows(); done < total; done += options.batch_size) {
    const Index next = at_most(done + options.batch_size, total);
    largest = std::max(largest, peers.own_rows(next) - peers.own_rows(done));
  }
  return largest;
}

}  // namespace

// The steps of one pass.
template <class T>
struct Trainer<T>::Run {
  Trainer& trainer;
  const Dataset<T>& data;
  const TrainingOptions& options;
  const PassOptions& pass;
  Heartbeat& heartbeat;
  const Index* order;

  const Network<T>& network = trainer.network_;
  Backend<T>& backend = network.backend;
  Backprop<T>& backprop = *trainer.backprop_;
  const Mirror<StepState> state{backend.device, &trainer.state_, 1};
  T* moment1 = options.rule.moments() >= 1 ? trainer.store(Trainer::moment1) : nullptr;
  T* moment2 = options.rule.moments() >= 2 ? trainer.store(Trainer::moment2) : nullptr;
  T* average = options.averaging > 0 ? trainer.store(Trainer::average) : nullptr;

  // Steps come in slices of a few milliseconds, between which the host looks at the state.
  void alone(Index batch_rows) {
    const double slice_cost = backend.granularity.whole_batches ? 3e11 : 3e8;
    const double step_cost =
        3 * static_cast<double>(batch_rows) * network.cost_per_row(data.input().array()) +
        32 * static_cast<double>(network.flat_size()) + slice_cost / 1000;
    const bool replayable = !data.objective.is_custom() && batch_rows <= backprop.plan().round_rows;
    const Index slice = replayable ? 1 + static_cast<Index>(slice_cost / step_cost) : 1;
    for (Index left = data.rows() / batch_rows; left > 0; left -= slice) {
      backend.repeat(at_most(left, slice), [&] { own_step(batch_rows); });
      if (!look()) return;
    }
    if (const Index rest = data.rows() % batch_rows) {
      own_step(rest);
      look();
    }
  }

  // Each process gives each batch its proportional share, so all take the same number of steps.
  void with_peers(const Peers& peers) {
    const Index total = peers.total_rows();
    for (Index done = 0; done < total; done += options.batch_size) {
      const Index next = at_most(done + options.batch_size, total);
      const double size = static_cast<double>(total);
      const Timing timing{pass.position + pass.length * static_cast<double>(done) / size, 0,
                          pass.length * static_cast<double>(next - done) / size};
      step(peers.own_rows(next) - peers.own_rows(done), next - done, timing);
      look();  // a process that stopped by itself would leave the others waiting
    }
  }

  // False once there is no point in going on.
  bool look() {
    state.download();
    trainer.step = trainer.state_.step;
    raise_faults(trainer.state_.faults, network.inputs(), data.objective.target_cols());
    if (trainer.state_.cursor < data.rows()) heartbeat.beat();
    return std::isfinite(trainer.state_.loss_sum);
  }

  void own_step(Index rows) {
    const double per_row = pass.length / static_cast<double>(data.rows());
    step(rows, rows, {pass.position, per_row, per_row * static_cast<double>(rows)});
  }

  void step(Index rows, Index mean_over, Timing timing) {
    UpdateRule rule = options.rule;
    rule.rate *= pass.rate_factor;
    backend.run(BeginStep{state.data(), rule, options.schedule, timing});
    const double l2 = data.objective.l2(mean_over);
    const Batch<T> batch{data,         {0, order, &state.data()->cursor, order ? data.rows() : 0},
                         rows,         mean_over,
                         state.data(), true,
                         true};
    if (options.peers || options.clip_norm > 0 || backend.granularity.whole_batches) {
      backprop.compute(batch, heartbeat, [](const ParameterBlock&) {});
      run_hooks(l2);
      update_all();
    } else {
      backprop.compute(batch, heartbeat, [&](const ParameterBlock& block) {
        backprop.penalise(block, l2);
        update(block);
      });
    }
    if (average) {
      backend.run(Average<T>{backend.strips(network.flat_size()), network.parameters(), average,
                             options.averaging, state.data()});
    }
    backprop.end_step(state.data(), rows, l2);
  }

  void run_hooks(double l2) const {
    if (options.peers) {
      backend.device.finish();
      options.peers->sum_gradient(backprop.gradient(), network.flat_size() * Index{sizeof(T)});
    }
    if (l2 == 0 && options.clip_norm == 0) return;
    const Partials squares{trainer.squares_.data(), backprop.strips()};
    backprop.for_parameter_blocks([&](const ParameterBlock& block) {
      backprop.penalise(block, l2);
      if (options.clip_norm == 0) return;
      const T* slope = backprop.gradient() + block.start;
      backend.run(Dot<T>{block.strips, slope, slope, squares.data + block.first_strip});
    });
    if (options.clip_norm > 0) backend.run(ClipGradient{state.data(), squares, options.clip_norm});
  }

  void update_all() const {
    if (!backend.granularity.whole_batches) {
      return backprop.for_parameter_blocks([&](const ParameterBlock& block) { update(block); });
    }
    // A launch costs more than its work, so neighbours with the same settings go together.
    const auto settings = [&](const ParameterBlock& b) {
      return std::pair(options.layer_rates[b.tensor->layer], options.layer_decays[b.tensor->layer]);
    };
    std::optional<ParameterBlock> run;
    for (const ParameterBlock& block : backprop.blocks()) {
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

  void update(const ParameterBlock& block) const {
    const auto part = [&](T* flat) { return flat ? flat + block.start : nullptr; };
    const Index layer = block.tensor->layer;
    backend.run(Update<T>{block.strips, part(network.parameters()), part(backprop.gradient()),
                          part(moment1), part(moment2), options.rule, state.data(),
                          options.layer_rates[layer], options.layer_decays[layer]});
  }
};

template <class T>
Trainer<T>::Trainer(const Network<T>& network, std::uint64_t seed)
    : network_(network), seed_(seed), guard_(network) {}

template <class T>
std::vector<double> Trainer<T>::run_passes(Dataset<T>& data, const TrainingOptions& options,
                                           PassOptions pass, Index count, Heartbeat& heartbeat) {
  if (options.batch_size < 1 || (data.rows() == 0 && !options.peers) ||
      options.layer_decays.size() != options.layer_rates.size()) {
    throw std::invalid_argument("invalid training options");
  }
  const Index batch_rows = largest_batch(data.rows(), options);
  prepare(data, options, batch_rows);
  // The order within a single batch changes nothing but the rounding.
  const bool shuffle = options.shuffle && data.rows() > batch_rows;
  std::vector<double> losses;
  for (Index i = 0; i < count; ++i, ++passes_done_, pass = pass.next()) {
    state_ = fresh_state();
    if (i > 0) heartbeat.beat();
    if (options.peers) state_.seed += options.peers->rank;  // each draws its own order and dropout
    guard_.before_pass(pass.continues);
    const Index* order =
        shuffle ? data.shuffled(derive_key(derive_key(state_.seed, 0), pass.shuffle_key))
                : data.in_order();
    Run run{*this, data, options, pass, heartbeat, order};
    options.peers ? run.with_peers(*options.peers) : run.alone(batch_rows);
    losses.push_back(judge_pass(options));
  }
  return losses;
}

template <class T>
void Trainer<T>::prepare(const Dataset<T>& data, const TrainingOptions& options, Index batch_rows) {
  const BatchPlan plan = Backprop<T>::plan_for(network_, data, batch_rows, true);
  if (!backprop_ || backprop_->plan() != plan || backprop_->rates() != options.layer_rates) {
    backprop_.emplace(network_, plan, options.layer_rates);
    squares_ = Buffer<double>(network_.backend.device, backprop_->strips());
  }
  backprop_->discard_losses();
}

template <class T>
double Trainer<T>::judge_pass(const TrainingOptions& options) {
  const auto jointly = [&](double x) { return options.peers ? options.peers->sum_number(x) : x; };
  const double loss = jointly(state_.loss_sum) / jointly(static_cast<double>(state_.cursor));
  if (const char* verdict = guard_.after_pass(loss, jointly(state_.first_loss))) {
    reset();
    throw Diverged(verdict);
  }
  return loss;
}

template <class T>
T* Trainer<T>::store(Store which) {
  if (!stores_[which].data()) {
    stores_[which] = Buffer<T>(network_.backend.device, network_.flat_size(), Device::host_too);
  }
  return stores_[which].data();
}

template <class T>
void Trainer<T>::reset() {
  stores_[moment1].clear();
  stores_[moment2].clear();
  network_.backend.device.finish();
  step = 0;
}

template <class T>
StepState Trainer<T>::fresh_state() const {
  StepState state;
  state.seed = seed_;
  state.step = step;
  return state;
}

template class Trainer<float>;
template class Trainer<double>;

}  // namespace fastmlp
