#pragma once

#include "base/heartbeat.hpp"
#include "model/network.hpp"

namespace fastmlp {

// `out` is on the host, and has a matrix of inputs by inputs for each row and each output.
template <class T>
void hessian(const Network<T>& network, const DenseArray& input, T* out, Heartbeat& heartbeat);

}  // namespace fastmlp
