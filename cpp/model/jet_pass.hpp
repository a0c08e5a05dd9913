// One thread's room for a block of jets, and the way in and out of it.
#pragma once

#include <algorithm>

#include "backend/memory.hpp"
#include "model/jet_program.hpp"

namespace fastmlp {

// The points in a block: few enough that a layer's jets stay in a near cache.
template <class T>
Index jet_points(const JetChannels& channels) {
  constexpr Index kLinesPerUnit = 20, kMostLines = 16;  // measured on Zen 5
  return std::clamp<Index>(kLinesPerUnit / channels.count(), 1, kMostLines) * kLine<T>;
}

template <class T>
class JetPass {
 public:
  // `spare_bytes` are for the caller.
  JetPass(Backend<T>& backend, const JetProgram& program, const JetChannels& channels,
          Index spare_bytes = 0)
      : backend_(backend),
        kernels_(*backend.jet_kernels()),
        program_(program),
        block_(shape(program, channels)),
        scratch_(backend.device, own_cells() * Index{sizeof(T)} + spare_bytes) {
    block_.values = scratch_.as<T>();
    block_.adjoints = block_.values + program.rows * block_.stride;
    block_.slopes = block_.adjoints + program.rows * block_.stride;
    gathered_ = block_.slopes + program.rows * 3 * points();
    std::fill_n(block_.values, program.input.width * block_.stride, T(0));
  }

  const JetBlock<T>& block() const { return block_; }
  Index points() const { return block_.points; }
  Index channels() const { return block_.channels.count(); }
  void* spare() const { return block_.values + own_cells(); }

  // Each of these has a cell for each point.
  T* input(Index unit, Index channel) const { return block_.value(program_.input, unit, channel); }
  const T* output(Index unit, Index channel) const {
    return block_.value(program_.output, unit, channel);
  }
  T* output_adjoint(Index unit, Index channel) const {
    return block_.adjoint(program_.output, unit, channel);
  }
  const T* input_adjoint(Index unit, Index channel) const {
    return block_.adjoint(program_.input, unit, channel);
  }

  void fill(T* cells, T value) const { std::fill_n(cells, points(), value); }

  // Reads `count` rows. The last one fills the rest of the block, which so stays finite.
  void load(const DenseArray& array, Selection selection, Index count, Index* fault) const {
    const Matrix<T> rows{gathered_, count, array.cols, padded_stride<T>(array.cols)};
    backend_.run(Gather<T>{array, selection, rows, {.levels = program_.levels}, fault});
    for (Index unit = 0; unit < array.cols; ++unit) {
      T* to = input(unit, 0);
      for (Index p = 0; p < count; ++p) to[p] = rows.row(p)[unit];
      std::fill(to + count, to + points(), to[count - 1]);
    }
  }

  // The highest derivative of a curve that the channels need, on the way forward or also back.
  int order(bool then_backward) const {
    return (block_.channels.firsts > 0) + !block_.channels.pairs.empty() + then_backward;
  }

  // `run` is as `JetKernels::forward` takes its channels.
  void forward(const T* parameters, Range run, int curve_order) {
    block_.parameters = parameters;
    block_.order = curve_order;
    kernels_.forward(block_, run);
  }

  // From now on, other steps leave their derivative channels as they are.
  void derive_only(Range steps) { block_.derived_steps = steps; }

  void clear_output_adjoint() const {
    std::fill_n(output_adjoint(0, 0), program_.output.width * block_.stride, T(0));
  }
  void backward(const JetGoal<T>& goal) const { kernels_.backward(block_, goal); }

  // Takes one output's gradient back to the input, in the adjoints of a value's or a first channel.
  void differentiate(Index output, Index channel) const {
    clear_output_adjoint();
    fill(output_adjoint(output, channel), 1);
    backward({{channel, channel + 1}, channel + 1, true});
  }

  void hessian_rows(Range inputs, Matrix<T> sums) const {
    kernels_.hessian_rows(block_, inputs, sums);
  }

 private:
  static JetBlock<T> shape(const JetProgram& program, const JetChannels& channels) {
    JetBlock<T> block{};
    block.steps = program.steps;
    block.derived_steps = {0, std::ssize(program.steps)};
    block.channels = channels;
    block.points = jet_points<T>(channels);
    block.stride = padded_stride<T>(channels.count() * block.points);
    return block;
  }

  Index own_cells() const {
    const Index gathered = points() * padded_stride<T>(program_.input.width) + kLine<T>;
    return program_.rows * (2 * block_.stride + 3 * points()) + gathered;
  }

  Backend<T>& backend_;
  const JetKernels<T>& kernels_;
  const JetProgram& program_;
  JetBlock<T> block_;
  Scratch scratch_;
  T* gathered_;
};

}  // namespace fastmlp
