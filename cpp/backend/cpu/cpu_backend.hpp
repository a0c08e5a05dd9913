#pragma once

#include "backend/backend.hpp"

namespace fastmlp {

Device& host_device();

template <class T>
Backend<T>& cpu_backend();

}  // namespace fastmlp
