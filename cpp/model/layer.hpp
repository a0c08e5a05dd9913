#pragma once

#include <memory>

#include "backend/jets.hpp"
#include "model/layer_spec.hpp"
#include "model/parameters.hpp"
#include "model/workspace.hpp"

namespace fastmlp {

class JetProgram;

// Rows of one tensor's gradient, to be summed over the rows of a pass.
template <class T>
struct GradientRequest {
  const Tensor& tensor;
  Range rows;
  T* flat;
  bool accumulate, is_last;  // whether passes of this batch came before, and whether none follows
  const T* ones;             // one for each row of the pass

  Matrix<T> part() const { return tensor.in(flat).row_range(rows); }
  RowSum<T> over(Index pass_rows) const { return {{0, pass_rows}, part(), accumulate}; }

  // The gradient of something that is added to every row.
  void sum_rows(Backend<T>& backend, Matrix<const T> delta) const {
    backend.gemm({.a = {ones, delta.rows, 1, 1},
                  .b = delta,
                  .c = part(),
                  .transposed = Gemm<T>::left,
                  .accumulate = accumulate});
  }
};

// What a layer is built from, and where it reserves its parameters and scratch.
template <class T>
struct LayerSite {
  const LayerSpec& spec;
  Index index;
  const Signal &in, &out;
  const Signal* partner;  // a join's is the input of its fork; a fork's, the output of its join
  Device& device;
  Precision precision;
  ParameterLayout<T>& parameters;
  WorkspaceLayout<T>& workspace;
};

template <class T>
class Layer {
 public:
  explicit Layer(const LayerSite<T>& site) : in(site.in), out(site.out) {}
  virtual ~Layer() = default;

  // value(out) from value(in), ending with `activation`.
  virtual void forward(const Pass<T>& pass, const Activation<T>& activation) const = 0;
  // The same into a caller's array, for a last layer.
  virtual void forward_to(const Pass<T>& pass, const Activation<T>& activation,
                          const OutputArray<T>& target) const {
    forward(pass, activation);
    pass.backend.run(Scatter<T>{pass.value(out), target});
  }
  // delta(in) from delta(out), through the activation gradient of `in`.
  virtual void backward(const Pass<T>& pass) const = 0;
  // delta(out) from delta(in), through the activation gradient of `out`.
  virtual void tangent(const Pass<T>& pass) const = 0;
  virtual void gradient(const Pass<T>&, const GradientRequest<T>&) const {}

  // Adds its own arithmetic, as it is in inference, and returns the slot of the result.
  virtual JetSlot add_jet_steps(JetProgram&, JetSlot /*x*/) const {
    throw std::invalid_argument("this layer's inputs have no derivative");
  }

  // Rounds the weights once and for all, before any pass. They must not change afterwards.
  virtual void pack(const Backend<T>&, const T* /*parameters*/, const Quantisation&) {}
  virtual bool is_packed() const { return false; }

  // Called once a training batch is sure to be learned from.
  virtual void track_statistics(const Pass<T>&) const {}
  // The values that a first layer can take.
  virtual Domain<T> input_domain() const { return {}; }
  // True if, in training, a row's result depends on the other rows of the batch.
  virtual bool couples_rows() const { return false; }

  const Signal &in, &out;
};

}  // namespace fastmlp
