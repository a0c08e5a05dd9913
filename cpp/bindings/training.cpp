// Objectives, data sets, and the optimizers that run on them.
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"
#include "train/lbfgs.hpp"

namespace fastmlp::bindings {
namespace {

using namespace py::literals;

template <class T>
double call_custom_loss(const py::object& loss, const CustomLossBatch<T>& batch, Index outputs,
                        Index targets) {
  return back_in_python([&] {
    // These arrays are copies, so the callable may keep them.
    const py::object weights =
        batch.weights ? py::array_t<T>(batch.rows, batch.weights) : py::object(py::none());
    const auto [value, gradient] =
        loss(py::array_t<T>({batch.rows, outputs}, batch.outputs),
             py::array_t<T>({batch.rows, targets}, batch.targets), weights)
            .template cast<
                std::pair<double, py::array_t<T, py::array::c_style | py::array::forcecast>>>();
    if (gradient.size() != batch.rows * outputs) throw py::value_error("wrong size of gradient");
    std::copy_n(gradient.data(), gradient.size(), batch.gradient);
    return value;
  });
}

template <class T>
Objective<T> make_objective(const Engine<T>& engine, const py::kwargs& fields) {
  ObjectiveSpec<T> spec{.loss = fields["loss"].cast<std::string>(),
                        .knobs = fields["knobs"].cast<std::vector<double>>(),
                        .from_logits = fields["from_logits"].cast<bool>(),
                        .target_cols = fields["target_cols"].cast<Index>(),
                        .labels = fields["labels"].cast<bool>(),
                        .scale = fields["scale"].cast<double>(),
                        .l2 = fields["l2"].cast<double>(),
                        .l2_over_rows = fields["l2_over_rows"].cast<bool>()};
  if (const py::object loss = fields["custom"]; !loss.is_none()) {
    spec.custom = [loss, outputs = engine.network.outputs(),
                   targets = spec.target_cols](const auto& batch) {
      return call_custom_loss(loss, batch, outputs, targets);
    };
  }
  return {engine.network, std::move(spec)};
}

// A data set, with the Python objects that it points into.
template <class T>
struct HeldDataset {
  py::object owners;
  Dataset<T> data;
};

template <class T>
std::unique_ptr<HeldDataset<T>> make_dataset(const py::object& engine, const py::object& objective,
                                             py::handle x, py::handle y, py::handle weights,
                                             py::handle subset) {
  Examples<T> examples{as_input<T>(x), as_dense(y)};
  if (!weights.is_none()) examples.weights = as_dense(weights);
  py::object rows = py::none();
  if (!subset.is_none()) {
    const auto indices = subset.cast<py::array_t<Index, py::array::c_style>>();
    examples.subset = {indices.data(), static_cast<std::size_t>(indices.size())};
    rows = indices;
  }
  return std::unique_ptr<HeldDataset<T>>(new HeldDataset<T>{
      py::make_tuple(engine, objective, x, y, weights, rows),
      {engine.cast<Engine<T>&>().network, objective.cast<Objective<T>&>(), examples}});
}

template <class T>
py::tuple gradient(Engine<T>& engine, const HeldDataset<T>& held, bool training,
                   std::vector<double> rates) {
  const Network<T>& network = engine.network;
  py::array flat = new_array<T>({network.flat_size()});
  void* destination = flat.mutable_data();
  const double loss = engine.ask(WeightsLock::read, [&](Heartbeat& heartbeat) {
    const auto plan = Backprop<T>::plan_for(network, held.data, held.data.rows(), training);
    Backprop<T> backprop(network, plan, std::move(rates));
    const double value =
        backprop.evaluate(held.data, engine.trainer.fresh_state(), training, heartbeat);
    network.backend.device.copy(destination, backprop.gradient(), network.flat_size() * sizeof(T));
    return value;
  });
  return py::make_tuple(loss, flat);
}

template <class T>
std::vector<double> run_passes(Engine<T>& engine, HeldDataset<T>& held,
                               const TrainingOptions& options,
                               const std::tuple<std::uint64_t, double, double, double, bool>& place,
                               Index count, py::handle listener) {
  const auto [shuffle_key, rate_factor, position, length, continues] = place;
  const PassOptions pass{shuffle_key, rate_factor, position, length, continues};
  return engine.ask(
      WeightsLock::write,
      [&](Heartbeat& heartbeat) {
        return engine.trainer.run_passes(held.data, options, pass, count, heartbeat);
      },
      listener);
}

void set_peers(TrainingOptions& options, std::vector<Index> shard_rows, Index rank,
               const py::function& sum_gradient, const py::function& sum_number) {
  options.peers =
      Peers{std::move(shard_rows), rank,
            [sum_gradient](void* gradient, Index bytes) {
              back_in_python([&] { sum_gradient(py::memoryview::from_memory(gradient, bytes)); });
            },
            [sum_number](double x) {
              return back_in_python([&] { return sum_number(x).cast<double>(); });
            }};
}

}  // namespace

void bind_training_options(py::module_& module) {
  py::class_<UpdateRule>(module, "UpdateRule")
      .def(py::init([](const std::string& kind, double rate, double beta1, double beta2,
                       double epsilon, double decay, bool nesterov, bool epsilon_first) {
             const auto which = kind == "sgd"    ? UpdateRule::sgd
                                : kind == "adam" ? UpdateRule::adam
                                                 : UpdateRule::adamw;
             return UpdateRule{which, rate, beta1, beta2, epsilon, decay, nesterov, epsilon_first};
           }),
           "kind"_a, "rate"_a, "beta1"_a, "beta2"_a = 0, "epsilon"_a = 0, "weight_decay"_a = 0,
           "nesterov"_a = false, "epsilon_before_correction"_a = false);

  using Factors = std::vector<double>;
  py::class_<TrainingOptions>(module, "TrainingOptions")
      .def(py::init([](Index batch_size, bool shuffle, const UpdateRule& rule,
                       std::array<double, 3> curve, double clip_norm, double averaging,
                       Factors rates, Factors decays) {
        return TrainingOptions{batch_size,
                               shuffle,
                               rule,
                               {curve[0], curve[1], curve[2]},
                               clip_norm,
                               averaging,
                               std::move(rates),
                               std::move(decays)};
      }))
      .def("set_peers", set_peers);
}

template <class T>
void bind_training(py::module_& module, py::class_<Engine<T>> engine) {
  using Held = HeldDataset<T>;
  py::class_<Objective<T>>(module, "Objective");
  py::class_<Held>(module, "Dataset").def_property_readonly("rows", [](const Held& held) {
    return held.data.rows();
  });
  py::class_<Lbfgs<T>>(module, "Lbfgs")
      .def_property_readonly("loss", &Lbfgs<T>::loss)
      .def_property_readonly("evaluations", &Lbfgs<T>::evaluations)
      .def_property_readonly("gradient", [](const py::object& self) {
        const auto& solver = self.cast<Lbfgs<T>&>();
        return py::array_t<T>(solver.size(), solver.gradient(), self);
      });

  engine.def("objective", make_objective<T>)
      .def("dataset", make_dataset<T>)
      .def("check",
           [](Engine<T>& self, Held& held) {
             self.call(WeightsLock::read, [&](Heartbeat& beat) { held.data.check(beat); });
           })
      .def("mean_loss",
           [](Engine<T>& self, const Held& held) {
             return self.ask(WeightsLock::read,
                             [&](Heartbeat& beat) { return held.data.mean_loss(beat); });
           })
      .def("gradient", gradient<T>)
      .def("run_passes", run_passes<T>)
      .def(
          "lbfgs",
          [](Engine<T>& self, const Held& held, std::vector<double> rates, Index memory) {
            return std::make_unique<Lbfgs<T>>(self.network, held.data, std::move(rates), memory);
          },
          py::keep_alive<0, 2>())
      .def("iterate",
           [](Engine<T>& self, Lbfgs<T>& solver) {
             return self.ask(WeightsLock::write,
                             [&](Heartbeat& beat) { return solver.iterate(beat); });
           })
      .def("reset_optimizer", [](Engine<T>& self) { self.trainer.reset(); })
      .def_property_readonly("progress",
                             [](const Engine<T>& self) { return self.trainer.progress(); })
      .def_property(
          "step", [](const Engine<T>& self) { return self.trainer.step; },
          [](Engine<T>& self, Index step) { self.trainer.step = step; });
}

template void bind_training(py::module_&, py::class_<Engine<float>>);
template void bind_training(py::module_&, py::class_<Engine<double>>);

}  // namespace fastmlp::bindings
