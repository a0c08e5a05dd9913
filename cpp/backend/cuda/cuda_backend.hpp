// The CUDA back end's face. Without FASTMLP_CUDA, absent.cpp stands behind it.
#pragma once

#include "backend/backend.hpp"

namespace fastmlp {

// "off", "on", or "simulated".
const char* cuda_build();

// These throw if there is no GPU to use, and say why.
Device& cuda_device();
template <class T>
Backend<T>& cuda_backend();

// The GPU that was current on first use, which is the one that all networks are on.
int gpu_ordinal();

// Returns when the work that other libraries have ordered before the default stream is done.
void wait_for_default_stream();

void allow_tf32(bool allowed);

}  // namespace fastmlp
