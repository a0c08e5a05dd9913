#pragma once

#include <memory>
#include <vector>

#include "backend/memory.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// The layers and their parameters, which start at zero. Many threads may run passes at once.
template <class T>
class Network {
 public:
  Network(Backend<T>& backend, Index inputs, const std::vector<LayerSpec>& specs,
          Precision precision = Precision::full);

  // For a network that will only predict, once its parameters are final and before it is shared.
  // `grids` has an entry for each layer, which only those at int8 read.
  void pack(std::span<const Quantisation> grids);

  Index inputs() const { return signals_.front().value.cols; }
  Index outputs() const { return signals_.back().value.cols; }
  Index depth() const { return std::ssize(layers_); }
  const Layer<T>& layer(Index i) const { return *layers_[i]; }
  const Signal& input() const { return signals_.front(); }
  // What leaves the first `depth` layers.
  const Signal& after(Index depth) const { return signals_[depth]; }

  T* parameters() const { return parameters_.data(); }
  Index flat_size() const { return parameters_.size(); }
  const std::vector<Tensor>& tensors() const { return parameter_layout_.tensors(); }

  // Without the input, which callers add because it may be sparse.
  const WorkspaceLayout<T>& workspace(bool derivatives) const {
    return derivatives ? derivative_workspace_ : forward_workspace_;
  }

  Domain<T> input_domain() const { return layers_.front()->input_domain(); }
  bool starts_dense() const { return starts_dense_; }
  // Whether the first layer is so small that a padded copy of the input costs more than it saves.
  bool is_cheaper_than_copying() const { return min(inputs(), after(1).value.cols) <= kLine<T>; }
  bool couples_rows() const;
  bool uses_library(Index rows) const {
    return min(rows, widest_square_) >= backend.tuning.library_from;
  }

  // Multiply-adds for one row's way forward.
  double cost_per_row(const InputArray<T>& input) const;

  void forward(const Pass<T>& pass, Range layers) const;
  // From the derivative by what leaves `layers`, to the delta of what enters them.
  void backward(const Pass<T>& pass, Range layers) const;
  // Moves running statistics towards those of the batch that went through `layers`.
  void track_statistics(const Pass<T>& pass, Range layers) const;
  // From the input's tangent to the output's.
  void tangent(const Pass<T>& pass) const;

  // `rates` has each layer's factor on the learning rate, or is empty if none is to learn.
  JetProgram jet_program(std::vector<double> rates) const;

  Backend<T>& backend;

 private:
  std::vector<Signal> signals_;
  std::vector<std::unique_ptr<Layer<T>>> layers_;
  ParameterLayout<T> parameter_layout_;
  WorkspaceLayout<T> forward_workspace_, derivative_workspace_;
  Buffer<T> parameters_;

  bool starts_dense_;
  double cost_per_row_ = 0;
  Index widest_square_ = 0;  // the largest shorter side of a weight matrix
};

}  // namespace fastmlp
