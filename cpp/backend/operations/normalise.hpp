// Layer norm standardises each row, and batch norm each column. Both then scale and shift.
#pragma once

#include "backend/operations/lanes.hpp"
#include "backend/operations/step_state.hpp"

namespace fastmlp {

template <class T>
struct Normalised {
  Matrix<T> standard;  // the input with mean 0 and variance 1
  T* inverse_std;      // 1 / √(variance + epsilon), per row or per column
  const T* scale;      // per column
};

// The items of an operation that walks down columns.
struct ColumnStrips {
  static constexpr Index kWidth = 32;

  template <class T>
  static Work work(Matrix<T> m, double cost_per_cell) {
    return {ceil_div(m.cols, kWidth), work_by_rows(m, cost_per_cell).cost};
  }
  static FASTMLP_INLINE Range columns(Range strips, Index cols) {
    return {strips.begin * kWidth, min(strips.end * kWidth, cols)};
  }
};

template <class T>
struct LayerNorm {
  Matrix<const T> in;
  Normalised<T> norm;
  const T* shift;
  T epsilon;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 16); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using V = typename L::Value;
    const LayerNorm self = *this;
    const Range cols{0, out.cols};
    const auto count = static_cast<T>(out.cols);
    for (Index r = rows.begin; r < rows.end; ++r) {
      V sum(0), squares(0);
      lanes.along(r, cols, [&](auto at) { sum += at.keep(at.load(self.in), 0); });
      const V mean(lanes.sum(sum) / count);
      lanes.along(r, cols, [&](auto at) {
        const V centred = at.keep(at.load(self.in) - mean, 0);
        squares = mul_add(centred, centred, squares);
      });
      const T inverse = 1 / sqrt(lanes.sum(squares) / count + epsilon);
      if (lanes.leads()) norm.inverse_std[r] = inverse;
      lanes.along(r, cols, [&](auto at) {
        const V standard = (at.load(self.in) - mean) * V(inverse);
        at.store(self.norm.standard, standard);
        at.store(self.out,
                 mul_add(standard, at.per_column(self.norm.scale), at.per_column(self.shift)));
      });
    }
  }
};

// Standardising has a symmetric Jacobian, so the two directions differ only in where the scale is.
template <class T>
struct LayerNormDerivative {
  Matrix<const T> in;
  Normalised<T> norm;
  bool backward;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 16); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using V = typename L::Value;
    const LayerNormDerivative self = *this;
    const Range cols{0, out.cols};
    const auto count = static_cast<T>(out.cols);
    const auto incoming = [&](auto at) {
      return self.backward ? at.load(self.in) * at.per_column(self.norm.scale) : at.load(self.in);
    };
    for (Index r = rows.begin; r < rows.end; ++r) {
      V sum(0), aligned(0);
      lanes.along(r, cols, [&](auto at) {
        const V d = at.keep(incoming(at), 0);
        sum += d;
        aligned = mul_add(d, at.load(self.norm.standard), aligned);
      });
      const V mean(lanes.sum(sum) / count), projection(lanes.sum(aligned) / count);
      const V inverse(norm.inverse_std[r]);
      lanes.along(r, cols, [&](auto at) {
        const V d = (incoming(at) - mean - projection * at.load(self.norm.standard)) * inverse;
        at.store(self.out, self.backward ? d : d * at.per_column(self.norm.scale));
      });
    }
  }
};

template <class T>
struct BatchMoments {
  T *mean, *unbiased_variance;
};

template <class T>
struct BatchNorm {
  Matrix<const T> in;
  Normalised<T> norm;
  const T* shift;
  T epsilon;
  const T *running_mean, *running_variance;
  bool batch_statistics;
  BatchMoments<T> moments;  // written with `batch_statistics`
  Matrix<T> out;

  Work work() const { return ColumnStrips::work(out, 20); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range strips) const {
    using V = typename L::Value;
    const BatchNorm self = *this;
    const Index rows = out.rows;
    const V count(static_cast<T>(rows));
    lanes.along(0, ColumnStrips::columns(strips, out.cols), [&](auto at) {
      V mean = at.per_column(running_mean), variance = at.per_column(running_variance);
      if (batch_statistics) {
        V sum(0), squares(0);
        for (Index r = 0; r < rows; ++r) sum += at.in_row(r).load(self.in);
        mean = sum / count;
        for (Index r = 0; r < rows; ++r) {
          const V centred = at.in_row(r).load(self.in) - mean;
          squares = mul_add(centred, centred, squares);
        }
        variance = squares / count;
        at.set_column(moments.mean, mean);
        at.set_column(moments.unbiased_variance, squares / (count - V(1)));
      }
      const V inverse = V(1) / sqrt(variance + V(epsilon));
      const V scale = at.per_column(norm.scale), offset = at.per_column(shift);
      at.set_column(norm.inverse_std, inverse);
      for (Index r = 0; r < rows; ++r) {
        const V standard = (at.in_row(r).load(self.in) - mean) * inverse;
        at.in_row(r).store(self.norm.standard, standard);
        at.in_row(r).store(self.out, mul_add(standard, scale, offset));
      }
    });
  }
};

// Moves the running statistics towards the batch's, unless the batch has an invalid cell.
template <class T>
struct TrackStatistics {
  BatchMoments<T> batch;
  Matrix<T> mean;
  T* variance;
  T momentum;
  const StepState* state;

  Work work() const { return ColumnStrips::work(mean, 8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range strips) const {
    if (state->faults.any()) return;
    const typename L::Value gain(momentum);
    lanes.along(0, ColumnStrips::columns(strips, mean.cols), [&](auto at) {
      const auto track = [&](T* running, const T* latest) {
        const auto old = at.per_column(running);
        at.set_column(running, mul_add(gain, at.per_column(latest) - old, old));
      };
      track(mean.data, batch.mean);
      track(variance, batch.unbiased_variance);
    });
  }
};

template <class V>
struct NormSums {
  V shift, scale;  // Σ d and Σ d · standard, down a column: the gradients of those two
};

template <class T, class At>
FASTMLP_INLINE auto norm_sums(At at, Matrix<const T> delta, Matrix<const T> standard) {
  using V = decltype(at.load(delta));
  NormSums<V> sums{V(0), V(0)};
  for (Index r = 0; r < delta.rows; ++r) {
    const V d = at.in_row(r).load(delta);
    sums.shift += d;
    sums.scale = mul_add(d, at.in_row(r).load(standard), sums.scale);
  }
  return sums;
}

template <class T>
struct BatchNormDerivative {
  Matrix<const T> in;
  Normalised<T> norm;
  bool batch_statistics;
  Matrix<T> out;

  Work work() const { return ColumnStrips::work(out, 16); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range strips) const {
    using V = typename L::Value;
    const BatchNormDerivative self = *this;
    lanes.along(0, ColumnStrips::columns(strips, out.cols), [&](auto at) {
      V mean(0), projection(0);
      if (batch_statistics) {
        const auto sums = norm_sums<T>(at, self.in, self.norm.standard);
        mean = sums.shift / V(static_cast<T>(in.rows));
        projection = sums.scale / V(static_cast<T>(in.rows));
      }
      const V factor = at.per_column(norm.scale) * at.per_column(norm.inverse_std);
      for (Index r = 0; r < self.out.rows; ++r) {
        const auto cell = at.in_row(r);
        cell.store(
            self.out,
            (cell.load(self.in) - mean - projection * cell.load(self.norm.standard)) * factor);
      }
    });
  }
};

// The gradient of either norm's scale; the shift's is that of a bias.
template <class T>
struct NormScaleGradient {
  Matrix<const T> delta, standard;
  T* gradient;
  bool accumulate;

  Work work() const { return ColumnStrips::work(delta, 8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range strips) const {
    lanes.along(0, ColumnStrips::columns(strips, delta.cols), [&](auto at) {
      const auto sum = norm_sums<T>(at, delta, standard).scale;
      at.set_column(gradient, accumulate ? at.per_column(gradient) + sum : sum);
    });
  }
};

}  // namespace fastmlp
