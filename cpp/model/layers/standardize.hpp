#pragma once

#include "model/jet_program.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// Takes columns from the caller's units to a mean of 0 and a deviation of 1, or back.
template <class T>
class StandardizeLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  explicit StandardizeLayer(const LayerSite<T>& site)
      : Layer<T>(site),
        inverse_(site.spec.kind == "unstandardize"),
        mean_(site.parameters.add(site.index, "mean", Tensor::constant, 1, out.value.cols)),
        scale_(site.parameters.add(site.index, "scale", Tensor::constant, 1, out.value.cols)) {
    site.parameters.add(site.index, "learned", Tensor::constant, 1, 1);
  }

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    pass.backend.run(Rescale<T>{pass.value(in), mean_.in(pass.parameters).data,
                                scale_.in(pass.parameters).data, inverse_, pass.value(out)});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override { derive(pass, out, in); }
  void tangent(const Pass<T>& pass) const override { derive(pass, in, out); }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    return program.add({.kind = inverse_ ? JetStep::affine : JetStep::standardize,
                        .in = x,
                        .factor = program.use(scale_),
                        .offset = program.use(mean_)});
  }

 private:
  void derive(const Pass<T>& pass, const Signal& from, const Signal& to) const {
    pass.backend.run(Rescale<T>{pass.delta(from), nullptr, scale_.in(pass.parameters).data,
                                inverse_, pass.delta(to)});
    pass.apply_activation_gradient(to);
  }

  bool inverse_;
  Tensor mean_, scale_;
};

}  // namespace fastmlp
