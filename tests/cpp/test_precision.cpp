// Products at bfloat16 and int8 without Python, for sanitizers and for CPUs that only an emulator
// has.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <thread>

#include "backend/cpu/rounded_kernels.hpp"
#include "base/thread_pool.hpp"
#include "check.hpp"
#include "model/inference.hpp"

using namespace fastmlp;

namespace {

// One dense layer whose weights, inputs and sums are small multiples of powers of two. So every
// precision must give the exact result, even for the cells that lie beyond the int8 grids.
struct ExactLayer {
  ExactLayer(Precision precision, Index row_count, Index inputs, Index units)
      : network(find_backend<float>("cpu"), inputs, {{.units = units, .activation = "relu"}},
                precision),
        rows(row_count),
        x(rows * inputs) {
    std::mt19937 random(0);
    const auto between = [&](int least, int most) {
      return static_cast<float>(std::uniform_int_distribution(least, most)(random));
    };
    std::vector<float> lows(inputs), steps(inputs), scales(units);
    for (Index k = 0; k < inputs; ++k)
      steps[k] = k % 2 ? 1 : 2, lows[k] = -128 * steps[k] * (k % 3 > 0);
    for (Index j = 0; j < units; ++j) scales[j] = j % 3 ? 1 : 0.5f, bias()[j] = between(-999, 999);
    for (Index k = 0; k < inputs; ++k) {
      for (Index j = 0; j < units; ++j)
        weights().row(k)[j] = between(-127, 127) * scales[j] / steps[k];
      for (Index r = 0; r < rows; ++r) {
        const bool strays = r % 5 == 3 && random() % 8 == 0;
        x[r * inputs + k] =
            strays ? steps[k] * 16 * between(-40, 40) : lows[k] + steps[k] * between(0, 255);
      }
    }
    const Quantisation grids{lows.data(), steps.data(), scales.data()};
    network.pack({&grids, 1});
  }

  Matrix<float> weights() const { return network.tensors()[0].in(network.parameters()); }
  float* bias() const { return network.tensors()[1].in(network.parameters()).data; }

  std::vector<float> predict() const {
    const Index inputs = network.inputs();
    const DenseArray array{reinterpret_cast<const char*>(x.data()), rows, inputs, 4 * inputs, 4};
    std::vector<float> out(rows * network.outputs());
    Heartbeat silent;
    Inference<float>{network, {array, {}}, silent}.predict(
        {1, true, {out.data(), network.outputs()}});
    return out;
  }

  std::vector<float> expected() const {
    const Matrix<float> w = weights();
    std::vector<float> out;
    for (Index r = 0; r < rows; ++r) {
      for (Index j = 0; j < w.cols; ++j) {
        double sum = bias()[j];
        for (Index k = 0; k < w.rows; ++k) sum += x[r * w.rows + k] * w.row(k)[j];
        out.push_back(static_cast<float>(std::max(sum, 0.0)));
      }
    }
    return out;
  }

  Network<float> network;
  Index rows;
  std::vector<float> x;
};

template <Precision precision>
void packed_layers_are_exact() {
  const Index shapes[][3] = {{1, 16, 16},  {1, 37, 150}, {4, 19, 33},  {7, 33, 17},
                             {23, 50, 70}, {75, 18, 49}, {9, 2101, 20}};
  for (const auto& [rows, inputs, units] : shapes) {
    const ExactLayer layer(precision, rows, inputs, units);
    CHECK(layer.predict() == layer.expected());
  }
}

template <Precision precision>
void threads_share_a_packed_layer() {
  set_thread_count(4);
  for (const Index rows : {20, 150}) {  // cut by columns, and by rows
    const ExactLayer layer(precision, rows, 300, 6000 / rows * 8);
    std::vector<float> other;
    std::thread thread([&] { other = layer.predict(); });
    const std::vector<float> own = layer.predict();
    thread.join();
    CHECK(own == layer.expected());
    CHECK(own == other);
  }
}

}  // namespace

int main() {
  std::printf("int8 kernels: %s\n", rounded_kernels(Precision::int8)->name);
  return run_tests({TEST(packed_layers_are_exact<Precision::int8>),
                    TEST(packed_layers_are_exact<Precision::bfloat16>),
                    TEST(threads_share_a_packed_layer<Precision::int8>),
                    TEST(threads_share_a_packed_layer<Precision::bfloat16>)});
}
