#pragma once

#include <algorithm>

#include "backend/memory.hpp"
#include "model/jet_program.hpp"
#include "model/layer.hpp"

namespace fastmlp {

// Replaces each column of codes with a learned vector, and passes the other columns through.
template <class T>
class EmbeddingLayer final : public Layer<T> {
  using Layer<T>::in, Layer<T>::out;

 public:
  explicit EmbeddingLayer(const LayerSite<T>& site) : Layer<T>(site) {
    std::vector<ColumnSource> values, tangents, deltas(in.value.cols);
    const auto width = static_cast<Index>(site.spec.settings.number("width"));
    const std::vector<Index> counts = site.spec.settings.integers("categories");  // 0 for a number
    for (Index column = 0; column < in.value.cols; ++column) {
      const Index output = std::ssize(values), levels = counts.at(column);
      if (levels == 0) {
        values.push_back({column});
        tangents.push_back({column});
        deltas[column] = {output};
        continue;
      }
      const Tensor table = site.parameters.add(site.index, "table" + std::to_string(column),
                                               Tensor::weight, levels, width, false);
      tables_.push_back({table, column, output});
      for (Index i = 0; i < width; ++i) values.push_back({column, table.start + i, width});
      tangents.resize(values.size());
    }
    if (std::ssize(values) != out.value.cols) throw std::invalid_argument("wrong width");
    counts_ = Buffer<Index>::from(site.device, counts);
    values_ = Buffer<ColumnSource>::from(site.device, values);
    tangents_ = Buffer<ColumnSource>::from(site.device, tangents);
    deltas_ = Buffer<ColumnSource>::from(site.device, deltas);
  }

  Domain<T> input_domain() const override { return {.levels = counts_.data()}; }

  void forward(const Pass<T>& pass, const Activation<T>& activation) const override {
    pass.backend.run(
        PickColumns<T>{pass.value(in), values_.data(), pass.parameters, pass.value(out)});
    pass.activate(out, activation);
  }

  void backward(const Pass<T>& pass) const override {
    pass.backend.run(PickColumns<T>{pass.delta(out), deltas_.data(), nullptr, pass.delta(in)});
  }

  void tangent(const Pass<T>& pass) const override {
    pass.backend.run(PickColumns<T>{pass.delta(in), tangents_.data(), nullptr, pass.delta(out)});
    pass.apply_activation_gradient(out);
  }

  void gradient(const Pass<T>& pass, const GradientRequest<T>& request) const override {
    const Table& table = *std::partition_point(tables_.begin(), tables_.end(), [&](const Table& t) {
      return t.tensor.start < request.tensor.start;
    });
    pass.backend.run(EmbeddingGradient<T>{
        pass.value(in).col_range({table.input, table.input + 1}),
        pass.delta(out).col_range({table.output, table.output + request.tensor.cols}),
        request.rows.begin, request.over(pass.rows.size())});
  }

  JetSlot add_jet_steps(JetProgram& program, JetSlot x) const override {
    const JetSlot result = program.new_slot(out.value.cols);
    Index read = 0, written = 0;
    const auto pass_through = [&](Index count) {
      if (count == 0) return;
      program.add({.kind = JetStep::add,
                   .in = x.units({read, read + count}),
                   .out = result.units({written, written + count})});
    };
    for (const auto& [tensor, input, output] : tables_) {
      pass_through(input - read);
      read = input + 1;
      written = output + tensor.cols;
      program.add({.kind = JetStep::look_up,
                   .in = x.units({input, read}),
                   .out = result.units({output, written}),
                   .factor = program.use(tensor)});
    }
    pass_through(x.width - read);
    return result;
  }

 private:
  struct Table {
    Tensor tensor;
    Index input, output;
  };

  std::vector<Table> tables_;
  Buffer<Index> counts_;
  Buffer<ColumnSource> values_, tangents_, deltas_;
};

}  // namespace fastmlp
