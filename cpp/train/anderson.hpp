#pragma once

#include <cmath>
#include <numeric>
#include <vector>

namespace fastmlp {

inline double dot(const std::vector<double>& x, const std::vector<double>& y) {
  return std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0);
}

// y += a · x
inline void add_scaled(std::vector<double>& y, double a, const std::vector<double>& x) {
  for (std::size_t i = 0; i < x.size(); ++i) y[i] += a * x[i];
}

// Speeds up an iteration x ← x + correction(x): it goes on from the mix of all points so far whose
// mixed correction is shortest (Anderson, 1965).
class AndersonMixing {
  using Vector = std::vector<double>;

 public:
  Vector next(Vector x, const Vector& correction) {
    add_scaled(x, 1, correction);
    if (!last_.correction.empty()) remember({correction, x});
    last_ = {correction, x};
    for (const Pair& change : changes_)
      add_scaled(x, -dot(change.correction, correction), change.corrected);
    return x;
  }

 private:
  struct Pair {
    Vector correction, corrected;

    void add(double factor, const Pair& other) {
      add_scaled(correction, factor, other.correction);
      add_scaled(corrected, factor, other.corrected);
    }
  };

  void remember(Pair change) {
    change.add(-1, last_);
    const double whole = dot(change.correction, change.correction);
    for (const Pair& other : changes_) change.add(-dot(other.correction, change.correction), other);
    const double novel = dot(change.correction, change.correction);
    if (!(novel > 1e-12 * whole)) return;
    const double factor = 1 / std::sqrt(novel);
    for (Vector* vector : {&change.correction, &change.corrected}) {
      for (double& cell : *vector) cell *= factor;
    }
    changes_.push_back(std::move(change));
  }

  Pair last_;
  std::vector<Pair> changes_;  // from point to point, made orthonormal in their corrections
};

}  // namespace fastmlp
