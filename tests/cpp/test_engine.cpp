// The engine without Python, for sanitizers and for CPUs that only an emulator has.
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <random>

#include "base/thread_pool.hpp"
#include "check.hpp"
#include "model/inference.hpp"
#include "train/trainer.hpp"

using namespace fastmlp;

namespace {

std::atomic<Index> allocations = 0;

template <class T>
struct Problem {
  Problem(Index inputs, const std::vector<LayerSpec>& layers, Index row_count)
      : network(find_backend<T>("cpu"), inputs, layers),
        rows(row_count),
        x(rows * inputs),
        labels(rows) {
    std::mt19937 random(0);
    std::uniform_real_distribution<T> uniform(-1, 1);
    for (T& cell : x) cell = uniform(random);
    for (T& label : labels) label = static_cast<T>(random() % network.outputs());
    for (const Tensor& t : network.tensors()) {
      for (Index i = 0; i < t.rows * t.cols; ++i) {
        const T value = t.role == Tensor::statistic
                            ? 1
                            : 2 * uniform(random) / std::sqrt(static_cast<T>(t.rows + 8));
        t.in(network.parameters()).row(i / t.cols)[i % t.cols] = value;
      }
    }
  }

  DenseArray array(const std::vector<T>& cells) const {
    const Index cols = std::ssize(cells) / rows, size = sizeof(T);
    return {
        reinterpret_cast<const char*>(cells.data()), rows, cols, cols * size, size, kElementOf<T>};
  }

  std::vector<T> predict() {
    std::vector<T> out(rows * network.outputs());
    Inference<T>{network, {array(x), {}}, silent}.predict(
        {network.depth(), true, {out.data(), network.outputs()}});
    return out;
  }

  double train(Index batch_size) {
    const std::vector<double> ones(network.depth(), 1);
    return trainer.train_epochs(
        data, {.batch_size = batch_size, .layer_rates = ones, .layer_decays = ones}, {}, 1,
        silent)[0];
  }

  Network<T> network;
  Index rows;
  std::vector<T> x, labels;
  Objective<T> objective{network,
                         {.loss = "cross_entropy",
                          .settings = {{{"label_smoothing", {0}}}},
                          .target_cols = 1,
                          .labels = true}};
  Dataset<T> dataset{network.backend.device, {array(x), {}}, array(labels)};
  Subset<T> data{network, objective, dataset};
  Trainer<T> trainer{network, 0};
  Heartbeat silent;
};

template <class T>
void predictions_match_plain_loops() {
  for (const Index width : {1, 3, 16, 37, 130, 270}) {
    for (const Index rows : {1, 5, 14, 260}) {
      if (rows == 260 && width == 130) continue;
      Problem<T> p(width + 2,
                   {{.units = width, .activation = "relu"},
                    {.units = 70, .activation = "tanh"},
                    {.units = 3}},
                   rows);
      const std::vector<T> actual = p.predict();
      for (Index r = 0; r < rows; r += 4) {
        std::vector<double> values(&p.x[r * (width + 2)], &p.x[r * (width + 2)] + width + 2);
        for (Index layer = 0; layer < 3; ++layer) {
          const Matrix<T> w = p.network.tensors()[2 * layer].in(p.network.parameters());
          const T* bias = p.network.tensors()[2 * layer + 1].in(p.network.parameters()).data;
          std::vector<double> z(bias, bias + w.cols);
          for (Index i = 0; i < w.rows * w.cols; ++i)
            z[i % w.cols] += values[i / w.cols] * w.row(i / w.cols)[i % w.cols];
          for (double& v : z) v = layer == 0 ? std::max(v, 0.0) : layer == 1 ? std::tanh(v) : v;
          values = z;
        }
        for (Index c = 0; c < 3; ++c)
          CHECK(std::abs(actual[r * 3 + c] - values[c]) < 200 * std::numeric_limits<T>::epsilon());
      }
    }
  }
}

std::vector<LayerSpec> every_layer() {
  const Settings norm{{{"epsilon", {1e-5}}, {"momentum", {0.1}}}};
  std::vector<LayerSpec> layers = {{.units = 150, .activation = "relu", .dropout = 0.1},
                                   {.units = 70},
                                   {.kind = "layer_norm", .settings = norm},
                                   {.kind = "fork"}};
  for (const std::string& name : Activations::names())
    layers.push_back({.units = 9, .activation = name});
  layers.insert(layers.end(), {{.kind = "softmax"},
                               {.units = 70},
                               {.kind = "join"},
                               {.kind = "batch_norm", .settings = norm},
                               {.units = 5}});
  return layers;
}

void gradients_match_differences() {
  Problem<double> p(20, every_layer(), 45);
  Backprop<double> backprop(p.network, Backprop<double>::plan_for(p.network, p.data, p.rows, true),
                            std::vector<double>(p.network.depth(), 1));
  for (const Tensor& t : p.network.tensors()) {
    if (t.role == Tensor::statistic) continue;
    const Index cell = t.start + (t.rows - 1) * t.stride + t.cols - 1;
    const auto loss_at = [&](double shift) {
      const double start =
          std::exchange(p.network.parameters()[cell], p.network.parameters()[cell] + shift);
      const double loss = backprop.evaluate(p.data, {}, true, p.silent);
      return p.network.parameters()[cell] = start, loss;
    };
    const double derivative = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6;
    loss_at(0);
    CHECK(std::abs(backprop.gradient()[cell] - derivative) < 1e-8);
  }
}

void any_thread_count_gives_the_same_bits() {
  const std::vector<LayerSpec> wide = {
      {.units = 300, .activation = "relu"}, {.units = 300, .activation = "relu"}, {.units = 4}};
  const std::vector<LayerSpec> narrow = {
      {.units = 64, .activation = "gelu"}, {.units = 1}, {.units = 4}};
  for (const auto& layers : {wide, narrow, every_layer()}) {
    std::vector<float> expected;
    for (const int threads : {1, 4}) {
      set_thread_count(threads);
      Problem<float> p(90, layers, 400);
      const double first = p.train(200);
      CHECK(p.train(200) < first);
      if (threads == 1) expected = p.predict();
      CHECK(p.predict() == expected);
    }
  }
}

void a_step_allocates_nothing() {
  set_thread_count(1);
  const auto allocations_for = [](Index rows) {
    Problem<float> p(10, every_layer(), rows);
    p.train(8);
    const Index before = allocations;
    p.train(8);
    return allocations - before;
  };
  CHECK(allocations_for(16) == allocations_for(160));
}

}  // namespace

__attribute__((noinline)) void* operator new(std::size_t bytes) {
  return ++allocations, std::malloc(bytes);
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}

int main() {
  return run_tests({TEST(predictions_match_plain_loops<float>),
                    TEST(predictions_match_plain_loops<double>), TEST(gradients_match_differences),
                    TEST(any_thread_count_gives_the_same_bits), TEST(a_step_allocates_nothing)});
}
