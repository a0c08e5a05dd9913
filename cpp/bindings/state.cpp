// An engine's parameters and its optimizer's state. Whatever reads or writes them holds the lock.
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"

namespace fastmlp::bindings {
namespace {

// In the order of OptimizerKind.
const std::vector<std::string> kKinds = {"sgd", "adam", "adamw", "lbfgs", "levenberg_marquardt",
                                         ""};
// In the order of OptimizerState::Store, and then the network's own.
const std::vector<std::string> kBuffers = {"moment1", "moment2", "average", "unaveraged",
                                           "parameters"};
constexpr Index kParameters = 4;

Index position(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw py::value_error("unknown name '" + name + "'");
  return found - names.begin();
}

// The optimizer's kind, step, epoch, steps by layer, and whether the parameters show the average.
using CountsTuple = std::tuple<std::string, Index, Index, std::vector<Index>, bool>;

CountsTuple as_tuple(const OptimizerCounts& counts) {
  return {kKinds[static_cast<int>(counts.kind)], counts.step, counts.epoch, counts.layer_steps,
          counts.shows_average};
}

std::vector<Index> buffers_in_use(const OptimizerCounts& counts) {
  using enum OptimizerKind;
  using State = OptimizerState<float>;
  std::vector<Index> buffers;
  if (counts.kind <= adamw) buffers.push_back(State::moment1);
  if (counts.kind == adam || counts.kind == adamw) buffers.push_back(State::moment2);
  if (counts.shows_average) buffers.insert(buffers.end(), {State::average, State::unaveraged});
  return buffers;
}

// A flat buffer's tensors on the host, end to end and without their padding.
template <class T>
Buffer<T> packed(const Network<T>& network, const T* flat) {
  Index size = 0;
  for (const Tensor& tensor : network.tensors()) size += tensor.rows * tensor.cols;
  auto copy = Buffer<T>::uninitialised(find_backend<T>("cpu").device, std::max<Index>(size, 1));
  if (!flat) {
    copy.clear();
    return copy;
  }
  T* to = copy.data();
  for (const Tensor& tensor : network.tensors()) {
    copy_to_host(network.backend, tensor.in(flat), to);
    to += tensor.rows * tensor.cols;
  }
  return copy;
}

template <class T>
py::array owning(Buffer<T> buffer) {
  auto memory = std::make_unique<Buffer<T>>(std::move(buffer));
  const py::capsule owner(memory.get(), [](void* p) { delete static_cast<Buffer<T>*>(p); });
  const Buffer<T>& owned = *memory.release();
  return py::array_t<T>(owned.size(), owned.data(), owner);
}

// The counts, and a packed copy of each buffer by name: all from between the same two steps.
template <class T>
py::tuple snapshot(Engine<T>& engine, bool with_optimizer) {
  OptimizerCounts counts;
  std::vector<std::pair<Index, Buffer<T>>> copies;
  engine.call(WeightsLock::read, [&](Heartbeat&) {
    const OptimizerState<T>& optimizer = engine.trainer.optimizer;
    if (with_optimizer) counts = optimizer.counts;
    copies.emplace_back(kParameters, packed<T>(engine.network, engine.network.parameters()));
    for (const Index i : buffers_in_use(counts)) {
      const auto store = static_cast<typename OptimizerState<T>::Store>(i);
      copies.emplace_back(i, packed(engine.network, optimizer.stored(store)));
    }
  });
  py::dict buffers;
  for (auto& [i, copy] : copies) buffers[kBuffers[i].c_str()] = owning(std::move(copy));
  return py::make_tuple(as_tuple(counts), buffers);
}

// Replaces the named flat buffers and, if they are given, the seed and the counts.
template <class T>
void assign(Engine<T>& engine, const std::map<std::string, FlatArray<T>>& buffers,
            const std::optional<std::pair<std::uint64_t, CountsTuple>>& seed_and_counts) {
  std::vector<std::pair<Index, const T*>> sources;
  for (const auto& [name, array] : buffers) {
    sources.emplace_back(position(kBuffers, name), flat_cells(engine, array));
  }
  std::optional<OptimizerCounts> counts;
  if (seed_and_counts) {
    const auto& [kind, step, epoch, layer_steps, shows_average] = seed_and_counts->second;
    counts = {static_cast<OptimizerKind>(position(kKinds, kind)), step, epoch, layer_steps,
              shows_average};
    counts->layer_steps.resize(engine.network.depth());
  }
  engine.call(WeightsLock::write, [&](Heartbeat&) {
    OptimizerState<T>& optimizer = engine.trainer.optimizer;
    if (counts) {
      optimizer.reset(counts->kind);
      optimizer.counts = *counts;
      optimizer.seed = seed_and_counts->first;
    }
    for (const auto& [i, source] : sources) {
      T* to = i == kParameters ? engine.network.parameters()
                               : optimizer.store(static_cast<typename OptimizerState<T>::Store>(i));
      engine.network.backend.device.copy(to, source, engine.network.flat_size() * sizeof(T));
    }
  });
}

template <class T>
py::array parameters(const py::object& owner) {
  Engine<T>& engine = owner.cast<Engine<T>&>();
  const Network<T>& network = engine.network;
  if (!engine.mirror) return py::array_t<T>(network.flat_size(), network.parameters(), owner);
  using Loan = Held<std::shared_ptr<T>>;
  auto loan = std::make_unique<Loan>(Loan{
      owner, engine.ask(WeightsLock::read, [&](Heartbeat&) { return engine.mirror->lend(); })});
  const py::capsule base(loan.get(), [](void* p) { delete static_cast<Loan*>(p); });
  return py::array_t<T>(network.flat_size(), loan.release()->data.get(), base);
}

template <class T, class F>
void change_optimizer(Engine<T>& engine, F fn) {
  engine.call(WeightsLock::write, [&](Heartbeat&) { fn(engine.trainer.optimizer); });
}

}  // namespace

template <class T>
void bind_state(py::class_<Engine<T>> engine) {
  using Self = Engine<T>;
  engine.def("parameters", parameters<T>)
      .def_property_readonly("flat_size", [](Self& self) { return self.network.flat_size(); })
      .def("snapshot", snapshot<T>)
      .def("assign", assign<T>)
      .def("reset_optimizer",
           [](Self& self) {
             change_optimizer(self, [](auto& state) { state.reset(OptimizerKind::none); });
           })
      .def("clear_moments",
           [](Self& self) { change_optimizer(self, [](auto& state) { state.clear_moments(); }); })
      .def("end_epoch",
           [](Self& self) { change_optimizer(self, [](auto& state) { state.end_epoch(); }); })
      .def("scale_velocity",
           [](Self& self, double factor) {
             change_optimizer(self, [&](auto& state) { state.scale_velocity(factor); });
           })
      // Single words, which may be read while another thread trains.
      .def_property_readonly("epoch",
                             [](Self& self) { return self.trainer.optimizer.counts.epoch; })
      .def_property_readonly("step", [](Self& self) { return self.trainer.optimizer.counts.step; })
      .def_property_readonly(
          "optimizer_kind",
          [](Self& self) { return kKinds[static_cast<int>(self.trainer.optimizer.counts.kind)]; })
      .def_property_readonly("rows_done", [](Self& self) { return self.trainer.rows_done(); });
}

template void bind_state(py::class_<Engine<float>>);
template void bind_state(py::class_<Engine<double>>);

}  // namespace fastmlp::bindings
