#include "train/objective.hpp"

#include <stdexcept>

#include "model/staging.hpp"

namespace fastmlp {

template <class T>
Objective<T>::Objective(const Network<T>& network, ObjectiveSpec<T> spec)
    : backend_(network.backend),
      spec_(std::move(spec)),
      depth_(network.depth() - spec_.from_logits),
      outputs_(network.outputs()) {
  Index expected_cols = outputs_;
  if (is_custom()) {
    family_ = custom;
    expected_cols = spec_.target_cols;
  } else if (spec_.loss == "cross_entropy") {
    family_ = cross_entropy;
    label_smoothing_ = static_cast<T>(spec_.settings.number("label_smoothing"));
    const auto highest = static_cast<T>(spec_.labels ? outputs_ - 1 : 1);
    target_domain_ = {.lowest = 0, .highest = highest, .integers = spec_.labels};
    if (spec_.labels) expected_cols = 1;
  } else if (spec_.loss == "gaussian") {
    family_ = gaussian;
    expected_cols = outputs_ / 2;
  } else {
    cell_kind_ = CellLosses::find(spec_.loss);
    const auto per_output = [&](const std::vector<double>& values) {
      std::vector<T> cells(round_up(outputs_, kLine<T>));
      for (Index c = 0; c < outputs_; ++c)
        cells[c] = values.empty() ? 1 : static_cast<T>(values[c % values.size()]);
      return Buffer<T>::from(backend_.device, cells);
    };
    std::vector<double> setting;
    CellLosses::visit(cell_kind_, [&]<class Formula>(Formula) {
      constexpr double kLargest = Domain<T>::kLargest;
      target_domain_ = {.lowest = static_cast<T>(max(Formula::lowest, -kLargest)),
                        .highest = static_cast<T>(min(Formula::highest, kLargest))};
      if constexpr (requires { Formula::setting; }) setting = spec_.settings.list(Formula::setting);
    });
    setting_ = per_output(setting);
    factors_ = per_output(spec_.factors);
    shares_ = per_output(spec_.shares);
  }
  if (spec_.target_cols != expected_cols) throw std::invalid_argument("y has the wrong width");
}

template <class T>
void Objective<T>::apply(LossBlock<T> block) const {
  const bool mean_over_columns = family_ != cross_entropy;
  block.scale = spec_.scale / static_cast<double>(mean_over_columns ? spec_.target_cols : 1);
  switch (family_) {
    case cell:
      return backend_.run(
          CellLoss<T>{block, cell_kind_, setting_.data(), factors_.data(), shares_.data()});
    case cross_entropy:
      return backend_.run(CrossEntropy<T>{block, spec_.labels, label_smoothing_});
    case gaussian:
      return backend_.run(GaussianLoss<T>{block});
    case custom:
      return apply_custom(block);
  }
}

template <class T>
void Objective<T>::apply_custom(const LossBlock<T>& block) const {
  Device& device = backend_.device;
  const Index rows = block.outputs.rows, cols = block.outputs.cols;
  const auto fetch = [&](Matrix<const T> from) {
    std::vector<T> host(from ? from.rows * from.cols : 0);
    if (from) copy_to_host(backend_, from, host.data());
    return host;
  };
  const auto outputs = fetch(block.outputs), targets = fetch(block.targets);
  const auto weights = fetch({block.weights, rows, 1, 1});
  std::vector<T> gradient(outputs.size());
  const double sum = static_cast<double>(rows) *
                     spec_.custom({rows, outputs.data(), targets.data(),
                                   block.weights ? weights.data() : nullptr, gradient.data()});

  // The caller's gradient is that of the mean over these rows, which may be one process's fraction.
  const T fraction = static_cast<T>(rows) / static_cast<T>(block.batch_rows);
  for (T& cell : gradient) cell *= fraction;
  constexpr Index kSize = sizeof(T);
  const StagedDense staged(device, {reinterpret_cast<const char*>(gradient.data()), rows, cols,
                                    cols * kSize, kSize, kElementOf<T>});
  Index ignored = 0;  // the caller has checked the cells
  const Mirror<Index> fault(device, &ignored, 1);
  backend_.run(Gather<T>{staged.array(), {}, block.gradient, {}, fault.data()});
  device.copy(block.sums, &sum, sizeof sum);
}

template class Objective<float>;
template class Objective<double>;

}  // namespace fastmlp
