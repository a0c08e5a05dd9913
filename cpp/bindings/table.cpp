// The encoding of a table's numbers.
#include <pybind11/stl.h>

#include "base/thread_pool.hpp"
#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"
#include "model/knots.hpp"

namespace fastmlp::bindings {
namespace {

// Columns without an entry hold category codes, which pass through.
using Encoder = std::vector<std::optional<NumberColumn>>;

struct TableEncoder {
  Encoder columns;
};

py::array encode(const TableEncoder& encoder, const py::array_t<double>& table) {
  const auto cells = table.unchecked<2>();
  const Index rows = cells.shape(0), cols = cells.shape(1);
  if (cols != std::ssize(encoder.columns)) throw py::value_error("wrong number of columns");
  py::array result = new_array<float>({rows, cols});
  auto* out = static_cast<float*>(result.mutable_data());
  constexpr Index kBlock = 128;
  const WithoutGil release;
  parallel_for(ceil_div(rows, kBlock), 200.0 * static_cast<double>(rows * cols), [&](Index block) {
    const Range span = Range{0, rows}.piece(block, kBlock);
    alignas(64) double values[kBlock] = {};
    for (Index c = 0; c < cols; ++c) {
      for (Index r = 0; r < span.size(); ++r) values[r] = cells(span.begin + r, c);
      for (Index r = 0; r < span.size() && c + 1 < cols; r += kLine<double>)
        __builtin_prefetch(cells.data(span.begin + r, c + 1));
      if (const auto& column = encoder.columns[c])
        column->to_positions({values, values + span.size()});
      for (Index r = 0; r < span.size(); ++r)
        out[(span.begin + r) * cols + c] = static_cast<float>(values[r]);
    }
  });
  return result;
}

}  // namespace

void bind_table(py::module_& module) {
  module.def("soft_clip",
             [](const py::array_t<double, py::array::c_style | py::array::forcecast>& values,
                double centre, double scale) {
               std::vector<double> padded(round_up(values.size(), kLine<double>));
               std::copy_n(values.data(), values.size(), padded.begin());
               soft_clip(padded, centre, scale);
               return py::array_t<double>(values.size(), padded.data());
             });
  py::class_<NumberColumn>(module, "NumberColumn")
      .def(py::init<double, double, std::vector<double>>());
  py::class_<TableEncoder>(module, "TableEncoder").def(py::init<Encoder>()).def("encode", encode);
}

}  // namespace fastmlp::bindings
