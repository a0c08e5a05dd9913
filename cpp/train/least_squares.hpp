// Sums over all of a term's points: its loss, and gradients.
#pragma once

#include <numeric>

#include "base/heartbeat.hpp"
#include "train/term_pass.hpp"

namespace fastmlp {

inline double sum_of_squares(Matrix<const double> cells) {
  double sum = 0;
  for (Index i = 0; i < cells.rows; ++i)
    sum += std::transform_reduce(cells.row(i), cells.row(i) + cells.cols, cells.row(i), 0.0);
  return sum;
}

template <class T>
class LeastSquares {
 public:
  using Mode = typename TermPass<T>::Mode;
  // Is given a pass that has been moved to `rows`, and its shard's gradient. Returns a summand.
  using BlockFn = FunctionRef<double(TermPass<T>& pass, Range rows, T* gradient)>;

  LeastSquares(Backend<T>& its_backend, JetProgram its_program)
      : backend(its_backend), program(std::move(its_program)) {}

  // Calls the term's `on_all_points`, if it has that.
  TermAt<T> at(const TermRows& source, const T* parameters, bool partials, Heartbeat& heartbeat);

  // Adds the loss's gradient, and returns the loss.
  double add_gradient(const TermRows& source, const T* parameters, T* gradient,
                      Heartbeat& heartbeat);

  // Adds up what `fn` returns and, unless `gradient` is null, what it adds to its own gradient.
  // Only shapes decide the order.
  double sum(const TermRows& source, Mode mode, Index spare_rows, T* gradient, Heartbeat& heartbeat,
             BlockFn fn);

  // The cheaper one for a gradient.
  static Mode gradient_mode(const Residuals& term);

  Backend<T>& backend;
  const JetProgram program;

 private:
  Buffer<T> shard_gradients_;
};

}  // namespace fastmlp
