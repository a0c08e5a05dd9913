#include "train/levenberg_marquardt.hpp"

#include <limits>

#include "base/errors.hpp"
#include "train/anderson.hpp"

namespace fastmlp {
namespace {

// Measured on six standard test functions and two differential equations.
constexpr double kFall = 3, kFirstRise = 2, kRiseGrowth = 1.2;  // factors on the damping
constexpr double kLeastDamping = 1e-16, kMostDamping = 1e30;    // over the mean of Jᵀ·J's diagonal
constexpr int kMostCorrections = 12;
constexpr double kLongestCorrection = 0.75;  // over the velocity's length
constexpr double kWorthCorrecting = 0.8;     // a factor on the loss that pays for the next one

std::vector<TermRows> on_rows(const Terms& terms, Selection rows, Index count) {
  std::vector<TermRows> sources;
  for (const auto& term : terms) sources.emplace_back(*term, rows, count);
  return sources;
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

LevenbergMarquardt::LevenbergMarquardt(JetProgram program, Terms terms, Selection rows,
                                       Index row_count, double l2, double first_damping)
    : owned_(std::move(terms)),
      terms_(on_rows(owned_, rows, row_count)),
      problem_(find_backend<double>("cpu"), std::move(program)),
      equations_(problem_, terms_),
      l2_(l2),
      first_damping_(first_damping),
      parameters_(problem_.program.flat_size) {}

double LevenbergMarquardt::penalty(const Vector& parameters) const {
  double sum = 0;
  for (const auto [cell, is_weight] : problem_.program.columns) {
    if (is_weight && l2_ > 0) sum += parameters[cell] * parameters[cell];
  }
  return l2_ / 2 * sum;
}

std::vector<TermAt<double>> LevenbergMarquardt::terms_at(const Vector& parameters, bool partials,
                                                         Heartbeat& heartbeat) {
  std::vector<TermAt<double>> all;
  for (const TermRows& source : terms_)
    all.push_back(problem_.at(source, parameters.data(), partials, heartbeat));
  return all;
}

LevenbergMarquardt::Vector LevenbergMarquardt::moved(const Vector& step) const {
  Vector result = parameters_;
  for (Index i = 0; i < std::ssize(step); ++i) {
    double& cell = result[problem_.program.columns[i].cell];
    cell = is_single_ ? static_cast<float>(cell + step[i]) : cell + step[i];
  }
  return result;
}

// The step that the present Jacobian gives for the residuals in `side`, after `taken` so far. The
// biases get the penalty's curvature too: it only damps them, and it keeps the shift uniform.
LevenbergMarquardt::Vector LevenbergMarquardt::solve(const Vector& side,
                                                     const Vector& taken) const {
  Vector pull;
  for (const auto [cell, is_weight] : problem_.program.columns)
    pull.push_back(is_weight ? l2_ / 2 * parameters_[cell] : 0);
  add_scaled(pull, damping + l2_ / 2, taken);
  return equations_.solve(side, pull);
}

// A step ends where the residuals have bent away from their tangent. Solving for that difference
// gives half the geodesic acceleration. Doing so again follows the curve to higher orders, for a
// few passes each and no new factor. Returns the lowest point on the way.
LevenbergMarquardt::Point LevenbergMarquardt::follow(const Vector& velocity,
                                                     std::span<const TermAt<double>> here,
                                                     Heartbeat& heartbeat) {
  Point best{{}, kInfinity};
  AndersonMixing mixing;
  Vector step = velocity;
  for (int round = 0; round <= kMostCorrections; ++round) {
    Vector parameters = moved(step);
    const auto there = terms_at(parameters, false, heartbeat);
    const auto [side, squares] = equations_.right_side(here, there, heartbeat);
    const double loss = squares + penalty(parameters), before = best.loss;
    if (loss < before) best = {std::move(parameters), loss};
    if (!(loss < kWorthCorrecting * before)) break;
    const Vector correction = solve(side, step);
    // A long one says that the step has gone too far for the Jacobian to tell anything.
    if (!(std::sqrt(dot(correction, correction) / dot(velocity, velocity)) <= kLongestCorrection))
      return round == 0 ? Point{{}, kInfinity} : best;
    step = mixing.next(std::move(step), correction);
  }
  return best;
}

bool LevenbergMarquardt::search(Heartbeat& heartbeat) {
  const auto here = terms_at(parameters_, true, heartbeat);
  equations_.linearise(here, heartbeat);
  const auto [side, squares] = equations_.right_side(here, here, heartbeat);
  const double diagonal = equations_.mean_diagonal();
  loss_ = squares + penalty(parameters_);
  if (!std::isfinite(loss_ + diagonal)) throw Diverged("the loss or its gradient is not finite");
  const double size = diagonal > 0 ? diagonal : 1;
  damping = std::max(damping > 0 ? damping : first_damping_ * size, kLeastDamping * size);

  const double before = damping;
  for (double rise = kFirstRise; damping < kMostDamping * size;
       damping *= rise, rise *= kRiseGrowth) {
    if (!equations_.factor(damping + l2_ / 2, heartbeat)) continue;
    const Vector velocity = solve(side, {});
    if (moved(velocity) == parameters_) break;
    if (Point point = follow(velocity, here, heartbeat); point.loss < loss_) {
      parameters_ = std::move(point.parameters);
      loss_ = point.loss;
      damping /= kFall;
      return true;
    }
  }
  damping = before;
  return false;
}

template <class T>
bool LevenbergMarquardt::iterate(T* parameters, Heartbeat& heartbeat) {
  is_single_ = sizeof(T) < sizeof(double);
  std::copy_n(parameters, parameters_.size(), parameters_.begin());
  if (!search(heartbeat)) return false;
  for (const auto& column : problem_.program.columns)
    parameters[column.cell] = static_cast<T>(parameters_[column.cell]);
  return true;
}

template bool LevenbergMarquardt::iterate(float*, Heartbeat&);
template bool LevenbergMarquardt::iterate(double*, Heartbeat&);

}  // namespace fastmlp
