// Takes a block of jets through all steps, and back.
#pragma once

#include "backend/cpu/kernels/jet_steps.hpp"

namespace fastmlp::FASTMLP_ISA {

template <class T>
void forward_step(const JetWork<T>& work, JetStep::Kind kind) {
  switch (kind) {
    case JetStep::dense:
      return work.dense_forward();
    case JetStep::curve:
      return work.curve_forward();
    case JetStep::affine:
    case JetStep::standardize:
      return work.scale_forward();
    case JetStep::add:
      return work.add_forward();
    case JetStep::multiply:
      return work.multiply_forward();
    case JetStep::sum:
      return work.sum_forward();
    case JetStep::centre:
    case JetStep::below_max:
      return work.shift_forward();
    case JetStep::look_up:
      return work.look_up_forward();
  }
}

template <class T>
void backward_step(const JetWork<T>& work, JetStep::Kind kind, Index live_channels) {
  switch (kind) {
    case JetStep::dense:
      return work.dense_backward();
    case JetStep::curve:
      return work.curve_backward(live_channels);
    case JetStep::affine:
    case JetStep::standardize:
      return work.scale_backward();
    case JetStep::add:
    case JetStep::below_max:
      return work.add_backward();
    case JetStep::multiply:
      return work.multiply_backward(live_channels);
    case JetStep::sum:
      return work.sum_backward();
    case JetStep::centre:
      return work.centre_backward();
    case JetStep::look_up:  // a code has no derivative
      return;
  }
}

template <class T>
void forward_jets(const JetBlock<T>& block, Range channels) {
  Index i = 0;
  for (const JetStep& step : block.steps) {
    const bool is_derived = i >= block.derived_steps.begin && i < block.derived_steps.end;
    forward_step<T>({block, step, is_derived ? channels : Range{0, 1}}, step.kind);
    ++i;
  }
}

template <class T>
void backward_jets(const JetBlock<T>& block, const JetGoal<T>& goal) {
  const auto count = static_cast<Index>(block.steps.size());
  Index first = 0;
  while (!goal.reaches_input && first < count && !block.steps[first].factor.learns()) ++first;

  for (const JetStep& step : block.steps) {
    if (step.adds_to_adjoint()) JetWork<T>(block, step, goal.channels).clear_input_adjoints();
  }
  for (Index i = count - 1; i >= first; --i) {
    const JetStep& step = block.steps[i];
    if (step.factor.learns() && (goal.gradient || goal.jacobian)) {
      const JetWork<T> work(block, step, {0, goal.live_channels});
      step.kind == JetStep::dense    ? work.dense_parameters(goal)
      : step.kind == JetStep::affine ? work.affine_parameters(goal)
                                     : work.look_up_parameters(goal);
    }
    if (i > first || goal.reaches_input)
      backward_step<T>({block, step, goal.channels}, step.kind, goal.live_channels);
  }
}

template <class T>
void hessian_rows(const JetBlock<T>& block, Range inputs, Matrix<T> sums) {
  __builtin_memset(sums.data, 0, inputs.size() * sums.stride * sizeof(T));
  for (const JetStep& step : block.steps) {
    const JetWork<T> work(block, step, {});
    for (Index left = 0; left <= inputs.begin && step.bends(); left += kHessianRows) {
      const Matrix<T> part = sums.col_range({left * block.points, sums.cols});
      with_constant<kHessianRows>(inputs.size(), [&](auto rows) {
        left == inputs.begin
            ? work.template add_bends<rows, rows>(1 + left, 1 + left, part)
            : work.template add_bends<rows, kHessianRows>(1 + inputs.begin, 1 + left, part);
      });
    }
  }
}

}  // namespace fastmlp::FASTMLP_ISA
