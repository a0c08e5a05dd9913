#include "train/subset.hpp"

#include <numeric>

#include "model/sweep.hpp"

namespace fastmlp {

template <class T>
Subset<T>::Subset(const Network<T>& network, const Objective<T>& its_objective,
                  const Dataset<T>& dataset, const RowChoice& choice)
    : objective(its_objective),
      network_(network),
      input_(network, dataset.inputs),
      targets_(dataset.targets),
      weights_(dataset.device, choice.weights),
      subset_(dataset.device, choice.rows.data(), std::ssize(choice.rows)),
      rows_(choice.rows.empty() ? dataset.rows() : std::ssize(choice.rows)),
      checked_(choice.checked) {
  const auto outside = [&](Index row) { return row < 0 || row >= dataset.rows(); };
  if (&dataset.device != &network.backend.device ||
      targets_.array().cols != objective.target_cols() ||
      (weights_ && (choice.weights.rows != dataset.rows() || choice.weights.cols != 1)) ||
      std::any_of(choice.rows.begin(), choice.rows.end(), outside)) {
    throw std::invalid_argument("the subset does not match its data set");
  }
}

template <class T>
TargetSlots Subset<T>::reserve(WorkspaceLayout<T>& layout) const {
  return {layout.add(objective.target_cols()), layout.add(1)};
}

template <class T>
LossBlock<T> Subset<T>::load_targets(const Pass<T>& pass, const TargetSlots& slots,
                                     Selection selection, Faults* faults) const {
  selection = selection.skip(pass.rows.begin);
  LossBlock<T> block{};
  block.outputs = pass.value(network_.after(objective.depth()));
  block.targets = pass.view(slots.targets);
  block.group_rows = pass.backend.tuning.loss_group_rows;
  pass.backend.run(Gather<T>{targets_.array(), selection, pass.view(slots.targets),
                             objective.target_domain(), faults->first + InvalidCell::targets,
                             checked_});
  if (weights_) {
    block.weights = pass.view(slots.weights).data;
    pass.backend.run(Gather<T>{weights_.array(),
                               selection,
                               pass.view(slots.weights),
                               {.lowest = 0},
                               faults->first + InvalidCell::weights});
  }
  return block;
}

// Calls fn(pass, loss block, first row) for each block of rows.
template <class T>
template <class F>
void Subset<T>::sweep(Heartbeat& heartbeat, bool only_checks, F fn) const {
  const double reading =
      8 * static_cast<double>(network_.inputs()) / network_.cost_per_row(input_.array());
  Sweep<T> sweep{.network = network_,
                 .input = input_,
                 .heartbeat = heartbeat,
                 .passes = only_checks ? std::min(1.0, reading) : 1,
                 .rows = rows_,
                 .subset = in_order(),
                 .target_cols = objective.target_cols(),
                 .in_place = only_checks && input_.is_plain()};
  const TargetSlots slots = reserve(sweep.layout);
  const Slot gradient = sweep.layout.add(network_.outputs());
  sweep.run([&](Pass<T>& pass, Selection selection, Faults* faults) {
    if (pass.spare_input) input_.check_through(pass.input, pass, selection, faults);
    LossBlock<T> block = load_targets(pass, slots, selection, faults);
    block.gradient = pass.view(gradient);
    fn(pass, block, selection.first);
  });
}

template <class T>
void Subset<T>::check(Heartbeat& heartbeat) {
  sweep(heartbeat, true, [](const Pass<T>&, const LossBlock<T>&, Index) {});
  checked_ = true;
}

template <class T>
double Subset<T>::mean_loss(Heartbeat& heartbeat) const {
  const Index group_rows = network_.backend.tuning.loss_group_rows;
  std::vector<double> sums(ceil_div(rows_, group_rows));
  const Mirror<double> device_sums(network_.backend.device, sums.data(), std::ssize(sums));
  sweep(heartbeat, false, [&](const Pass<T>& pass, LossBlock<T> block, Index first_row) {
    network_.forward(pass, {0, objective.depth()});
    block.sums = device_sums.data() + first_row / group_rows;
    block.batch_rows = rows_;
    objective.apply(block);
  });
  device_sums.download();
  return std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(rows_);
}

template <class T>
const Index* Subset<T>::shuffled(std::uint64_t key) {
  if (!order_.data()) order_ = Buffer<Index>::uninitialised(network_.backend.device, rows_);
  network_.backend.run(Shuffle{Permutation(rows_, key), in_order(), order_.data(), rows_});
  return order_.data();
}

template class Subset<float>;
template class Subset<double>;

}  // namespace fastmlp
