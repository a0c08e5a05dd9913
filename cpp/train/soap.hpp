// SOAP (Vyas and others, 2024): Adam, with each weight matrix seen in the eigenbases of its
// gradient's row and column covariances. Correlated inputs and units then no longer slow it.
//
// The rotated weights are what is updated, so the update rule itself is the usual one.
#pragma once

#include <vector>

#include "model/network.hpp"

namespace fastmlp {

// The widest sides of a weight matrix that are rotated, since the cost grows with their squares.
struct SoapLimits {
  Index inputs = 0, units = 0;
};

template <class T>
class Soap {
 public:
  static constexpr Index kStepsPerObservation = 4;

  // Steps the rotated weights of a tensor along its rotated gradient.
  using UpdateFn = FunctionRef<void(const Tensor&, T* weights, const T* gradient)>;

  Soap(const Network<T>& network, SoapLimits limits, const std::vector<double>& layer_rates);

  bool covers(const Tensor& tensor) const;

  // Before any steps, since others may have written the weights.
  void read_weights();
  void step(const T* gradient, UpdateFn update);
  // Adds a gradient to the covariances. Now and then the bases follow. Both of Adam's moments stay
  // as they are: if the first alone were rotated, nothing would bound its ratio to the second.
  void observe(const T* gradient);

 private:
  // The basis has an eigenvector in each row. Both are empty for a side that is not rotated.
  struct Side {
    Matrix<T> basis, covariance;
  };
  struct Rotated {
    const Tensor* tensor;
    Side inputs, units;
    Matrix<T> weights, gradient, between;
    T* spare;  // room for the larger covariance
  };

  Matrix<T> allocate(Index rows, Index cols);
  Side make_side(Index size, Index limit);
  void rotate(const Rotated& r, Matrix<const T> from, Matrix<T> to) const;
  void rotate_back(const Rotated& r, Matrix<const T> from, Matrix<T> to) const;
  void accumulate(const Side& side, T* spare, Gemm<T> square) const;
  void refine(const Side& side, T* spare) const;
  void for_each(FunctionRef<void(const Rotated&)> fn) const;

  const Network<T>& network_;
  std::vector<Buffer<T>> memory_;
  std::vector<Rotated> rotated_;
  double cost_ = 0;  // of rotating each matrix once
  Index observations_ = 0;
};

}  // namespace fastmlp
