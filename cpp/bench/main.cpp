// fastmlp-bench: times the core without Python.
#include <cmath>
#include <cstdio>
#include <random>

#include "base/thread_pool.hpp"
#include "bench/machine.hpp"
#include "bench/options.hpp"
#include "model/inference.hpp"
#include "train/trainer.hpp"

namespace fastmlp::bench {
namespace {

std::vector<LayerSpec> layers_for(const Options& options) {
  std::vector<LayerSpec> layers;
  for (const Index units : std::span(options.sizes).subspan(1)) {
    layers.push_back({.units = units, .activation = options.activation});
  }
  layers.back().activation = "linear";
  return layers;
}

// Of the dense products alone. In training, the first layer has no delta to pass back.
double flops_per_row(const Options& options) {
  double total = 0;
  for (std::size_t i = 1; i < options.sizes.size(); ++i) {
    const int products = options.predict ? 1 : i == 1 ? 2 : 3;
    total += 2.0 * products * static_cast<double>(options.sizes[i - 1] * options.sizes[i]);
  }
  return total;
}

template <class T>
DenseArray as_array(const std::vector<T>& cells, Index rows) {
  const Index cols = std::ssize(cells) / rows, size = sizeof(T);
  return {
      reinterpret_cast<const char*>(cells.data()), rows, cols, cols * size, size, kElementOf<T>};
}

// As a Predictor is. The grids at int8 are wide enough for all values of this network.
template <class T>
void pack(Network<T>& network, const Options& options) {
  const Index widest = *std::max_element(options.sizes.begin(), options.sizes.end());
  const std::vector<float> lows(widest, -16), steps(widest, 0.125f), scales(widest, 0.001f);
  network.pack(
      std::vector<Quantisation>(network.depth(), {lows.data(), steps.data(), scales.data()}));
}

template <class T>
double seconds_per_batch(const Options& options) {
  Network<T> network(find_backend<T>(options.device), options.sizes[0], layers_for(options),
                     find_precision(options.precision));
  std::mt19937 random(0);
  std::normal_distribution<T> normal;
  std::vector<T> start(network.flat_size());
  for (const Tensor& tensor : network.tensors()) {
    if (tensor.role != Tensor::weight) continue;
    const T scale = std::sqrt(2 / static_cast<T>(tensor.rows));
    for (Index r = 0; r < tensor.rows; ++r) {
      std::generate_n(tensor.in(start.data()).row(r), tensor.cols,
                      [&] { return scale * normal(random); });
    }
  }
  network.backend.device.copy(network.parameters(), start.data(), start.size() * sizeof(T));

  const Index steps = options.predict ? 1
                      : options.rows  ? ceil_div(options.rows, options.batch)
                                      : 32;
  const Index rows = steps * options.batch, outputs = network.outputs();
  std::vector<T> x(rows * network.inputs()), y(rows);
  for (T& cell : x) cell = normal(random);
  for (T& cell : y) cell = outputs == 1 ? normal(random) : static_cast<T>(random() % outputs);
  const InputArray<T> input{as_array(x, rows), {}};
  Heartbeat silent;

  if (options.predict) {
    pack(network, options);
    std::vector<T> out(rows * outputs);
    const Index calls =
        1 + static_cast<Index>(1e7 / (flops_per_row(options) * static_cast<double>(rows)));
    return best_seconds(options.seconds,
                        [&] {
                          for (Index i = 0; i < calls; ++i) {
                            Inference<T>{network, input, silent}.predict(
                                {network.depth(), true, {out.data(), outputs}});
                          }
                        }) /
           static_cast<double>(calls);
  }
  const Objective<T> objective(network, {.loss = outputs == 1 ? "squared_error" : "cross_entropy",
                                         .settings = {{{"label_smoothing", {0}}}},
                                         .target_cols = 1,
                                         .labels = outputs > 1});
  const Dataset<T> dataset(network.backend.device, input, as_array(y, rows));
  Subset<T> data(network, objective, dataset);
  Trainer<T> trainer(network, 0);
  const std::vector<double> ones(network.depth(), 1);
  // A tiny rate keeps the weights as they start, with half of ReLU's outputs zero.
  const TrainingOptions training{.batch_size = options.batch,
                                 .rule = {.rate = 1e-9},
                                 .layer_rates = ones,
                                 .layer_decays = ones};
  return best_seconds(options.seconds,
                      [&] { trainer.train_epochs(data, training, {}, 1, silent); }) /
         static_cast<double>(steps);
}

template <class T>
void report(const Options& options) {
  const FlushSubnormals flush;
  set_thread_count(options.threads);
  const double seconds = seconds_per_batch<T>(options);
  const double rows_per_second = static_cast<double>(options.batch) / seconds;
  const double flops = flops_per_row(options) * rows_per_second;

  std::string sizes;
  for (const Index size : options.sizes)
    sizes.append(sizes.empty() ? "" : "-").append(std::to_string(size));
  const std::pair<const char*, std::string> settings[] = {
      {"sizes", sizes},
      {"task", options.predict ? "predict" : "train"},
      {"dtype", options.dtype},
      {"activation", options.activation},
      {"device", options.device},
      {"isa", instruction_set().name},
      {"precision", options.precision}};
  std::vector<std::pair<const char*, double>> figures = {{"batch", options.batch},
                                                         {"threads", options.threads},
                                                         {"microseconds_per_step", seconds * 1e6},
                                                         {"rows_per_second", rows_per_second},
                                                         {"gflops", flops / 1e9}};
  if (options.device == "cpu") {
    const double peak = peak_flops<T>(find_precision(options.precision)) * options.threads;
    figures.insert(figures.end(), {{"peak_gflops", peak / 1e9}, {"share_of_peak", flops / peak}});
  }
  if (options.threads > 1)
    figures.emplace_back("core_to_core_nanoseconds", crossing_seconds() * 1e9);

  const char* separator = "{";
  for (const auto& [name, text] : settings) {
    options.json
        ? std::printf("%s\"%s\": \"%s\"", std::exchange(separator, ", "), name, text.c_str())
        : std::printf("%-26s%s\n", name, text.c_str());
  }
  for (const auto& [name, value] : figures) {
    const int decimals = value >= 1000 || value == std::floor(value) ? 0 : value >= 10 ? 1 : 3;
    std::printf(options.json ? ", \"%s\": %.*f" : "%-26s%.*f\n", name, decimals, value);
  }
  if (options.json) std::puts("}");
}

}  // namespace
}  // namespace fastmlp::bench

int main(int count, char** arguments) {
  using namespace fastmlp::bench;
  try {
    const Options options = parse_options({arguments + 1, arguments + count});
    if (options.help) return std::fputs(kUsage, stdout), 0;
    options.dtype == "float32" ? report<float>(options) : report<double>(options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fastmlp-bench: %s (see --help)\n", error.what());
    return 2;
  }
}
