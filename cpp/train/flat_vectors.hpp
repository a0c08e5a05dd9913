#pragma once

#include <numeric>
#include <vector>

#include "model/network.hpp"

namespace fastmlp {

// Vector arithmetic on buffers that are laid out like a network's parameters.
template <class T>
class FlatVectors {
 public:
  explicit FlatVectors(const Network<T>& network)
      : backend_(network.backend),
        strips_(backend_.strips(network.flat_size())),
        sums_(strips_.count()),
        device_sums_(backend_.device, sums_.data(), strips_.count()) {}

  Buffer<T> make() const { return Buffer<T>::uninitialised(backend_.device, strips_.size); }

  // out = a·x + b·y
  void combine(T* out, double a, const T* x, double b = 0, const T* y = nullptr) const {
    backend_.run(Combine<T>{strips_, out, static_cast<T>(a), x, static_cast<T>(b), y});
  }
  void copy(T* to, const T* from) const { combine(to, 1, from); }

  double dot(const T* x, const T* y) { return dot(x, y, {0, strips_.size}); }
  // `cells` are whole cache lines.
  double dot(const T* x, const T* y, Range cells) {
    const Strips strips = backend_.strips(cells.size());
    backend_.run(Dot<T>{strips, x + cells.begin, y + cells.begin, device_sums_.data()});
    device_sums_.download();
    return std::accumulate(sums_.begin(), sums_.begin() + strips.count(), 0.0);
  }

 private:
  Backend<T>& backend_;
  Strips strips_;
  std::vector<double> sums_;
  Mirror<double> device_sums_;
};

}  // namespace fastmlp
