#include "model/staging.hpp"

#include <cmath>
#include <utility>

namespace fastmlp {

// The bytes are sent as they lie, unless they are mostly gaps or the cells would be misaligned.
void StagedDense::upload(Device& device) {
  DenseArray& x = array_;
  const Index cell = size_of(x.element), compact = x.rows * x.cols * cell;
  const Index down = (x.rows - 1) * x.row_bytes, across = (x.cols - 1) * x.col_bytes;
  const auto extent = static_cast<std::size_t>(std::abs(down) + std::abs(across) + cell);
  if (std::cmp_less_equal(extent, 2 * compact) && (x.row_bytes | x.col_bytes) % cell == 0) {
    const Index before = -(min(down, 0) + min(across, 0));  // strides may be negative
    bytes_ = Buffer<char>::from(device, {x.data - before, extent});
    x.data = bytes_.data() + before;
    return;
  }
  std::vector<char> cells(compact);
  const Index run = x.col_bytes == cell ? x.cols : 1;
  for (Index r = 0; r < x.rows; ++r) {
    for (Index c = 0; c < x.cols; c += run) {
      std::copy_n(x.data + r * x.row_bytes + c * x.col_bytes, run * cell,
                  &cells[(r * x.cols + c) * cell]);
    }
  }
  bytes_ = Buffer<char>::from(device, cells);
  x.data = bytes_.data();
  x.row_bytes = x.cols * cell;
  x.col_bytes = cell;
}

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
