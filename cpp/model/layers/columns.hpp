#pragma once

#include <optional>
#include <stdexcept>

#include "backend/memory.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// The first layer of the tabular estimators: see backend/operations/column_curves.hpp.
template <class T>
class ColumnsLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  explicit ColumnsLayer(const LayerSite<T>& site) : Layer<T>(site) {
    const Index width = out.value.cols / in.value.cols;
    const bool tabulated = site.spec.settings.number("tabulated") != 0;
    std::vector<ColumnRows> columns;
    Index rows = 0;
    // A number's bins, or minus a count of categories.
    for (const Index size : site.spec.settings.integers("sizes")) {
      if (size == 0 || size > ColumnRows::kMostBins || width < 1 || 8 % width != 0) {
        throw std::invalid_argument("invalid size of a column's curve");
      }
      columns.push_back({rows, size > 0 ? ColumnRows::kFirstBin + size : 1 - size, size > 0});
      rows += columns.back().count;
    }
    columns_ = Buffer<ColumnRows>::from(site.device, columns);
    const auto role = tabulated ? Tensor::statistic : Tensor::coupled;
    table_ = site.parameters.add(site.index, "curves", role, rows, width, false);
    if (!tabulated)
      basis_ = site.parameters.add(site.index, "basis", Tensor::statistic, rows, 3, false);
  }

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    const Index run_rows = std::max<Index>(pass.backend.tuning.column_run_rows, kLeastRunRows);
    pass.backend.run(ColumnCurves<T>{curves(pass), pass.value(in), pass.value(out), run_rows});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override { tangent(pass); }
  void tangent(const Pass<T>&) const override {
    throw std::invalid_argument("a table's encoded columns have no derivative");
  }

  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    const Matrix<T> delta = pass.delta(out);
    pass.backend.run(
        ColumnCurvesGradient<T>{curves(pass), pass.value(in), delta, request.over(delta.rows)});
    if (request.is_last)
      pass.backend.run(FinishCurvesGradient<T>{curves(pass), request.part().data});
  }

 private:
  static constexpr Index kLeastRunRows = 256;  // to pay for tabulating a curve

  CurveTable<T> curves(const Pass<T>& pass) const {
    return {columns_.data(), columns_.size(), table_.cols, table_.in(pass.parameters).data,
            basis_ ? basis_->in(pass.parameters).data : nullptr};
  }

  Buffer<ColumnRows> columns_;
  Tensor table_;
  std::optional<Tensor> basis_;
};

}  // namespace fastmlp
