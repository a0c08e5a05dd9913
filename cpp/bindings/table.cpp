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
  constexpr Index kBlock = 256;
  const WithoutGil release;
  parallel_for(ceil_div(rows, kBlock), 500.0 * static_cast<double>(rows * cols), [&](Index block) {
    const Range span = Range{0, rows}.piece(block, kBlock);
    for (Index c = 0; c < cols; ++c) {
      const auto& column = encoder.columns[c];
      for (Index r = span.begin; r < span.end; ++r) {
        out[r * cols + c] =
            static_cast<float>(column ? column->position(cells(r, c)) : cells(r, c));
      }
    }
  });
  return result;
}

}  // namespace

void bind_table(py::module_& module) {
  module.def("squeeze", py::vectorize(squeeze));
  py::class_<NumberColumn>(module, "NumberColumn")
      .def(py::init([](double centre, double spread, std::vector<double> knots) {
        if (knots.size() < 2) throw py::value_error("a column needs two knots");
        return NumberColumn{centre, spread, std::move(knots)};
      }));
  py::class_<TableEncoder>(module, "TableEncoder").def(py::init<Encoder>()).def("encode", encode);
}

}  // namespace fastmlp::bindings
