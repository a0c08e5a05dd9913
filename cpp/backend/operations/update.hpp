// The operations of a training step that come before and after the gradient.
#pragma once

#include "backend/operations/lanes.hpp"
#include "backend/operations/step_state.hpp"
#include "formulas/updates.hpp"

namespace fastmlp {

// Partial sums in the back end's memory.
struct Partials {
  double* data = nullptr;
  Index count = 0, stride = 1;

  template <class L>
  FASTMLP_INLINE double total(L lanes) const {
    double sum = 0;
    lanes.each(count, [&](Index i) { sum += data[i * stride]; });
    return lanes.sum(sum);
  }

  // The total, leaving zeros.
  template <class L>
  FASTMLP_INLINE double take(L lanes) const {
    const double sum = total(lanes);
    lanes.each(count, [&](Index i) { data[i * stride] = 0; });
    return sum;
  }
};

// Gathers each run of partial sums into its first, so that no warp has many to add up.
struct FoldPartials {
  static constexpr Index kRun = 256;

  Partials partials;

  Partials folded() const {
    return {partials.data, ceil_div(partials.count, kRun), partials.stride * kRun};
  }
  Work work() const { return {folded().count, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range runs) const {
    for (Index i = runs.begin; i < runs.end; ++i) {
      const Range run = Range{0, partials.count}.piece(i, kRun);
      double* first = partials.data + run.begin * partials.stride;
      const double sum = Partials{first, run.size(), partials.stride}.take(lanes);
      if (lanes.leads()) *first = sum;
    }
  }
};

// A step's place in the schedule: it starts at origin + cursor / unit_rows · per_unit, and lasts
// `length`.
struct Timing {
  double origin, per_unit, length;
  Index unit_rows = 1;
};

// Works out the step's learning rate.
struct BeginStep {
  StepState* state;
  UpdateRule rule;
  Schedule schedule;
  Timing timing;

  Work work() const { return {1, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    if (!lanes.leads()) return;
    const auto units = static_cast<double>(state->cursor / timing.unit_rows);
    const double from = timing.origin + units * timing.per_unit;
    state->updating = state->step;
    state->rate = rule.rate * schedule.factor(from, from + timing.length);
    if (rule.kind != UpdateRule::sgd) state->adam = rule.corrected(state->rate, state->step + 1);
  }
};

// Scales the gradient down to a norm of at most `limit`.
struct ClipGradient {
  StepState* state;
  Partials squares;
  double limit;

  Work work() const { return {1, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    const double norm = sqrt(squares.total(lanes));
    // An overflowed norm would scale the gradient to zero, and hide the divergence.
    if (lanes.leads()) state->gradient_scale = min(limit / (norm + 1e-6), 1.0) + 0 * norm;
  }
};

template <class T>
struct Update {
  Strips strips;
  T* weights;
  const T* gradient;
  T *moment1, *moment2;
  UpdateRule rule;
  const StepState* state;
  double rate_scale, decay_scale;
  Index missed_steps;  // those that went by while the layer was frozen

  Work work() const { return strips.work(24); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    if (state->faults.any()) return;  // a batch with an invalid cell teaches nothing
    const Update self = *this;
    const auto value = [](double x) { return V(static_cast<T>(x)); };
    const double rate = state->rate * rate_scale;
    const double weight_decay = rule.weight_decay * decay_scale;
    const bool decoupled = rule.kind == UpdateRule::adamw;
    const V scale = value(state->gradient_scale), decay = value(decoupled ? 0 : weight_decay);
    const auto full_gradient = [&](auto at, V weight) {
      return mul_add(decay, weight, scale * at.per_column(self.gradient));
    };
    if (rule.kind == UpdateRule::sgd) {
      const SgdStep<V> step{value(rate), value(rule.momentum), rule.nesterov};
      return strips.visit(lanes, items, [&](auto at) {
        const V weight = at.per_column(self.weights);
        V velocity = self.moment1 ? at.per_column(self.moment1) : V(0);
        at.set_column(self.weights, step(weight, full_gradient(at, weight), velocity));
        if (self.moment1) at.set_column(self.moment1, velocity);
      });
    }
    const auto adam = missed_steps ? rule.corrected(state->rate, state->updating + 1 - missed_steps)
                                   : state->adam;
    const AdamStep<V> step{value(adam.step_size * rate_scale), value(adam.epsilon),
                           value(decoupled ? 1 - rate * weight_decay : 1), value(1 - rule.beta1),
                           value(1 - rule.beta2)};
    strips.visit(lanes, items, [&](auto at) {
      const V weight = at.per_column(self.weights);
      at.will_write(self.weights);  // other cores have read them, and must give them up
      V mean = at.per_column(self.moment1), square = at.per_column(self.moment2);
      at.set_column(self.weights, step(weight, full_gradient(at, weight), mean, square));
      at.set_column(self.moment1, mean);
      at.set_column(self.moment2, square);
    });
  }
};

// An exponential moving average that forgets faster at first, so that it leaves the start behind.
template <class T>
struct Average {
  Strips strips;
  const T* weights;
  T* average;
  double decay;
  const StepState* state;

  Work work() const { return strips.work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    if (state->faults.any()) return;
    const Average self = *this;
    const auto t = static_cast<double>(state->updating);
    const typename L::Value gain(static_cast<T>(1 - min(t / (t + 9), decay)));
    strips.visit(lanes, items, [&](auto at) {
      const auto old = at.per_column(self.average);
      at.set_column(self.average, mul_add(gain, at.per_column(self.weights) - old, old));
    });
  }
};

// Between epochs `weights` show the average. This brings back those that training goes on from.
// Callers write through views, unseen, so a cell that is no longer the average keeps its new value.
template <class T>
struct Unaverage {
  Strips strips;
  T *weights, *average;
  const T* unaveraged;

  Work work() const { return strips.work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const Unaverage self = *this;
    strips.visit(lanes, items, [&](auto at) {
      const auto shown = at.per_column(self.weights);
      const auto untouched = shown == at.per_column(self.average);
      at.set_column(self.weights, select(untouched, at.per_column(self.unaveraged), shown));
      at.set_column(self.average, shown);
    });
  }
};

// Books the batch's loss, clears the partial sums and moves on to the next batch.
struct EndStep {
  StepState* state;
  Partials losses, squared_weights;
  double penalty;  // per unit of Σ weight²
  Index rows;
  double* history = nullptr;  // if set, it gets each step's mean loss

  Work work() const { return {1, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    double sum = losses.take(lanes);
    if (penalty > 0) sum += penalty * static_cast<double>(rows) * squared_weights.take(lanes);
    if (!lanes.leads() || state->faults.any()) return;
    if (state->cursor == 0 && rows > 0) state->first_loss = sum / static_cast<double>(rows);
    if (history) history[state->cursor / rows] = sum / static_cast<double>(rows);
    state->loss_sum += sum;
    state->cursor += rows;
    state->step += 1;
  }
};

}  // namespace fastmlp
