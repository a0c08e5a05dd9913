#include "model/network.hpp"

#include <algorithm>
#include <stdexcept>

#include "model/layers/columns.hpp"
#include "model/layers/dense.hpp"
#include "model/layers/embedding.hpp"
#include "model/layers/norms.hpp"
#include "model/layers/weightless.hpp"

namespace fastmlp {
namespace {

template <class T>
Index outputs_of(const LayerSpec& spec, Index inputs) {
  if (spec.kind == "dense") return spec.units;
  if (spec.kind == "columns") return std::ssize(spec.column_sizes) * spec.embedding_width;
  return spec.kind == "embedding" ? EmbeddingLayer<T>::outputs(spec) : inputs;
}

template <class T>
std::unique_ptr<Layer<T>> make_layer(const LayerSite<T>& site) {
  const std::string& kind = site.spec.kind;
  if (kind == "dense") return std::make_unique<DenseLayer<T>>(site);
  if (kind == "layer_norm") return std::make_unique<LayerNormLayer<T>>(site);
  if (kind == "batch_norm") return std::make_unique<BatchNormLayer<T>>(site);
  if (kind == "embedding") return std::make_unique<EmbeddingLayer<T>>(site);
  if (kind == "columns") return std::make_unique<ColumnsLayer<T>>(site);
  if (kind == "softmax") return std::make_unique<SoftmaxLayer<T>>(site);
  if (kind == "identity" || kind == "fork" || kind == "join") {
    return std::make_unique<IdentityLayer<T>>(site);
  }
  throw std::invalid_argument("unknown kind of layer '" + kind + "'");
}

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
Network<T>::Network(Backend<T>& its_backend, Index inputs, const std::vector<LayerSpec>& specs)
    : backend(its_backend), starts_dense_(specs.at(0).kind == "dense") {
  signals_.push_back({.value = {.cols = inputs}, .delta = {}, .slope = {}, .is_input = true});
  for (const LayerSpec& spec : specs) {
    const Index from = signals_.back().value.cols, to = outputs_of<T>(spec, from);
    signals_.push_back({.value = forward_workspace_.add(to),
                        .delta = {},
                        .slope = {},
                        .activation = Activations::find(spec.activation),
                        .dropout = spec.dropout});
    if (spec.kind == "dense") widest_square_ = std::max(widest_square_, at_most(from, to));
    const bool plain = spec.kind == "dense" && !signals_.back().has_curve();
    const Index terms = (spec.kind == "dense" ? from : 0) + (plain ? 2 : 24);
    cost_per_row_ += static_cast<double>(terms * signals_.back().value.stride);
  }

  const auto partners = pair_residual_ends(specs, signals_);
  for (Index i = 0; i < std::ssize(specs); ++i) {
    layers_.push_back(make_layer<T>({specs[i], i, signals_[i], signals_[i + 1], partners[i],
                                     backend.device, parameter_layout_, forward_workspace_}));
  }

  derivative_workspace_ = forward_workspace_;
  for (Signal& signal : std::span(signals_).subspan(1)) {
    signal.delta = derivative_workspace_.add(signal.value.cols);
    if (signal.may_store_slope()) signal.slope = derivative_workspace_.add(signal.value.cols);
  }
  parameters_ = Buffer<T>(backend.device, parameter_layout_.size(), Device::host_too);
  input_levels_ = Buffer<Index>::from(backend.device, specs[0].levels);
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
  pass.apply_gate(after(layers.end));
  for (Index i = layers.end - 1; i >= layers.begin; --i) {
    layer(i).backward(pass);
    if (pass.between_layers) pass.between_layers->beat();
  }
}

template <class T>
void Network<T>::tangent(const Pass<T>& pass) const {
  for (const auto& layer : layers_) layer->tangent(pass);
}

template class Network<float>;
template class Network<double>;

}  // namespace fastmlp
