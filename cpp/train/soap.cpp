#include "train/soap.hpp"

#include <algorithm>

namespace fastmlp {
namespace {

constexpr Index kLeastSide = 2;  // a single column has another layout
constexpr Index kObservationsPerRefinement = 8;
constexpr double kCovarianceDecay = 0.92;

template <class T>
Matrix<T> shaped_like(Matrix<T> model, T* data) {
  return {data, model.rows, model.cols, model.stride};
}

}  // namespace

template <class T>
Soap<T>::Soap(const Network<T>& network, SoapLimits limits, const std::vector<double>& layer_rates)
    : network_(network) {
  for (const Tensor& tensor : network.tensors()) {
    const Index rows = tensor.rows, cols = tensor.cols;
    if (tensor.role != Tensor::weight || layer_rates[tensor.layer] == 0 ||
        min(rows, cols) < kLeastSide || (rows > limits.inputs && cols > limits.units)) {
      continue;
    }
    const Side inputs = make_side(rows, limits.inputs), units = make_side(cols, limits.units);
    const Index larger = std::max(inputs.basis.rows, units.basis.rows);
    rotated_.push_back({&tensor, inputs, units, allocate(rows, cols), allocate(rows, cols),
                        allocate(rows, cols), allocate(larger, larger).data});
    cost_ += static_cast<double>(rows * cols * (inputs.basis.rows + units.basis.rows));
  }
}

template <class T>
Matrix<T> Soap<T>::allocate(Index rows, Index cols) {
  const Index stride = padded_stride<T>(cols);
  memory_.emplace_back(network_.backend.device, rows * stride + kLine<T>);
  return {memory_.back().data(), rows, cols, stride};
}

template <class T>
typename Soap<T>::Side Soap<T>::make_side(Index size, Index limit) {
  if (size > limit) return {};
  const Matrix<T> covariance = allocate(size, size), basis = allocate(size, size);
  std::vector<T> identity(memory_.back().size());
  for (Index i = 0; i < size; ++i) identity[i * basis.stride + i] = 1;
  memory_.back().copy_from(identity.data());
  return {basis, covariance};
}

template <class T>
bool Soap<T>::covers(const Tensor& tensor) const {
  return std::ranges::any_of(rotated_, [&](const Rotated& r) { return r.tensor == &tensor; });
}

template <class T>
void Soap<T>::read_weights() {
  for_each([&](const Rotated& r) { rotate(r, r.tensor->in(network_.parameters()), r.weights); });
}

template <class T>
void Soap<T>::step(const T* gradient, UpdateFn update) {
  for_each([&](const Rotated& r) {
    rotate(r, r.tensor->in(gradient), r.gradient);
    update(*r.tensor, r.weights.data, r.gradient.data);
    rotate_back(r, r.weights, r.tensor->in(network_.parameters()));
  });
}

template <class T>
void Soap<T>::observe(const T* gradient) {
  const bool refines = observations_++ % kObservationsPerRefinement == 0;
  for_each([&](const Rotated& r) {
    const Matrix<const T> g = r.tensor->in(gradient);
    accumulate(r.inputs, r.spare, {.a = g, .b = g, .c = {}, .transposed = Gemm<T>::right});
    accumulate(r.units, r.spare, {.a = g, .b = g, .c = {}, .transposed = Gemm<T>::left});
    if (!refines) return;
    refine(r.inputs, r.spare);
    refine(r.units, r.spare);
  });
  if (refines) read_weights();
}

template <class T>
void Soap<T>::rotate(const Rotated& r, Matrix<const T> from, Matrix<T> to) const {
  Backend<T>& backend = network_.backend;
  const Matrix<T> half = r.units.basis ? r.between : to;
  if (r.inputs.basis) {
    backend.gemm({.a = r.inputs.basis, .b = from, .c = half});
    from = half;
  }
  if (r.units.basis)
    backend.gemm({.a = from, .b = r.units.basis, .c = to, .transposed = Gemm<T>::right});
}

template <class T>
void Soap<T>::rotate_back(const Rotated& r, Matrix<const T> from, Matrix<T> to) const {
  Backend<T>& backend = network_.backend;
  const Matrix<T> half = r.units.basis ? r.between : to;
  if (r.inputs.basis) {
    backend.gemm({.a = r.inputs.basis, .b = from, .c = half, .transposed = Gemm<T>::left});
    from = half;
  }
  if (r.units.basis) backend.gemm({.a = from, .b = r.units.basis, .c = to});
}

template <class T>
void Soap<T>::accumulate(const Side& side, T* spare, Gemm<T> square) const {
  if (!side.basis) return;
  Backend<T>& backend = network_.backend;
  const Matrix<T> sum = side.covariance;
  square.c = shaped_like(sum, spare);
  backend.gemm(square);
  backend.run(Combine<T>{backend.strips(sum.rows * sum.stride), sum.data,
                         static_cast<T>(kCovarianceDecay), sum.data, 1, spare});
}

template <class T>
void Soap<T>::refine(const Side& side, T* spare) const {
  if (!side.basis) return;
  const Matrix<T> product = shaped_like(side.basis, spare);
  network_.backend.gemm({.a = side.basis, .b = side.covariance, .c = product});
  network_.backend.run(RefineEigenbasis<T>{side.basis, product, side.covariance});
}

template <class T>
void Soap<T>::for_each(FunctionRef<void(const Rotated&)> fn) const {
  network_.backend.for_blocks(std::ssize(rotated_), cost_, [&](Index i) { fn(rotated_[i]); });
}

template class Soap<float>;
template class Soap<double>;

}  // namespace fastmlp
