// Layers without parameters.
#pragma once

#include "model/jet_program.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// A bare activation or dropout, or an end of a residual block. A join adds in what entered the
// block; on the way back, its fork adds in the delta that left the block.
template <class T>
class IdentityLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  explicit IdentityLayer(const LayerSite<T>& site)
      : Layer<T>(site),
        block_input_(site.spec.kind == "join" ? site.partner : nullptr),
        block_output_(site.spec.kind == "fork" ? site.partner : nullptr) {}

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    const Matrix<T> skipped = block_input_ ? pass.value(*block_input_) : Matrix<T>{};
    pass.backend.run(Activate<T>{pass.value(in), pass.value(out), activation, skipped});
  }

  void backward(const Pass<T>& pass) const override { derive(pass, out, in, block_output_); }
  void tangent(const Pass<T>& pass) const override { derive(pass, in, out, block_input_); }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    if (block_output_) {
      program.open_blocks.push_back(x);
      return program.add({JetStep::add, x});  // a copy, whose adjoint joins the skipped one
    }
    if (!block_input_) return x;
    const JetSlot skipped = program.open_blocks.back();
    program.open_blocks.pop_back();
    return program.add({JetStep::add, x, skipped});
  }

 private:
  static void derive(const Pass<T>& pass, const Signal& from, const Signal& to,
                     const Signal* skip) {
    const Matrix<T> skipped = skip ? pass.delta(*skip) : Matrix<T>{};
    pass.backend.run(ApplyActivationGradient<T>{pass.delta(from), pass.delta(to),
                                                pass.activation_gradient(to), skipped});
  }

  const Signal *block_input_, *block_output_;
};

// It needs its own outputs on the way back, so it takes no further activation or dropout.
template <class T>
class SoftmaxLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  using Layer<T>::Layer;

  void forward(const Pass<T>& pass, const Activation<T>&) const override {
    pass.backend.run(Softmax<T>{pass.value(in), pass.value(out)});
  }

  void backward(const Pass<T>& pass) const override {
    pass.backend.run(SoftmaxDerivative<T>{pass.value(out), pass.delta(out), pass.delta(in)});
    pass.apply_activation_gradient(in);
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.run(SoftmaxDerivative<T>{pass.value(out), pass.delta(in), pass.delta(out)});
  }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    const JetSlot shifted = program.add({JetStep::below_max, x});
    const JetSlot powers = program.curve(Curves::index_of<Exponential>, shifted);
    const JetSlot inverse = program.curve(Curves::index_of<Reciprocal>, program.sum(powers));
    return program.add({JetStep::multiply, powers, inverse});
  }
};

}  // namespace fastmlp
