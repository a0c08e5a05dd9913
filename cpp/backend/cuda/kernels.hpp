#pragma once

#include "base/view.hpp"

namespace fastmlp::cuda {

// Issues the `kind`th of `Operations<T>` on this thread's stream.
template <class T>
void launch(int kind, const void* operation, Index items);

}  // namespace fastmlp::cuda
