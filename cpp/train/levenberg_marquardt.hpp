// Levenberg–Marquardt with geodesic acceleration (Transtrum and Sethna, 2012). It works in double
// precision whatever the network's: Jᵀ·J has the square of J's condition number.
#pragma once

#include "train/normal_equations.hpp"

namespace fastmlp {

class LevenbergMarquardt {
 public:
  // It minimises the terms' losses + l2/2 · Σ weight². The first damping is `first_damping` times
  // the mean of Jᵀ·J's diagonal. `rows` are those of the data set.
  LevenbergMarquardt(JetProgram program, Terms terms, Selection rows, Index row_count, double l2,
                     double first_damping);

  // Moves the flat `parameters` to a lower loss. Returns false, and leaves them, if there is none.
  template <class T>
  bool iterate(T* parameters, Heartbeat& heartbeat);

  double loss() const { return loss_; }

  double damping = 0;  // 0 before the first iteration; it is all that carries over to the next

 private:
  using Vector = NormalEquations::Vector;

  struct Point {
    Vector parameters;
    double loss;
  };

  double penalty(const Vector& parameters) const;
  std::vector<TermAt<double>> terms_at(const Vector& parameters, bool partials,
                                       Heartbeat& heartbeat);
  Vector moved(const Vector& step) const;
  Vector solve(const Vector& side, const Vector& taken) const;
  Point follow(const Vector& velocity, std::span<const TermAt<double>> here, Heartbeat& heartbeat);
  bool search(Heartbeat& heartbeat);

  Terms owned_;
  std::vector<TermRows> terms_;
  LeastSquares<double> problem_;
  NormalEquations equations_;
  double l2_, first_damping_;
  Vector parameters_;
  double loss_ = 0;
  bool is_single_ = false;  // the network rounds its parameters to that precision
};

}  // namespace fastmlp
