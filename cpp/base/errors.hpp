#pragma once

#include <stdexcept>
#include <string>

#include "base/view.hpp"

namespace fastmlp {

// A cell of a caller's array is not finite, or is outside what its role allows.
struct InvalidCell : std::invalid_argument {
  enum Array { inputs, targets, weights };

  InvalidCell(Array in_array, Index at_row, Index at_column)
      : std::invalid_argument("invalid value in row " + std::to_string(at_row) + ", column " +
                              std::to_string(at_column)),
        array(in_array),
        row(at_row),
        column(at_column) {}

  Array array;
  Index row, column;
};

// Training overflowed. By the time this is thrown, earlier finite weights are back in place.
struct Diverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct OutOfDeviceMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace fastmlp
