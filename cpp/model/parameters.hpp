// Parameters, gradients and moments are flat buffers with one layout, which is described here.
#pragma once

#include <string>
#include <vector>

#include "base/view.hpp"

namespace fastmlp {

struct Tensor {
  // Only weights are penalised. The gradient of a coupled tensor depends on the tensor itself, so
  // all of it is computed before any of it is updated. Constants are in the caller's units.
  enum Role { weight, offset, coupled, statistic, constant };

  Index layer;
  std::string name;
  Role role;
  Index start, rows, cols, stride;

  bool learns() const { return role != statistic && role != constant; }

  template <class T>
  Matrix<T> in(T* flat) const {
    return {flat + start, rows, cols, stride};
  }
};

template <class T>
class ParameterLayout {
 public:
  Tensor add(Index layer, std::string name, Tensor::Role role, Index rows, Index cols,
             bool padded = true) {
    const Index stride = padded ? padded_stride<T>(cols) : cols;
    tensors_.push_back({layer, std::move(name), role, size_, rows, cols, stride});
    size_ += round_up(rows * stride, kLine<T>);
    return tensors_.back();
  }

  const std::vector<Tensor>& tensors() const { return tensors_; }

  // With a spare line at the end, for vector loads that start inside the last tensor.
  Index size() const { return size_ + kLine<T>; }

 private:
  std::vector<Tensor> tensors_;
  Index size_ = 0;
};

}  // namespace fastmlp
