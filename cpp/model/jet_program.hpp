// A network in inference, as steps that jets can go through. Each layer adds its own.
#pragma once

#include <vector>

#include "backend/jets.hpp"
#include "formulas/taylor.hpp"
#include "model/parameters.hpp"

namespace fastmlp {

class JetProgram {
 public:
  // A parameter that learns: a column of a Jacobian.
  struct Column {
    Index cell;  // in the flat buffers
    bool is_weight;
  };

  // A layer learns if it has a rate that is not zero.
  JetProgram(Index inputs, const Index* its_levels, Index its_flat_size, std::vector<double> rates)
      : input(new_slot(inputs)),
        output(input),
        levels(its_levels),
        flat_size(its_flat_size),
        rates_(std::move(rates)) {}

  JetTensor use(const Tensor& tensor) {
    JetTensor place{tensor.start, tensor.rows, tensor.stride};
    if (!tensor.learns() || rates_.empty() || rates_[tensor.layer] == 0) return place;
    place.column = std::ssize(columns);
    for (Index r = 0; r < tensor.rows; ++r) {
      for (Index c = 0; c < tensor.cols; ++c)
        columns.push_back({tensor.start + r * tensor.stride + c, tensor.role == Tensor::weight});
    }
    return place;
  }

  JetSlot new_slot(Index width) {
    rows += width;
    return {rows - width, width};
  }

  // Returns the step's output, which is a new slot as wide as its input unless it names one.
  // A slot that several steps read must be read only by kinds that add to its adjoint.
  JetSlot add(JetStep step) {
    if (step.out.width == 0) step.out = new_slot(step.in.width);
    const Index terms = step.kind == JetStep::dense ? step.in.width : 12;
    cost += static_cast<double>(terms * step.out.width);
    steps.push_back(step);
    return step.out;
  }
  JetSlot curve(int formula, JetSlot in) {
    return formula == kLinear ? in : add({.kind = JetStep::curve, .in = in, .formula = formula});
  }
  JetSlot sum(JetSlot in, double scale = 1, double constant = 0) {
    return add(
        {.kind = JetStep::sum, .in = in, .out = new_slot(1), .scale = scale, .constant = constant});
  }

  static constexpr int kLinear = Curves::index_of<Linear>;

  Index rows = 0;   // of all slots
  double cost = 0;  // in multiply-adds, of one channel of one point on its way forward
  JetSlot input, output;
  const Index* levels;  // of the inputs, as `Domain` has them
  Index flat_size;
  std::vector<JetStep> steps;
  std::vector<Column> columns;
  std::vector<JetSlot> open_blocks;  // what has entered the residual blocks that are being added

 private:
  std::vector<double> rates_;
};

}  // namespace fastmlp
