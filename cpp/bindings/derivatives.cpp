// Second derivatives, terms of a loss that read derivatives, and Levenberg–Marquardt.
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"
#include "model/hessian.hpp"
#include "train/levenberg_marquardt.hpp"

namespace fastmlp::bindings {
namespace {

using Doubles = py::array_t<double, py::array::c_style>;
using EntryList = std::vector<std::pair<Index, std::vector<Index>>>;
using PartialList = std::vector<std::pair<Index, Index>>;
using HeldTerm = Held<std::shared_ptr<const Residuals>>;

template <class Item, class First, class Second>
std::vector<Item> from_pairs(const std::vector<std::pair<First, Second>>& pairs) {
  std::vector<Item> items;
  for (const auto& [first, second] : pairs) items.push_back({first, second});
  return items;
}

Residuals::Layout equation_layout(py::handle points, double weight, Index count,
                                  const EntryList& entries, const PartialList& partials) {
  return {as_dense(points),
          true,
          weight,
          count,
          from_pairs<Entry>(entries),
          from_pairs<Partial>(partials)};
}

HeldTerm misfits(py::handle points, const EntryList& entries, const py::tuple& targets,
                 const std::vector<std::pair<Index, double>>& columns, py::handle row_weights) {
  std::vector<DenseArray> arrays;
  for (const py::handle array : targets) arrays.push_back(as_dense(array));
  return {py::make_tuple(points, targets, row_weights),
          std::make_shared<Misfits>(as_dense(points), from_pairs<Entry>(entries), std::move(arrays),
                                    from_pairs<Misfits::Column>(columns),
                                    row_weights.is_none() ? DenseArray{} : as_dense(row_weights))};
}

HeldTerm expression(py::handle points, double weight, Index count, const EntryList& entries,
                    const PartialList& partials,
                    const std::vector<std::tuple<std::string, Index, Index, double>>& instructions,
                    const Doubles& columns, std::vector<Index> results) {
  Expression::Code code{{},
                        {columns.data(), columns.shape(0), columns.shape(1), columns.shape(1)},
                        std::move(results)};
  for (const auto& [name, left, right, number] : instructions)
    code.instructions.push_back({Expression::find_operation(name), left, right, number});
  return {py::make_tuple(points, columns),
          std::make_shared<Expression>(equation_layout(points, weight, count, entries, partials),
                                       std::move(code))};
}

// `function(entries, with_partials)` returns the residuals, with the partials below them.
HeldTerm callback(py::handle points, double weight, Index count, const EntryList& entries,
                  const PartialList& partials, py::handle function) {
  Residuals::Layout layout = equation_layout(points, weight, count, entries, partials);
  const auto call = [function, count, rows = layout.points.rows, read = std::ssize(entries),
                     derived = std::ssize(partials)](const double* in, double* out, double* more) {
    back_in_python([&] {
      const auto table = function(Doubles({read, rows}, in), more != nullptr).cast<Doubles>();
      if (table.size() != (count + (more ? derived : 0)) * rows)
        throw py::value_error("wrong size of residuals");
      std::copy_n(table.data(), count * rows, out);
      if (more) std::copy_n(table.data() + count * rows, derived * rows, more);
    });
  };
  return {py::make_tuple(points, function), std::make_shared<Residuals>(std::move(layout), call)};
}

Terms as_terms(const py::tuple& held) {
  Terms terms;
  for (const py::handle term : held) terms.push_back(term.cast<HeldTerm&>().data);
  return terms;
}

template <class T>
void set_terms(Held<Subset<T>>& held, const py::tuple& terms, bool cover_objective) {
  held.data.terms_cover_objective = cover_objective;
  held.owners = py::make_tuple(held.owners, terms);
  held.data.terms = as_terms(terms);
}

template <class T>
std::unique_ptr<Held<LevenbergMarquardt>> make_solver(const Engine<T>& engine,
                                                      const py::object& subset,
                                                      const py::tuple& terms,
                                                      std::vector<double> rates, double l2,
                                                      double first_damping) {
  const Subset<T>& data = subset.cast<Held<Subset<T>>&>().data;
  return std::unique_ptr<Held<LevenbergMarquardt>>(
      new Held<LevenbergMarquardt>{py::make_tuple(subset, terms),
                                   {engine.network.jet_program(std::move(rates)),
                                    as_terms(terms),
                                    {0, data.in_order()},
                                    data.rows(),
                                    l2,
                                    first_damping}});
}

// Returns whether it has moved, the loss and the next damping.
template <class T>
std::tuple<bool, double, double> iterate(Engine<T>& engine, Held<LevenbergMarquardt>& held,
                                         double damping, bool ends_epoch) {
  LevenbergMarquardt& solver = held.data;
  solver.damping = damping;
  const bool moved = engine.ask(WeightsLock::write, [&](Heartbeat& heartbeat) {
    const bool is_lower = solver.iterate(engine.network.parameters(), heartbeat);
    if (!ends_epoch) return is_lower;
    engine.trainer.optimizer.begin(OptimizerKind::levenberg_marquardt, false, false);
    engine.trainer.optimizer.end_epoch();
    return is_lower;
  });
  return {moved, solver.loss(), solver.damping};
}

template <class T>
void write_hessian(Engine<T>& engine, py::handle x, py::handle out) {
  const Network<T>& network = engine.network;
  const DenseArray input = as_dense(x);
  const Index cols = network.outputs() * network.inputs() * network.inputs();
  T* cells = as_output<T>(out, input.rows, cols).data;
  engine.call(WeightsLock::read, [&](Heartbeat& beat) { hessian(network, input, cells, beat); });
}

}  // namespace

void bind_terms(py::module_& module) {
  py::class_<HeldTerm>(module, "Term");
  py::class_<Held<LevenbergMarquardt>>(module, "LevenbergMarquardt");
  module.def("misfits", misfits).def("expression", expression).def("callback", callback);
}

template <class T>
void bind_derivatives(py::class_<Engine<T>> engine) {
  engine.def("hessian", write_hessian<T>)
      .def_static("set_terms", set_terms<T>)
      .def("levenberg_marquardt", make_solver<T>)
      .def("iterate_damped", iterate<T>);
}

template void bind_derivatives(py::class_<Engine<float>>);
template void bind_derivatives(py::class_<Engine<double>>);

}  // namespace fastmlp::bindings
