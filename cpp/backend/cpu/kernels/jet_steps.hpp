// Each kind of step that backend/jets.hpp lists: forward, backward, and by its parameters.
#pragma once

#include "backend/cpu/kernels/near_product.hpp"
#include "backend/jets.hpp"
#include "formulas/taylor.hpp"

namespace fastmlp::FASTMLP_ISA {

// One step on one block, for a run of its channels.
template <class T>
class JetWork {
  using V = Vector<T>;

 public:
  FASTMLP_INLINE JetWork(const JetBlock<T>& block, const JetStep& step, Range channels)
      : block_(block), step_(step), channels_(channels) {}

  void dense_forward() const {
    product(step_.in.width, step_.out.width, 1, step_.factor.stride,
            block_.value(step_.in, 0, channels_.begin),
            block_.value(step_.out, 0, channels_.begin));
    for (Index u = 0; u < step_.out.width && has_value(); ++u) {
      const V bias(offset(u));
      T* z = block_.value(step_.out, u);
      each_point([&](Index p) { put(z + p, load(z + p) + bias); });
    }
  }

  void dense_backward() const {
    product(step_.out.width, step_.in.width, step_.factor.stride, 1,
            block_.adjoint(step_.out, 0, channels_.begin),
            block_.adjoint(step_.in, 0, channels_.begin));
  }

  void dense_parameters(const JetGoal<T>& goal) const {
    const Index inputs = step_.in.width, units = step_.out.width;
    if (goal.gradient) {
      dot_products<T>({block_.value(step_.in, 0), inputs, cells().end, block_.stride},
                      {block_.adjoint(step_.out, 0), units, cells().end, block_.stride},
                      {goal.gradient + step_.factor.start, inputs, units, step_.factor.stride},
                      true);
    }
    for (Index i = 0; i < inputs && goal.jacobian; ++i) {
      for (Index u = 0; u < units; ++u)
        by_factor(goal, i * units + u, block_.value(step_.in, i), block_.adjoint(step_.out, u));
    }
    by_offset(goal);
  }

  void curve_forward() const {
    if (has_value()) {
      Curves::visit(step_.formula, [&](auto formula) { JetWork(*this).curve_value(formula); });
    }
    if (channels_.end > 1) JetWork(*this).curve_derivatives();
  }

  // With a = f(z): aᵢ = f′·zᵢ and aᵢⱼ = f′·zᵢⱼ + f″·zᵢ·zⱼ. This is their transpose.
  __attribute__((noinline, flatten)) void curve_backward(Index live) const {
    const JetBlock<T> block = block_;
    const Index n = block.points, firsts = block.channels.firsts;
    const Range written = channels_;
    for (Index u = 0; u < step_.out.width; ++u) {
      const T *f = slopes(u), *z = block.value(step_.in, u), *da = block.adjoint(step_.out, u);
      T* dz = block.adjoint(step_.in, u);
      for (Index c = written.begin + (live > 1 && has_value()); c < written.end; ++c)
        each_point([&](Index p) { put(dz + c * n + p, load(f + p) * load(da + c * n + p)); });
      if (live == 1 || !has_value()) continue;
      each_point([&](Index p) {
        const V f2 = load(f + n + p);
        V linear(0), quadratic(0);
        for (Index i = n + p; i < live * n; i += n) linear = fma(load(da + i), load(z + i), linear);
        for (Index c = 1 + firsts; c < live; ++c) {
          const JetChannels::Pair pair = block.channels.pairs[c - 1 - firsts];
          const Index i = pair.left * n + p, j = pair.right * n + p;
          const V own = load(da + c * n + p), zi = load(z + i), zj = load(z + j);
          quadratic = fma(own * zi, zj, quadratic);
          put(dz + i, fma(f2 * own, zj, load(dz + i)));
          put(dz + j, fma(f2 * own, zi, load(dz + j)));
        }
        const V sum = fma(load(f + p), load(da + p), f2 * linear);
        put(dz + p, live > 1 + firsts ? fma(load(f + 2 * n + p), quadratic, sum) : sum);
      });
    }
  }

  // Only curves and products bend, so a Hessian is the sum over them of adjoint · second derivative
  // · tangent · tangent. This adds the step's part for `Rows` channels from `top` on and `Cols`
  // from `left` on.
  template <int Rows, int Cols>
  __attribute__((noinline, flatten)) void add_bends(Index top, Index left, Matrix<T> sums) const {
    const Index n = block_.points;
    each_point([&](Index p) {
      Tile<T, Rows, Cols> tile;
      const auto cell = [&](int r, Index lane) { return sums.row(r) + lane / kLanes<T> * n + p; };
      tile.each([&](V& sum, int r, Index lane) { sum = load(cell(r, lane)); });
      const auto add = [&](V factor, const T* x, const T* y) {
        tile.each([&](V& sum, int r, Index lane) {
          sum = fma(factor * load(x + (top + r) * n + p), load(y + (left + lane / kLanes<T>)*n + p),
                    sum);
        });
      };
      for (Index u = 0; u < step_.out.width && step_.kind == JetStep::curve; ++u) {
        const T* x = block_.value(step_.in, u);
        add(load(block_.adjoint(step_.out, u) + p) * load(slopes(u) + n + p), x, x);
      }
      for (Index u = 0; u < step_.out.width && step_.kind == JetStep::multiply; ++u) {
        const T *x = block_.value(step_.in, u),
                *y = block_.value(step_.other, u % step_.other.width);
        add(load(block_.adjoint(step_.out, u) + p), x, y);
        add(load(block_.adjoint(step_.out, u) + p), y, x);
      }
      tile.each([&](V& sum, int r, Index lane) { put(cell(r, lane), sum); });
    });
  }

  // For `affine` and `standardize`.
  void scale_forward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      const V k(unit_factor(u)), shift(offset(u));
      const T* x = block_.value(step_.in, u);
      T* y = block_.value(step_.out, u);
      each_cell([&](Index i) {
        const V v = load(x + i);
        put(y + i, i >= block_.points              ? v * k
                   : step_.kind == JetStep::affine ? fma(v, k, shift)
                                                   : (v - shift) * k);
      });
    }
  }

  void scale_backward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      const V k(unit_factor(u));
      const T* from = block_.adjoint(step_.out, u);
      T* to = block_.adjoint(step_.in, u);
      each_cell([&](Index i) { put(to + i, load(from + i) * k); });
    }
  }

  void affine_parameters(const JetGoal<T>& goal) const {
    for (Index u = 0; u < step_.out.width; ++u)
      by_factor(goal, u, block_.value(step_.in, u), block_.adjoint(step_.out, u));
    by_offset(goal);
  }

  void add_forward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      each_cell([&](Index i) {
        const V x = load(block_.value(step_.in, u) + i);
        put(block_.value(step_.out, u) + i,
            step_.other.width ? x + load(block_.value(step_.other, u) + i) : x);
      });
    }
  }

  // Also for `below_max`.
  void add_backward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      each_cell([&](Index i) {
        const V d = load(block_.adjoint(step_.out, u) + i);
        add_to(block_.adjoint(step_.in, u) + i, d);
        if (step_.other.width) add_to(block_.adjoint(step_.other, u) + i, d);
      });
    }
  }

  void multiply_forward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      const T *x = block_.value(step_.in, u), *y = block_.value(step_.other, u % step_.other.width);
      T* product = block_.value(step_.out, u);
      each_cell([&](Index i) { put(product + i, V(0)); });
      each_leibniz_term(channels_, [&](Index i, Index l, Index r) {
        add_to(product + i, load(x + l) * load(y + r));
      });
    }
  }

  void multiply_backward(Index live) const {
    const auto is_written = [&](Index i) { return i >= cells().begin && i < cells().end; };
    for (Index u = 0; u < step_.out.width; ++u) {
      const Index v = u % step_.other.width;
      each_leibniz_term({channels_.begin, live}, [&](Index i, Index l, Index r) {
        const V d = load(block_.adjoint(step_.out, u) + i);
        if (is_written(l))
          add_to(block_.adjoint(step_.in, u) + l, d * load(block_.value(step_.other, v) + r));
        if (is_written(r))
          add_to(block_.adjoint(step_.other, v) + r, d * load(block_.value(step_.in, u) + l));
      });
    }
  }

  void clear_input_adjoints() const {
    for (const JetSlot& slot : {step_.in, step_.other}) {
      for (Index u = 0; u < slot.width; ++u)
        each_cell([&](Index i) { put(block_.adjoint(slot, u) + i, V(0)); });
    }
  }

  void sum_forward() const {
    each_cell([&](Index i) {
      const V constant(static_cast<T>(i < block_.points ? step_.constant : 0));
      put(block_.value(step_.out, 0) + i,
          fma(over_units(block_.value(step_.in, 0) + i), V(static_cast<T>(step_.scale)), constant));
    });
  }

  void sum_backward() const {
    each_cell([&](Index i) {
      const V d = load(block_.adjoint(step_.out, 0) + i) * static_cast<T>(step_.scale);
      for (Index u = 0; u < step_.in.width; ++u) add_to(block_.adjoint(step_.in, u) + i, d);
    });
  }

  // For `centre` and `below_max`.
  void shift_forward() const {
    each_cell([&](Index i) {
      const T* x = block_.value(step_.in, 0) + i;
      V shift(0);
      if (step_.kind == JetStep::centre) {
        shift = over_units(x) / static_cast<T>(step_.in.width);
      } else if (i < block_.points) {
        shift = load(x);
        for (Index u = 1; u < step_.in.width; ++u) shift = max(shift, load(x + u * block_.stride));
      }
      for (Index u = 0; u < step_.in.width; ++u)
        put(block_.value(step_.out, u) + i, load(x + u * block_.stride) - shift);
    });
  }

  void centre_backward() const {
    each_cell([&](Index i) {
      const V mean = over_units(block_.adjoint(step_.out, 0) + i) / static_cast<T>(step_.in.width);
      for (Index u = 0; u < step_.in.width; ++u)
        add_to(block_.adjoint(step_.in, u) + i, load(block_.adjoint(step_.out, u) + i) - mean);
    });
  }

  void look_up_forward() const {
    for (Index u = 0; u < step_.out.width; ++u) {
      T* y = block_.value(step_.out, u);
      each_cell([&](Index i) { put(y + i, V(0)); });
      for (Index p = 0; p < block_.points && has_value(); ++p)
        y[p] = block_.parameters[step_.factor.start + code(p) * step_.factor.stride + u];
    }
  }

  void look_up_parameters(const JetGoal<T>& goal) const {
    const Index width = step_.out.width;
    T* rows = goal.jacobian ? goal.jacobian + step_.factor.column * block_.points : nullptr;
    if (rows) __builtin_memset(rows, 0, step_.factor.rows * width * block_.points * sizeof(T));
    for (Index p = 0; p < block_.points; ++p) {
      for (Index u = 0; u < width; ++u) {
        (rows ? rows[(code(p) * width + u) * block_.points + p]
              : goal.gradient[step_.factor.start + code(p) * step_.factor.stride + u]) +=
            block_.adjoint(step_.out, u)[p];
      }
    }
  }

 private:
  static FASTMLP_INLINE void put(T* to, V v) { v.store_unaligned(to); }
  static FASTMLP_INLINE void add_to(T* to, V v) { put(to, load(to) + v); }

  FASTMLP_INLINE bool has_value() const { return channels_.begin == 0; }
  FASTMLP_INLINE Range cells() const {
    return {channels_.begin * block_.points, channels_.end * block_.points};
  }
  FASTMLP_INLINE T offset(Index unit) const { return block_.parameters[step_.offset.start + unit]; }
  FASTMLP_INLINE T* slopes(Index unit) const {
    return block_.slopes + (step_.out.row + unit) * 3 * block_.points;
  }
  FASTMLP_INLINE Index code(Index point) const {
    return static_cast<Index>(block_.value(step_.in, 0)[point]);
  }

  FASTMLP_INLINE T unit_factor(Index unit) const {
    const T k = block_.parameters[step_.factor.start + unit];
    if (step_.kind == JetStep::affine) return k;
    return 1 / (step_.constant > 0 ? static_cast<T>(__builtin_sqrt(k + step_.constant)) : k);
  }

  template <class F>
  FASTMLP_INLINE void each_point(F fn) const {
    for (Index p = 0, end = block_.points; p < end; p += kLanes<T>) fn(p);
  }
  template <class F>
  FASTMLP_INLINE void each_cell(F fn) const {
    for (Index i = cells().begin, end = cells().end; i < end; i += kLanes<T>) fn(i);
  }

  // fn(cell of x·y, cell of x, cell of y) for each term of the product rule.
  template <class F>
  FASTMLP_INLINE void each_leibniz_term(Range channels, F fn) const {
    const Index n = block_.points;
    for (Index c = channels.begin; c < channels.end; ++c) {
      each_point([&](Index p) {
        fn(c * n + p, c * n + p, p);
        if (c > 0) fn(c * n + p, p, c * n + p);
        if (c <= block_.channels.firsts) return;
        const auto [i, j] = block_.channels.pairs[c - 1 - block_.channels.firsts];
        fn(c * n + p, i * n + p, j * n + p);
        fn(c * n + p, j * n + p, i * n + p);
      });
    }
  }

  FASTMLP_INLINE V over_units(const T* first) const {
    V sum(0);
    for (Index u = 0; u < step_.in.width; ++u) sum += load(first + u * block_.stride);
    return sum;
  }

  // to = the weights, or their transpose, · from
  void product(Index depth, Index rows, Index row_step, Index depth_step, const T* from,
               T* to) const {
    Panel<T> panel{};
    panel.rows = rows;
    panel.depth = depth;
    panel.a = block_.parameters + step_.factor.start;
    panel.a_row_step = row_step;
    panel.a_depth_step = depth_step;
    panel.b = from;
    panel.c = to;
    panel.b_stride = panel.c_stride = block_.stride;
    near_product(panel, cells().size() / kLanes<T>);
  }

  template <class Formula>
  __attribute__((noinline, flatten)) void curve_value(Formula formula) const {
    const Index n = block_.points, order = block_.order;
    for (Index u = 0; u < step_.out.width; ++u) {
      const T* z = block_.value(step_.in, u);
      T *a = block_.value(step_.out, u), *f = slopes(u);
      if (order <= 1) {
        each_point([&](Index p) {
          const auto result = formula.at(load(z + p));
          put(a + p, result.value);
          if (order == 1) put(f + p, result.derivative);
        });
        continue;
      }
      const auto to_higher_order = [&](auto has_third) {
        each_point([&](Index p) {
          const auto result = formula.at(Taylor<V>(load(z + p), V(1), V(0)));
          put(a + p, result.value.value);
          put(f + p, result.derivative.value);
          put(f + n + p, result.derivative.first);
          if (has_third) put(f + 2 * n + p, result.derivative.second);
        });
      };
      order == 2 ? to_higher_order(std::false_type{}) : to_higher_order(std::true_type{});
    }
  }

  __attribute__((noinline, flatten)) void curve_derivatives() const {
    const JetBlock<T> block = block_;
    const Index n = block.points, firsts = block.channels.firsts, all = channels_.end;
    for (Index u = 0; u < step_.out.width; ++u) {
      const T *f = slopes(u), *z = block.value(step_.in, u);
      T* a = block.value(step_.out, u);
      for (Index c = 1; c <= firsts; ++c)
        each_point([&](Index p) { put(a + c * n + p, load(f + p) * load(z + c * n + p)); });
      for (Index c = 1 + firsts; c < all; ++c) {
        const JetChannels::Pair pair = block.channels.pairs[c - 1 - firsts];
        each_point([&](Index p) {
          const V bend = load(f + n + p) * load(z + pair.left * n + p);
          put(a + c * n + p,
              fma(bend, load(z + pair.right * n + p), load(f + p) * load(z + c * n + p)));
        });
      }
    }
  }

  // Hands over the derivative by one parameter, which `at(p)` gives for a vector of points.
  template <class F>
  FASTMLP_INLINE void deliver(const JetGoal<T>& goal, const JetTensor& tensor, Index cell,
                              F at) const {
    if (goal.jacobian) {
      T* row = goal.jacobian + (tensor.column + cell) * block_.points;
      return each_point([&](Index p) { put(row + p, at(p)); });
    }
    V sum(0);
    each_point([&](Index p) { sum += at(p); });
    goal.gradient[tensor.start + cell] += reduce_add(sum);
  }

  // A factor acts on all channels, and an offset on the value alone.
  FASTMLP_INLINE void by_factor(const JetGoal<T>& goal, Index cell, const T* x, const T* d) const {
    const Index n = block_.points, end = cells().end;
    deliver(goal, step_.factor, cell, [&](Index p) {
      V sum = load(x + p) * load(d + p);
      for (Index i = p + n; i < end; i += n) sum = fma(load(x + i), load(d + i), sum);
      return sum;
    });
  }
  FASTMLP_INLINE void by_offset(const JetGoal<T>& goal) const {
    if (!step_.offset.learns()) return;
    for (Index u = 0; u < step_.out.width; ++u) {
      deliver(goal, step_.offset, u,
              [d = block_.adjoint(step_.out, u)](Index p) { return load(d + p); });
    }
  }

  const JetBlock<T>& block_;
  const JetStep& step_;
  Range channels_;
};

}  // namespace fastmlp::FASTMLP_ISA
