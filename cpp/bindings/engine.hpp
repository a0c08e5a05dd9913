// What a Python network holds, and the way every call into the core is made.
#pragma once

#include <pybind11/numpy.h>

#include <exception>

#include "base/weights_lock.hpp"
#include "bindings/gil.hpp"
#include "bindings/parameter_mirror.hpp"
#include "train/trainer.hpp"

namespace fastmlp::bindings {

namespace py = pybind11;

template <class T>
struct Engine {
  Engine(Index inputs, const std::vector<LayerSpec>& specs, const std::string& device,
         std::uint64_t seed, Precision precision)
      : network(find_backend<T>(device), inputs, specs, precision), trainer(network, seed) {
    if (!network.backend.device.is_host()) mirror.emplace(network);
  }

  // Runs fn(heartbeat) without the GIL. At each beat it handles signals and calls `listener`, and a
  // writer lets waiting readers through, since the weights are whole between steps.
  template <class F>
  void call(WeightsLock::Mode mode, F fn, py::handle listener = py::none()) {
    const WithoutGil release;  // first, so that nobody waits for the lock with the GIL
    WeightsLock::Hold hold(lock, mode);
    const FlushSubnormals flush;
    const auto enter = [&] {
      if (mirror) mirror->send_edits();
    };
    // Other threads have streams of their own, so the device must be done however the call ends.
    const auto leave = [&] {
      if (!mirror) return;
      network.backend.device.finish();
      if (mode == WeightsLock::write) mirror->follow();
    };
    const auto on_beat = [&] {
      std::exception_ptr failure;
      leave();
      if (mode == WeightsLock::write) hold.suspend();
      try {
        const WithGil acquire;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        if (!listener.is_none()) listener();
      } catch (const py::error_already_set&) {
        failure = std::current_exception();
      }
      if (mode == WeightsLock::write) hold.resume();
      if (failure) std::rethrow_exception(failure);
      if (mode == WeightsLock::write) enter();
    };
    Heartbeat heartbeat(on_beat);
    enter();
    try {
      fn(heartbeat);
    } catch (...) {
      leave();
      throw;
    }
    leave();
  }

  // The same, for an `fn` with a result.
  template <class F>
  auto ask(WeightsLock::Mode mode, F fn, py::handle listener = py::none()) {
    std::invoke_result_t<F, Heartbeat&> result{};
    call(mode, [&](Heartbeat& heartbeat) { result = fn(heartbeat); }, listener);
    return result;
  }

  Network<T> network;
  Trainer<T> trainer;
  WeightsLock lock;
  std::optional<ParameterMirror<T>> mirror;  // for a GPU
};

// One of the core's objects, with the Python objects that it points into.
template <class Object>
struct Held {
  py::object owners;
  Object data;
};

template <class T>
using FlatArray = py::array_t<T, py::array::c_style>;

// The cells of an array that is laid out like the engine's parameters.
template <class T>
const T* flat_cells(const Engine<T>& engine, const FlatArray<T>& array) {
  if (array.size() != engine.network.flat_size()) throw py::value_error("wrong size");
  return array.data();
}

// Runs Python code from inside `Engine::call`.
template <class F>
auto back_in_python(F fn) {
  const FlushSubnormals callers_mode(false);
  const WithGil acquire;
  return fn();
}

template <class T>
py::class_<Engine<T>> bind_engine(py::module_& module);

template <class T>
void bind_state(py::class_<Engine<T>> engine);
void bind_device_arrays(py::module_& module);
void bind_table(py::module_& module);
void bind_training_options(py::module_& module);
void bind_terms(py::module_& module);

template <class T>
void bind_derivatives(py::class_<Engine<T>> engine);

template <class T>
void bind_training(py::module_& module, py::class_<Engine<T>> engine);

}  // namespace fastmlp::bindings
