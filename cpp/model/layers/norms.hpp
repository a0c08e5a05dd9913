#pragma once

#include "model/layer.hpp"

namespace fastmlp {

// What layer norm and batch norm share: a learned scale and shift after standardising.
template <class T>
class NormLayer : public Layer<T> {
 public:
  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    const Matrix<T> delta = pass.delta(this->out);
    if (request.tensor.start == shift_.start) return request.sum_rows(pass.backend, delta);
    pass.backend.run(
        NormScaleGradient<T>{delta, pass.view(standard_), request.part().data, request.accumulate});
  }

 protected:
  NormLayer(const LayerSite<T>& site, Index spreads_per_row)
      : Layer<T>(site),
        epsilon_(static_cast<T>(site.spec.epsilon)),
        scale_(add_vector(site, "scale", Tensor::offset)),
        shift_(add_vector(site, "shift", Tensor::offset)),
        standard_(site.workspace.add(site.out.value.cols)),
        spread_(site.workspace.add(spreads_per_row)) {}

  static Tensor add_vector(const LayerSite<T>& site, const char* name, Tensor::Role role) {
    return site.parameters.add(site.index, name, role, 1, site.out.value.cols);
  }

  Normalised<T> normalised(const Pass<T>& pass) const {
    return {pass.view(standard_), pass.view(spread_).data, scale_.in(pass.parameters).data};
  }

  T epsilon_;
  Tensor scale_, shift_;
  Slot standard_, spread_;
};

template <class T>
class LayerNormLayer final : public NormLayer<T> {
  using Layer<T>::in, Layer<T>::out, NormLayer<T>::normalised;

 public:
  explicit LayerNormLayer(const LayerSite<T>& site) : NormLayer<T>(site, 1) {}

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    pass.backend.run(LayerNorm<T>{pass.value(in), normalised(pass),
                                  this->shift_.in(pass.parameters).data, this->epsilon_,
                                  pass.value(out)});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override {
    pass.backend.run(
        LayerNormDerivative<T>{pass.delta(out), normalised(pass), true, pass.delta(in)});
    pass.apply_gate(in);
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.run(
        LayerNormDerivative<T>{pass.delta(in), normalised(pass), false, pass.delta(out)});
    pass.apply_gate(out);
  }
};

template <class T>
class BatchNormLayer final : public NormLayer<T> {
  using Layer<T>::in, Layer<T>::out, NormLayer<T>::normalised;

 public:
  explicit BatchNormLayer(const LayerSite<T>& site)
      : NormLayer<T>(site, site.out.value.cols),
        index_(site.index),
        momentum_(static_cast<T>(site.spec.momentum)),
        mean_(this->add_vector(site, "mean", Tensor::statistic)),
        variance_(this->add_vector(site, "variance", Tensor::statistic)) {}

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    pass.backend.run(BatchNorm<T>{
        pass.value(in), normalised(pass), this->shift_.in(pass.parameters).data, this->epsilon_,
        mean_.in(pass.parameters).data, variance_.in(pass.parameters).data, uses_batch(pass),
        pass.updates_statistics ? momentum_ : 0, pass.value(out)});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override { derive(pass, out, in); }
  void tangent(const Pass<T>& pass) const override { derive(pass, in, out); }

  bool couples_rows() const override { return true; }

 private:
  // One row has no spread, and a frozen layer keeps what it has learned.
  bool uses_batch(const Pass<T>& pass) const {
    return pass.training && pass.rows.size() > 1 && pass.rates[index_] != 0;
  }

  void derive(const Pass<T>& pass, const Signal& from, const Signal& to) const {
    pass.backend.run(BatchNormDerivative<T>{pass.delta(from), normalised(pass), uses_batch(pass),
                                            pass.delta(to)});
    pass.apply_gate(to);
  }

  Index index_;
  T momentum_;
  Tensor mean_, variance_;
};

}  // namespace fastmlp
