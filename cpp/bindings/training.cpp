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
                        .settings = {fields["settings"].cast<decltype(Settings::values)>()},
                        .from_logits = fields["from_logits"].cast<bool>(),
                        .target_cols = fields["target_cols"].cast<Index>(),
                        .labels = fields["labels"].cast<bool>(),
                        .factors = fields["factors"].cast<std::vector<double>>(),
                        .shares = fields["shares"].cast<std::vector<double>>(),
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

template <class T>
std::unique_ptr<Held<Dataset<T>>> make_dataset(const Engine<T>& engine, py::handle x,
                                               py::handle y) {
  return std::unique_ptr<Held<Dataset<T>>>(new Held<Dataset<T>>{
      py::make_tuple(x, y), {engine.network.backend.device, as_input<T>(x), as_dense(y)}});
}

template <class T>
using HeldSubset = Held<Subset<T>>;

template <class T>
std::unique_ptr<HeldSubset<T>> make_subset(const py::object& engine, const py::object& objective,
                                           const py::object& dataset, py::object rows,
                                           py::handle weights, bool checked) {
  RowChoice choice{.checked = checked};
  if (!weights.is_none()) choice.weights = as_dense(weights);
  if (!rows.is_none()) {
    const auto indices = rows.cast<py::array_t<Index, py::array::c_style>>();
    choice.rows = {indices.data(), static_cast<std::size_t>(indices.size())};
    rows = indices;
  }
  return std::unique_ptr<HeldSubset<T>>(
      new HeldSubset<T>{py::make_tuple(engine, objective, dataset, rows, weights),
                        {engine.cast<Engine<T>&>().network, objective.cast<Objective<T>&>(),
                         dataset.cast<Held<Dataset<T>>&>().data, choice}});
}

template <class T>
py::tuple gradient(Engine<T>& engine, const HeldSubset<T>& held, bool training,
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

using ChunkTuple = std::tuple<Index, double, double, double, bool>;

Chunk as_chunk(const ChunkTuple& place) {
  const auto [index, rate_factor, position, length, continues] = place;
  return {index, rate_factor, position, length, continues};
}

template <class T>
double train_chunk(Engine<T>& engine, HeldSubset<T>& held, const TrainingOptions& options,
                   const ChunkTuple& chunk, py::handle listener) {
  const auto train = [&](Heartbeat& heartbeat) {
    return engine.trainer.train_chunk(held.data, options, as_chunk(chunk), heartbeat);
  };
  return engine.ask(WeightsLock::write, train, listener);
}

template <class T>
std::vector<double> train_epochs(Engine<T>& engine, HeldSubset<T>& held,
                                 const TrainingOptions& options, const ChunkTuple& first,
                                 Index count, py::handle listener) {
  const auto train = [&](Heartbeat& heartbeat) {
    return engine.trainer.train_epochs(held.data, options, as_chunk(first), count, heartbeat);
  };
  return engine.ask(WeightsLock::write, train, listener);
}

template <class T>
bool iterate(Engine<T>& engine, Lbfgs<T>& solver) {
  return engine.ask(WeightsLock::write, [&](Heartbeat& heartbeat) {
    const bool moved = solver.iterate(heartbeat);
    engine.trainer.optimizer.begin(OptimizerKind::lbfgs, false, false);
    engine.trainer.optimizer.end_epoch();
    return moved;
  });
}

// A flat buffer's cells on the host. On a CPU they are not copied if there is an `owner`.
template <class T>
py::array on_host(const Engine<T>& engine, const T* flat, py::handle owner = {}) {
  const Network<T>& network = engine.network;
  if (owner && !engine.mirror) return py::array_t<T>(network.flat_size(), flat, owner);
  py::array copy = new_array<T>({network.flat_size()});
  network.backend.device.copy(copy.mutable_data(), flat, copy.nbytes());
  return copy;
}

template <class T>
py::list lbfgs_history(Engine<T>& engine, const Lbfgs<T>& solver) {
  py::list copies;
  for (const T* vector : solver.history()) copies.append(on_host(engine, vector));
  return copies;
}

template <class T>
void resume_lbfgs(Engine<T>& engine, Lbfgs<T>& solver, const std::vector<FlatArray<T>>& history,
                  Index evaluations) {
  std::vector<const T*> vectors;
  for (const auto& array : history) vectors.push_back(flat_cells(engine, array));
  engine.call(WeightsLock::read, [&](Heartbeat&) { solver.resume(vectors, evaluations); });
}

void set_group(TrainingOptions& options, std::vector<Index> shard_rows, Index rank,
               const py::function& sum_gradient, const py::function& sum_number) {
  options.group = ProcessGroup{
      std::move(shard_rows), rank,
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
      .def(py::init([](const std::string& kind, double rate, double momentum, double beta1,
                       double beta2, double epsilon, double decay, bool nesterov,
                       bool epsilon_first) {
             const auto which = kind == "sgd"    ? UpdateRule::sgd
                                : kind == "adam" ? UpdateRule::adam
                                                 : UpdateRule::adamw;
             return UpdateRule{which,   rate,  momentum, beta1,        beta2,
                               epsilon, decay, nesterov, epsilon_first};
           }),
           "kind"_a, py::kw_only(), "learning_rate"_a, "momentum"_a = 0, "beta1"_a = 0,
           "beta2"_a = 0, "epsilon"_a = 0, "weight_decay"_a = 0, "nesterov"_a = false,
           "epsilon_before_correction"_a = false);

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
      .def("set_soap", [](TrainingOptions& options, Index inputs,
                          Index units) { options.soap = {inputs, units}; })
      .def("set_group", set_group);
}

template <class T>
void bind_training(py::module_& module, py::class_<Engine<T>> engine) {
  py::class_<Objective<T>>(module, "Objective");
  py::class_<Held<Dataset<T>>>(module, "Dataset");
  py::class_<HeldSubset<T>>(module, "Subset");
  py::class_<Lbfgs<T>>(module, "Lbfgs")
      .def_property_readonly("loss", &Lbfgs<T>::loss)
      .def_property_readonly("evaluations", &Lbfgs<T>::evaluations);

  engine.def("objective", make_objective<T>)
      .def("dataset", make_dataset<T>)
      .def("subset", make_subset<T>)
      .def("check",
           [](Engine<T>& self, HeldSubset<T>& held) {
             self.call(WeightsLock::read, [&](Heartbeat& beat) { held.data.check(beat); });
           })
      .def("mean_loss",
           [](Engine<T>& self, const HeldSubset<T>& held) {
             return self.ask(WeightsLock::read,
                             [&](Heartbeat& beat) { return held.data.mean_loss(beat); });
           })
      .def("gradient", gradient<T>)
      .def("train_chunk", train_chunk<T>)
      .def("train_epochs", train_epochs<T>)
      .def(
          "lbfgs",
          [](Engine<T>& self, const HeldSubset<T>& held, std::vector<double> rates, Index memory) {
            return std::make_unique<Lbfgs<T>>(self.network, held.data, std::move(rates), memory);
          },
          py::keep_alive<0, 2>())
      .def("iterate", iterate<T>)
      .def("lbfgs_gradient",
           [](Engine<T>& self, const py::object& solver) {
             return on_host(self, solver.cast<Lbfgs<T>&>().gradient(), solver);
           })
      .def("lbfgs_history", lbfgs_history<T>)
      .def("resume_lbfgs", resume_lbfgs<T>);
}

template void bind_training(py::module_&, py::class_<Engine<float>>);
template void bind_training(py::module_&, py::class_<Engine<double>>);

}  // namespace fastmlp::bindings
