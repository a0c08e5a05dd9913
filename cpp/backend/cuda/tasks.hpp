// How operations and products are cut into jobs. Only shapes decide it, never the GPU's size.
#pragma once

#include "backend/cuda/program.hpp"
#include "backend/cuda/tiled_product.hpp"

namespace fastmlp::cuda {

// Each leaves `operation` and `kind` to the caller.
Task task_for(const Work& work);

// Cuts the task of a sum over `rows` into parts, if that would keep more blocks busy. A part has at
// least `least_rows`. Returns how many there are.
Index cut_into_parts(Task& task, Index rows, Index least_rows, Index total_bytes);

enum class Route {
  by_rows,   // each block takes its own rows through all of b, so the product can join a strand
  by_tiles,  // each block reads only some of b
  cublas
};

template <class T>
Route route_for(const Gemm<T>& product);

// Sets `jobs` too. After cuBLAS, this is the epilogue alone.
template <class T>
TiledProduct<T> tile(const Gemm<T>& product, Route route, Task& task);

}  // namespace fastmlp::cuda
