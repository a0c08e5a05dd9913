// The damped least-squares problem of one iteration: the step v that minimises
//   |J·v + r|² + 2·pull·v + shift·|v|²,
// where J has a row for each residual of all terms, and a column for each parameter that learns.
#pragma once

#include "train/dense_gram.hpp"
#include "train/least_squares.hpp"

namespace fastmlp {

class NormalEquations {
 public:
  using Vector = std::vector<double>;
  using Parameters = std::span<const TermAt<double>>;  // as each term sees them
  struct RightSide {
    Vector cells;    // Jᵀ·r or, with J·Jᵀ, r itself
    double squares;  // |r|²
  };

  NormalEquations(LeastSquares<double>& problem, const std::vector<TermRows>& terms);

  // Forms Jᵀ·J or, if that is smaller, J·Jᵀ.
  void linearise(Parameters here, Heartbeat& heartbeat);
  // For the J of `here` and the r of `there`.
  RightSide right_side(Parameters here, Parameters there, Heartbeat& heartbeat);

  double mean_diagonal() const { return gram_.trace() / static_cast<double>(parameters_); }
  bool factor(double shift, Heartbeat& heartbeat);
  Vector solve(Vector side, const Vector& pull) const;

 private:
  // Rows of J: for some of one term's residuals in turn, those of a block of its points.
  struct Piece {
    Index term;
    Range points, residuals;
    Index first_row;
  };

  void write_pieces(std::span<const Piece> pieces, Parameters here, Heartbeat& heartbeat);
  void add_to_gram(Index rows, Heartbeat& heartbeat);
  void store(Matrix<const double> columns, Index first_row);

  LeastSquares<double>& problem_;
  const std::vector<TermRows>& terms_;
  const PanelKernels& kernels_;
  Index parameters_, residuals_;
  bool is_dual_;     // there are fewer residuals than parameters
  Panels jacobian_;  // some rows of J or, if dual, all of Jᵀ
  Gram gram_;
  std::vector<DenseGram> dense_grams_;
  double shift_ = 0;
};

}  // namespace fastmlp
