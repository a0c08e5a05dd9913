// An engine's layers, and inference.
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"
#include "model/inference.hpp"

namespace fastmlp::bindings {
namespace {

// Predicts for a plain array, and returns None for anything that needs converting or explaining.
template <class T>
py::object try_predict(Engine<T>& engine, py::handle object) {
  // Below this, releasing the GIL would cost more than it gives to other threads.
  constexpr double kBriefCost = 500'000;

  const Network<T>& network = engine.network;
  auto dense = try_dense(object);
  if (!dense) return py::none();
  const bool one_row = py::reinterpret_borrow<py::array>(object).ndim() == 1;
  if (one_row) {
    std::swap(dense->rows, dense->cols);
    std::swap(dense->row_bytes, dense->col_bytes);
  }
  if (dense->cols != network.inputs()) return py::none();

  const Index outputs = network.outputs();
  py::array result = one_row ? new_array<T>({outputs}) : new_array<T>({dense->rows, outputs});
  const InputArray<T> input{*dense, {}};
  const Tap<T> tap{network.depth(), true, {static_cast<T*>(result.mutable_data()), outputs}};
  const auto predict = [&](Heartbeat& heartbeat) {
    Inference<T>{network, input, heartbeat}.predict(tap);
  };
  try {
    const double cost = static_cast<double>(dense->rows) * network.cost_per_row(input);
    if (cost < kBriefCost && network.backend.device.is_host() && engine.lock.try_read()) {
      const auto unlock = [](WeightsLock* lock) { lock->unlock(WeightsLock::read); };
      const std::unique_ptr<WeightsLock, decltype(unlock)> hold(&engine.lock);
      const FlushSubnormals flush;
      Heartbeat silent;
      predict(silent);
    } else {
      engine.call(WeightsLock::read, predict);
    }
  } catch (const InvalidCell&) {
    return py::none();
  }
  return result;
}

// pybind11's dispatch takes as long as a small network does, so this one call goes around it.
template <class T>
py::object quick_predictor(const py::object& owner) {
  static PyMethodDef method{
      "try_predict",
      [](PyObject* context, PyObject* x) -> PyObject* {
        void* engine = PyCapsule_GetPointer(PyTuple_GET_ITEM(context, 0), nullptr);
        try {
          return try_predict(*static_cast<Engine<T>*>(engine), x).release().ptr();
        } catch (const std::exception&) {
          py::detail::try_translate_exceptions();
          return nullptr;
        }
      },
      METH_O, nullptr};
  const py::tuple context = py::make_tuple(py::capsule(&owner.cast<Engine<T>&>()), owner);
  return py::reinterpret_steal<py::object>(PyCFunction_New(&method, context.ptr()));
}

template <class T, class F>
void infer(Engine<T>& engine, const InputArray<T>& input, F fn) {
  engine.call(WeightsLock::read,
              [&](Heartbeat& heartbeat) { fn(Inference<T>{engine.network, input, heartbeat}); });
}

using TapTuple = std::tuple<Index, bool, py::object>;

template <class T>
void trace(Engine<T>& engine, py::handle x, const std::vector<TapTuple>& requests) {
  const InputArray<T> input = as_input<T>(x);
  std::vector<Tap<T>> taps;
  for (const auto& [depth, activated, out] : requests) {
    if (depth < 1 || depth > engine.network.depth()) throw py::index_error("no such layer");
    const Index cols = engine.network.after(depth).value.cols;
    taps.push_back({depth, activated, as_output<T>(out, input.rows(), cols)});
  }
  infer(engine, input,
        [&](auto job) { taps.size() == 1 ? job.predict(taps[0]) : job.trace(taps); });
}

template <class T>
void jacobian(Engine<T>& engine, py::handle x, py::handle out) {
  const InputArray<T> input{as_dense(x), {}};
  const auto target =
      as_output<T>(out, input.rows(), engine.network.outputs() * engine.network.inputs());
  infer(engine, input, [&](auto job) { job.jacobian(target); });
}

template <class T>
void jacobian_product(Engine<T>& engine, py::handle x, py::handle v, bool backward,
                      py::handle out) {
  const InputArray<T> input{as_dense(x), {}};
  const DenseArray vectors = as_dense(v);
  const auto target = as_output<T>(out, input.rows(),
                                   backward ? engine.network.inputs() : engine.network.outputs());
  infer(engine, input, [&](auto job) { job.jacobian_product(vectors, backward, target); });
}

using SpecTuple = std::tuple<std::string, Index, std::string, double, decltype(Settings::values)>;

template <class T>
std::unique_ptr<Engine<T>> make_engine(Index inputs, const std::vector<SpecTuple>& layers,
                                       const std::string& device, std::uint64_t seed,
                                       const std::string& precision) {
  std::vector<LayerSpec> specs;
  for (const auto& [kind, units, activation, dropout, settings] : layers) {
    specs.push_back({kind, units, activation, dropout, {settings}});
  }
  return std::make_unique<Engine<T>>(inputs, specs, device, seed, find_precision(precision));
}

using Grid = py::array_t<float, py::array::c_style>;

// `grids` has the lows, steps and scales of each int8 layer, by its index.
template <class T>
void pack(Engine<T>& engine, const std::map<Index, std::tuple<Grid, Grid, Grid>>& grids) {
  Network<T>& network = engine.network;
  std::vector<Quantisation> all(network.depth());
  for (const auto& [layer, arrays] : grids) {
    const auto& [lows, steps, scales] = arrays;
    all.at(layer) = {lows.data(), steps.data(), scales.data()};
    if (lows.size() != network.after(layer).value.cols || steps.size() != lows.size() ||
        scales.size() != network.after(layer + 1).value.cols) {
      throw py::value_error("a grid has the wrong size");
    }
  }
  engine.call(WeightsLock::write, [&](Heartbeat&) { network.pack(all); });
}

template <class T>
py::list tensors(const Engine<T>& engine) {
  py::list list;
  for (const Tensor& t : engine.network.tensors()) {
    list.append(py::make_tuple(t.start, t.rows, t.cols, t.stride));
  }
  return list;
}

}  // namespace

template <class T>
py::class_<Engine<T>> bind_engine(py::module_& module) {
  py::class_<Engine<T>> engine(module, "Engine");
  engine.def(py::init(&make_engine<T>))
      .def("tensors", tensors<T>)
      .def("pack", pack<T>)
      .def("quick_predictor", quick_predictor<T>)
      .def("trace", trace<T>)
      .def("jacobian", jacobian<T>)
      .def("jacobian_product", jacobian_product<T>);
  return engine;
}

template py::class_<Engine<float>> bind_engine(py::module_&);
template py::class_<Engine<double>> bind_engine(py::module_&);

}  // namespace fastmlp::bindings
