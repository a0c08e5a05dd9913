#include "train/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace fastmlp {

template <class T>
Lbfgs<T>::Lbfgs(const Network<T>& network, const Subset<T>& data, std::vector<double> layer_rates,
                Index memory)
    : network_(network),
      data_(data),
      backprop_(network, Backprop<T>::plan_for(network, data, data.rows(), false),
                std::move(layer_rates)),
      vectors_(network),
      memory_(memory),
      start_(vectors_.make()),
      start_gradient_(vectors_.make()),
      direction_(vectors_.make()) {}

template <class T>
double Lbfgs<T>::evaluate(Heartbeat& heartbeat) {
  if (evaluations_++ > 0) heartbeat.beat();
  return backprop_.evaluate(data_, {}, false, heartbeat);
}

template <class T>
bool Lbfgs<T>::iterate(Heartbeat& heartbeat) {
  if (!has_gradient_) {
    loss_ = evaluate(heartbeat);
    has_gradient_ = true;
    if (!std::isfinite(loss_ + vectors_.dot(gradient(), gradient()))) {
      throw Diverged("the loss or its gradient is not finite");
    }
  }
  vectors_.copy(start_.data(), network_.parameters());
  vectors_.copy(start_gradient_.data(), gradient());
  const auto go_back = [&] {
    vectors_.copy(network_.parameters(), start_.data());
    vectors_.copy(backprop_.gradient(), start_gradient_.data());
    network_.backend.device.finish();
  };
  try {
    // If the remembered curvature leads nowhere, forget it and try straight downhill.
    for (find_direction(); !search_line(heartbeat); find_direction()) {
      if (pairs_.empty()) {
        go_back();
        return false;
      }
      pairs_.clear();
    }
  } catch (...) {
    go_back();
    throw;
  }
  remember_step();
  return true;
}

template <class T>
void Lbfgs<T>::find_direction() {
  T* d = direction_.data();
  vectors_.combine(d, -1, start_gradient_.data());
  if (pairs_.empty()) {
    const double length = std::sqrt(vectors_.dot(d, d));
    return vectors_.combine(d, length > 0 ? 1 / length : 0, d);
  }
  std::vector<double> alphas(pairs_.size());
  for (Index i = std::ssize(pairs_) - 1; i >= 0; --i) {
    alphas[i] = vectors_.dot(pairs_[i].step.data(), d) / pairs_[i].curvature;
    vectors_.combine(d, 1, d, -alphas[i], pairs_[i].change.data());
  }
  vectors_.combine(d, pairs_.back().curvature / pairs_.back().change_squared, d);
  for (Index i = 0; i < std::ssize(pairs_); ++i) {
    const double excess = vectors_.dot(pairs_[i].change.data(), d) / pairs_[i].curvature;
    vectors_.combine(d, 1, d, alphas[i] - excess, pairs_[i].step.data());
  }
}

template <class T>
typename Lbfgs<T>::Trial Lbfgs<T>::try_step(double step, Heartbeat& heartbeat) {
  vectors_.combine(network_.parameters(), 1, start_.data(), step, direction_.data());
  const double loss = evaluate(heartbeat);
  return {step, loss, vectors_.dot(gradient(), direction_.data())};
}

template <class T>
bool Lbfgs<T>::search_line(Heartbeat& heartbeat) {
  constexpr double kDecrease = 1e-4, kFlatness = 0.9;
  constexpr int kMostTrials = 25;

  // The minimum of the cubic through two trials, kept well between them.
  const auto interpolate = [](const Trial& a, const Trial& b) {
    const double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step);
    const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), b.step - a.step);
    const double from_b = (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
    return b.step +
           (a.step - b.step) * (std::isfinite(from_b) ? std::clamp(from_b, 0.1, 0.95) : 0.7);
  };

  const Trial origin{0, loss_, vectors_.dot(start_gradient_.data(), direction_.data())};
  if (!(origin.slope < 0)) return false;
  Trial best = origin;
  std::optional<Trial> beyond;  // the far end of an interval that holds a good step
  for (int i = 0; i < kMostTrials; ++i) {
    const double step = beyond ? interpolate(best, *beyond) : i == 0 ? 1 : 4 * best.step;
    const Trial trial = try_step(step, heartbeat);
    const bool lower = trial.loss <= loss_ + kDecrease * step * origin.slope &&
                       trial.loss < best.loss && std::isfinite(trial.loss + trial.slope);
    if (!lower) {
      beyond = trial;
      continue;
    }
    if (std::abs(trial.slope) <= -kFlatness * origin.slope) {
      loss_ = trial.loss;
      return true;
    }
    if (trial.slope * (beyond ? beyond->step - best.step : 1) >= 0) beyond = best;
    best = trial;
  }
  // At a kink, as ReLU makes, the slope never flattens. A lower loss will do.
  if (best.step == 0) return false;
  loss_ = try_step(best.step, heartbeat).loss;
  return true;
}

template <class T>
void Lbfgs<T>::remember_step() {
  // The start's buffers become the pair's, and the oldest pair's are used for the next start.
  Pair pair{std::move(start_), std::move(start_gradient_), 0, 0};
  vectors_.combine(pair.step.data(), 1, network_.parameters(), -1, pair.step.data());
  vectors_.combine(pair.change.data(), 1, gradient(), -1, pair.change.data());
  measure(pair);
  if (pair.curvature > 0 && pair.change_squared > 0) {
    pairs_.push_back(std::move(pair));
    if (std::ssize(pairs_) > memory_) {
      pair = std::move(pairs_.front());
      pairs_.pop_front();
    } else {
      pair = {vectors_.make(), vectors_.make(), 0, 0};
    }
  }
  start_ = std::move(pair.step);
  start_gradient_ = std::move(pair.change);
}

template <class T>
void Lbfgs<T>::measure(Pair& pair) {
  pair.curvature = vectors_.dot(pair.step.data(), pair.change.data());
  pair.change_squared = vectors_.dot(pair.change.data(), pair.change.data());
}

template <class T>
std::vector<const T*> Lbfgs<T>::history() const {
  std::vector<const T*> vectors;
  for (const Pair& pair : pairs_)
    vectors.insert(vectors.end(), {pair.step.data(), pair.change.data()});
  return vectors;
}

template <class T>
void Lbfgs<T>::resume(std::span<const T* const> history, Index evaluations) {
  for (std::size_t i = 0; i + 1 < history.size(); i += 2) {
    Pair& pair = pairs_.emplace_back(Pair{vectors_.make(), vectors_.make(), 0, 0});
    pair.step.copy_from(history[i]);
    pair.change.copy_from(history[i + 1]);
    measure(pair);
  }
  evaluations_ = evaluations - 1;  // the last one is about to be made again
}

template class Lbfgs<float>;
template class Lbfgs<double>;

}  // namespace fastmlp
