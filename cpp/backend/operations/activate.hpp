// Operations that apply an activation on the way forward, and its derivative on the way back.
#pragma once

#include "backend/operations/lanes.hpp"
#include "backend/operations/step_state.hpp"
#include "formulas/activations.hpp"
#include "formulas/random.hpp"

namespace fastmlp {

struct Dropout {
  double rate = 0;
  const StepState* state = nullptr;
  Index layer = 0;
  Index first_row = 0;  // within the batch
};

// What follows a layer's own arithmetic. Dropout is folded into both the value and the derivative,
// so it needs no backward pass.
template <class T>
struct Activation {
  int kind = kLinear;
  Matrix<T> derivative = {};  // written if set
  Dropout dropout = {};

  bool is_identity() const { return kind == kLinear && !derivative && dropout.rate == 0; }
};

// The factor that takes a derivative back through an activation; none if `values` is unset.
template <class T>
struct ActivationGradient {
  Matrix<const T> values = {};
  bool from_relu = false;  // `values` are ReLU's outputs, whose sign tells the derivative

  template <class V>
  FASTMLP_INLINE V apply(V gradient, V value) const {
    return from_relu ? select(value > V(0), gradient, V(0)) : gradient * value;
  }
};

// out = activation(in + addend + bias)
template <class T>
struct Activate {
  Matrix<const T> in;
  Matrix<T> out;
  Activation<T> activation;
  Matrix<const T> addend = {};
  const T* bias = nullptr;

  Work work() const { return work_by_rows(out, 20); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const bool adds = addend || bias;
    if (adds) Activate(*this).add(lanes, rows);
    if (!adds || activation.kind != kLinear || activation.derivative) {
      Activations::visit(activation.kind, [&](auto formula) {
        lanes.apart([=, z = adds ? Matrix<const T>(out) : in, value = out,
                     derivative = activation.derivative] {
          apply(lanes, rows, formula, z, value, derivative);
        });
      });
    }
    if (activation.dropout.rate > 0) Activate(*this).drop(lanes, rows);
  }

 private:
  template <class L>
  FASTMLP_INLINE void add(L lanes, Range rows) const {
    lanes.over(rows, out.cols, [&](auto at) {
      auto sum = at.load(in);
      if (addend) sum += at.load(addend);
      at.store(out, bias ? sum + at.per_column(bias) : sum);
    });
  }

  template <class L, class Formula>
  static FASTMLP_INLINE void apply(L lanes, Range rows, Formula formula, Matrix<const T> z,
                                   Matrix<T> value, Matrix<T> derivative) {
    if (!derivative) {
      return lanes.over(rows, z.cols, [=](auto at) {
        at.store(value, formula.at(at.keep(at.load(z), 0)).value);
      });
    }
    lanes.over(rows, z.cols, [=](auto at) {
      const auto result = formula.at(at.keep(at.load(z), 0));
      at.store(value, result.value);
      at.store(derivative, result.derivative);
    });
  }

  template <class L>
  FASTMLP_INLINE void drop(L lanes, Range rows) const {
    const Dropout& dropout = activation.dropout;
    const std::uint64_t layer_key = derive_key(dropout.state->seed, 1 + dropout.layer);
    const std::uint64_t key = derive_key(layer_key, dropout.state->step);
    const auto threshold = static_cast<std::uint32_t>(dropout.rate * 0x1p32);
    const auto first_row = static_cast<std::uint32_t>(dropout.first_row);
    const auto boost = static_cast<T>(1 / (1 - dropout.rate));
    lanes.over(rows, out.cols, [&](auto at) {
      const auto mask = at.generate([&](std::uint32_t row, std::uint32_t col) {
        return cell_bits(key, first_row + row, col) >= threshold ? boost : T(0);
      });
      at.store(out, at.load(out) * mask);
      if (activation.derivative)
        at.store(activation.derivative, at.load(activation.derivative) * mask);
    });
  }
};

// out = activation gradient(in + addend)
template <class T>
struct ApplyActivationGradient {
  Matrix<const T> in;
  Matrix<T> out;
  ActivationGradient<T> activation_gradient;
  Matrix<const T> addend = {};

  Work work() const { return work_by_rows(out, 6); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const ApplyActivationGradient self = *this;
    lanes.over(rows, self.out.cols, [&](auto at) {
      auto sum = at.load(self.in);
      if (self.addend) sum += at.load(self.addend);
      at.store(self.out,
               self.activation_gradient.values
                   ? self.activation_gradient.apply(sum, at.load(self.activation_gradient.values))
                   : sum);
    });
  }
};

// Sets every row to the unit vector along `column`: the seed of one row or column of a Jacobian.
template <class T>
struct UnitRows {
  Matrix<T> out;
  Index column;

  Work work() const { return work_by_rows(out, 4); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const auto hot = static_cast<std::uint32_t>(column);
    lanes.over(rows, out.cols, [&](auto at) {
      at.store(out, at.generate([&](std::uint32_t, std::uint32_t c) { return T(c == hot); }));
    });
  }
};

}  // namespace fastmlp
