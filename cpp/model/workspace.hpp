// Layers are immutable. Whatever a pass over a block of rows computes lives in scratch memory.
#pragma once

#include "backend/backend.hpp"
#include "base/heartbeat.hpp"

namespace fastmlp {

// A matrix's place in a workspace of any number of rows.
struct Slot {
  Index cells_before = 0, slots_before = 0;
  Index cols = 0, stride = 0;
};

template <class T>
class WorkspaceLayout {
 public:
  Slot add(Index cols) {
    const Slot slot{cells_per_row_, slots_++, cols, padded_stride<T>(cols)};
    cells_per_row_ += slot.stride;
    return slot;
  }

  Index cells_per_row() const { return cells_per_row_; }

  // A spare line follows each slot, which staggers them in the cache and lets loads overrun.
  Index bytes(Index capacity) const {
    return (cells_per_row_ * capacity + slots_ * kLine<T>)*Index{sizeof(T)};
  }

 private:
  Index cells_per_row_ = 0, slots_ = 0;
};

// What flows from one layer to the next.
struct Signal {
  Slot value;
  Slot delta;  // backward, the derivative by the pre-activation; forward, the value's tangent
  Slot derivative;
  int activation = kLinear;
  double dropout = 0;
  bool is_input = false;

  // ReLU's derivative can be read off its value.
  bool has_curve() const { return activation != kLinear && activation != kRelu; }
  bool may_store_derivative() const { return has_curve() || dropout > 0; }
};

// One block of rows on its way through the layers.
template <class T>
struct Pass {
  Backend<T>& backend;
  T* parameters;

  T* workspace;
  Index capacity;              // the workspace's rows; a multiple of kRowAlignment
  Range rows;                  // this block's, within the workspace
  Matrix<T> input = {};        // for all of the workspace's rows
  Matrix<T> spare_input = {};  // room for a copy, if `input` is the caller's unchecked array
  Slot input_delta = {};
  SparseRows<T> sparse = {};  // stands in for `input` if its array is set

  bool derivatives = false;
  const StepState* training = nullptr;  // set for dropout and batch statistics

  const double* rates = nullptr;  // in training, each layer's factor on the rate; 0 if frozen
  Index batch_rows = 0;
  Index first_row = 0;                  // of the workspace, within the batch
  Heartbeat* between_layers = nullptr;  // for a block that is too long to wait for

  Matrix<T> view(const Slot& slot) const {
    T* base = workspace + slot.cells_before * capacity + slot.slots_before * kLine<T>;
    return {base + rows.begin * slot.stride, rows.size(), slot.cols, slot.stride};
  }
  Matrix<T> value(const Signal& s) const {
    return s.is_input ? input.row_range(rows) : view(s.value);
  }
  Matrix<T> delta(const Signal& s) const { return view(s.is_input ? input_delta : s.delta); }

  SparseRows<T> sparse_rows() const { return {sparse.array, sparse.selection.skip(rows.begin)}; }
  bool is_sparse(const Signal& s) const { return s.is_input && sparse.array.starts; }

  Activation<T> activation(const Signal& s, Index layer) const {
    Activation<T> result{s.activation};
    if (derivatives && stores_derivative(s)) result.derivative = view(s.derivative);
    if (drops(s)) result.dropout = {s.dropout, training, layer, first_row + rows.begin};
    return result;
  }

  ActivationGradient<T> activation_gradient(const Signal& s) const {
    if (stores_derivative(s)) return {view(s.derivative)};
    return s.activation == kRelu ? ActivationGradient<T>{value(s), true} : ActivationGradient<T>{};
  }

  // Takes the signal's delta through its activation, in place.
  void apply_activation_gradient(const Signal& s) const {
    if (const ActivationGradient<T> g = activation_gradient(s); g.values)
      backend.run(ApplyActivationGradient<T>{delta(s), delta(s), g});
  }

  void activate(const Signal& s, const Activation<T>& activation) const {
    if (!activation.is_identity()) backend.run(Activate<T>{value(s), value(s), activation});
  }

 private:
  bool drops(const Signal& s) const { return training && s.dropout > 0; }
  bool stores_derivative(const Signal& s) const { return drops(s) || s.has_curve(); }
};

}  // namespace fastmlp
