#include "model/network.hpp"

#include <algorithm>
#include <stdexcept>

#include "model/layers/all.hpp"

namespace fastmlp {
namespace {

// For each end of a residual block, the signal just outside the other end.
std::vector<const Signal*> pair_residual_ends(const std::vector<LayerSpec>& specs,
                                              const std::vector<Signal>& signals) {
  std::vector<const Signal*> partners(specs.size());
  std::vector<Index> open;
  for (Index i = 0; i < std::ssize(specs); ++i) {
    if (specs[i].kind == "fork") open.push_back(i);
    if (specs[i].kind != "join") continue;
    partners[i] = &signals[open.at(open.size() - 1)];
    partners[open.back()] = &signals[i + 1];
    open.pop_back();
  }
  return partners;
}

}  // namespace

template <class T>
Network<T>::Network(Backend<T>& its_backend, Index inputs, const std::vector<LayerSpec>& specs,
                    Precision precision)
    : backend(its_backend), starts_dense_(specs.at(0).kind == "dense") {
  backend.require(precision);
  signals_.push_back({.value = {.cols = inputs}, .delta = {}, .derivative = {}, .is_input = true});
  for (const LayerSpec& spec : specs) {
    const Index from = signals_.back().value.cols, to = spec.units ? spec.units : from;
    signals_.push_back({.value = forward_workspace_.add(to),
                        .delta = {},
                        .derivative = {},
                        .activation = Activations::find(spec.activation),
                        .dropout = spec.dropout});
    if (spec.kind == "dense") widest_square_ = std::max(widest_square_, min(from, to));
    const bool plain = spec.kind == "dense" && !signals_.back().has_curve();
    const Index terms = (spec.kind == "dense" ? from : 0) + (plain ? 2 : 24);
    cost_per_row_ += static_cast<double>(terms * signals_.back().value.stride);
  }

  const auto partners = pair_residual_ends(specs, signals_);
  for (Index i = 0; i < std::ssize(specs); ++i) {
    layers_.push_back(
        make_layer<T>({specs[i], i, signals_[i], signals_[i + 1], partners[i], backend.device,
                       precision, parameter_layout_, forward_workspace_}));
  }

  derivative_workspace_ = forward_workspace_;
  for (Signal& signal : std::span(signals_).subspan(1)) {
    signal.delta = derivative_workspace_.add(signal.value.cols);
    if (signal.may_store_derivative())
      signal.derivative = derivative_workspace_.add(signal.value.cols);
  }
  parameters_ = Buffer<T>(backend.device, parameter_layout_.size());
  backend.device.finish();  // since another thread may be the first to use it
}

template <class T>
void Network<T>::pack(std::span<const Quantisation> grids) {
  if (std::ssize(grids) != depth()) throw std::invalid_argument("one entry per layer");
  for (Index i = 0; i < depth(); ++i) layers_[i]->pack(backend, parameters(), grids[i]);
}

template <class T>
bool Network<T>::couples_rows() const {
  return std::any_of(layers_.begin(), layers_.end(), [](auto& l) { return l->couples_rows(); });
}

template <class T>
double Network<T>::cost_per_row(const InputArray<T>& input) const {
  if (!input.is_sparse()) return cost_per_row_ + 8 * static_cast<double>(inputs());
  const double terms = 6 * SparseRows<T>{input.sparse, {}}.entries_per_row();
  return cost_per_row_ +
         (terms - static_cast<double>(inputs())) * static_cast<double>(after(1).value.stride);
}

template <class T>
void Network<T>::forward(const Pass<T>& pass, Range layers) const {
  for (Index i = layers.begin; i < layers.end; ++i) {
    layer(i).forward(pass, pass.activation(after(i + 1), i));
    if (pass.between_layers) pass.between_layers->beat();
  }
}

template <class T>
void Network<T>::backward(const Pass<T>& pass, Range layers) const {
  pass.apply_activation_gradient(after(layers.end));
  for (Index i = layers.end - 1; i >= layers.begin; --i) {
    layer(i).backward(pass);
    if (pass.between_layers) pass.between_layers->beat();
  }
}

template <class T>
void Network<T>::track_statistics(const Pass<T>& pass, Range layers) const {
  for (Index i = layers.begin; i < layers.end; ++i) layer(i).track_statistics(pass);
}

template <class T>
void Network<T>::tangent(const Pass<T>& pass) const {
  for (const auto& layer : layers_) layer->tangent(pass);
}

template <class T>
JetProgram Network<T>::jet_program(std::vector<double> rates) const {
  if (!backend.jet_kernels()) throw std::invalid_argument("this device has no kernels for jets");
  JetProgram program(inputs(), input_domain().levels, flat_size(), std::move(rates));
  for (const auto& layer : layers_) {
    const JetSlot z = layer->add_jet_steps(program, program.output);
    program.output = program.curve(layer->out.activation, z);
  }
  return program;
}

template class Network<float>;
template class Network<double>;

}  // namespace fastmlp
