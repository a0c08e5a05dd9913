#pragma once

#include <stdexcept>

#include "model/layer.hpp"

namespace fastmlp {

template <class T>
class DenseLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  explicit DenseLayer(const LayerSite<T>& site)
      : Layer<T>(site),
        weight_(site.parameters.add(site.index, "weight", Tensor::weight, in.value.cols,
                                    out.value.cols)),
        bias_(site.parameters.add(site.index, "bias", Tensor::offset, 1, out.value.cols)),
        precision_(min(weight_.rows, weight_.cols) >= kLeastRoundedSide ? site.precision
                                                                        : Precision::full) {}

  void pack(const Backend<T>& backend, const T* parameters, const Quantisation& grids) override {
    if (precision_ == Precision::int8 && !grids.scales) {
      throw std::invalid_argument("an int8 layer needs its grids");
    }
    packed_ = backend.pack(weight_.in(parameters), bias_.in(parameters).data, precision_, grids);
  }

  bool is_packed() const override { return packed_ != nullptr; }

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    const T* bias = bias_.in(pass.parameters).data;
    if (pass.is_sparse(in)) {
      pass.backend.run(
          SparseProduct<T>{pass.sparse_rows(), weight_.in(pass.parameters), bias, pass.value(out)});
      return pass.activate(out, activation);
    }
    pass.backend.gemm({.a = pass.value(in),
                       .b = weight_.in(pass.parameters),
                       .c = pass.value(out),
                       .bias = bias,
                       .activation = activation,
                       .batch_rows = pass.batch_rows,
                       .precision = packed_ ? precision_ : unpacked_precision(),
                       .packed = packed_.get()});
  }

  void backward(const Pass<T>& pass) const override {
    pass.backend.gemm({.a = pass.delta(out),
                       .b = weight_.in(pass.parameters),
                       .c = pass.delta(in),
                       .transposed = Gemm<T>::right,
                       .activation_gradient = pass.activation_gradient(in),
                       .batch_rows = pass.batch_rows,
                       .precision = unpacked_precision()});
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.gemm({.a = pass.delta(in),
                       .b = weight_.in(pass.parameters),
                       .c = pass.delta(out),
                       .activation_gradient = pass.activation_gradient(out),
                       .batch_rows = pass.batch_rows,
                       .precision = unpacked_precision()});
  }

  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    if (request.tensor.start == bias_.start) return request.sum_rows(pass.backend, pass.delta(out));
    if (pass.is_sparse(in)) {
      request.clear_unless_accumulating(pass.backend);
      return pass.backend.run(
          SparseGradient<T>{pass.sparse_rows(), pass.delta(out), request.rows, request.whole()});
    }
    pass.backend.gemm({.a = pass.value(in).col_range(request.rows),
                       .b = pass.delta(out),
                       .c = request.part(),
                       .transposed = Gemm<T>::left,
                       .accumulate = request.accumulate,
                       .batch_rows = request.rows.size(),
                       .precision = unpacked_precision()});
  }

 private:
  Precision unpacked_precision() const {
    return precision_ == Precision::int8 ? Precision::full : precision_;
  }

  Tensor weight_, bias_;
  Precision precision_;
  std::shared_ptr<const PackedFactor> packed_;
};

}  // namespace fastmlp
