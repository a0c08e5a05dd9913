#pragma once

#include "model/staging.hpp"

namespace fastmlp {

// Inputs and targets within reach of a device. They are staged once, however many networks train on
// however many subsets of their rows.
template <class T>
struct Dataset {
  Dataset(Device& its_device, const InputArray<T>& x, const DenseArray& y)
      : device(its_device), inputs(device, x), targets(device, y) {
    if (y.rows != x.rows()) throw std::invalid_argument("X and y have different lengths");
  }

  Index rows() const { return inputs.array().rows(); }

  Device& device;
  const StagedInput<T> inputs;
  const StagedDense targets;
};

}  // namespace fastmlp
