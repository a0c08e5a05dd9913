#pragma once

#include <map>
#include <memory>

#include "model/layers/columns.hpp"
#include "model/layers/dense.hpp"
#include "model/layers/embedding.hpp"
#include "model/layers/norms.hpp"
#include "model/layers/standardize.hpp"
#include "model/layers/weightless.hpp"

namespace fastmlp {

template <template <class> class Kind, class T>
std::unique_ptr<Layer<T>> construct(const LayerSite<T>& site) {
  return std::make_unique<Kind<T>>(site);
}

template <class T>
std::unique_ptr<Layer<T>> make_layer(const LayerSite<T>& site) {
  static const std::map<std::string, std::unique_ptr<Layer<T>> (*)(const LayerSite<T>&)> kinds = {
      {"dense", construct<DenseLayer, T>},
      {"layer_norm", construct<LayerNormLayer, T>},
      {"batch_norm", construct<BatchNormLayer, T>},
      {"embedding", construct<EmbeddingLayer, T>},
      {"column_curves", construct<ColumnsLayer, T>},
      {"standardize", construct<StandardizeLayer, T>},
      {"unstandardize", construct<StandardizeLayer, T>},
      {"softmax", construct<SoftmaxLayer, T>},
      {"identity", construct<IdentityLayer, T>},
      {"fork", construct<IdentityLayer, T>},  // the two ends of a residual block
      {"join", construct<IdentityLayer, T>},
  };
  return kinds.at(site.spec.kind)(site);
}

}  // namespace fastmlp
