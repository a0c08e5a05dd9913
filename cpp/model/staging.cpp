#include "model/staging.hpp"

#include <cmath>

namespace fastmlp {

template <class T>
void check_sparse(const SparseArray<T>& array) {
  const auto malformed = [](Index row) {
    return std::invalid_argument("sparse X is malformed: the indices of row " +
                                 std::to_string(row) + " are out of range or out of order");
  };
  for (Index row = 0; row < array.rows; ++row) {
    const Range entries{array.starts[row], array.starts[row + 1]};
    if (entries.begin < 0 || entries.size() < 0 || entries.end > array.stored) throw malformed(row);
    Index previous = -1;
    for (Index e = entries.begin; e < entries.end; previous = array.columns[e++]) {
      if (array.columns[e] <= previous || array.columns[e] >= array.cols) throw malformed(row);
      if (!std::isfinite(array.values[e])) {
        throw InvalidCell(InvalidCell::inputs, row, array.columns[e]);
      }
    }
  }
}

template void check_sparse(const SparseArray<float>&);
template void check_sparse(const SparseArray<double>&);

void raise_faults(const Faults& faults, Index input_cols, Index target_cols) {
  const Index widths[] = {input_cols, target_cols, 1};
  for (const auto array : {InvalidCell::inputs, InvalidCell::targets, InvalidCell::weights}) {
    const Index cell = faults.first[array];
    if (cell != Faults::kNone) throw InvalidCell(array, cell / widths[array], cell % widths[array]);
  }
}

}  // namespace fastmlp
