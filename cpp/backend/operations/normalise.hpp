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

// Σ a down each column. With `b` it is Σ a · b, and with `centring`, Σ (a - a's mean)².
template <class T>
struct ColumnSums {
  Matrix<const T> a;
  RowSum<T> sum;
  Matrix<const T> b = {};
  const T* centring = nullptr;  // Σ a

  FASTMLP_INLINE ColumnTiles tiles() const { return {a.rows, a.cols, a.rows}; }
  Work work() const { return tiles().work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    const ColumnSums self = *this;
    tiles().visit(items, [&](Range, Range cols) {
      lanes.along(0, cols, [&](auto at) {
        V total(0);
        const auto add = [&](auto term) {
          for (Index r = self.sum.rows.begin; r < self.sum.rows.end; ++r) term(at.in_row(r));
        };
        if (self.centring) {
          const V mean = at.per_column(self.centring) / V(static_cast<T>(self.a.rows));
          add([&](auto cell) {
            const V centred = cell.load(self.a) - mean;
            total = mul_add(centred, centred, total);
          });
        } else if (self.b) {
          add([&](auto cell) { total = mul_add(cell.load(self.a), cell.load(self.b), total); });
        } else {
          add([&](auto cell) { total += cell.load(self.a); });
        }
        T* out = self.sum.total.data;
        at.set_column(out, self.sum.accumulate ? at.per_column(out) + total : total);
      });
    });
  }
};

// Down each column of a batch. Null where the running statistics stand in for the batch's.
template <class T>
struct BatchSums {
  const T* values = nullptr;
  const T* products = nullptr;  // of the centred input with itself, or of a delta with `standard`
};

template <class T>
struct BatchNorm {
  ColumnTiles tiles;
  Matrix<const T> in;
  Normalised<T> norm;
  const T* shift;
  T epsilon;
  const T *running_mean, *running_variance;
  BatchSums<T> batch;
  Matrix<T> out;

  Work work() const { return tiles.work(12); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    const BatchNorm self = *this;
    const V count(static_cast<T>(out.rows));
    tiles.visit(items, [&](Range rows, Range cols) {
      lanes.along(0, cols, [&](auto at) {
        const auto statistic = [&](const T* sums, const T* running) {
          return sums ? at.per_column(sums) / count : at.per_column(running);
        };
        const V mean = statistic(batch.values, running_mean);
        const V inverse = V(1) / sqrt(statistic(batch.products, running_variance) + V(epsilon));
        const V scale = at.per_column(norm.scale), offset = at.per_column(shift);
        if (rows.begin == 0) at.set_column(norm.inverse_std, inverse);
        for (Index r = rows.begin; r < rows.end; ++r) {
          const V standard = (at.in_row(r).load(self.in) - mean) * inverse;
          at.in_row(r).store(self.norm.standard, standard);
          at.in_row(r).store(self.out, mul_add(standard, scale, offset));
        }
      });
    });
  }
};

// Moves the running statistics towards the batch's, unless the batch has an invalid cell.
template <class T>
struct TrackStatistics {
  ColumnTiles tiles;  // of one row
  BatchSums<T> batch;
  Index rows;
  T *mean, *variance;
  T momentum;
  const StepState* state;

  Work work() const { return tiles.work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    if (state->faults.any()) return;
    tiles.visit(items, [&](Range, Range cols) {
      lanes.along(0, cols, [&](auto at) {
        const auto track = [&](T* running, const T* sums, Index count) {
          const V old = at.per_column(running);
          const V latest = at.per_column(sums) / V(static_cast<T>(count));
          at.set_column(running, mul_add(V(momentum), latest - old, old));
        };
        track(mean, batch.values, rows);
        track(variance, batch.products, rows - 1);  // unbiased
      });
    });
  }
};

template <class T>
struct BatchNormDerivative {
  ColumnTiles tiles;
  Matrix<const T> in;
  Normalised<T> norm;
  BatchSums<T> batch;
  Matrix<T> out;

  Work work() const { return tiles.work(10); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    const BatchNormDerivative self = *this;
    const V count(static_cast<T>(out.rows));
    tiles.visit(items, [&](Range rows, Range cols) {
      lanes.along(0, cols, [&](auto at) {
        const V mean = batch.values ? at.per_column(batch.values) / count : V(0);
        const V projection = batch.values ? at.per_column(batch.products) / count : V(0);
        const V factor = at.per_column(norm.scale) * at.per_column(norm.inverse_std);
        for (Index r = rows.begin; r < rows.end; ++r) {
          const auto cell = at.in_row(r);
          cell.store(
              self.out,
              (cell.load(self.in) - mean - projection * cell.load(self.norm.standard)) * factor);
        }
      });
    });
  }
};

}  // namespace fastmlp
