#pragma once

#include "model/jet_program.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// What layer norm and batch norm share: a learned scale and shift after standardising.
template <class T>
class NormLayer : public Layer<T> {
 public:
  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    const Matrix<T> delta = pass.delta(this->out);
    if (request.tensor.start == shift_.start) return request.sum_rows(pass.backend, delta);
    pass.backend.run(ColumnSums<T>{delta, request.over(delta.rows), pass.view(standard_)});
  }

 protected:
  NormLayer(const LayerSite<T>& site, Index stds_per_row)
      : Layer<T>(site),
        epsilon_(static_cast<T>(site.spec.settings.number("epsilon"))),
        scale_(add_vector(site, "scale", Tensor::offset)),
        shift_(add_vector(site, "shift", Tensor::offset)),
        standard_(site.workspace.add(site.out.value.cols)),
        inverse_std_(site.workspace.add(stds_per_row)) {}

  static Tensor add_vector(const LayerSite<T>& site, const char* name, Tensor::Role role) {
    return site.parameters.add(site.index, name, role, 1, site.out.value.cols);
  }

  Normalised<T> normalised(const Pass<T>& pass) const {
    return {pass.view(standard_), pass.view(inverse_std_).data, scale_.in(pass.parameters).data};
  }

  JetSlot scale_and_shift(JetProgram& program, JetSlot standard) const {
    return program.add({.kind = JetStep::affine,
                        .in = standard,
                        .factor = program.use(scale_),
                        .offset = program.use(shift_)});
  }

  T epsilon_;
  Tensor scale_, shift_;
  Slot standard_, inverse_std_;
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
    pass.apply_activation_gradient(in);
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.run(
        LayerNormDerivative<T>{pass.delta(in), normalised(pass), false, pass.delta(out)});
    pass.apply_activation_gradient(out);
  }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    const JetSlot centred = program.add({JetStep::centre, x});
    const JetSlot squares = program.add({JetStep::multiply, centred, centred});
    const JetSlot variance = program.sum(squares, 1 / static_cast<double>(x.width), this->epsilon_);
    const JetSlot inverse_std = program.curve(Curves::index_of<InverseRoot>, variance);
    return this->scale_and_shift(program, program.add({JetStep::multiply, centred, inverse_std}));
  }
};

template <class T>
class BatchNormLayer final : public NormLayer<T> {
  using Layer<T>::in, Layer<T>::out, NormLayer<T>::normalised;

 public:
  explicit BatchNormLayer(const LayerSite<T>& site)
      : NormLayer<T>(site, std::max<Index>(site.out.value.cols, 2)),
        index_(site.index),
        momentum_(static_cast<T>(site.spec.settings.number("momentum"))),
        mean_(this->add_vector(site, "mean", Tensor::statistic)),
        variance_(this->add_vector(site, "variance", Tensor::statistic)) {}

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    const Matrix<const T> x = pass.value(in);
    BatchSums<T> batch;
    if (uses_batch(pass)) {
      batch = batch_sums(pass, of_values);
      pass.backend.run(ColumnSums<T>{x, sum_into(pass, of_values)});
      pass.backend.run(ColumnSums<T>{x, sum_into(pass, of_squares), {}, batch.values});
    }
    pass.backend.run(BatchNorm<T>{tiles(pass), x, normalised(pass),
                                  this->shift_.in(pass.parameters).data, this->epsilon_,
                                  mean_.in(pass.parameters).data,
                                  variance_.in(pass.parameters).data, batch, pass.value(out)});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override { derive(pass, out, in); }
  void tangent(const Pass<T>& pass) const override { derive(pass, in, out); }

  void track_statistics(const Pass<T>& pass) const override {
    if (!uses_batch(pass)) return;
    pass.backend.run(TrackStatistics<T>{{1, mean_.cols, 1},
                                        batch_sums(pass, of_values),
                                        pass.rows.size(),
                                        mean_.in(pass.parameters).data,
                                        variance_.in(pass.parameters).data,
                                        momentum_,
                                        pass.training});
  }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    return this->scale_and_shift(program, program.add({.kind = JetStep::standardize,
                                                       .in = x,
                                                       .factor = program.use(variance_),
                                                       .offset = program.use(mean_),
                                                       .constant = this->epsilon_}));
  }

  bool couples_rows() const override { return true; }

 private:
  // The batch's sums follow the inverse deviations, which fill one padded row of their slot. Only a
  // pass that uses the batch's statistics has them, and that pass begins at the slot's first row.
  enum SumRow { of_values = 1, of_squares, of_deltas, of_aligned_deltas };

  RowSum<T> sum_into(const Pass<T>& pass, SumRow row) const {
    const Matrix<T> slot = pass.view(this->inverse_std_);
    return {{0, slot.rows}, {slot.row(row), 1, mean_.cols, mean_.stride}};
  }
  BatchSums<T> batch_sums(const Pass<T>& pass, SumRow first) const {
    const Matrix<T> slot = pass.view(this->inverse_std_);
    return {slot.row(first), slot.row(first + 1)};
  }
  ColumnTiles tiles(const Pass<T>& pass) const {
    return {pass.rows.size(), mean_.cols, pass.backend.tuning.column_run_rows};
  }

  // One row has no variance, and a frozen layer keeps what it has learned.
  bool uses_batch(const Pass<T>& pass) const {
    return pass.training && pass.rows.size() > 1 && pass.rates[index_] != 0;
  }

  void derive(const Pass<T>& pass, const Signal& from, const Signal& to) const {
    const Matrix<const T> delta = pass.delta(from);
    const Normalised<T> norm = normalised(pass);
    BatchSums<T> batch;
    if (uses_batch(pass)) {
      batch = batch_sums(pass, of_deltas);
      pass.backend.run(ColumnSums<T>{delta, sum_into(pass, of_deltas)});
      pass.backend.run(ColumnSums<T>{delta, sum_into(pass, of_aligned_deltas), norm.standard});
    }
    pass.backend.run(BatchNormDerivative<T>{tiles(pass), delta, norm, batch, pass.delta(to)});
    pass.apply_activation_gradient(to);
  }

  Index index_;
  T momentum_;
  Tensor mean_, variance_;
};

}  // namespace fastmlp
