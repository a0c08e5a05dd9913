// Everything that is computed from a network and inputs alone.
#pragma once

#include <span>

#include "base/heartbeat.hpp"
#include "model/network.hpp"

namespace fastmlp {

// Asks for what leaves the first `depth` layers, before or after the last one's activation.
template <class T>
struct Tap {
  Index depth;
  bool activated;
  OutputArray<T> out;
};

template <class T>
struct Inference {
  const Network<T>& network;
  const InputArray<T>& input;
  Heartbeat& heartbeat;

  void predict(const Tap<T>& tap) const;
  // `taps` are in the order in which their values are computed.
  void trace(std::span<const Tap<T>> taps) const;

  // Each row of `out` is a row-major matrix of outputs by inputs.
  void jacobian(const OutputArray<T>& out) const;
  // Row by row, vectorᵀ · Jacobian if `backward`, and otherwise Jacobian · vector.
  void jacobian_product(const DenseArray& vectors, bool backward, const OutputArray<T>& out) const;
};

}  // namespace fastmlp
