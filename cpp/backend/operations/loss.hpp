// Operations that turn outputs and targets into a loss and its gradient.
#pragma once

#include "backend/operations/softmax.hpp"
#include "formulas/losses.hpp"

namespace fastmlp {

// What every loss reads and writes. An item is a group of rows, with a partial sum of its own.
template <class T>
struct LossBlock {
  Matrix<const T> outputs, targets;
  const T* weights;  // per row; null for ones
  Matrix<T> gradient;
  double* sums;  // each group adds Σ weight · loss · `scale`
  Index group_rows;
  double scale;
  Index batch_rows;  // the gradient is that of the sums divided by this

  Work work(double cost_per_cell) const {
    const Work by_rows = work_by_rows(outputs, cost_per_cell);
    return group_rows == 1 ? by_rows : Work{ceil_div(outputs.rows, group_rows), by_rows.cost};
  }

  // `group_loss(rows, gradient_factor)` returns the group's Σ weight · loss.
  template <class L, class F>
  FASTMLP_INLINE void each_group(L lanes, Range groups, F group_loss) const {
    const auto factor = static_cast<T>(scale / static_cast<double>(batch_rows));
    for (Index g = groups.begin; g < groups.end; ++g) {
      const T sum = group_loss(Range{0, outputs.rows}.piece(g, group_rows), factor);
      if (lanes.leads()) sums[g] += scale * sum;
    }
  }
};

template <class T>
struct CellLoss {
  LossBlock<T> block;
  int kind;
  // Per column. Outputs and targets are multiplied by `factor` first, and `share` weighs the loss
  // that is reported, though not the gradient.
  const T *setting, *factor, *share;

  Work work() const { return block.work(30); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    CellLosses::visit(kind, [&](auto formula) {
      lanes.apart([lanes, groups, formula, self = *this] { self.apply(lanes, groups, formula); });
    });
  }

 private:
  template <class L, class Formula>
  FASTMLP_INLINE void apply(L lanes, Range groups, Formula formula) const {
    using V = typename L::Value;
    block.each_group(lanes, groups, [&](Range rows, T gradient_factor) {
      V sum(0);
      lanes.over(rows, block.outputs.cols, [&](auto at) {
        const V weight = block.weights ? at.per_row(block.weights) : V(1);
        const V k = at.per_column(factor);
        const auto cell = formula.at(k * at.load(block.outputs), k * at.load(block.targets),
                                     at.per_column(setting));
        sum += at.keep(weight * cell.loss * at.per_column(share), 0);
        at.store(block.gradient, weight * V(gradient_factor) * cell.gradient * k);
      });
      return lanes.sum(sum);
    });
  }
};

// From logits. Targets are one column of class labels, or rows of probabilities.
template <class T>
struct CrossEntropy {
  LossBlock<T> block;
  bool labels;
  T smoothing;

  Work work() const { return block.work(60); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    lanes.apart([lanes, groups, self = *this] { self.apply(lanes, groups); });
  }

 private:
  template <class L>
  FASTMLP_INLINE void apply(L lanes, Range groups) const {
    block.each_group(lanes, groups, [&](Range rows, T factor) {
      T sum = 0;
      const auto loss = [&](auto these, Matrix<const T> z, Matrix<T> gradient)
                            __attribute__((always_inline)) {
                              sum = group(lanes, these, z, gradient, rows, factor);
                            };
      const Matrix<const T> z = block.outputs.row_range(rows);
      const Matrix<T> gradient = block.gradient.row_range(rows);
      // Rows of probabilities would have to be transposed too.
      labels ? lanes.by_rows(z, gradient, loss)
             : loss(SingleRows<L>{lanes, z.rows, z.cols}, z, gradient);
      return sum;
    });
  }

  // A row's loss is mass · log Σ exp(z - largest) - Σ target · (z - largest), with mass = Σ target.
  template <class L, class Rows>
  FASTMLP_INLINE T group(L lanes, Rows these, Matrix<const T> z, Matrix<T> gradient, Range rows,
                         T factor) const {
    using V = typename L::Value;
    const V kept(1 - smoothing), uniform(smoothing / static_cast<T>(block.outputs.cols));
    const Matrix<const T> targets = block.targets.row_range(rows);
    const RowExponentials<T> exponentials(lanes, these, z, gradient);
    alignas(64) T masses[kRowAlignment] = {};  // kept, so that one vector logarithm serves all rows
    V sum(0);
    these.each([&](auto row) {
      using Number = decltype(row.get(masses));
      const Number weight = block.weights ? row.get(block.weights + rows.begin) : Number(1);
      const V label(labels ? row.get(targets.data) : Number(0));
      const auto target = [&](auto at) {
        const V raw = labels ? select(at.columns() == label, V(1), V(0)) : at.load(targets);
        return at.keep(mul_add(raw, kept, uniform), 0);
      };
      Number mass(1);
      if (!labels) {
        V total(0);
        row.along([&](auto at) { total += target(at); });
        mass = row.sum(total);
      }
      const V normaliser(mass / row.get(exponentials.sums)), largest(row.get(exponentials.largest));
      row.along([&](auto at) {
        const V t = target(at);
        sum -= at.keep(V(weight) * t * (at.load(z) - largest), 0);
        at.store(gradient, V(weight * factor) * (at.load(gradient) * normaliser - t));
      });
      row.set(masses, weight * mass);
    });
    lanes.along(0, Range{0, rows.size()}, [&](auto at) {
      sum += at.keep(at.per_column(masses) * log(at.per_column(exponentials.sums)), 0);
    });
    return lanes.sum(sum);
  }
};

// Outputs are the means and then the log-variances. The constant ½ log 2π is left out.
template <class T>
struct GaussianLoss {
  LossBlock<T> block;

  Work work() const { return block.work(100); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    const Index targets = block.targets.cols;
    block.each_group(lanes, groups, [&](Range rows, T factor) {
      T sum = 0;
      for (Index r = rows.begin; r < rows.end; ++r) {
        const T weight = block.weights ? block.weights[r] : 1;
        lanes.clear_padding(block.gradient, r);
        lanes.each(targets, [&](Index c) {
          const T error = block.outputs.row(r)[c] - block.targets.row(r)[c];
          const T log_variance = block.outputs.row(r)[targets + c];
          const T mean_gradient =
              error * static_cast<T>(exponential(static_cast<double>(-log_variance)));
          sum += weight * (log_variance + mean_gradient * error) / 2;
          block.gradient.row(r)[c] = weight * factor * mean_gradient;
          block.gradient.row(r)[targets + c] = weight * factor * (1 - mean_gradient * error) / 2;
        });
      }
      return lanes.sum(sum);
    });
  }
};

}  // namespace fastmlp
