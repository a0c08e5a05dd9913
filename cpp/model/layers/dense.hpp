#pragma once

#include <stdexcept>

#include "model/jet_program.hpp"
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
        bias_(site.parameters.add(site.index, "bias", bias_role(site.spec), 1, out.value.cols)),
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
    if (pass.is_sparse(in)) {
      const T* bias = bias_.in(pass.parameters).data;
      pass.backend.run(
          SparseProduct<T>{pass.sparse_rows(), weight_.in(pass.parameters), bias, pass.value(out)});
      return pass.activate(out, activation);
    }
    pass.backend.gemm(product(pass, activation));
  }

  // With few inputs and many units, a copy would take longer than the product. So the product
  // writes the target itself, but for the last columns, since its vectors would pass a row's end.
  void forward_to(const Pass<T>& pass, const Activation<T>& activation,
                  const OutputArray<T>& target) const override {
    const Tuning& tuning = pass.backend.tuning;
    const Index units = weight_.cols;
    if (units < tuning.direct_output_least_units ||
        weight_.rows >= min(tuning.direct_output_inputs_below, tuning.library_from) ||
        target.col_stride != 1 || pass.is_sparse(in)) {
      return Layer<T>::forward_to(pass, activation, target);
    }
    const Range rows{0, pass.rows.size()};
    const Index direct = (units - 2) / kLine<T> * kLine<T>;  // a single column has another layout
    Gemm<T> head = part_of(product(pass, activation), rows, {0, direct});
    head.c = {target.data, rows.end, direct, target.row_stride};
    pass.backend.gemm(head);
    const Gemm<T> tail = part_of(product(pass, activation), rows, {direct, units});
    pass.backend.gemm(tail);
    pass.backend.run(Scatter<T>{tail.c, {target.data + direct, target.row_stride}});
  }

  void backward(const Pass<T>& pass) const override {
    pass.backend.gemm({.a = pass.delta(out),
                       .b = weight_.in(pass.parameters),
                       .c = pass.delta(in),
                       .transposed = Gemm<T>::right,
                       .precision = unpacked_precision(),
                       .activation_gradient = pass.activation_gradient(in),
                       .batch_rows = pass.batch_rows});
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.gemm({.a = pass.delta(in),
                       .b = weight_.in(pass.parameters),
                       .c = pass.delta(out),
                       .precision = unpacked_precision(),
                       .activation_gradient = pass.activation_gradient(out),
                       .batch_rows = pass.batch_rows});
  }

  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    if (request.tensor.start == bias_.start) return request.sum_rows(pass.backend, pass.delta(out));
    if (pass.is_sparse(in)) {
      return pass.backend.run(SparseGradient<T>{pass.sparse_rows(), pass.delta(out), request.rows,
                                                request.over(pass.rows.size())});
    }
    pass.backend.gemm({.a = pass.value(in).col_range(request.rows),
                       .b = pass.delta(out),
                       .c = request.part(),
                       .transposed = Gemm<T>::left,
                       .accumulate = request.accumulate,
                       .precision = unpacked_precision(),
                       .batch_rows = request.rows.size()});
  }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    return program.add({.kind = JetStep::dense,
                        .in = x,
                        .out = program.new_slot(weight_.cols),
                        .factor = program.use(weight_),
                        .offset = program.use(bias_)});
  }

 private:
  static Tensor::Role bias_role(const LayerSpec& spec) {
    return spec.settings.values.contains("fixed_bias") ? Tensor::statistic : Tensor::offset;
  }

  Gemm<T> product(const Pass<T>& pass, const Activation<T>& activation) const {
    return {.a = pass.value(in),
            .b = weight_.in(pass.parameters),
            .c = pass.value(out),
            .precision = packed_ ? precision_ : unpacked_precision(),
            .bias = bias_.in(pass.parameters).data,
            .activation = activation,
            .batch_rows = pass.batch_rows,
            .packed = packed_.get()};
  }

  Precision unpacked_precision() const {
    return precision_ == Precision::int8 ? Precision::full : precision_;
  }

  Tensor weight_, bias_;
  Precision precision_;
  std::shared_ptr<const PackedFactor> packed_;
};

}  // namespace fastmlp
