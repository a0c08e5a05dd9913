// Jets: values that go through a network together with their first and second derivatives by the
// inputs, in Taylor mode (Griewank and Walther, Evaluating Derivatives, 2008, chapter 13).
//
// A block's points lie along the vectors: a unit's row holds each channel for all points in turn.
// So narrow layers waste no lanes, and one product takes all channels through a dense layer.
#pragma once

#include <span>

#include "base/view.hpp"

namespace fastmlp {

// Channel 0 is the value. Then come `firsts` derivatives, each in one direction, and then a second
// derivative for each pair of those channels.
struct JetChannels {
  struct Pair {
    Index left, right;
    bool operator==(const Pair&) const = default;
  };

  Index firsts = 0;
  std::span<const Pair> pairs = {};

  FASTMLP_INLINE Index count() const { return 1 + firsts + static_cast<Index>(pairs.size()); }
};

// `width` units, from that row of a block on.
struct JetSlot {
  Index row = 0, width = 0;

  JetSlot units(Range range) const { return {row + range.begin, range.size()}; }
};

// Where a step finds a tensor.
struct JetTensor {
  static constexpr Index kFixed = -1;

  Index start = 0, rows = 0, stride = 0;  // in the flat buffers
  Index column = kFixed;                  // of its first cell, in a Jacobian by the parameters

  FASTMLP_INLINE bool learns() const { return column != kFixed; }
};

// On the way back, the first four kinds set the adjoint of `in`, and the others add to it.
struct JetStep {
  enum Kind {
    dense,        // in · factor + offset
    curve,        // the formula of that index in `Curves`
    affine,       // in * factor + offset
    standardize,  // (in - offset) / factor or, with a `constant`, / √(factor + constant)
    add,          // in + other, if that has any units
    multiply,     // in * other, which may be a single unit
    sum,          // `scale` · Σ in + `constant`, a single unit
    centre,       // in - its mean
    below_max,    // in - its largest value, which counts as a constant
    look_up,      // the row of `factor` whose number `in` holds
  };

  Kind kind;
  JetSlot in, other = {}, out = {};
  JetTensor factor = {}, offset = {};
  int formula = 0;
  double scale = 1, constant = 0;

  FASTMLP_INLINE bool adds_to_adjoint() const { return kind >= add; }
  FASTMLP_INLINE bool bends() const { return kind == curve || kind == multiply; }
};

template <class T>
struct JetBlock {
  std::span<const JetStep> steps;
  const T* parameters;
  JetChannels channels;
  int order;     // the highest derivative that is needed of a curve
  Index points;  // whole cache lines
  Index stride;  // from one unit's row to the next
  T *values, *adjoints;
  Range derived_steps;  // on the way forward, the others take the value alone
  T* slopes;            // for each row of `values` that leaves a curve, its first three derivatives

  FASTMLP_INLINE T* value(const JetSlot& slot, Index unit, Index channel = 0) const {
    return values + (slot.row + unit) * stride + channel * points;
  }
  FASTMLP_INLINE T* adjoint(const JetSlot& slot, Index unit, Index channel = 0) const {
    return adjoints + (slot.row + unit) * stride + channel * points;
  }
};

// What the way back is for. At most one of `gradient` and `jacobian` is set.
template <class T>
struct JetGoal {
  // The adjoints that are computed: the value's, which depends on all the others, or those others,
  // or all. The first `live_channels` count, and the rest are taken to be zero.
  Range channels;
  Index live_channels;
  bool reaches_input;     // otherwise it ends at the first step that learns
  T* gradient = nullptr;  // flat; the sum over the points is added to it
  T* jacobian = nullptr;  // a row of `points` cells for each parameter that learns
};

inline constexpr Index kHessianRows = 4;

template <class T>
struct JetKernels {
  // `channels` are the value, all others after the value has been through, or all.
  void (*forward)(const JetBlock<T>& block, Range channels);
  // From the adjoint of the last step's output.
  void (*backward)(const JetBlock<T>& block, const JetGoal<T>& goal);
  // After first derivatives have gone forward, and the value's adjoint from one output back: that
  // output's second derivatives by each of `inputs` and each input up to their last. `inputs` are a
  // piece of kHessianRows, and each has a row of `sums` with the points of one input after another.
  void (*hessian_rows)(const JetBlock<T>& block, Range inputs, Matrix<T> sums);
};

}  // namespace fastmlp
