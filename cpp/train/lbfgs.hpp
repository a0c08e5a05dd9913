// Limited-memory BFGS on the whole data set, with a line search for the strong Wolfe conditions
// (Nocedal and Wright, Numerical Optimization, 2nd edition, algorithms 7.4, 3.5 and 3.6).
#pragma once

#include <deque>

#include "train/backprop.hpp"
#include "train/flat_vectors.hpp"

namespace fastmlp {

template <class T>
class Lbfgs {
 public:
  Lbfgs(const Network<T>& network, const Subset<T>& data, std::vector<double> layer_rates,
        Index memory);

  // Moves to a lower loss. Returns false, and stays put, if there is none to be found.
  bool iterate(Heartbeat& heartbeat);

  double loss() const { return loss_; }
  const T* gradient() const { return backprop_.gradient(); }
  Index evaluations() const { return evaluations_; }

  // Each remembered step and then its change in the gradient, from the oldest on.
  std::vector<const T*> history() const;
  // Goes on from another solver's history, which is in host memory.
  void resume(std::span<const T* const> history, Index evaluations);

 private:
  struct Trial {
    double step, loss, slope;
  };
  // A step that was taken, and the change in the gradient that it made.
  struct Pair {
    Buffer<T> step, change;
    double curvature, change_squared;
  };

  double evaluate(Heartbeat& heartbeat);
  void find_direction();
  Trial try_step(double step, Heartbeat& heartbeat);
  bool search_line(Heartbeat& heartbeat);
  void measure(Pair& pair);
  void remember_step();

  const Network<T>& network_;
  const Subset<T>& data_;
  Backprop<T> backprop_;
  FlatVectors<T> vectors_;
  Index memory_;
  std::deque<Pair> pairs_;
  Buffer<T> start_, start_gradient_, direction_;
  double loss_ = 0;
  Index evaluations_ = 0;
  bool has_gradient_ = false;
};

}  // namespace fastmlp
