// The CUDA back end's face. Without FASTMLP_CUDA, absent.cpp stands behind it.
#pragma once

#include "backend/backend.hpp"

namespace fastmlp {

// "off", "on", or "simulated".
const char* cuda_build();

// These throw if there is no such GPU to use, and say why.
Device& cuda_device(int ordinal);
template <class T>
Backend<T>& cuda_backend(int ordinal);

// The GPU that was current when this was first asked.
int default_gpu();

// Returns when the work that other libraries have ordered before the default stream is done.
void wait_for_default_stream(int ordinal);

void allow_tf32(bool allowed);

}  // namespace fastmlp
